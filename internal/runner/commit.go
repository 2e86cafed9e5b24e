package runner

import (
	"cmp"
	"context"
	"crypto/rand"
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
	key := rand.Text()
	for {
		err := a.tryToCommit(ctx, key, outcome)
		if !errors.Is(err, errCopiesTooOld) {
			return err
		}
	}
}

var errCopiesTooOld = errors.New("the copies of the outcome's blobs may have been deleted by now")

func (a *attempt) tryToCommit(ctx context.Context, key string, outcome fsm.Outcome) error {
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
	inTime, cancel := context.WithTimeout(ctx, store.ReplicaGrace/2)
	defer cancel()
	_, err := a.runner.store.Command(inTime, fsm.Command{Key: key, Op: fsm.Finish{Assignment: a.Assignment, Outcome: outcome}})
	if store.RefusedAs(err, fsm.Invalid) {
		_, err = a.runner.store.Command(inTime, fsm.Command{Key: key + "-small", Op: fsm.Finish{Assignment: a.Assignment, Outcome: a.smaller(outcome, err)}})
	}
	if errors.Is(err, store.ErrUnavailable) && inTime.Err() != nil && ctx.Err() == nil {
		return errCopiesTooOld
	}
	if a.committed = err == nil; a.committed {
		a.log.Info("run finished", "state", outcome.State)
	}
	return ignoreRefusal(err)
}

// smaller replaces an outcome that is over a size limit, since the run still has to end.
// What an apply has done is a fact, so it keeps its state and loses only the files for post hooks.
func (a *attempt) smaller(o fsm.Outcome, refusal error) fsm.Outcome {
	small := fsm.Outcome{State: fsm.RunFailed, Error: refusal.Error(), Output: o.Output, StateFiles: o.StateFiles}
	if a.Kind.Mutates() {
		small.State, small.Error, small.Note = o.State, o.Error, cmp.Or(o.Note, "The post-workflow hooks will not see this run's files: "+refusal.Error())
	}
	return small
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
