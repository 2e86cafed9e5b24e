package gitea

import (
	"context"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// OpenPull implements contract.Forge.
func (f *Forge) OpenPull(ctx context.Context, repo fsm.Repo, branch, base, title string) (int64, error) {
	const op = "open a pull request"
	at, err := f.locate(repo)
	if err != nil {
		return 0, forge.Refusal(op, err)
	}
	made, resp, err := f.api(ctx).CreatePullRequest(at.owner, at.name, sdk.CreatePullRequestOption{Head: branch, Base: base, Title: title})
	if err != nil {
		return 0, f.failed(op, resp, err)
	}
	return made.Index, nil
}

// ClosePull implements contract.Forge.
func (f *Forge) ClosePull(ctx context.Context, id fsm.PullID) error {
	const op = "close the pull request"
	at, err := f.locate(id.Repo)
	if err != nil {
		return forge.Refusal(op, err)
	}
	if _, resp, err := f.api(ctx).EditPullRequest(at.owner, at.name, id.Number, sdk.EditPullRequestOption{State: new(sdk.StateClosed)}); err != nil {
		return f.failed(op, resp, err)
	}
	return nil
}
