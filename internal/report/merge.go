package report

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// unwantedMerge is Atoll's own reason not to merge after all.
type unwantedMerge struct{ error }

func unwanted(format string, args ...any) error { return unwantedMerge{fmt.Errorf(format, args...)} }

// merge merges a pull request, or adds it to a merge queue.
func (r *taskRunner) merge(ctx context.Context, task fsm.OutboxTask) (queued bool, err error) {
	f, err := r.Forges.For(task.Pull.Repo)
	if err != nil {
		return false, unwantedMerge{err}
	}
	// The forge itself refuses the merge if the head has changed. No forge can do that
	// for the base branch, so check it here.
	switch pull, err := f.Pull(ctx, task.Pull); {
	case err != nil || pull.State.Merged:
		return false, err
	case !pull.State.Open || !pull.State.SameChange(task.State):
		return false, unwanted("the pull request has changed since it was applied")
	case r.isThrownOut(pull, task):
		return true, nil
	case pull.Labelled(r.NoAutomergeLabel):
		return false, unwanted("the pull request has since been given the label %q", r.NoAutomergeLabel)
	}
	if err := r.checkStack(ctx, f, task.Pull); err != nil {
		return false, err
	}
	if err := r.confirm(ctx, task); err != nil {
		return false, err
	}
	if queued, err = f.Merge(ctx, task.Pull, task.State.Head, *task.Merge); err == nil {
		r.Log.Info("pull request merged", "pull", task.Pull.String(), "head", task.State.Head, "queued", queued)
	}
	return queued, err
}

// isThrownOut reports whether the pull request has left a merge queue since the task was made. An
// earlier try has then added it, and lost the forge's answer or its leader.
func (r *taskRunner) isThrownOut(pull forge.Pull, task fsm.OutboxTask) bool {
	made := task.Created.Add(pull.Now.Sub(r.store.Now())) // by the forge's clock, which gives whole seconds
	return pull.Queue == nil && pull.DequeuedAt.Add(time.Second).After(made)
}

// isFinal reports whether trying a merge again is of no use.
func (r *taskRunner) isFinal(ctx context.Context, task fsm.OutboxTask, err error) bool {
	if _, ok := errors.AsType[unwantedMerge](err); ok || err == nil {
		return true
	}
	f, _ := r.Forges.For(task.Pull.Repo) // merge has found it
	fault := forge.ConfirmFault(ctx, f, err)
	return fault == forge.Refused || fault == forge.Gone || fault == forge.Broken && r.failures.Add(task.ID) >= maxTaskFailures
}

// checkStack fails if the merge would take a pull request with it that is not done.
func (r *taskRunner) checkStack(ctx context.Context, f forge.Forge, id fsm.PullID) error {
	below, err := f.Below(ctx, id)
	if err != nil {
		return err
	}
	for _, lower := range below {
		pull, err := f.Pull(ctx, lower)
		if err != nil {
			return err
		}
		var ready fsm.Readiness
		if err := r.store.Read(ctx, func(v *fsm.View) { ready = v.Readiness(lower, pull.State.Head, false) }); err != nil {
			return err
		}
		if ready.Busy {
			return fmt.Errorf("#%d, which is below it in its stack, has a command or an event under way", lower.Number)
		}
		if !ready.MayMerge() {
			return unwanted("it would also merge #%d, which is below it in its stack and is not applied: apply that one first", lower.Number)
		} else if pull.Labelled(r.NoAutomergeLabel) {
			return unwanted("it would also merge #%d, which is below it in its stack and has the label %q", lower.Number, r.NoAutomergeLabel)
		}
	}
	return nil
}

// confirm fails if a cancel or a push has arrived since the task was read, which may be seconds ago.
func (r *taskRunner) confirm(ctx context.Context, task fsm.OutboxTask) error {
	wanted := false
	err := r.store.Read(ctx, func(v *fsm.View) {
		wanted = !v.HasUncheckedStop(task.Pull) && slices.ContainsFunc(v.Tasks(task.Pull), func(t fsm.OutboxTask) bool { return t.ID == task.ID })
	})
	if err == nil && !wanted {
		err = errors.New("an event has arrived that may cancel the merge")
	}
	return err
}
