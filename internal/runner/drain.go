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
	// leaderlessWait outlasts an election. An outcome that is not committed by
	// then stays on disk, and is reported after the next start.
	leaderlessWait = 5 * time.Second
	// commitWait bounds the same wait when there is a leader.
	commitWait = time.Minute
)

// Drain makes the node take no new runs and give its plans back, and returns
// once its applies have ended and are reported. After timeout it interrupts
// them, as a cancel would. Run must go on meanwhile.
func (r *Runner) Drain(ctx context.Context, timeout time.Duration) {
	r.stopping.Store(true)
	<-r.recovered
	r.wake()
	r.announce(ctx)
	began := time.Now()
	for executed, led := began, began; ; {
		if time.Since(began) >= timeout && !r.overdue.Swap(true) {
			r.log.Warn("--drain-timeout has passed; interrupting what is still running")
			r.announce(ctx)
			r.interruptAll()
		}
		attempts, executing := r.countAttempts()
		var busy bool
		if r.store.Leader() != "" {
			led = time.Now()
			_ = r.store.View(func(v *fsm.View) { busy = v.Busy(r.store.ID()) }) // an error ends ctx
		}
		if executing > 0 || busy && !r.overdue.Load() {
			executed = time.Now()
		}
		idle := time.Since(executed)
		if attempts == 0 && !busy || min(idle, time.Since(led)) > leaderlessWait || idle > commitWait || !workqueue.Sleep(ctx, drainPoll) {
			return
		}
	}
}

// announce tells the cluster of a change in this node's record, unless there is
// neither a leader nor any work to wait for one.
func (r *Runner) announce(ctx context.Context) {
	var working bool
	_ = r.store.View(func(v *fsm.View) { working = len(v.PlacedRuns()) > 0 }) // an error ends ctx
	if r.store.Leader() == "" && !working {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := r.register(ctx); err != nil {
		r.log.Warn("cannot tell the cluster that this node is stopping", "error", err)
	}
}

// interruptAll does not go through the reconciler, which needs a quorum to begin.
func (r *Runner) interruptAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.attempts {
		a.stopForDrain(fsm.Run{})
	}
}

// countAttempts counts the attempts that have yet to be reported, and those whose processes live.
func (r *Runner) countAttempts() (unreported, executing int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.attempts {
		if !a.over.Load() {
			unreported++
		}
		if a.executing.Load() {
			executing++
		}
	}
	return unreported, executing
}

// stopForDrain ends as much of an attempt as a draining node should. Post hooks cannot
// be repeated, and a pinned apply job cannot go on elsewhere.
func (a *attempt) stopForDrain(run fsm.Run) {
	switch {
	case a.r.overdue.Load():
		a.drained.Store(true)
		a.stop()
	case run.Kind != fsm.RunPostHooks && !fsm.Draining.Allows(run):
		a.drained.Store(true)
		a.revoke()
	}
}

// explainDrain says why an apply that nobody cancelled has stopped.
func (a *attempt) explainDrain(o *fsm.Outcome) {
	if a.r.overdue.Load() && o.State == fsm.RunCancelled {
		o.Note = fmt.Sprintf("Node %s was shutting down, and interrupted this run when its `--drain-timeout` had passed. "+
			"Terraform had time to save its state, but some changes may not have been made: plan again to see which.", a.r.cfg.Node.Name)
	}
}
