package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
)

// attempt is this node's work on one assignment of a run. The methods that carry it out
// return an error only if the outcome could not be committed. A failure of the run
// itself is an outcome.
type attempt struct {
	record
	runner *Runner
	dir    proc.Dir
	log    *slog.Logger

	// stopped is cancelled when the run is asked to stop, by a person or because the
	// pull request changed.
	stopped context.Context
	stop    context.CancelFunc
	// assigned is cancelled with stopped, and also when the run is no longer assigned
	// to this node. That alone does not stop a running apply: even if the cluster
	// considers the node lost, it is safer to let the apply finish.
	assigned context.Context
	revoke   context.CancelFunc
	// drained is set if the attempt was stopped or revoked because the node is draining.
	drained atomic.Bool
	// executing is set while the run's processes may be alive. finished is set once the
	// attempt has nothing left to do.
	executing, finished atomic.Bool
	// released is set once the checkout is given up.
	released atomic.Bool
	// ranOutOf is set if a shortage has ended the run. killsBefore is how many processes the kernel had killed before it.
	ranOutOf    atomic.Pointer[string]
	killsBefore uint64
	// fromFork is set if the head comes from a fork.
	fromFork atomic.Bool
	// committed is set once the outcome is committed.
	committed bool
}

func (r *Runner) newAttempt(ctx context.Context, rec record) *attempt {
	a := &attempt{record: rec, runner: r, dir: dirOf(r.cfg.DataDir, rec.Assignment), log: r.log.With("run", rec.Run, "kind", KindName(rec.Kind))}
	a.killsBefore = readMemory().Kills
	a.stopped, a.stop = context.WithCancel(ctx)
	a.assigned, a.revoke = context.WithCancel(a.stopped)
	return a
}

// checkoutToken identifies this attempt as the owner of a checkout. It is unique on the host.
func (a *attempt) checkoutToken() string {
	return fmt.Sprintf("%s/%d/%d", a.runner.store.ID(), a.Run, a.Token)
}

// execute carries out a new attempt from preparation to outcome.
func (a *attempt) execute(ctx context.Context, run fsm.Run) error {
	switch {
	case run.State != fsm.RunAssigned:
		return a.giveBack(ctx, fsm.RunInterrupted, "the node has lost its record of the apply")
	case run.Kind == fsm.RunDiscover:
		return a.discover(ctx, run)
	}
	// Not after prepare: a run whose own files make a node short would be given back for ever.
	if s := a.runner.shortage(); s.what != "" {
		return a.giveBack(ctx, fsm.RunFailed, shortOf+s.what)
	}
	co, err := a.prepare(run)
	if err != nil {
		return a.fail(ctx, err)
	} else if a.drained.Load() {
		a.release(co)
		return a.giveBack(ctx, fsm.RunFailed, "the node is draining")
	}
	if started, err := a.start(ctx); !started {
		a.release(co)
		return err
	}
	if run.Kind.Mutates() {
		if err := a.seedStates(ctx, co); err != nil {
			a.release(co)
			return a.fail(ctx, fmt.Errorf("nothing was executed: %w", err))
		}
		// The start may have been committed long ago if this node was cut off while it
		// waited for the result, and someone may have resolved the run since. Confirm
		// with a quorum that it should still run.
		err := a.runner.store.Read(ctx, func(v *fsm.View) { run, _ = v.Run(run.ID) })
		if err != nil || run.State != fsm.RunRunning || run.Stop {
			if a.release(co); err != nil {
				return err
			}
			return a.commitOutcome(ctx, fsm.Outcome{State: fsm.RunCancelled, Error: "nothing was executed: the node was cut off as the apply started"})
		}
	}
	a.log.Info("run started", "pull", run.Pull.String(), "project", run.Project.String())
	exited, err := a.spawn(co)
	if err != nil {
		a.release(co)
		return a.fail(ctx, fmt.Errorf("nothing was executed: %w", err))
	}
	if err := a.await(ctx, exited); err != nil {
		co.Detach()
		return err
	}
	return a.collect(ctx, co)
}

// start commits the run's start, and reports whether this node may execute it. The node
// must learn the result even if the run is stopped meanwhile, so start uses the
// server's ctx and not the attempt's.
func (a *attempt) start(ctx context.Context) (bool, error) {
	result, err := a.runner.store.Propose(ctx, fsm.Start{Assignment: a.Assignment, States: a.ownStates()})
	return result.Started, ignoreRefusal(err)
}

// ignoreRefusal returns nil if the state machine refused a command, which here means
// that the assignment is no longer current.
func ignoreRefusal(err error) error {
	if store.Refused(err) {
		return nil
	}
	return err
}

func (a *attempt) spawn(co *checkout.Checkout) (<-chan struct{}, error) {
	deadline := startDeadline(time.Now())
	if a.Kind.Mutates() {
		if err := co.Protect(); err != nil {
			return nil, err
		}
	}
	env, err := a.issueIdentity(a.runner.cfg.Env)
	if err != nil {
		return nil, err
	}
	return a.dir.Spawn([]string{SuperviseCommand, string(a.dir)}, append(slices.Clip(env), deadline), co.LockFile())
}

// await waits until all of the run's processes have exited.
func (a *attempt) await(ctx context.Context, exited <-chan struct{}) error {
	a.executing.Store(true)
	defer a.executing.Store(false)
	stopOn := a.stopped
	if a.repeatable() {
		// The supervisor enforces the time limit. This deadline is for the case that it was killed.
		var cancel context.CancelFunc
		stopOn, cancel = context.WithDeadline(a.assigned, a.Began.Add(a.Stage.Limit+retryLimit))
		defer cancel()
	}
	// stopOn is also cancelled when the server shuts down, which must not stop the run.
	stop := make(chan struct{})
	defer context.AfterFunc(stopOn, func() {
		if ctx.Err() == nil {
			close(stop)
		}
	})()
	var background sync.WaitGroup
	running, stopBackground := context.WithCancel(ctx)
	defer background.Wait()
	defer stopBackground()
	background.Go(func() { a.renewCredentials(running) })
	background.Go(func() { a.renewIdentity(running) })
	if a.Kind.Mutates() {
		background.Go(func() { a.copyLogRegularly(running) })
		background.Go(func() { a.saveStatesRegularly(running) })
	} else if a.repeatable() {
		background.Go(func() { a.watchShortage(running) })
	}
	return a.retryUntilDone(ctx, "watch the run", func() error { return a.dir.Await(ctx, stop, exited, a.Stage.Grace) })
}

// retryUntilDone repeats a step until it succeeds or ctx ends. It is for steps that
// cannot be given up while the run's processes may be alive.
func (a *attempt) retryUntilDone(ctx context.Context, what string, try func() error) error {
	for failures := 0; ; failures++ {
		err := try()
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		a.runner.quiet.Warn("cannot "+what+" yet", "run", a.Run, "error", err)
		workqueue.Sleep(ctx, workqueue.Backoff(failures))
	}
}

// resume continues an attempt that began before the server restarted.
func (a *attempt) resume(ctx context.Context) error {
	if a.Kind == fsm.RunDiscover {
		// The hooks came from the config that the server had before the restart, so the
		// discovery has to start again.
		a.revoke()
	}
	if err := a.await(ctx, nil); err != nil {
		return err
	}
	if a.Kind == "" {
		return a.giveBack(ctx, fsm.RunInterrupted, "the node has lost its record of the apply")
	}
	var co *checkout.Checkout
	err := a.retryUntilDone(ctx, "take the checkout back", func() (err error) {
		if co, err = a.runner.checkouts.Reclaim(ctx, a.Stage.Checkout, a.checkoutToken()); errors.Is(err, checkout.ErrLost) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if co != nil && a.Stage.Sandbox != nil {
		co.Confine(a.Stage.Sandbox.Policy)
	}
	if outcome, err := load[fsm.Outcome](a.dir, outcomeFile); err == nil {
		a.release(co)
		return a.commitOutcome(ctx, outcome)
	}
	return a.collect(ctx, co)
}

func (a *attempt) release(co *checkout.Checkout) {
	defer a.released.Store(true)
	if co == nil {
		return
	}
	if a.ranOutOf.Load() != nil {
		co.KeepOutOfPool() // which would free its space only later
		a.removeLargeTempFiles()
	}
	if a.dir.MayHaveSurvivors() {
		co.KeepOutOfPool()
	}
	if err := co.Release(); err != nil {
		a.log.Warn("cannot remove the checkout", "error", err)
	}
}

// giveBack ends an assignment for which this node has no outcome, so that the run can
// be assigned again. An apply whose start was committed must never run again, so it
// ends in the given state instead.
func (a *attempt) giveBack(ctx context.Context, state fsm.RunState, reason string) error {
	// Update the node's record first. If its disk is full, the leader then does not
	// assign the run straight back to it.
	if err := a.runner.register(ctx); err != nil {
		return err
	}
	_, err := a.runner.store.Propose(ctx, fsm.GiveBack{Assignment: a.Assignment, Drained: a.drained.Load()})
	if store.RefusedAs(err, fsm.Conflict) {
		return a.commitOutcome(ctx, fsm.Outcome{State: state, Error: reason})
	}
	return ignoreRefusal(err)
}

// fail ends the attempt after an error in Atoll itself. If the attempt was revoked or
// this node is unschedulable, as with a full disk, the run is given back for another
// node to try, unless its own processes may have filled that disk.
func (a *attempt) fail(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if why := a.ranOut(); why != "" {
		return a.commitOutcome(ctx, fsm.Outcome{State: fsm.RunFailed, Error: why})
	}
	reason := fmt.Sprintf("on node %s: %v", a.runner.cfg.Node.Name, cause)
	if a.assigned.Err() != nil || a.runner.whyUnschedulable() != "" {
		return a.giveBack(ctx, fsm.RunFailed, reason)
	}
	return a.commitOutcome(ctx, fsm.Outcome{State: fsm.RunFailed, Error: reason})
}
