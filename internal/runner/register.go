package runner

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/workqueue"
)

const (
	diskCheckInterval = 2 * time.Second
	maxForgeErrors    = 5
)

// whyUnschedulable returns the reason why this node should take no runs, or "" if it can.
func (r *Runner) whyUnschedulable() string {
	if r.drainTimedOut.Load() {
		return "it is shutting down"
	}
	for _, dir := range []string{r.cfg.DataDir, r.cfg.Node.Site.WorkDir} {
		if free, err := disk.Free(dir); err == nil && free < r.cfg.MinFreeDisk {
			return fmt.Sprintf("it is short of disk: %s has less than %d MiB free", dir, r.cfg.MinFreeDisk>>20)
		}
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

func (r *Runner) stayRegistered(ctx context.Context) {
	for workqueue.Sleep(ctx, diskCheckInterval) {
		if err := r.register(ctx); err != nil && ctx.Err() == nil {
			r.quiet.Warn("cannot update this node's record", "error", err)
		}
	}
}
