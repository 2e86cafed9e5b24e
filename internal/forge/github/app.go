package github

import (
	"cmp"
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/internal/forge"
)

// app is a GitHub App. Its own credential is used only to find its
// installations and to get their tokens.
type app struct {
	*credential
	key *rsa.PrivateKey

	mu sync.Mutex
	// byOwner is by the account's name in lower case. An account has at most
	// one installation of an App.
	byOwner       map[string]int64
	installations map[int64]*credential
}

func newApp(f *Forge) (*app, error) {
	// A key that has passed through a variable often has its line breaks escaped.
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(strings.ReplaceAll(f.config.AppKey, `\n`, "\n")))
	if err != nil {
		return nil, errors.New("the GitHub App's key is not an RSA private key in PEM")
	}
	a := &app{key: key, byOwner: map[string]int64{}, installations: map[int64]*credential{}}
	a.credential = f.newCredential(a)
	return a, nil
}

// token signs a JWT. GitHub refuses one that is issued in the future or lasts
// more than ten minutes. The times here allow for a clock that is a little fast
// or slow.
func (a *app) token(context.Context) (string, error) {
	now := time.Now()
	signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    strconv.FormatInt(a.forge.config.AppID, 10),
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(now.Add(8 * time.Minute)),
	}).SignedString(a.key)
	if err != nil {
		return "", forge.Refusal("sign with the App's key", err)
	}
	return signed, nil
}

func (*app) rejected(string) string {
	return "the App's id or private key is wrong, or this machine's clock is"
}

const opInstallations = "list the App's installations"

// ping asks for a page of installations, and caches them to save later calls.
func (a *app) ping(ctx context.Context) error {
	c, err := a.begin(ctx, opInstallations)
	if err != nil {
		return err
	}
	listed, resp, err := c.api.Apps.ListInstallations(ctx, &sdk.ListOptions{PerPage: a.forge.config.PageSize})
	for _, in := range listed {
		if in.GetRepositorySelection() == "all" {
			a.cacheInstallation(in.GetAccount().GetLogin(), in.GetID())
		}
	}
	if err != nil || len(listed) == 0 {
		return c.outcome(resp, err)
	}
	// Only an installation may use GraphQL.
	if c, err = a.credentialOf(cmp.Or(a.forge.config.InstallationID, listed[0].GetID())).begin(ctx, "try GraphQL"); err == nil {
		_, _, err = c.viewer(ctx)
	}
	return outage(err)
}

func (a *app) list(ctx context.Context) ([]*sdk.Installation, error) {
	c, err := a.begin(ctx, opInstallations)
	if err != nil {
		return nil, err
	}
	return listAll(c, (*sdk.Installation).GetID, func(page sdk.ListOptions) ([]*sdk.Installation, *sdk.Response, error) {
		return c.api.Apps.ListInstallations(ctx, &page)
	})
}

// installedOn returns the credential for a repository.
func (a *app) installedOn(ctx context.Context, at repoPath) (*credential, error) {
	id := a.forge.config.InstallationID
	if id == 0 {
		id = a.cachedInstallation(at.owner)
	}
	if id == 0 {
		found, err := a.find(ctx, at)
		if err != nil {
			return nil, err
		}
		id = found.GetID()
	}
	return a.credentialOf(id), nil
}

func (a *app) credentialOf(id int64) *credential {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.installations[id] == nil {
		a.installations[id] = a.forge.newCredential(newInstallation(a, id))
	}
	return a.installations[id]
}

func (a *app) find(ctx context.Context, at repoPath) (*sdk.Installation, error) {
	c, err := a.begin(ctx, "find the App's installation")
	if err != nil {
		return nil, err
	}
	found, resp, err := c.api.Apps.GetRepositoryInstallation(ctx, at.owner, at.name)
	switch {
	case gotStatus(resp, http.StatusNotFound):
		return nil, forge.NewError(c.op, resp.Response, fmt.Errorf("%s does not exist, or the App is not installed on it", at.fullName()))
	case err != nil:
		return nil, c.failed(resp, err)
	case found.GetID() <= 0:
		return nil, forge.BadResponse(c.op, errors.New("the answer names no installation"))
	}
	a.cacheInstallation(at.owner, found.GetID())
	return found, nil
}

func (a *app) cachedInstallation(owner string) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.byOwner[strings.ToLower(owner)]
}

func (a *app) cacheInstallation(owner string, id int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.byOwner[strings.ToLower(owner)] = id
}

// forget makes the next call for an owner look for its installation anew.
func (a *app) forget(owner string) { a.cacheInstallation(owner, 0) }
