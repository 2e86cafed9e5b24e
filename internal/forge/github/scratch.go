package github

import (
	"context"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
)

// OpenPull implements contract.Forge. Like ClosePull, it is called too seldom to need the write budget.
func (f *Forge) OpenPull(ctx context.Context, repo fsm.Repo, branch, base, title string) (int64, error) {
	c, err := f.begin(ctx, "open a pull request", repo)
	if err != nil {
		return 0, err
	}
	made, resp, err := c.api.PullRequests.Create(ctx, c.owner, c.name, sdk.CreatePullRequest{Title: &title, Head: branch, Base: base})
	return int64(made.GetNumber()), c.outcome(resp, err)
}

// ClosePull implements contract.Forge.
func (f *Forge) ClosePull(ctx context.Context, id fsm.PullID) error {
	c, err := f.begin(ctx, "close the pull request", id.Repo)
	if err != nil {
		return err
	}
	_, resp, err := c.api.PullRequests.Edit(ctx, c.owner, c.name, int(id.Number), &sdk.PullRequest{State: new("closed")})
	return c.outcome(resp, err)
}
