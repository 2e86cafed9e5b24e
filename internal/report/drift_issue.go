package report

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/workqueue"
)

// keepDriftIssues keeps one issue open in each repository that has drifted.
func (r *reporter) keepDriftIssues(ctx context.Context) {
	// The previous leader may be opening an issue that the forge does not list yet.
	if workqueue.Sleep(ctx, time.Until(r.inFlightUntil)) {
		r.followDrift(ctx, func(d fsm.Drift) uint64 { return d.Reported }, r.reportDrift)
	}
}

func (r *reporter) reportDrift(ctx context.Context, found findings, failures int) workqueue.Again {
	f, err := r.Forges.For(found.Repo)
	var number int64
	if err == nil {
		number, err = showIssue(ctx, f, found.Repo, r.driftIssue(found, f.Limits().Comment))
	}
	if err == nil {
		_, err = r.leader.Propose(ctx, fsm.DriftReported{Repo: found.Repo, Revision: found.Revision, Issue: number})
	}
	if err == nil || ctx.Err() != nil {
		return workqueue.Again{}
	}
	r.quiet.Warn("cannot update the issue about drift", "repo", found.Repo.String(), "error", err)
	if f == nil || slices.Contains([]forge.Fault{forge.Refused, forge.Gone}, forge.ConfirmFault(ctx, f, err)) {
		// Issues may be turned off for good. The end of the next check brings another try.
		return workqueue.Again{}
	}
	return workqueue.Retry(failures, max(pauseAfter(err), forge.DenialPause(failures)))
}

// showIssue makes want the repository's only open issue about drift, and returns its number.
// If want is to be closed it leaves none, and returns 0. It asks the forge which issues are open,
// because a leader may have died before it recorded one, and a person may have closed one.
func showIssue(ctx context.Context, f forge.Forge, repo fsm.Repo, want forge.Issue) (number int64, _ error) {
	open, err := driftIssues(ctx, f, repo)
	if err == nil && len(open) == 0 && !want.Close {
		if number, err = f.OpenIssue(ctx, repo, want.Title, want.Body); err == nil {
			// If this node was frozen meanwhile, its successor has opened one too.
			open, err = driftIssues(ctx, f, repo)
			open = slices.DeleteFunc(open, func(i forge.Issue) bool { return i.Number == number })
			if err == nil && len(open) > 0 {
				want.Number, want.Close = number, true
				return open[0].Number, f.EditIssue(ctx, repo, want)
			}
		}
		return number, err
	}
	for _, issue := range open {
		want.Number = issue.Number
		if err == nil && (want.Close || issue != want) {
			err = f.EditIssue(ctx, repo, want)
		}
		if !want.Close {
			number, want.Close = issue.Number, true // the others are duplicates
		}
	}
	return number, err
}

func driftIssues(ctx context.Context, f forge.Forge, repo fsm.Repo) ([]forge.Issue, error) {
	own, err := f.OwnIssues(ctx, repo)
	return slices.DeleteFunc(own, func(i forge.Issue) bool { return !strings.Contains(i.Body, driftMarker) }), err
}
