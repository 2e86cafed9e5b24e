package gitea

import (
	"context"
	"errors"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// OwnIssues implements forge.Forge.
func (f *Forge) OwnIssues(ctx context.Context, repo fsm.Repo) (issues []forge.Issue, _ error) {
	const op = "list the issues"
	at, err := f.locate(repo)
	if err != nil {
		return nil, forge.Refusal(op, err)
	}
	// The filter takes a name, and the configured one need not be the token's.
	self, err := f.identify(ctx, at)
	if err != nil {
		return nil, err
	}
	listed, _, err := listAll(f, op,
		func(i *sdk.Issue) int64 { return i.Index },
		func(page sdk.ListOptions) ([]*sdk.Issue, *sdk.Response, error) {
			return f.api(ctx).ListRepoIssues(at.owner, at.name, sdk.ListIssueOption{ListOptions: page, State: sdk.StateOpen, Type: sdk.IssueTypeIssue, CreatedBy: self.UserName})
		})
	for _, raw := range listed {
		if raw.Poster != nil && raw.Poster.ID == self.ID {
			issues = append(issues, forge.Issue{Number: raw.Index, Title: raw.Title, Body: raw.Body})
		}
	}
	return issues, err
}

// OpenIssue implements forge.Forge.
func (f *Forge) OpenIssue(ctx context.Context, repo fsm.Repo, title, body string) (int64, error) {
	const op = "open an issue"
	at, err := f.locate(repo)
	if err != nil {
		return 0, forge.Refusal(op, err)
	}
	made, resp, err := f.api(ctx).CreateIssue(at.owner, at.name, sdk.CreateIssueOption{Title: title, Body: body})
	if err != nil {
		return 0, f.failed(op, resp, err)
	}
	if made.Index <= 0 {
		return 0, forge.BadResponse(op, errors.New("the answer names no issue"))
	}
	return made.Index, nil
}

// EditIssue implements forge.Forge.
func (f *Forge) EditIssue(ctx context.Context, repo fsm.Repo, issue forge.Issue) error {
	const op = "edit an issue"
	at, err := f.locate(repo)
	if err != nil {
		return forge.Refusal(op, err)
	}
	change := sdk.EditIssueOption{Title: issue.Title, Body: &issue.Body}
	if issue.Close {
		change.State = new(sdk.StateClosed)
	}
	if _, resp, err := f.api(ctx).EditIssue(at.owner, at.name, issue.Number, change); err != nil {
		return f.failed(op, resp, err)
	}
	return nil
}
