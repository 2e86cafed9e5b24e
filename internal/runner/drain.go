package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
)

const (
	drainPoll = 50 * time.Millisecond
	// leaderlessWait is how long Drain waits to commit outcomes when there is no
	// leader. It is longer than an election. An outcome that is not committed by then
	// stays on disk, and is committed after the next start.
	leaderlessWait = 5 * time.Second
	// commitWait is how long Drain waits to commit outcomes when there is a leader.
	commitWait = time.Minute
)

// Drain stops the node from taking new runs and gives its plans back. It returns once
// the node's applies have ended and their outcomes are committed. After timeout it
// interrupts them, as a cancel would. Run must keep running meanwhile.
func (r *Runner) Drain(ctx context.Context, timeout time.Duration) {
	r.stopping.Store(true)
	<-r.recovered
	r.wake()
	r.announce(ctx)
	began := time.Now()
	for lastBusy, lastHadLeader := began, began; ; {
		if time.Since(began) >= timeout && !r.drainTimedOut.Swap(true) {
			r.log.Warn("--drain-timeout has passed; interrupting what is still running")
			r.announce(ctx)
			r.interruptAll()
		}
		attempts, executing := r.countAttempts()
		var busy bool
		if r.store.Leader() != "" {
			lastHadLeader = time.Now()
			_ = r.store.View(func(v *fsm.View) { busy = v.Busy(r.store.ID()) }) // a failed read also cancels ctx
		}
		if executing > 0 || busy && !r.drainTimedOut.Load() {
			lastBusy = time.Now()
		}
		idle := time.Since(lastBusy)
		if attempts == 0 && !busy || min(idle, time.Since(lastHadLeader)) > leaderlessWait || idle > commitWait || !workqueue.Sleep(ctx, drainPoll) {
			return
		}
	}
}

// announce publishes this node's updated record. It does nothing if there is no leader
// and no assigned run, so that stopping an idle cluster does not wait for an election.
func (r *Runner) announce(ctx context.Context) {
	var working bool
	_ = r.store.View(func(v *fsm.View) { working = len(v.PlacedRuns()) > 0 }) // a failed read also cancels ctx
	if r.store.Leader() == "" && !working {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := r.register(ctx); err != nil {
		r.log.Warn("cannot tell the cluster that this node is stopping", "error", err)
	}
}

// interruptAll stops every attempt directly. It cannot rely on reconcile, which does
// not start until there is a quorum.
func (r *Runner) interruptAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.attempts {
		a.stopForDrain(fsm.Run{})
	}
}

// countAttempts counts the unfinished attempts, and those whose processes may be alive.
func (r *Runner) countAttempts() (unfinished, executing int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.attempts {
		if !a.finished.Load() {
			unfinished++
		}
		if a.executing.Load() {
			executing++
		}
	}
	return unfinished, executing
}

// stopForDrain revokes an attempt if its run can move to another node. Post hooks
// cannot be repeated, and an apply job that is pinned here cannot continue elsewhere,
// so those are stopped only once the drain has timed out.
func (a *attempt) stopForDrain(run fsm.Run) {
	switch {
	case a.runner.drainTimedOut.Load():
		a.drained.Store(true)
		a.stop()
	case run.Kind != fsm.RunPostHooks && !fsm.Draining.Allows(run):
		a.drained.Store(true)
		a.revoke()
	}
}

// explainDrain adds a note to an apply that was stopped by the drain timeout, since no
// person cancelled it.
func (a *attempt) explainDrain(o *fsm.Outcome) {
	if a.runner.drainTimedOut.Load() && o.State == fsm.RunCancelled {
		o.Note = fmt.Sprintf("Node %s was shutting down, and interrupted this run because its `--drain-timeout` had passed or its machine was going down. "+
			"Terraform had time to save its state, but some changes may not have been made: plan again to see which.", a.runner.cfg.Node.Name)
	}
}
