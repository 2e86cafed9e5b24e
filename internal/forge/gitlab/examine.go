package gitlab

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

const (
	// expiryNotice is how long before a token expires Examine warns about it.
	expiryNotice = 7 * 24 * time.Hour
	newToken     = "Make an access token with the scope api, and give it to --gitlab-token."
)

// Examine implements forge.Forge.
func (f *Forge) Examine(ctx context.Context, repos []fsm.Repo) []forge.Finding {
	user, now, err := f.identify(ctx)
	if err != nil {
		remedy := "Check that --gitlab-hostname is GitLab's front page, and that this machine can reach it."
		if s := statusOf(err); s == http.StatusUnauthorized || s == http.StatusForbidden {
			remedy = newToken
		}
		return []forge.Finding{{Check: "token", Seen: err.Error(), Remedy: remedy}}
	}
	findings := []forge.Finding{{Check: "token", Seen: "it is " + user.Username + "'s", Now: now}}
	if f.projectToken.Load() {
		// The token cannot find out whether there is such a group, so this is no fault.
		findings = append(findings, forge.Finding{Check: "token kind", Seen: projectTokenGap})
	}
	findings = append(findings, f.examineToken(ctx, now)...)
	for _, repo := range repos {
		finding := forge.Finding{Check: "access to " + repo.Name}
		finding.Seen, finding.Remedy = f.examineProject(ctx, repo, user)
		findings = append(findings, finding)
	}
	return findings
}

func (f *Forge) examineToken(ctx context.Context, now time.Time) []forge.Finding {
	t := f.task(ctx, "read the token's details")
	scopes := forge.Finding{Check: "token scopes"}
	token, resp, err := f.api.PersonalAccessTokens.GetSinglePersonalAccessToken(t.withContext)
	if err != nil || token == nil {
		scopes.Seen = "GitLab does not show them"
		if err != nil && !forge.Is(t.failed(resp, err), forge.Refused) {
			scopes.Seen, scopes.Remedy = t.failed(resp, err).Error(), "Try again when GitLab answers."
		}
		return []forge.Finding{scopes}
	}
	if scopes.Seen = "it has " + strings.Join(token.Scopes, ", "); !slices.Contains(token.Scopes, "api") {
		scopes.Remedy = newToken
	}
	expiry := forge.Finding{Check: "token expiry", Seen: "it never expires"}
	if token.ExpiresAt != nil {
		end := time.Time(*token.ExpiresAt)
		if expiry.Seen = "it expires on " + end.Format(time.DateOnly); end.Sub(now) < expiryNotice {
			expiry.Remedy = "Rotate the token before then, and give the new one to --gitlab-token."
		}
	}
	return []forge.Finding{scopes, expiry}
}

func (f *Forge) examineProject(ctx context.Context, repo fsm.Repo, user *sdk.User) (seen, remedy string) {
	grant := fmt.Sprintf("Check the project's path, and give %s the role Developer there or in its group.", user.Username)
	t, err := f.begin(ctx, "read the project", repo)
	if err != nil {
		return err.Error(), "Name the project by its full path, such as group/subgroup/project."
	}
	project, err := t.settings()
	switch {
	case forge.Is(err, forge.Gone):
		return err.Error(), "Use the project's present path, in --repo-allowlist too."
	case err != nil:
		return err.Error(), grant
	case project.Archived:
		return "the project is archived", "Unarchive it, or take it out of --repo-allowlist."
	case project.MergeRequestsAccessLevel == sdk.DisabledAccessControl:
		return "the project has merge requests turned off", "Turn them on in its general settings."
	}
	switch role, err := t.role("projects", t.project, user.Username); {
	case err != nil:
		return err.Error(), grant
	case role >= sdk.MaintainerPermissions || user.IsAdmin:
		return "it may write, as a Maintainer or more", ""
	case role >= sdk.DeveloperPermissions:
		return "it may write, as a Developer; automerge also needs the right to merge into the target branch", ""
	}
	return "the account may only read " + repo.Name, grant
}
