package gitlab

import (
	"context"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// OwnIssues implements forge.Forge.
func (f *Forge) OwnIssues(ctx context.Context, repo fsm.Repo) (issues []forge.Issue, _ error) {
	t, err := f.begin(ctx, "list the issues", repo)
	if err != nil {
		return nil, err
	}
	self, err := f.self(ctx)
	if err != nil {
		return nil, err
	}
	listed, _, err := listing[sdk.Issue]{
		id: func(i *sdk.Issue) int64 { return i.IID },
		page: func(page sdk.ListOptions) ([]*sdk.Issue, *sdk.Response, error) {
			return t.api.Issues.ListProjectIssues(t.project, &sdk.ListProjectIssuesOptions{ListOptions: page, State: new("opened"), AuthorID: &self}, t.withContext)
		},
	}.read(t)
	for _, raw := range listed {
		if raw.Author != nil && raw.Author.ID == self {
			issues = append(issues, forge.Issue{Number: raw.IID, Title: raw.Title, Body: raw.Description})
		}
	}
	return issues, err
}

// OpenIssue implements forge.Forge. GitLab runs the quick actions in a description too.
func (f *Forge) OpenIssue(ctx context.Context, repo fsm.Repo, title, body string) (int64, error) {
	t, err := f.begin(ctx, "open an issue", repo)
	if err != nil {
		return 0, err
	}
	made, resp, err := t.api.Issues.CreateIssue(t.project, &sdk.CreateIssueOptions{Title: &title, Description: new(escapeQuickActions(body))}, t.withContext)
	if err != nil {
		return 0, t.failed(resp, err)
	}
	if made == nil || made.IID <= 0 {
		return 0, t.broken("the answer names no issue")
	}
	return made.IID, nil
}

// EditIssue implements forge.Forge.
func (f *Forge) EditIssue(ctx context.Context, repo fsm.Repo, issue forge.Issue) error {
	t, err := f.begin(ctx, "edit an issue", repo)
	if err != nil {
		return err
	}
	change := &sdk.UpdateIssueOptions{Title: &issue.Title, Description: new(escapeQuickActions(issue.Body))}
	if issue.Close {
		change.StateEvent = new("close")
	}
	if _, resp, err := t.api.Issues.UpdateIssue(t.project, issue.Number, change, t.withContext); err != nil {
		return t.failed(resp, err)
	}
	return nil
}
