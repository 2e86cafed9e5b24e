package gitlab

import (
	"context"
	"fmt"
	"net/http"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// Merge implements forge.Forge. The project's settings choose between a merge
// commit and a fast-forward, so the order's method only says whether to squash.
// What the order leaves open is as the merge request's check boxes have it.
func (f *Forge) Merge(ctx context.Context, id fsm.PullID, head fsm.Commit, order fsm.MergeOptions) error {
	t, err := f.begin(ctx, "merge the merge request", id.Repo)
	if err != nil {
		return err
	}
	if !isCommit(head) {
		return t.refused("%.80q is not a commit id", head)
	}
	options := &sdk.AcceptMergeRequestOptions{SHA: new(string(head))}
	if order.Method != "" {
		options.Squash = new(order.Method == fsm.MergeSquash)
	}
	if order.DeleteBranch {
		options.ShouldRemoveSourceBranch = new(true)
	}
	merged, resp, err := f.api.MergeRequests.AcceptMergeRequest(t.project, id.Number, options, t.bound)
	if err == nil {
		if merged == nil || merged.State != "merged" {
			return t.broken("GitLab has accepted it, but not merged it yet")
		}
		return nil
	}
	failure := t.failedRight(ctx, resp, err, "the token's account may not merge into the target branch")
	if failure.Fault != forge.Refused {
		return failure
	}
	mr, err := t.mergeRequest(id.Number)
	if err != nil || mr.State == "merged" {
		return err
	}
	switch failure.Status {
	case http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusUnprocessableEntity:
		diagnose(failure, mr, head)
	}
	return failure
}

// diagnose adds the reason, which GitLab's refusal lacks, and whether it may pass.
func diagnose(failure *forge.Error, mr *mergeRequest, head fsm.Commit) {
	switch verdict := mr.verdict(); {
	case mr.SHA != "" && fsm.Commit(mr.SHA) != head:
		failure.Err = fmt.Errorf("its head is no longer %s", head.Short())
	// Even a pipeline that has failed may be about to take in Atoll's last status.
	case mr.State == "locked", mr.State == "opened" && (undecided(verdict) || upToPipeline(verdict)):
		failure.Fault, failure.Err = forge.Broken, fmt.Errorf("it is not ready yet (%.64s): %w", verdict, failure.Err)
	default:
		failure.Err = fmt.Errorf("it cannot be merged (%.64s): %w", verdict, failure.Err)
	}
}
