package github

import (
	"context"
	"time"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

var history = selection{"History", ", $since: DateTime!", `isCrossRepository headRefName
	commits(last: 1) { nodes { commit { committedDate } } }
	timelineItems(first: 1, since: $since, itemTypes: [
		HEAD_REF_FORCE_PUSHED_EVENT, BASE_REF_CHANGED_EVENT, AUTOMATIC_BASE_CHANGE_SUCCEEDED_EVENT, REOPENED_EVENT, READY_FOR_REVIEW_EVENT
	]) { nodes { __typename } }`}

// ChangedSince implements forge.Forge. Leaving draft counts too, since that
// starts the autoplan.
//
// The timeline does not show ordinary pushes, only the dates of their commits.
// The repository's activity shows pushes, but not those to a fork. For a fork,
// a commit that was made before since and pushed after it is therefore missed.
func (f *Forge) ChangedSince(ctx context.Context, id fsm.PullID, since time.Time) (bool, error) {
	c, err := f.begin(ctx, "read the pull request's history", id.Repo)
	if err != nil {
		return false, err
	}
	since = since.UTC().Truncate(time.Second)
	pull, _, err := askPull[struct {
		pullHead
		Commits connection[struct {
			Commit struct{ CommittedDate time.Time }
		}]
		TimelineItems connection[struct{}]
	}](ctx, c, id.Number, history, variables{"since": since})
	if err != nil || len(pull.TimelineItems.Nodes) > 0 {
		return err == nil, err
	}
	if !pull.IsCrossRepository {
		pushes, resp, err := c.api.Repositories.ListRepositoryActivities(ctx, c.owner, c.name, &sdk.ListRepositoryActivityOptions{
			Ref: "refs/heads/" + pull.HeadRefName, PerPage: 1,
		})
		if err = c.outcome(resp, err); err != nil && !forge.Is(err, forge.Refused) {
			return false, err
		}
		if len(pushes) > 0 {
			return !pushes[0].GetTimestamp().Before(since), nil
		}
	}
	commits := pull.Commits.items()
	return len(commits) > 0 && !commits[0].Commit.CommittedDate.Before(since), nil
}
