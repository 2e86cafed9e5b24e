package gitlab

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// updatedAtLag is how much older than its newest note a merge request's
// updated_at can be. A note changes updated_at only if nothing else has for a
// minute.
const updatedAtLag = time.Minute + 5*time.Second

// OpenPulls implements forge.Forge. Base and HeadRepo are empty, and a head may
// lag behind Pull's, or be empty while the first diff is built.
func (f *Forge) OpenPulls(ctx context.Context, repo fsm.Repo) ([]forge.Pull, time.Time, error) {
	t, err := f.begin(ctx, "list the open merge requests", repo)
	if err != nil {
		return nil, time.Time{}, err
	}
	listed, now, err := t.mergeRequests("opened", nil)
	if err != nil {
		return nil, time.Time{}, err
	}
	pulls := make([]forge.Pull, len(listed))
	for i, mr := range listed {
		if pulls[i], err = t.toPull(mr, now); err != nil {
			return nil, time.Time{}, err
		}
	}
	return pulls, now, nil
}

// MergedSince implements forge.Forge.
func (f *Forge) MergedSince(ctx context.Context, repo fsm.Repo, since time.Time) (merged []fsm.PullID, _ error) {
	t, err := f.begin(ctx, "list the merged merge requests", repo)
	if err != nil {
		return nil, err
	}
	since = since.UTC().Truncate(time.Millisecond)
	listed, _, err := t.mergeRequests("merged", &since)
	for _, mr := range listed {
		if mr.MergedAt != nil && !mr.MergedAt.Before(since) {
			merged = append(merged, fsm.PullID{Repo: repo, Number: mr.IID})
		}
	}
	return merged, err
}

func (t task) mergeRequests(state string, updatedAfter *time.Time) ([]*sdk.BasicMergeRequest, time.Time, error) {
	return listing[sdk.BasicMergeRequest]{
		id: func(mr *sdk.BasicMergeRequest) int64 { return mr.IID },
		page: func(page sdk.ListOptions) ([]*sdk.BasicMergeRequest, *sdk.Response, error) {
			return t.api.MergeRequests.ListProjectMergeRequests(t.project, &sdk.ListProjectMergeRequestsOptions{
				ListOptions: page, State: &state, UpdatedAfter: updatedAfter, OrderBy: new("created_at"), Sort: new("asc"),
			}, t.withContext)
		},
	}.read(t)
}

// CommentsSince implements forge.Forge. GitLab lists notes only by merge
// request, so this costs one call to list the merge requests and one for each
// that has been active.
func (f *Forge) CommentsSince(ctx context.Context, repo fsm.Repo, since time.Time) ([]forge.Comment, error) {
	t, err := f.begin(ctx, "list recent comments", repo)
	if err != nil {
		return nil, err
	}
	since = since.UTC().Truncate(time.Millisecond)
	var updatedAfter *time.Time
	if !since.IsZero() {
		updatedAfter = new(since.Add(-updatedAtLag))
	}
	active, _, err := t.mergeRequests("all", updatedAfter)
	if err != nil {
		return nil, err
	}
	var comments []forge.Comment
	for _, mr := range active {
		notes, err := t.notesSince(mr.IID, since)
		if statusOf(err) == http.StatusNotFound { // deleted meanwhile
			continue
		} else if err != nil {
			return nil, err
		}
		for _, n := range notes {
			// An internal note is never a command, since the reply would be
			// public.
			if !n.System && !n.Internal {
				comments = append(comments, toComment(fsm.PullID{Repo: repo, Number: mr.IID}, n))
			}
		}
	}
	slices.SortFunc(comments, func(a, b forge.Comment) int { return cmp.Compare(a.ID, b.ID) })
	if err := t.checkEdits(comments); err != nil {
		return nil, err
	}
	return comments, nil
}

// ChangedSince implements forge.Forge. Every push and every new target makes a
// new version of the diff.
func (f *Forge) ChangedSince(ctx context.Context, id fsm.PullID, since time.Time) (bool, error) {
	t, err := f.begin(ctx, "read the merge request's history", id.Repo)
	if err != nil {
		return false, err
	}
	since = since.Truncate(time.Millisecond)
	versions, err := t.versions(id.Number, func(v *sdk.MergeRequestDiffVersion) bool { return before(v.CreatedAt, since) })
	if err != nil {
		return false, t.failedOnPull(id.Number, err)
	}
	if n := len(versions); n > 1 && notBefore(versions[n-1].CreatedAt, since) {
		return true, nil
	}
	events, _, err := listing[sdk.StateEvent]{
		id: func(e *sdk.StateEvent) int64 { return e.ID },
		page: func(page sdk.ListOptions) ([]*sdk.StateEvent, *sdk.Response, error) {
			return t.api.ResourceStateEvents.ListMergeStateEvents(t.project, id.Number, &sdk.ListStateEventsOptions{ListOptions: page}, t.withContext)
		},
	}.read(t)
	return slices.ContainsFunc(events, func(e *sdk.StateEvent) bool { return e.State == "reopened" && notBefore(e.CreatedAt, since) }), err
}

// versions lists the versions of a merge request's diff, oldest first. It stops
// reading older pages once stopAt matches a version.
func (t task) versions(number int64, stopAt func(*sdk.MergeRequestDiffVersion) bool) ([]*sdk.MergeRequestDiffVersion, error) {
	versions, _, err := listing[sdk.MergeRequestDiffVersion]{
		id: func(v *sdk.MergeRequestDiffVersion) int64 { return v.ID },
		page: func(page sdk.ListOptions) ([]*sdk.MergeRequestDiffVersion, *sdk.Response, error) {
			return t.api.MergeRequests.GetMergeRequestDiffVersions(t.project, number, &sdk.GetMergeRequestDiffVersionsOptions{ListOptions: page}, t.withContext)
		},
		stopAt: stopAt,
	}.read(t)
	return versions, err
}
