package gitea

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/internal/forge"
)

const opIdentify = "identify the token's account"

// Ping implements forge.Forge.
func (f *Forge) Ping(ctx context.Context) error {
	_, _, err := f.askUser(ctx)
	return err
}

// askUser returns the token's account, and Gitea's time. The account is nil if
// the token is valid but lacks the scope read:user, as Forgejo's tokens for
// specific repositories always do.
func (f *Forge) askUser(ctx context.Context) (*sdk.User, time.Time, error) {
	user, resp, err := f.api(ctx).GetMyUserInfo()
	switch {
	// Gitea checks scopes only after it has accepted the token.
	case err != nil && gotStatus(resp, http.StatusForbidden) && strings.Contains(err.Error(), "read:user"):
		return nil, forge.ServerTime(resp.Header), nil
	case err != nil:
		return nil, time.Time{}, f.failed(opIdentify, resp, err)
	case user.ID <= 0:
		return nil, time.Time{}, forge.BadResponse(opIdentify, errors.New("the answer names no account"))
	}
	f.account.Store(user.ID)
	return user, forge.ServerTime(resp.Header), nil
}

// identify returns the token's account. It may need a repository that the token can see.
func (f *Forge) identify(ctx context.Context, at repoPath) (*sdk.User, error) {
	user, _, err := f.askUser(ctx)
	if user != nil || err != nil {
		return user, err
	}
	return f.confirmUser(ctx, at)
}

// confirmUser checks that the configured user is the token's account, since a
// wrong name would make somebody else's comments pass for Atoll's. Gitea shows
// a user's permission only to that user and to admins, so an answer to anyone
// who is no admin is proof.
func (f *Forge) confirmUser(ctx context.Context, at repoPath) (*sdk.User, error) {
	unconfirmed := func(reason string) error {
		return &forge.Error{Op: opIdentify, Fault: forge.Refused, Status: http.StatusForbidden, Err: fmt.Errorf("the token lacks read:user, and %s", reason)}
	}
	if !accountPattern().MatchString(f.config.User) {
		return nil, unconfirmed("--gitea-user names no account")
	}
	repo, resp, err := f.api(ctx).GetRepo(at.owner, at.name)
	if err != nil {
		return nil, f.failed(opIdentify, resp, err)
	}
	if repo.Permissions == nil || repo.Permissions.Admin {
		return nil, unconfirmed("--gitea-user cannot be confirmed for an admin of the repository")
	}
	result, resp, err := f.api(ctx).CollaboratorPermission(at.owner, at.name, f.config.User)
	switch {
	case gotStatus(resp, http.StatusForbidden), gotStatus(resp, http.StatusNotFound):
		return nil, unconfirmed("--gitea-user is not its account")
	case err != nil:
		return nil, f.failed(opIdentify, resp, err)
	case result == nil || result.User == nil || result.User.ID <= 0:
		return nil, forge.BadResponse(opIdentify, errors.New("the answer names no account"))
	}
	f.account.Store(result.User.ID)
	return result.User, nil
}

// self returns the id of the token's account, which survives a rename.
func (f *Forge) self(ctx context.Context, at repoPath) (int64, error) {
	if f.account.Load() == 0 {
		if _, err := f.identify(ctx, at); err != nil {
			return 0, err
		}
	}
	return f.account.Load(), nil
}
