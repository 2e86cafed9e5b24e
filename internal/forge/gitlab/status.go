package gitlab

import (
	"context"
	"net/http"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

const (
	// maxStatusText caps a status's description, and its URL.
	maxStatusText = 255
	// conflictTimeout is how long to wait for a concurrent update of the
	// commit's statuses.
	conflictTimeout = 2 * time.Second
)

var states = map[forge.State]sdk.BuildStateValue{
	forge.Pending: sdk.Running,
	forge.Success: sdk.Success,
	forge.Failure: sdk.Failed,
}

// SetStatus implements forge.Forge. GitLab allows no change to a running status
// except ending it, so Pending after Pending keeps the first description.
func (f *Forge) SetStatus(ctx context.Context, id fsm.PullID, status forge.Status) (time.Time, error) {
	t, err := f.begin(ctx, "set a commit status", id.Repo)
	if err != nil {
		return time.Time{}, err
	}
	state, ok := states[status.State]
	if !ok {
		return time.Time{}, t.refused("unknown state %q", status.State)
	}
	if !isCommit(status.Commit) {
		return time.Time{}, t.refused("%.80q is not a commit id", status.Commit)
	}
	key := pullCommit{id, status.Commit}
	at, err := t.findTarget(ctx, key, status.State != forge.Pending)
	if err != nil {
		return time.Time{}, err
	}

	options := &sdk.SetCommitStatusOptions{State: state, Name: &status.Context, Ref: &at.ref, Description: new(clip(status.Description))}
	if at.pipeline != 0 {
		options.PipelineID = &at.pipeline
	}
	if status.URL != "" && len(status.URL) <= maxStatusText {
		options.TargetURL = &status.URL
	}
	var resp *sdk.Response
	if interrupted := forge.Poll(ctx, conflictTimeout, func() (bool, error) {
		_, resp, err = f.api.Commits.SetCommitStatus(t.project, string(at.commit), options, t.withContext)
		return !gotStatus(resp, http.StatusConflict), nil
	}); interrupted != nil {
		return time.Time{}, interrupted
	}
	if err == nil || state == sdk.Running && errorContains(err, "Cannot transition status") {
		return forge.ServerTime(resp.Header), nil
	}
	failure := t.failed(resp, err)
	// The pipeline may have been deleted, or a fork's commit not yet fetched.
	if failure.Status == http.StatusConflict || failure.Status == http.StatusNotFound && !errorContains(err, "Project Not Found") {
		failure.Fault = forge.Broken
		f.statusTargets.forget(key)
	}
	return time.Time{}, failure
}

func clip(text string) string {
	if runes := []rune(text); len(runes) > maxStatusText {
		return string(runes[:maxStatusText-1]) + "…"
	}
	return text
}
