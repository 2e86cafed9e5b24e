package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/internal/forge"
)

const (
	// minTokenLife is the lifetime that forge.Remote promises, plus a margin
	// for the token to reach git.
	minTokenLife = 5*time.Minute + 10*time.Second
	// renewAt is the remaining lifetime at which a token is renewed. It leaves
	// time to retry before the token is down to minTokenLife.
	renewAt = 10 * time.Minute
)

// errUninstalled means that an installation's id is no longer valid.
var errUninstalled = errors.New("the App has no such installation")

// installation is the source of one installation's tokens, which last an hour.
// The ghinstallation library is not used, because it keeps a token until its
// last minute, goes by the local clock, and cannot discard a revoked token.
type installation struct {
	app *app
	id  int64
	// renewing is a lock whose wait can be cancelled.
	renewing chan struct{}
	current  atomic.Pointer[cachedToken]
}

// cachedToken is a token with its issue and expiry times by the local clock.
type cachedToken struct {
	token         string
	made, expires time.Time
}

func (l *cachedToken) validFor(d time.Duration) bool { return l != nil && time.Until(l.expires) > d }

func newInstallation(a *app, id int64) *installation {
	return &installation{app: a, id: id, renewing: make(chan struct{}, 1)}
}

func (in *installation) token(ctx context.Context) (string, error) {
	if cached := in.current.Load(); cached.validFor(renewAt) {
		return cached.token, nil
	}
	select {
	case in.renewing <- struct{}{}:
		defer func() { <-in.renewing }()
	case <-ctx.Done():
		return "", forge.NewError("wait for an installation's token", nil, ctx.Err())
	}
	cached := in.current.Load()
	if cached.validFor(renewAt) {
		return cached.token, nil
	}
	fresh, err := in.renew(ctx)
	switch {
	case err == nil:
		in.current.Store(fresh)
		return fresh.token, nil
	case cached.validFor(minTokenLife):
		return cached.token, nil
	}
	return "", err
}

func (in *installation) renew(ctx context.Context) (*cachedToken, error) {
	c, err := in.app.begin(ctx, fmt.Sprintf("get a token for installation %d", in.id))
	if err != nil {
		return nil, err
	}
	// Round(0) drops the monotonic reading, so that the expiry stays correct if
	// the machine is suspended.
	requested := time.Now().Round(0)
	made, resp, err := c.api.Apps.CreateInstallationToken(ctx, in.id, &sdk.InstallationTokenOptions{})
	switch {
	case gotStatus(resp, http.StatusNotFound):
		return nil, forge.NewError(c.op, resp.Response, errUninstalled)
	case err != nil:
		return nil, c.failed(resp, err)
	case forge.CheckToken(made.GetToken()) != nil || made.ExpiresAt == nil:
		return nil, forge.BadResponse(c.op, errors.New("the answer holds no token"))
	}
	return &cachedToken{made.GetToken(), requested, requested.Add(made.ExpiresAt.Sub(forge.ServerTime(resp.Header)))}, nil
}

func (in *installation) rejected(token string) string {
	if cached := in.current.Load(); cached != nil && cached.token == token {
		in.current.CompareAndSwap(cached, nil)
	}
	return "the installation's token has been revoked, and will be replaced"
}

// invalidateToken makes the next call get a new installation token, unless this
// one is less than a minute old. A token keeps the permissions that it was made
// with, so only a new one has those that were granted later.
func (c *call) invalidateToken() {
	if in, ok := c.source.(*installation); ok {
		if cached := in.current.Load(); cached != nil && cached.token == c.token && time.Since(cached.made) > time.Minute {
			in.current.CompareAndSwap(cached, nil)
		}
	}
}
