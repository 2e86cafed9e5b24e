package runner

import (
	"context"
	"errors"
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
	// mirrorRetention is how long a mirror stays after its last use.
	mirrorRetention = 7 * 24 * time.Hour
	// pooledRetention is the same for a checkout that awaits reuse.
	pooledRetention = 24 * time.Hour
	maxForgeErrors  = 5
	scrubInterval   = 24 * time.Hour
)

// whyUnschedulable says why this node should take no runs, if it should not.
func (r *Runner) whyUnschedulable() string {
	if r.overdue.Load() {
		return "it is shutting down"
	}
	for _, dir := range []string{r.cfg.DataDir, r.cfg.Node.Site.WorkDir} {
		if free, err := disk.Free(dir); err == nil && free < r.cfg.MinFreeDisk {
			return fmt.Sprintf("it is short of disk: %s has less than %d MiB free", dir, r.cfg.MinFreeDisk>>20)
		}
	}
	return ""
}

// register tells the cluster of this node, unless it knows all there is.
func (r *Runner) register(ctx context.Context) error {
	select { // an older record must not overtake a newer one
	case r.registering <- struct{}{}:
		defer func() { <-r.registering }()
	case <-ctx.Done():
		return ctx.Err()
	}
	node := r.cfg.Node
	node.Stopping = r.stopping.Load()
	node.Unschedulable, node.ForgeErrors = r.whyUnschedulable(), strings.Join(r.cfg.ForgeErrors.Lines(maxForgeErrors), "\n")
	var known fsm.Node
	if err := r.store.View(func(v *fsm.View) { known, _ = v.Node(node.ID) }); err != nil || reflect.DeepEqual(known, node) {
		return err
	}
	if node.Unschedulable != "" && known.Unschedulable == "" {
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

// runJanitor is the janitor. What it removes is only ever waste: no run depends
// on its having been round.
func (r *Runner) runJanitor(ctx context.Context) {
	every := r.cfg.JanitorInterval
	for scrubbed := (time.Time{}); ; {
		unused, idle := mirrorRetention, pooledRetention
		if r.whyUnschedulable() != "" {
			unused, idle = 0, 0
		}
		r.area.DropPooled(idle)
		err := errors.Join(r.area.Sweep(every), r.mirrors.Sweep(ctx, unused), r.trimProviders())
		if time.Since(scrubbed) > scrubInterval {
			scrubbed = time.Now()
			err = errors.Join(err, r.store.Blobs().Scrub(ctx))
		}
		removed, sweepErr := r.store.Blobs().Sweep(ctx, r.oldestAttempt(), every)
		if err = errors.Join(err, sweepErr); err != nil && ctx.Err() == nil {
			r.log.Warn("the janitor left something undone", "error", err)
		}
		r.log.Debug("janitor done", "blobs_removed", removed)
		if !workqueue.Sleep(ctx, every) {
			return
		}
	}
}
