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

// maxError keeps an outcome small.
const maxError = 4096

// commitOutcome copies an outcome's blobs to a majority and commits it, however long
// the cluster takes to have a quorum.
func (a *attempt) commitOutcome(ctx context.Context, outcome fsm.Outcome) error {
	outcome.Error, outcome.Note = outcome.Error[:min(len(outcome.Error), maxError)], outcome.Note[:min(len(outcome.Note), maxError)]
	for failures := 0; ; failures++ {
		// Waiting for a leader here makes the copying follow an election at once.
		if failures > 0 {
			if err := a.r.store.Sync(ctx); err != nil {
				return err
			}
		}
		err := a.r.store.Blobs().Replicate(ctx, outcome.Blobs())
		if err == nil {
			break
		}
		a.r.quiet.Warn("cannot copy a run's output to a majority", "run", a.Run, "error", err)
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
	_, err := a.r.store.Propose(ctx, fsm.Finish{Assignment: a.Assignment, Outcome: outcome})
	if store.RefusedAs(err, fsm.Invalid) {
		// Over a limit. The run must end all the same.
		_, err = a.r.store.Propose(ctx, fsm.Finish{Assignment: a.Assignment, Outcome: fsm.Outcome{
			State: fsm.RunFailed, Error: err.Error(), Output: outcome.Output, StateFiles: outcome.StateFiles[:min(len(outcome.StateFiles), 100)],
		}})
	}
	if a.committed = err == nil; a.committed {
		a.log.Info("run finished", "state", outcome.State)
	}
	return unlessRefused(err)
}

// withoutLostBlobs lets an apply's outcome through after the disk has damaged its blobs.
func (a *attempt) withoutLostBlobs(ctx context.Context, o fsm.Outcome) fsm.Outcome {
	lost := func(id fsm.BlobID) bool {
		return errors.Is(a.r.store.Blobs().Replicate(ctx, []fsm.BlobID{id}), blob.ErrNotFound)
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
