package runner

import (
	"context"
	"reflect"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/sandbox"
)

const (
	registerInterval = 2 * time.Second
	maxForgeErrors   = 5
)

// whyUnschedulable returns the reason why this node should take no runs, or "" if it can.
func (r *Runner) whyUnschedulable() string {
	if r.drainTimedOut.Load() {
		return "it is shutting down"
	}
	if r.cfg.Sandbox != nil && r.cfg.Node.MaxRuns > 0 && sandbox.Unavailable() != nil {
		return noSandbox + sandbox.Unavailable().Error()
	}
	if err := r.store.WorkStalled(); err != nil {
		return err.Error()
	}
	if s := r.shortage(); s.what != "" {
		return shortOf + s.what
	}
	return ""
}

// register proposes this node's record, unless the stored one is already up to date.
func (r *Runner) register(ctx context.Context) error {
	// One call at a time, so that an older record cannot overwrite a newer one.
	select {
	case r.registering <- struct{}{}:
		defer func() { <-r.registering }()
	case <-ctx.Done():
		return ctx.Err()
	}
	node := r.cfg.Node
	node.Stopping = r.stopping.Load()
	node.Unschedulable, node.ForgeErrors = r.whyUnschedulable(), strings.Join(r.cfg.ForgeErrors.Lines(maxForgeErrors), "\n")
	if node.Reserved && r.store.Format() < fsm.Format2 {
		// A leader of format 1 would give it any run.
		node.Reserved, node.Unschedulable = false, "--node-reserved needs format 2, which the cluster has not reached"
	}
	var stored fsm.Node
	if err := r.store.View(func(v *fsm.View) { stored, _ = v.Node(node.ID) }); err != nil || reflect.DeepEqual(stored, node) {
		return err
	}
	if node.Unschedulable != "" && stored.Unschedulable == "" {
		r.quiet.Warn("this node takes no runs", "reason", node.Unschedulable)
	}
	_, err := r.store.Propose(ctx, fsm.Register{Node: node})
	return err
}

// registerSoon makes stayRegistered look at the node now.
func (r *Runner) registerSoon() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *Runner) stayRegistered(ctx context.Context) {
	for {
		select {
		case <-r.changed:
		case <-time.After(registerInterval):
		case <-ctx.Done():
			return
		}
		if err := r.register(ctx); err != nil && ctx.Err() == nil {
			r.quiet.Warn("cannot update this node's record", "error", err)
		}
	}
}
