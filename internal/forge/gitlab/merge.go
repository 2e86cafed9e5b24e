package gitlab

import (
	"cmp"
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
func (f *Forge) Merge(ctx context.Context, id fsm.PullID, head fsm.Commit, opts fsm.MergeOptions) (queued bool, _ error) {
	t, err := f.begin(ctx, "merge the merge request", id.Repo)
	if err != nil {
		return false, err
	}
	if !isCommit(head) {
		return false, t.refused("%.80q is not a commit id", head)
	}
	options := &sdk.AcceptMergeRequestOptions{SHA: new(string(head))}
	if opts.DeleteBranch {
		options.ShouldRemoveSourceBranch = new(true)
	}
	if opts.Method == fsm.MergeSquash {
		options.Squash = new(true)
	} else if opts.Method != "" {
		if err := t.clearSquash(id.Number); err != nil {
			return false, err
		}
	}
	queued, err = t.accept(ctx, id.Number, options)
	if statusOf(err) != http.StatusMethodNotAllowed {
		return queued, err
	}
	// Where merge trains are enforced, GitLab refuses any merge but an automatic one.
	if project, settingsErr := t.settings(); settingsErr != nil || !project.MergeTrainsEnabled {
		return false, cmp.Or(settingsErr, err)
	}
	// If anything else holds it back, an automatic merge might come days later, when nobody wants it.
	if mr, readErr := t.mergeRequest(id.Number); readErr != nil || mr.mergeStatus() != "mergeable" && !mr.MergeWhenPipelineSucceeds {
		return false, cmp.Or(readErr, err)
	}
	options.AutoMerge = new(true)
	return t.accept(ctx, id.Number, options)
}

// clearSquash unticks the check box. At the merge, GitLab heeds only an order to squash.
func (t task) clearSquash(number int64) error {
	mr, err := t.mergeRequest(number)
	if err != nil || !mr.Squash || mr.State != "opened" {
		return err
	}
	if _, resp, err := t.api.MergeRequests.UpdateMergeRequest(t.project, number, &sdk.UpdateMergeRequestOptions{Squash: new(false)}, t.withContext); err != nil {
		return t.failed(resp, err)
	}
	return nil
}

func (t task) accept(ctx context.Context, number int64, options *sdk.AcceptMergeRequestOptions) (queued bool, _ error) {
	merged, resp, err := t.api.MergeRequests.AcceptMergeRequest(t.project, number, options, t.withContext)
	switch {
	case err != nil:
	case merged != nil && merged.State == "merged":
		return false, nil
	case merged != nil && merged.MergeWhenPipelineSucceeds && options.AutoMerge != nil:
		return true, nil
	default:
		return false, t.broken("GitLab has accepted it, but not merged it yet")
	}
	failure := t.failedPermission(ctx, resp, err, "the token's account may not merge into the target branch")
	if failure.Fault != forge.Refused {
		return false, failure
	}
	mr, err := t.mergeRequest(number)
	if err != nil || mr.State == "merged" {
		return false, err
	}
	if mr.MergeWhenPipelineSucceeds && options.AutoMerge != nil && mr.SHA == *options.SHA {
		return true, nil // an earlier try has added it
	}
	switch failure.Status {
	case http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusUnprocessableEntity:
		diagnose(failure, mr, fsm.Commit(*options.SHA))
	}
	return false, failure
}

// Below implements forge.Forge. GitLab merges one merge request at a time.
func (*Forge) Below(context.Context, fsm.PullID) ([]fsm.PullID, error) { return nil, nil }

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
