// Package dispatch makes the leader's decisions. It turns queued events into jobs,
// assigns runs to nodes, takes runs away from nodes that stop answering, and removes
// expired records.
//
// It keeps nothing in memory that the next leader would need. Each decision is one Raft
// command, which takes effect only in the term in which it was made.
package dispatch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/logs"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
)

// Config configures the dispatcher.
type Config struct {
	Forges forge.Set
	Filter Filter
	Gate   Gate
	// Sandbox, if set, contains the team_authz command.
	Sandbox *sandbox.Node
	// NodeTimeout is how long a node may be unreachable before its runs count as lost.
	NodeTimeout time.Duration
	// CatchUpInterval is how often forges are asked for missed events.
	CatchUpInterval time.Duration
	// ExpireInterval is how often records past their retention are removed.
	ExpireInterval time.Duration
	Log            *slog.Logger
}

type dispatcher struct {
	Config
	leader *store.Leader
	store  *store.Store
	// quiet suppresses repeats of the same message.
	quiet *slog.Logger
	// unavailableSince records when each node that is now cordoned or unschedulable was
	// first seen in that state. Only assignRuns uses it.
	unavailableSince map[fsm.NodeID]time.Time
	// lastCheckRun is when a run of a check for drift was last seen on a node. Only assignRuns uses it.
	lastCheckRun time.Time
}

// Run dispatches until ctx ends. The caller cancels ctx when the leadership ends.
func Run(ctx context.Context, leader *store.Leader, cfg Config) {
	d := &dispatcher{Config: cfg, leader: leader, store: leader.Store(), quiet: logs.Quiet(cfg.Log)}
	var tasks sync.WaitGroup
	for _, task := range []func(context.Context){d.admitEvents, d.assignRuns, d.catchUp, d.checkDrift, d.expireLeases, d.expireRecords} {
		tasks.Go(func() { task(ctx) })
	}
	tasks.Wait()
}

// expireRecords removes expired records at intervals. It waits before the first round
// because nodes repeat their proposals just after an election, and a leader whose clock
// is ahead would drop the idempotency keys that those repeats rely on.
func (d *dispatcher) expireRecords(ctx context.Context) {
	due := func() (due bool) {
		_ = d.store.View(func(v *fsm.View) { due = v.ExpiryDue(d.store.Now()) }) // a failed read also ends the leadership
		return due
	}
	for workqueue.Sleep(ctx, d.ExpireInterval) {
		for err := error(nil); err == nil && due(); {
			_, err = d.leader.Propose(ctx, fsm.Expire{})
		}
	}
}
