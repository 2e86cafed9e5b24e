package gitea

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// Examine implements forge.Forge.
func (f *Forge) Examine(ctx context.Context, repos []fsm.Repo) []forge.Finding {
	user, now, err := f.askUser(ctx)
	if err != nil {
		remedy := "Check that --gitea-base-url is Gitea's front page, and that this machine can reach it."
		if e, ok := errors.AsType[*forge.Error](err); ok && (e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden) {
			remedy = "Make a token with the scopes read:user, write:issue and write:repository, and give it to --gitea-token."
		}
		return []forge.Finding{{Check: "token", Seen: err.Error(), Remedy: remedy}}
	}
	name, seen := "the token's account", "it is valid and lacks read:user, so --gitea-user must name its account"
	if user != nil {
		name, seen = user.UserName, "it is "+user.UserName+"'s"
	}
	findings := []forge.Finding{{Check: "token", Seen: seen, Now: now}}
	for _, repo := range repos {
		finding := forge.Finding{Check: "access to " + repo.Name, Seen: "it may write"}
		at, err := f.locate(repo)
		if err == nil {
			err = f.examineRepo(ctx, at)
		}
		if err != nil {
			finding.Seen = err.Error()
			finding.Remedy = fmt.Sprintf("Give %s write access to the repository, and the token the scopes write:issue and write:repository.", name)
		} else if _, err := f.self(ctx, at); err != nil {
			finding.Seen = err.Error()
			finding.Remedy = "Give the token the scope read:user. Or else set --gitea-user to its account, which must not be an admin of the repository."
		}
		findings = append(findings, finding)
	}
	return findings
}

func (f *Forge) examineRepo(ctx context.Context, at repoPath) error {
	const op = "read the repository"
	raw, resp, err := f.api(ctx).GetRepo(at.owner, at.name)
	if err != nil {
		return f.failed(op, resp, err)
	}
	if raw.Permissions == nil || !raw.Permissions.Push {
		return fmt.Errorf("the account may only read %s/%s", at.owner, at.name)
	}
	// A token's scopes cannot be read. But Gitea checks the scope before it
	// looks up the target, so a write to something that cannot exist reveals a
	// missing scope.
	_, resp, err = f.api(ctx).EditIssueComment(at.owner, at.name, 0, sdk.EditIssueCommentOption{Body: "-"})
	if err != nil && gotStatus(resp, http.StatusForbidden) {
		return f.failed("write comments", resp, err)
	}
	_, resp, err = f.api(ctx).EditPullRequest(at.owner, at.name, 0, sdk.EditPullRequestOption{})
	if err != nil && gotStatus(resp, http.StatusForbidden) {
		return f.failed("set statuses", resp, err)
	}
	return nil
}
