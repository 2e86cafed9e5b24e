package report

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/workqueue"
)

// maxTaskFailures allows a few minutes of retries for a forge that is not ready to
// merge, or for a notice receiver that is down.
const maxTaskFailures = 24

// runTasks sends automerges and notices. It has its own queue, so that a slow notice
// receiver never delays a comment.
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
	// notified holds, for each unfinished notice, the receivers that have already got it.
	notified sync.Map
	// refusedEarly holds the merges that the forge refused while some statuses were
	// still pending. They are tried again once all statuses are sent.
	refusedEarly sync.Map
}

func (r *taskRunner) process(ctx context.Context, id fsm.PullID, failures int) (again workqueue.Again) {
	var tasks []fsm.OutboxTask
	var mergeMustWait, statusesPending bool
	_ = r.store.View(func(v *fsm.View) { // a failed read also ends the leadership
		if tasks = v.Tasks(id); len(tasks) > 0 {
			_, mergeMustWait = v.NextMessage(id)
			due := v.DueStatuses(id)
			statusesPending = len(due) > 0
			mergeMustWait = mergeMustWait || v.HasUncheckedStop(id) || slices.ContainsFunc(due, func(s fsm.Status) bool { return s.Project == fsm.Project{} && s.Hook == "" })
		}
	})
	for _, task := range tasks {
		if _, refused := r.refusedEarly.Load(task.ID); refused && statusesPending {
			continue
		}
		var err error
		var final, queued bool
		switch {
		case task.Notice != nil:
			final, err = r.notify(ctx, task)
		case mergeMustWait:
			// A merge waits for the comments and the combined statuses, which branch
			// protection may require, and for new events, which may cancel it.
			continue
		default:
			// The merge does not wait for the statuses of single projects, which a rate
			// limit can delay for a long time. If it is refused, one of them may have
			// been required.
			queued, err = r.merge(ctx, task)
			if final = r.isFinal(ctx, task, err); statusesPending && final && err != nil {
				r.refusedEarly.Store(task.ID, true)
				continue
			}
		}
		if err == nil || final {
			err = r.finish(ctx, task, queued, err)
		}
		if err != nil && ctx.Err() == nil {
			r.quiet.Warn("cannot merge or send a notice yet", "pull", id.String(), "error", err)
			again = workqueue.Retry(failures, forge.RetryAfter(err))
		}
	}
	return again
}

func (r *taskRunner) finish(ctx context.Context, task fsm.OutboxTask, queued bool, failure error) error {
	done := fsm.TaskDone{Pull: task.Pull, ID: task.ID, Queued: queued && r.store.Format() >= fsm.Format2}
	if failure != nil {
		r.Log.Error("merge or notice given up", "pull", task.Pull.String(), "error", failure)
		done.Error = failure.Error()
	}
	r.failures.Clear(task.ID)
	r.notified.Delete(task.ID)
	r.refusedEarly.Delete(task.ID)
	return ignoreAlreadyDone(r.record(ctx, done))
}

func (r *taskRunner) notify(ctx context.Context, task fsm.OutboxTask) (final bool, err error) {
	entry, _ := r.notified.LoadOrStore(task.ID, map[int]bool{})
	notified := entry.(map[int]bool)
	for i, receiver := range r.Notices.Receivers {
		if !notified[i] && receiver.wants(task) {
			failure := r.Notices.send(ctx, receiver, task)
			notified[i], err = failure == nil, errors.Join(err, failure)
		}
	}
	return err != nil && ctx.Err() == nil && r.failures.Add(task.ID) >= maxTaskFailures, err
}
