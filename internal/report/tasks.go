package report

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/workqueue"
)

// maxTaskFailures gives a forge that is not ready to merge, or a receiver of
// notices that is down, a few minutes.
const maxTaskFailures = 24

// runTasks stands apart from comments, so that no receiver of notices holds one up.
func (r *reporter) runTasks(ctx context.Context) {
	runner := &taskRunner{reporter: r}
	q := workqueue.New(ctx, workers, runner.process)
	defer q.Wait()
	r.store.Follow(ctx, fsm.TopicTasks, func(v *fsm.View) (changes []fsm.Change) {
		for _, id := range v.PullsWithTasks() {
			changes = append(changes, fsm.Change{Pull: id})
		}
		return changes
	}, func(c fsm.Change) { q.Add(c.Pull) })
}

type taskRunner struct {
	*reporter
	failures workqueue.FailureCount[fsm.TaskID]
	// served has, for an unfinished notice, the receivers that have it already.
	served sync.Map
	// early has the merges that were refused while statuses were still owed.
	early sync.Map
}

func (r *taskRunner) process(ctx context.Context, id fsm.PullID, failures int) (again workqueue.Again) {
	var errands []fsm.OutboxTask
	var owed, rationed bool
	_ = r.store.View(func(v *fsm.View) { // an error ends the term
		if errands = v.Tasks(id); len(errands) > 0 {
			_, owed = v.NextMessage(id)
			due := v.DueStatuses(id)
			rationed = len(due) > 0
			owed = owed || v.HasPendingEvents(id) || slices.ContainsFunc(due, func(s fsm.Status) bool { return s.Project == fsm.Project{} && s.Hook == "" })
		}
	})
	for _, e := range errands {
		if _, refused := r.early.Load(e.ID); refused && rationed {
			continue
		}
		var err error
		var final bool
		switch {
		case e.Notice != nil:
			final, err = r.notify(ctx, e)
		case owed: // branch protection may ask for the statuses, and an event may call it off
			continue
		default:
			// Projects' statuses can wait for a rate limit, so it goes ahead of them,
			// but a refusal then may be for want of one.
			if final, err = r.merge(ctx, e); rationed && final && err != nil {
				r.early.Store(e.ID, true)
				continue
			}
		}
		if err == nil || final {
			err = r.finish(ctx, e, err)
		}
		if err != nil && ctx.Err() == nil {
			r.quiet.Warn("cannot merge or send a notice yet", "pull", id.String(), "error", err)
			again = workqueue.Retry(failures, forge.RetryAfter(err))
		}
	}
	return again
}

func (r *taskRunner) finish(ctx context.Context, e fsm.OutboxTask, failure error) error {
	done := fsm.TaskDone{Pull: e.Pull, ID: e.ID}
	if failure != nil {
		r.Log.Error("merge or notice given up", "pull", e.Pull.String(), "error", failure)
		done.Error = failure.Error()
	}
	r.failures.Clear(e.ID)
	r.served.Delete(e.ID)
	r.early.Delete(e.ID)
	return unlessSettled(r.record(ctx, done))
}

func (r *taskRunner) merge(ctx context.Context, e fsm.OutboxTask) (final bool, err error) {
	f, err := r.Forges.For(e.Pull.Repo)
	if err != nil {
		return true, err
	}
	// The head is the merge's own guard. No forge has one for the base.
	pull, err := f.Pull(ctx, e.Pull)
	switch {
	case err != nil:
	case pull.State.Merged:
		return true, nil
	case !pull.State.Open || !pull.State.SameChange(e.State):
		return true, errors.New("the pull request has changed since it was applied")
	case pull.Labelled(r.NoAutomergeLabel):
		return true, fmt.Errorf("the pull request has since been given the label %q", r.NoAutomergeLabel)
	default:
		err = f.Merge(ctx, e.Pull, e.State.Head, *e.Merge)
	}
	if err == nil {
		r.Log.Info("pull request merged", "pull", e.Pull.String(), "head", e.State.Head)
		return true, nil
	}
	fault := forge.Blame(ctx, f, err)
	return fault == forge.Refused || fault == forge.Gone || fault == forge.Broken && r.failures.Add(e.ID) >= maxTaskFailures, err
}

func (r *taskRunner) notify(ctx context.Context, e fsm.OutboxTask) (final bool, err error) {
	entry, _ := r.served.LoadOrStore(e.ID, map[int]bool{})
	served := entry.(map[int]bool)
	for i, receiver := range r.Notices.Receivers {
		if !served[i] && receiver.wants(e) {
			failure := r.Notices.send(ctx, receiver, e)
			served[i], err = failure == nil, errors.Join(err, failure)
		}
	}
	return err != nil && ctx.Err() == nil && r.failures.Add(e.ID) >= maxTaskFailures, err
}
