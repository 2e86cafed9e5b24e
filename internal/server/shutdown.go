package server

import (
	"context"
	"errors"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
)

const (
	// shutdownStep bounds each short step of a shutdown.
	shutdownStep = 3 * time.Second
	// signalSpread is how far apart the signals may be when all nodes are stopped at once.
	signalSpread = 3 * time.Second
	// outboxGrace is how long the last voters keep running for the outbox to empty, or for a
	// leader to be elected.
	outboxGrace = 5 * time.Second
)

var errStopping = errors.New("the node is shutting down")

// drain is the part of a shutdown in which the node still votes and takes webhooks.
func (n *node) drain(work context.Context) {
	ctx, cancel := context.WithCancel(work)
	defer cancel()
	go cancelOn(ctx, n.store.Done(), cancel)
	n.Log.Info("draining: no new runs, and applies may finish; a second signal ends the server at once and leaves them running", "timeout", n.DrainTimeout)
	deadline := time.Now().Add(n.DrainTimeout)
	n.runShutdownStep("hand over the leadership", n.store.StepDown)
	patient, hurry := context.WithCancel(ctx)
	defer hurry()
	go cancelOn(patient, n.Hurry, hurry)
	n.runner.Drain(patient, time.Until(deadline))
	if patient.Err() != nil && ctx.Err() == nil {
		n.Log.Warn("the host is going down (SIGUSR1), so the drain times out now")
		deadline = time.Now()
		n.runner.Drain(ctx, 0)
	}
	n.keepQuorum(ctx, deadline.Add(time.Minute))
	n.closing.Store(true)
	workqueue.Sleep(ctx, n.ShutdownDelay)
	n.runShutdownStep("hand over the leadership", n.store.StepDown)
}

func cancelOn(ctx context.Context, event <-chan struct{}, cancel context.CancelFunc) {
	select {
	case <-event:
		cancel()
	case <-ctx.Done():
	}
}

// keepQuorum delays a voter's exit while other stopping nodes need it for a quorum, so
// that they can record the outcomes of their applies.
func (n *node) keepQuorum(ctx context.Context, deadline time.Time) {
	began := time.Now()
	for lastBusy, led := began, began; time.Now().Before(deadline) && time.Since(led) < outboxGrace; {
		members, err := n.store.Members()
		var busy, stoppingBusy, outboxPending bool
		if errors.Join(err, n.store.View(func(v *fsm.View) {
			outboxPending = v.OutboxDepth() > 0
			for _, m := range members {
				if m.Alive && v.Busy(m.ID) {
					busy, stoppingBusy = true, stoppingBusy || m.Stopping
				}
			}
		})) != nil {
			return
		}
		if n.store.Leader() != "" {
			led = time.Now()
		}
		switch {
		case busy && time.Since(began) < signalSpread: // the others may be about to say that they stop too
		case !neededForQuorum(members, n.store.ID()):
			return
		case stoppingBusy:
			lastBusy = time.Now()
		case !outboxPending || time.Since(lastBusy) > outboxGrace:
			return
		}
		if !workqueue.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
}

// neededForQuorum reports whether self is a voter, and the voters that are not stopping
// are too few for a quorum.
func neededForQuorum(members []store.Member, self fsm.NodeID) bool {
	var voters, staying int
	var votes bool
	for _, m := range members {
		if !m.Voter {
			continue
		}
		if voters++; m.ID == self {
			votes = true
		} else if m.Alive && !m.Stopping {
			staying++
		}
	}
	return votes && staying <= voters/2
}

func (n *node) runShutdownStep(what string, do func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownStep)
	defer cancel()
	if err := do(ctx); err != nil {
		n.Log.Warn("could not "+what, "error", err)
	}
}

// healthy fails just before the port closes, so that a load balancer moves traffic away in time.
func (n *node) healthy() error {
	if n.closing.Load() {
		return errStopping
	}
	return n.store.Accepting()
}
