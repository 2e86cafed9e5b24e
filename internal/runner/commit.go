package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/store/blob"
)

// maxError limits the bytes of an outcome's error and note, to keep log entries small.
const maxError = 4096

// commitOutcome copies an outcome's blobs to a majority of the voters, and then commits
// the outcome. It waits for a quorum for as long as that takes.
func (a *attempt) commitOutcome(ctx context.Context, outcome fsm.Outcome) error {
	outcome = outcome.InFormat(a.runner.store.Format())
	outcome.Error, outcome.Note = outcome.Error[:min(len(outcome.Error), maxError)], outcome.Note[:min(len(outcome.Note), maxError)]
	for failures := 0; ; failures++ {
		// Sync returns as soon as there is a leader, so the next try comes right after an election.
		if failures > 0 {
			if err := a.runner.store.Sync(ctx); err != nil {
				return err
			}
		}
		err := a.runner.store.Blobs().Replicate(ctx, outcome.Blobs())
		if err == nil {
			break
		}
		a.runner.quiet.Warn("cannot copy a run's output to a majority", "run", a.Run, "error", err)
		if errors.Is(err, blob.ErrNotFound) {
			if !a.Kind.Mutates() {
				return a.giveBack(ctx, fsm.RunFailed, err.Error())
			}
			outcome = a.withoutLostBlobs(ctx, outcome)
		}
		if !workqueue.Sleep(ctx, workqueue.Backoff(min(failures, 3))) {
			return ctx.Err()
		}
	}
	_, err := a.runner.store.Propose(ctx, fsm.Finish{Assignment: a.Assignment, Outcome: outcome})
	if store.RefusedAs(err, fsm.Invalid) {
		// The outcome exceeds a size limit. The run still has to end, so commit a smaller one.
		_, err = a.runner.store.Propose(ctx, fsm.Finish{Assignment: a.Assignment, Outcome: fsm.Outcome{
			State: fsm.RunFailed, Error: err.Error(), Output: outcome.Output, StateFiles: outcome.StateFiles[:min(len(outcome.StateFiles), 100)],
		}})
	}
	if a.committed = err == nil; a.committed {
		a.log.Info("run finished", "state", outcome.State)
	}
	return ignoreRefusal(err)
}

// withoutLostBlobs removes the blobs that were damaged on disk from an apply's outcome,
// so that the rest can be committed.
func (a *attempt) withoutLostBlobs(ctx context.Context, o fsm.Outcome) fsm.Outcome {
	lost := func(id fsm.BlobID) bool {
		return errors.Is(a.runner.store.Blobs().Replicate(ctx, []fsm.BlobID{id}), blob.ErrNotFound)
	}
	for _, id := range []*fsm.BlobID{&o.Output.Shown, &o.Output.Log} {
		if lost(*id) {
			*id = ""
		}
	}
	o.Artifact = fsm.Artifact{}
	o.StateFiles = slices.DeleteFunc(o.StateFiles, func(f fsm.StateFile) bool { return lost(f.Blob) })
	o.Note = "Some of what the apply left, its log or a state file, was damaged on the node's disk before it could be copied."
	return o
}
