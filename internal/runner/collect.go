package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/terraform"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/internal/workqueue"
)

// collect builds the outcome of a run whose processes have exited, and commits it. co
// is nil if the checkout did not survive a restart.
func (a *attempt) collect(ctx context.Context, co *checkout.Checkout) error {
	if !a.dir.Started() {
		a.release(co)
		return a.giveBack(ctx, fsm.RunFailed, "nothing was executed: the run's process ended before it began")
	}
	if a.Kind.Mutates() {
		return a.collectMutation(ctx, co, a.result())
	}
	return a.collectRepeatable(ctx, co, a.result())
}

// result returns the result that the supervisor wrote. If it wrote none, it was killed.
func (a *attempt) result() (result workflow.Result) {
	if json.Unmarshal(a.dir.Result(), &result) != nil {
		return a.Stage.Killed(fmt.Sprintf("the run's process on node %s was killed, or the machine restarted", a.runner.cfg.Node.Name))
	}
	a.explainDenial(&result)
	return result
}

// collectRepeatable collects a run that is safe to repeat, such as a plan. If the run
// was cut short, it is given back.
func (a *attempt) collectRepeatable(ctx context.Context, co *checkout.Checkout, result workflow.Result) error {
	if result.State != fsm.RunSucceeded && a.ranOut() != "" {
		a.release(co) // which makes room for the log
		why := a.ranOut()
		if result.State == fsm.RunFailed { // perhaps for a reason of its own
			why = result.Error + "; " + why
		}
		result.State, result.Error = fsm.RunFailed, why
		outcome, err := a.outcomeOf(ctx, result)
		if err != nil {
			return a.fail(ctx, err)
		}
		return a.commitOutcome(ctx, outcome)
	}
	if co == nil || a.assigned.Err() != nil || result.State == fsm.RunCancelled || result.State == fsm.RunInterrupted {
		a.release(co)
		return a.giveBack(ctx, fsm.RunFailed, result.Error)
	}
	outcome, err := a.outcomeOf(ctx, result)
	if err = errors.Join(err, a.takeStatesBack(co)); err == nil && a.Kind == fsm.RunPlan && result.State == fsm.RunSucceeded {
		outcome.Artifact = fsm.Artifact{Site: a.runner.cfg.Node.Site, Path: co.Path(), Tool: a.Stage.Binary.Tool}
		err = a.checkPlanStates(ctx, result, &outcome)
	}
	if err == nil && a.Kind == fsm.RunPlan && outcome.State == fsm.RunSucceeded && !a.Stage.Background {
		if outcome.Artifact.Bundle, err = co.CaptureFinal(ctx, a.runner.store.Blobs()); err == nil {
			outcome.Artifact.Reads, err = a.storeReads(ctx, result.Reads)
		}
	} else if err == nil {
		a.keepFiles(ctx, co, &outcome)
	}
	if ctx.Err() != nil {
		co.Detach()
		return ctx.Err()
	}
	if err == nil {
		err = save(a.dir, outcomeFile, outcome)
	}
	if err != nil {
		a.ranOut() // for fail, while the checkout still takes its space
	}
	a.release(co)
	switch {
	case err != nil:
		return a.fail(ctx, fmt.Errorf("keep the run's files: %w", err))
	case result.State == fsm.RunFailed && a.runner.whyUnschedulable() != "":
		return a.fail(ctx, errors.New(result.Error))
	}
	return a.commitOutcome(ctx, outcome)
}

// keepFiles bundles the run's files for the post hooks. A failure only adds a note, and
// does not fail the run.
func (a *attempt) keepFiles(ctx context.Context, co *checkout.Checkout, outcome *fsm.Outcome) {
	if !a.KeepFiles {
		return
	}
	if bundle, err := co.Capture(ctx, a.runner.store.Blobs()); err != nil {
		outcome.Note = fmt.Sprintf("The post-workflow hooks will not see this run's files: %v", err)
	} else {
		outcome.Artifact.Bundle = bundle
	}
}

// collectMutation collects an apply, an import or a state rm. It never gives the run
// back, and it removes the checkout only after any state files in it are stored.
func (a *attempt) collectMutation(ctx context.Context, co *checkout.Checkout, result workflow.Result) error {
	for failures := 0; ; failures++ {
		outcome, err := a.saveOutcome(ctx, co, result)
		if err == nil {
			a.release(co)
			return a.commitOutcome(ctx, outcome)
		}
		a.runner.quiet.Warn("cannot store an apply's outcome", "run", a.Run, "error", err)
		giveUp := failures >= 5 && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT)
		if !giveUp && workqueue.Sleep(ctx, workqueue.Backoff(failures)) {
			continue
		}
		if co != nil {
			co.Detach()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if len(a.ownStates()) > 0 && outcome.State == fsm.RunSucceeded {
			outcome.State, outcome.Error = fsm.RunFailed, "its changes are made, but its state may not have been saved"
		}
		outcome.Note = fmt.Sprintf("Node %s could not store all that the apply left (%v). Look for state files in %s there.", a.runner.cfg.Node.Name, err, a.Stage.Checkout)
		return a.commitOutcome(ctx, outcome)
	}
}

func (a *attempt) saveOutcome(ctx context.Context, co *checkout.Checkout, result workflow.Result) (fsm.Outcome, error) {
	outcome, err := a.outcomeOf(ctx, result)
	a.explainDrain(&outcome)
	if co == nil {
		outcome.Note = "The checkout did not survive the node's restart. Any state that the backend did not take was lost with it."
		if len(a.ownStates()) > 0 && outcome.State == fsm.RunSucceeded {
			outcome.State, outcome.Error = fsm.RunInterrupted, "its changes are made, but the last of its state may not have been saved"
		}
	} else {
		files, storeErr := co.StoreStateFiles(ctx, a.runner.store.Blobs())
		for _, f := range files {
			outcome.StateFiles = append(outcome.StateFiles, fsm.StateFile(f))
		}
		storeErr = errors.Join(storeErr, a.saveFinalStates(ctx, co, &outcome))
		var packErr error
		outcome.StateFiles, packErr = a.packStateFiles(ctx, outcome.StateFiles)
		if err = errors.Join(err, storeErr, packErr); err == nil {
			a.keepFiles(ctx, co, &outcome)
		}
	}
	if err != nil {
		return outcome, err
	}
	return outcome, save(a.dir, outcomeFile, outcome)
}

// outcomeOf builds an outcome from a result. It stores the run's log, and the parts of
// the log that the comment shows, as blobs.
func (a *attempt) outcomeOf(ctx context.Context, result workflow.Result) (fsm.Outcome, error) {
	outcome := fsm.Outcome{State: result.State, Error: result.Error, Hooks: result.Hooks, Verdicts: result.Verdicts}
	file, err := os.Open(a.dir.Log())
	if err != nil {
		return outcome, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return outcome, err
	}
	log := func() *io.SectionReader { return io.NewSectionReader(file, 0, info.Size()) }
	var output fsm.Output
	var shown, policies fsm.BlobID
	if len(a.Stage.Hooks) == 0 {
		shown, err = a.storeText(ctx, func(w io.Writer) (err error) {
			output, err = result.Show(w, log())
			return err
		})
	}
	if err == nil && len(result.Verdicts) > 0 {
		policies, err = a.storeText(ctx, func(w io.Writer) error { return result.ShowPolicies(w, log()) })
	}
	if err != nil {
		return outcome, err
	}
	outcome.Output = output
	outcome.Output.Shown, outcome.Output.Policies = shown, policies
	outcome.Output.Log, err = a.runner.store.Blobs().Put(ctx, workflow.Clip(log()))
	if err != nil || result.State != fsm.RunSucceeded || a.Kind != fsm.RunPlan && a.Kind != fsm.RunApply {
		return outcome, err
	}
	if result.Summary == nil { // an earlier release executed the run
		outcome.Output.Summary.Unknown = true
	}
	switch unknown := outcome.Output.Summary.Unknown; {
	case unknown && a.runner.store.Format() < fsm.Format2:
		// Format 1 cannot say so in the summary.
		outcome.Note = "What this run changes is unknown, because Atoll could not read a plan. Ignore the counts, and read the output."
	case !unknown && a.Kind == fsm.RunPlan:
		if outcome.Output.Changes, err = a.storeScratchFile(ctx, terraform.ChangesFile, math.MaxInt64); err != nil {
			return outcome, err
		}
		_ = a.readBlob(ctx, outcome.Output.Changes, func(list io.Reader) (err error) { // without a pattern, the plan is shown by itself
			outcome.Output.Pattern, err = terraform.Pattern(list, a.Stage.Project.Dir)
			return err
		})
		if outcome.Output.Details, err = a.storeScratchFile(ctx, terraform.DetailsFile, terraform.MaxDetails); errors.Is(err, os.ErrNotExist) {
			return outcome, nil // the workflow filters its plan
		}
	}
	return outcome, err
}

// storeScratchFile stores up to limit bytes of a file in the run's scratch directory as a blob.
func (a *attempt) storeScratchFile(ctx context.Context, name string, limit int64) (fsm.BlobID, error) {
	// The run may have left a link or a FIFO in its place.
	file, err := os.OpenFile(filepath.Join(a.Stage.Scratch, name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	return a.runner.store.Blobs().Put(ctx, io.LimitReader(file, min(info.Size(), limit)))
}

// storeText stores the output of write as a blob.
func (a *attempt) storeText(ctx context.Context, write func(io.Writer) error) (fsm.BlobID, error) {
	text, w := io.Pipe()
	var writer sync.WaitGroup
	writer.Go(func() { w.CloseWithError(write(w)) })
	defer writer.Wait()
	defer text.Close()
	return a.runner.store.Blobs().Put(ctx, text)
}
