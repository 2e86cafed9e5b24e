package github

import (
	"context"
	"errors"
	"strings"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// OwnIssues implements forge.Forge.
func (f *Forge) OwnIssues(ctx context.Context, repo fsm.Repo) (issues []forge.Issue, _ error) {
	c, err := f.begin(ctx, "list the issues", repo)
	if err != nil {
		return nil, err
	}
	self, _, err := c.viewer(ctx)
	if err != nil {
		return nil, err
	}
	if f.app != nil {
		self = strings.TrimSuffix(self, botSuffix) + botSuffix
	}
	listed, err := listAll(c,
		func(i *sdk.Issue) int64 { return int64(i.GetNumber()) },
		func(page sdk.ListOptions) ([]*sdk.Issue, *sdk.Response, error) {
			return c.api.Issues.ListByRepo(ctx, c.owner, c.name, &sdk.IssueListByRepoOptions{ListOptions: page, State: "open", Creator: self, Sort: "created", Direction: "asc"})
		})
	for _, raw := range listed {
		if !raw.IsPullRequest() && strings.EqualFold(raw.GetUser().GetLogin(), self) {
			issues = append(issues, forge.Issue{Number: int64(raw.GetNumber()), Title: raw.GetTitle(), Body: raw.GetBody()})
		}
	}
	return issues, err
}

// OpenIssue implements forge.Forge.
func (f *Forge) OpenIssue(ctx context.Context, repo fsm.Repo, title, body string) (number int64, _ error) {
	c, err := f.begin(ctx, "open an issue", repo)
	if err != nil {
		return 0, err
	}
	err = c.write(notifying, func() error {
		made, resp, err := c.api.Issues.Create(ctx, c.owner, c.name, sdk.CreateIssueRequest{Title: title, Body: &body})
		if number = int64(made.GetNumber()); err == nil && number <= 0 {
			return forge.BadResponse(c.op, errors.New("the answer names no issue"))
		}
		return c.outcome(resp, err)
	})
	return number, err
}

// EditIssue implements forge.Forge.
func (f *Forge) EditIssue(ctx context.Context, repo fsm.Repo, issue forge.Issue) error {
	c, err := f.begin(ctx, "edit an issue", repo)
	if err != nil {
		return err
	}
	change := sdk.UpdateIssueRequest{Title: &issue.Title, Body: &issue.Body}
	if issue.Close {
		change.State = new("closed")
	}
	return c.write(major, func() error {
		_, resp, err := c.api.Issues.Update(ctx, c.owner, c.name, int(issue.Number), change)
		return c.outcome(resp, err)
	})
}
