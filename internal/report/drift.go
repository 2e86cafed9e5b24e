package report

import (
	"context"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
)

// driftWorkers is how many repositories each kind of report serves at once.
const driftWorkers = 4

// findings are one revision of what the checks of a repository have found.
type findings struct {
	fsm.Drift
	// projects are those that have been checked.
	projects []fsm.ProjectRecord
}

func (f findings) where(test func(fsm.ProjectRecord) bool) []fsm.ProjectRecord {
	return slices.DeleteFunc(slices.Clone(f.projects), func(p fsm.ProjectRecord) bool { return !test(p) })
}

func (f findings) drifted() []fsm.ProjectRecord { return f.where(fsm.ProjectRecord.HasDrifted) }

// listed returns the projects that have drifted, and then the others whose check failed.
func (f findings) listed() []fsm.ProjectRecord {
	return append(f.drifted(), f.where(func(p fsm.ProjectRecord) bool { return p.CheckFailed && !p.HasDrifted() })...)
}

// followDrift calls send when a repository's findings are ahead of the revision that sent
// returns. It waits for the end of a check, so that one check makes one report.
func (r *reporter) followDrift(ctx context.Context, sent func(fsm.Drift) uint64, send func(context.Context, findings, int) workqueue.Again) {
	q := workqueue.New(ctx, driftWorkers, func(ctx context.Context, repo fsm.Repo, failures int) workqueue.Again {
		var found findings
		var due bool
		_ = r.store.View(func(v *fsm.View) { // a failed read also ends the leadership
			found.Drift = v.Drift(repo)
			if due = found.Running == 0 && found.Revision > sent(found.Drift); due {
				found.projects = slices.DeleteFunc(v.ProjectRecordsOf(repo), func(p fsm.ProjectRecord) bool { return p.Checked == nil })
			}
		})
		if !due {
			return workqueue.Again{}
		}
		return send(ctx, found, failures)
	})
	defer q.Wait()
	r.store.Follow(ctx, fsm.TopicDrift, func(v *fsm.View) (changes []fsm.Change) {
		for _, d := range v.Drifts() {
			changes = append(changes, fsm.Change{Pull: fsm.PullID{Repo: d.Repo}})
		}
		return changes
	}, func(c fsm.Change) { q.Add(c.Pull.Repo) })
}
