package gitlab

import (
	"context"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
)

// OpenPull implements contract.Forge.
func (f *Forge) OpenPull(ctx context.Context, repo fsm.Repo, branch, base, title string) (int64, error) {
	t, err := f.begin(ctx, "open a merge request", repo)
	if err != nil {
		return 0, err
	}
	made, resp, err := t.api.MergeRequests.CreateMergeRequest(t.project, &sdk.CreateMergeRequestOptions{Title: &title, SourceBranch: &branch, TargetBranch: &base}, t.withContext)
	if err != nil {
		return 0, t.failed(resp, err)
	}
	if made == nil {
		return 0, t.broken("the answer names no merge request")
	}
	return made.IID, nil
}

// ClosePull implements contract.Forge.
func (f *Forge) ClosePull(ctx context.Context, id fsm.PullID) error {
	t, err := f.begin(ctx, "close the merge request", id.Repo)
	if err != nil {
		return err
	}
	if _, resp, err := t.api.MergeRequests.UpdateMergeRequest(t.project, id.Number, &sdk.UpdateMergeRequestOptions{StateEvent: new("close")}, t.withContext); err != nil {
		return t.failed(resp, err)
	}
	return nil
}
