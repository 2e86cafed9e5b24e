package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
)

// attempt is this node's work on one assignment. Its methods return an error
// only if the cluster could not be told the outcome.
type attempt struct {
	record
	r   *Runner
	dir proc.Dir
	log *slog.Logger

	// stopped ends when a person or the pull request wants the run stopped.
	stopped context.Context
	stop    context.CancelFunc
	// wanted also ends when the assignment is no longer current. That does not
	// stop an apply: one that was given up for lost is better finished.
	wanted context.Context
	revoke context.CancelFunc
	// drained is set if the node's draining ended wanted.
	drained atomic.Bool
	// executing is set while the run's processes may live, and over once nothing is left to do.
	executing, over atomic.Bool
	// committed is set once the outcome is committed.
	committed bool
}

func (r *Runner) newAttempt(ctx context.Context, rec record) *attempt {
	a := &attempt{record: rec, r: r, dir: dirOf(r.cfg.DataDir, rec.Assignment), log: r.log.With("run", rec.Run, "kind", rec.Kind)}
	a.stopped, a.stop = context.WithCancel(ctx)
	a.wanted, a.revoke = context.WithCancel(a.stopped)
	return a
}

// checkoutToken tells this attempt's checkout from any other's on the host.
func (a *attempt) checkoutToken() string {
	return fmt.Sprintf("%s/%d/%d", a.r.store.ID(), a.Run, a.Token)
}

// execute carries out a run that has no directory yet.
func (a *attempt) execute(ctx context.Context, run fsm.Run) error {
	switch {
	case run.State != fsm.RunAssigned:
		return a.giveBack(ctx, fsm.RunInterrupted, "the node has lost its record of the apply")
	case run.Kind == fsm.RunDiscover:
		return a.discover(ctx, run)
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
		// The leave to start may be a partition old, and the run resolved since.
		err := a.r.store.Read(ctx, func(v *fsm.View) { run, _ = v.Run(run.ID) })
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

// start commits the start. It must learn the answer, so only ctx ends it.
func (a *attempt) start(ctx context.Context) (bool, error) {
	result, err := a.r.store.Propose(ctx, fsm.Start{Assignment: a.Assignment})
	return result.Started, unlessRefused(err)
}

func unlessRefused(err error) error {
	if store.Refused(err) {
		return nil
	}
	return err
}

func (a *attempt) spawn(co *checkout.Checkout) (<-chan struct{}, error) {
	if a.Kind.Mutates() {
		if err := co.Protect(); err != nil {
			return nil, err
		}
	}
	return a.dir.Spawn([]string{SuperviseCommand, string(a.dir)}, a.r.cfg.Env, co.LockFile())
}

// await returns when the run's processes are gone.
func (a *attempt) await(ctx context.Context, exited <-chan struct{}) error {
	a.executing.Store(true)
	defer a.executing.Store(false)
	cause := a.stopped
	if !a.Kind.Mutates() && a.Kind != "" {
		// The supervisor keeps the time limit, unless it has been killed.
		var cancel context.CancelFunc
		cause, cancel = context.WithDeadline(a.wanted, a.Began.Add(a.Stage.Limit+retryLimit))
		defer cancel()
	}
	// Both also end with the server, which is no reason to stop the run.
	stop := make(chan struct{})
	defer context.AfterFunc(cause, func() {
		if ctx.Err() == nil {
			close(stop)
		}
	})()
	var chores sync.WaitGroup
	running, ended := context.WithCancel(ctx)
	defer chores.Wait()
	defer ended()
	chores.Go(func() { a.renewCredentials(running) })
	if a.Kind.Mutates() {
		chores.Go(func() { a.checkpointLog(running) })
	}
	return a.retryUntilDone(ctx, "watch the run", func() error { return a.dir.Await(ctx, stop, exited, a.Stage.Grace) })
}

// retryUntilDone repeats a step that a live run cannot do without, until ctx ends.
func (a *attempt) retryUntilDone(ctx context.Context, what string, try func() error) error {
	for failures := 0; ; failures++ {
		err := try()
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		a.r.quiet.Warn("cannot "+what+" yet", "run", a.Run, "error", err)
		workqueue.Sleep(ctx, workqueue.Backoff(failures))
	}
}

// resume carries on with an attempt that an earlier server began.
func (a *attempt) resume(ctx context.Context) error {
	if a.Kind == fsm.RunDiscover {
		a.revoke() // its hooks are of the config that the earlier server had
	}
	if err := a.await(ctx, nil); err != nil {
		return err
	}
	if a.Kind == "" {
		return a.giveBack(ctx, fsm.RunInterrupted, "the node has lost its record of the apply")
	}
	var co *checkout.Checkout
	err := a.retryUntilDone(ctx, "take the checkout back", func() (err error) {
		if co, err = a.r.area.Reclaim(ctx, a.Stage.Checkout, a.checkoutToken()); errors.Is(err, checkout.ErrLost) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if outcome, err := load[fsm.Outcome](a.dir, outcomeFile); err == nil {
		a.release(co)
		return a.commitOutcome(ctx, outcome)
	}
	return a.collect(ctx, co)
}

func (a *attempt) release(co *checkout.Checkout) {
	if co == nil {
		return
	}
	if err := co.Release(); err != nil {
		a.log.Warn("cannot remove the checkout", "error", err)
	}
}

// giveBack ends an assignment for which this node has no outcome. The run is
// given back, unless it is an apply whose start was committed: that one ends
// in the given state.
func (a *attempt) giveBack(ctx context.Context, state fsm.RunState, why string) error {
	// If a full disk is the cause, the run must not come straight back.
	if err := a.r.register(ctx); err != nil {
		return err
	}
	_, err := a.r.store.Propose(ctx, fsm.GiveBack{Assignment: a.Assignment, Drained: a.drained.Load()})
	if store.RefusedAs(err, fsm.Conflict) {
		return a.commitOutcome(ctx, fsm.Outcome{State: state, Error: why})
	}
	return unlessRefused(err)
}

// fail reports an error of Atoll's own. If the cause is this node's disk,
// another node gets the run where that is possible.
func (a *attempt) fail(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	why := fmt.Sprintf("on node %s: %v", a.r.cfg.Node.Name, cause)
	if a.wanted.Err() != nil || a.r.whyUnschedulable() != "" {
		return a.giveBack(ctx, fsm.RunFailed, why)
	}
	return a.commitOutcome(ctx, fsm.Outcome{State: fsm.RunFailed, Error: why})
}
