package dispatch

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
)

// expireLeases ends leases that are not renewed in time. It measures each lease from
// when this leader first saw its latest renewal, so an election can extend a lease but
// never shorten it.
func (d *dispatcher) expireLeases(ctx context.Context) {
	type renewal struct {
		op fsm.ExpireLease
		at time.Time
	}
	var mu sync.Mutex
	seen := map[string]renewal{}
	remaining := func(name string, lock fsm.Lock, held bool) (fsm.ExpireLease, time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		op := fsm.ExpireLease{LeaseGrant: fsm.LeaseGrant{Lease: name, Token: lock.Token}, Renewals: lock.Renewals}
		if !held {
			delete(seen, name)
			return op, 0
		}
		if seen[name].op != op {
			seen[name] = renewal{op, time.Now()}
		}
		return op, lock.Lifetime() - time.Since(seen[name].at)
	}
	q := workqueue.New(ctx, 16, func(ctx context.Context, name string, failures int) workqueue.Again {
		var lock fsm.Lock
		var held bool
		_ = d.store.View(func(v *fsm.View) { lock, held = v.Lease(name) }) // a failed read also ends the leadership
		op, left := remaining(name, lock, held)
		if !held || left > 0 {
			return workqueue.Again{After: left}
		}
		if _, err := d.leader.Propose(ctx, op); err != nil {
			return workqueue.Retry(failures, 0)
		}
		d.Log.Info("lease expired", "lease", name, "holder", lock.Owner.Holder)
		return workqueue.Again{}
	})
	defer q.Wait()
	d.store.Follow(ctx, fsm.TopicLeases, func(v *fsm.View) (changes []fsm.Change) {
		for _, lock := range v.Leases(fsm.Page{Limit: math.MaxInt}).Items {
			changes = append(changes, fsm.Change{Lease: lock.Resource.Lease})
		}
		return changes
	}, func(c fsm.Change) { q.Add(c.Lease) })
}
