package runner

import (
	"context"
	"errors"
	"time"

	"github.com/atoll/atoll/internal/workqueue"
)

const (
	// mirrorRetention is how long a mirror stays after its last use.
	mirrorRetention = 7 * 24 * time.Hour
	// pooledRetention is how long a pooled checkout stays after its last use.
	pooledRetention = 24 * time.Hour
	scrubInterval   = 24 * time.Hour
)

// runJanitor removes unused checkouts, mirrors, providers and blobs at intervals. It
// only frees disk space, and no run depends on it.
func (r *Runner) runJanitor(ctx context.Context) {
	every := r.cfg.JanitorInterval
	for scrubbed := (time.Time{}); ; {
		mirrorAge, pooledAge := mirrorRetention, pooledRetention
		if r.shortage().ofDisk() {
			mirrorAge, pooledAge = 0, 0
		}
		r.checkouts.DropPooled(pooledAge)
		err := errors.Join(r.checkouts.Sweep(every), r.mirrors.Sweep(ctx, mirrorAge), r.trimProviders())
		if time.Since(scrubbed) > scrubInterval {
			scrubbed = time.Now()
			err = errors.Join(err, r.store.Blobs().Scrub(ctx))
		}
		removed, sweepErr := r.store.Blobs().Sweep(ctx, r.oldestAttempt(), every)
		if err = errors.Join(err, sweepErr); err != nil && ctx.Err() == nil {
			r.log.Warn("the janitor could not clean up everything", "error", err)
		}
		r.log.Debug("janitor done", "blobs_removed", removed)
		if !workqueue.Sleep(ctx, every) {
			return
		}
	}
}
