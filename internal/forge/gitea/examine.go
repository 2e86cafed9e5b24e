package gitea

import (
	"context"
	"fmt"
	"net/http"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// Examine implements forge.Forge.
func (f *Forge) Examine(ctx context.Context, repos []fsm.Repo) []forge.Finding {
	token := forge.Finding{Check: "token"}
	user, resp, err := f.api(ctx).GetMyUserInfo()
	if err != nil {
		failure := f.failed("identify the token's account", resp, err)
		token.Seen, token.Remedy = failure.Error(), "Make a token with the scopes read:user, write:issue and write:repository, and give it to --gitea-token."
		if failure.Status != http.StatusUnauthorized && failure.Status != http.StatusForbidden {
			token.Remedy = "Check that --gitea-base-url is Gitea's front page, and that this machine can reach it."
		}
		return []forge.Finding{token}
	}
	token.Seen, token.Now = "it is "+user.UserName+"'s", forge.ServerTime(resp.Header)
	findings := []forge.Finding{token}
	for _, repo := range repos {
		finding := forge.Finding{Check: "access to " + repo.Name, Seen: "it may write"}
		if err := f.examineRepo(ctx, repo); err != nil {
			finding.Seen = err.Error()
			finding.Remedy = fmt.Sprintf("Give %s write access to the repository, and the token the scopes write:issue and write:repository.", user.UserName)
		}
		findings = append(findings, finding)
	}
	return findings
}

func (f *Forge) examineRepo(ctx context.Context, repo fsm.Repo) error {
	const op = "read the repository"
	at, err := f.locate(repo)
	if err != nil {
		return err
	}
	raw, resp, err := f.api(ctx).GetRepo(at.owner, at.name)
	if err != nil {
		return f.failed(op, resp, err)
	}
	if raw.Permissions == nil || !raw.Permissions.Push {
		return fmt.Errorf("the account may only read %s", repo.Name)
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
