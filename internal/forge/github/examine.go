package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

const tokenNeeds = "the scope repo or, if it is fine-grained, read access to contents and write access to pull requests and commit statuses"

// Examine implements forge.Forge.
func (f *Forge) Examine(ctx context.Context, repos []fsm.Repo) []forge.Finding {
	if f.app != nil {
		return f.examineApp(ctx, repos)
	}
	login, header, err := f.viewer(ctx)
	if err != nil {
		return []forge.Finding{credentialFinding("token", err, "Make a token with "+tokenNeeds+", and give it to --gh-token or in the file that --gh-token-file names.")}
	}
	findings := []forge.Finding{{Check: "token", Seen: "it is " + login + "'s", Now: forge.ServerTime(header)}}
	// Only a classic token says what it may do.
	scopes := header.Values("X-OAuth-Scopes")
	if scopes != nil {
		findings = append(findings, examineScopes(strings.Fields(strings.ReplaceAll(scopes[0], ",", " "))))
	}
	for _, repo := range repos {
		findings = append(findings, accessFinding(repo, f.examineRepo(ctx, repo, scopes == nil),
			fmt.Sprintf("Give %s write access to the repository, and the token %s. Authorise it for single sign-on, if the organisation has that.", login, tokenNeeds)))
	}
	return findings
}

// credentialFinding returns the finding for a credential whose check failed.
func credentialFinding(check string, err error, remedy string) forge.Finding {
	switch failure, _ := errors.AsType[*forge.Error](err); {
	case forge.Is(err, forge.RateLimited):
		remedy = "Wait for the rate limit to pass, and find out what else uses this credential."
	case failure != nil && failure.Op == opTokenFile:
		remedy = "Put the token, and nothing else, in the file that --gh-token-file names, and let Atoll read it."
	case failure == nil || failure.Status != http.StatusUnauthorized && failure.Status != http.StatusForbidden:
		remedy = "Check --gh-hostname, and that this machine can reach it."
	}
	return forge.Finding{Check: check, Seen: err.Error(), Remedy: remedy}
}

func examineScopes(scopes []string) forge.Finding {
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(scopes, name) })
	}
	finding := forge.Finding{Check: "scopes", Seen: fmt.Sprintf("it has %v", scopes)}
	switch {
	case !has("repo", "public_repo"):
		finding.Remedy = "Give the token the scope repo."
	case !has("read:org", "write:org", "admin:org"):
		finding.Seen += "; teams would need read:org too"
	}
	return finding
}

func accessFinding(repo fsm.Repo, err error, remedy string) forge.Finding {
	finding := forge.Finding{Check: "access to " + repo.Name, Seen: "it may write"}
	switch {
	case err == nil:
		return finding
	case errors.Is(err, errArchived):
		remedy = "Unarchive the repository."
	case forge.Is(err, forge.Gone):
		remedy = "Use the repository's new name, also in --repo-allowlist."
	case forge.Is(err, forge.Unavailable), forge.Is(err, forge.RateLimited):
		remedy = "Try again in a while."
	}
	finding.Seen, finding.Remedy = err.Error(), remedy
	return finding
}

var errArchived = errors.New("it is archived")

// This query needs the permissions to read contents and pull requests.
var rights = selection{name: "Rights", fields: `isArchived viewerPermission defaultBranchRef { name } pullRequests(first: 1) { totalCount }`}

func (f *Forge) examineRepo(ctx context.Context, repo fsm.Repo, probe bool) error {
	c, err := f.begin(ctx, "read the repository", repo)
	if err != nil {
		return err
	}
	// The permission is null for an installation.
	switch seen, _, err := askRepo[struct {
		IsArchived       bool
		ViewerPermission string
	}](ctx, c, rights, nil); {
	case err != nil:
		return err
	case seen.IsArchived:
		return errArchived
	case seen.ViewerPermission == "READ", seen.ViewerPermission == "TRIAGE":
		return fmt.Errorf("the account may only read %s", repo.Name)
	case probe:
		return c.probeWrites(ctx)
	}
	return nil
}

// probeWrites tests write permissions by writing to things that cannot exist.
// GitHub checks the permission before it looks up the target.
func (c *call) probeWrites(ctx context.Context) error {
	c.op = "set statuses"
	_, resp, err := c.api.Repositories.CreateStatus(ctx, c.owner, c.name, strings.Repeat("0", 40), sdk.RepoStatus{State: new("pending")})
	if !gotStatus(resp, http.StatusForbidden) {
		c.op = "write comments"
		_, resp, err = c.api.Issues.CreateComment(ctx, c.owner, c.name, 0, sdk.IssueCommentRequest{Body: "-"})
	}
	if gotStatus(resp, http.StatusForbidden) {
		return c.failed(resp, err)
	}
	return nil
}
