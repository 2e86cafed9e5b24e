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
// commit and a fast-forward, so the merge method only says whether to squash.
// Options that are not set keep the values of the merge request's check boxes.
func (f *Forge) Merge(ctx context.Context, id fsm.PullID, head fsm.Commit, opts fsm.MergeOptions) error {
	t, err := f.begin(ctx, "merge the merge request", id.Repo)
	if err != nil {
		return err
	}
	if !isCommit(head) {
		return t.refused("%.80q is not a commit id", head)
	}
	options := &sdk.AcceptMergeRequestOptions{SHA: new(string(head))}
	if opts.Method != "" {
		options.Squash = new(opts.Method == fsm.MergeSquash)
	}
	if opts.DeleteBranch {
		options.ShouldRemoveSourceBranch = new(true)
	}
	merged, resp, err := f.api.MergeRequests.AcceptMergeRequest(t.project, id.Number, options, t.withContext)
	if err == nil {
		if merged == nil || merged.State != "merged" {
			return t.broken("GitLab has accepted it, but not merged it yet")
		}
		return nil
	}
	failure := t.failedPermission(ctx, resp, err, "the token's account may not merge into the target branch")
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

// diagnose adds the reason for a refused merge, which GitLab's response lacks.
// It marks the failure as Broken if a retry may succeed.
func diagnose(failure *forge.Error, mr *mergeRequest, head fsm.Commit) {
	switch mergeStatus := mr.mergeStatus(); {
	case mr.SHA != "" && fsm.Commit(mr.SHA) != head:
		failure.Err = fmt.Errorf("its head is no longer %s", head.Short())
	// Even a failed pipeline may succeed once GitLab has processed Atoll's last
	// status.
	case mr.State == "locked", mr.State == "opened" && (undecided(mergeStatus) || dependsOnlyOnPipeline(mergeStatus)):
		failure.Fault, failure.Err = forge.Broken, fmt.Errorf("it is not ready yet (%.64s): %w", mergeStatus, failure.Err)
	default:
		failure.Err = fmt.Errorf("it cannot be merged (%.64s): %w", mergeStatus, failure.Err)
	}
}
