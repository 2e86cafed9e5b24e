package github

import (
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

func (f *Forge) examineApp(ctx context.Context, repos []fsm.Repo) []forge.Finding {
	identity, err := f.examineIdentity(ctx)
	if err != nil {
		return []forge.Finding{credentialFinding("App", err, "Check --gh-app-id and this machine's clock, or make a new private key in the App's settings and give it to --gh-app-key-file.")}
	}
	findings := append([]forge.Finding{identity}, f.examineInstallations(ctx)...)
	for _, repo := range repos {
		findings = append(findings, accessFinding(repo, f.examineInstalled(ctx, repo),
			"Install the App on the repository's owner, with access to this repository. With several installations, leave out --gh-app-installation-id."))
	}
	return findings
}

func (f *Forge) examineIdentity(ctx context.Context) (forge.Finding, error) {
	c, err := f.app.begin(ctx, "identify the App")
	if err != nil {
		return forge.Finding{}, err
	}
	app, resp, err := c.api.Apps.Get(ctx, "")
	if err != nil {
		return forge.Finding{}, c.failed(resp, err)
	}
	finding := forge.Finding{Check: "App", Seen: "it is " + app.GetSlug(), Now: forge.ServerTime(resp.Header)}
	if slug := f.config.AppSlug; slug != "" && !strings.EqualFold(slug, app.GetSlug()) {
		finding.Remedy = fmt.Sprintf("Set --gh-app-slug to %s, not %s.", app.GetSlug(), slug)
	}
	return finding, nil
}

func (f *Forge) examineInstallations(ctx context.Context) (findings []forge.Finding) {
	const check = "installations"
	listed, err := f.app.list(ctx)
	if err != nil {
		return []forge.Finding{credentialFinding(check, err, "Check the App's private key.")}
	}
	only := f.config.InstallationID
	for _, in := range listed {
		if only == 0 || only == in.GetID() {
			findings = append(findings, examineInstallation(in))
		}
	}
	switch {
	case len(listed) == 0:
		return []forge.Finding{{Check: check, Seen: "there is none", Remedy: "Install the App on the account that owns the repositories."}}
	case len(findings) == 0:
		return []forge.Finding{{Check: check, Seen: fmt.Sprintf("none has the id %d", only), Remedy: "Correct --gh-app-installation-id, or leave it out."}}
	}
	return findings
}

func examineInstallation(in *sdk.Installation) forge.Finding {
	finding := forge.Finding{Check: "installation on " + in.GetAccount().GetLogin(), Seen: "it has what Atoll needs"}
	has := in.GetPermissions()
	var lacks, extras []string
	for _, need := range []struct {
		name, has, level string
		// feature is set if only that optional feature needs the permission.
		feature string
	}{
		{"Contents", has.GetContents(), "read", ""},
		{"Issues", has.GetIssues(), "read", ""},
		{"Pull requests", has.GetPullRequests(), "write", ""},
		{"Commit statuses", has.GetStatuses(), "write", ""},
		{"Contents", has.GetContents(), "write", "automerge"},
		{"Issues", has.GetIssues(), "write", "reactions"},
		{"Members", has.GetMembers(), "read", "teams"},
		{"Merge queues", has.GetMergeQueues(), "read", "a merge queue"},
		{"Checks", has.GetChecks(), "read", "--gh-allow-mergeable-bypass-apply"},
	} {
		switch permission := fmt.Sprintf("%s (%s)", need.name, need.level); {
		case need.has == "write" || need.has == need.level:
		case need.feature == "":
			lacks = append(lacks, "the permission "+permission)
		default:
			extras = append(extras, need.feature+" would need "+permission)
		}
	}
	for _, event := range []string{"pull_request", "issue_comment"} {
		if !slices.Contains(in.Events, event) {
			lacks = append(lacks, "the event "+event)
		}
	}
	switch {
	case in.SuspendedAt != nil:
		finding.Seen, finding.Remedy = "it is suspended", "Unsuspend it in the account's settings."
	case len(lacks) > 0:
		finding.Seen = "it lacks " + strings.Join(lacks, ", ")
		finding.Remedy = "Add that under the App's Permissions & events, and have an owner of the account accept the change."
	case len(extras) > 0:
		finding.Seen += "; " + strings.Join(extras, ", ")
	}
	return finding
}

// examineInstalled looks up the repository's installation, since any
// installation can read a public repository.
func (f *Forge) examineInstalled(ctx context.Context, repo fsm.Repo) error {
	at, err := f.locate(repo)
	if err != nil {
		return err
	}
	found, err := f.app.find(ctx, at)
	if err != nil {
		return err
	}
	if only := f.config.InstallationID; only != 0 && only != found.GetID() {
		return fmt.Errorf("it belongs to installation %d, not %d", found.GetID(), only)
	}
	return f.examineRepo(ctx, repo, true)
}
