package api

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

const maxLeaseWait = time.Hour

func leaseToWire(l fsm.Lock) wire.Lease {
	out := wire.Lease{Name: l.Resource.Lease, Holder: l.Owner.Holder, Token: uint64(l.Token), TTLSeconds: l.TTL.Seconds(), Since: l.Since}
	for _, w := range l.Waiters {
		out.Waiters = append(out.Waiters, w.Owner.Holder)
	}
	return out
}

// duration converts seconds without overflow.
func duration(seconds float64) time.Duration {
	return time.Duration(min(max(seconds, -1), 1e9) * float64(time.Second))
}

// onLease is the input of a request about a lease.
type onLease[V any] struct {
	Name string `path:"name"`
	Body V
}

// leaseRoutes adds the lease routes. They are not audited, because leases change too often.
func (s *server) leaseRoutes() {
	grant := func(in *onLease[wire.LeaseToken]) fsm.LeaseGrant {
		return fsm.LeaseGrant{Lease: in.Name, Token: fsm.Token(in.Body.Token)}
	}
	handleRead(s, route{"GET /v1/leases", "list-leases", "List the leases that are held"}, func(v *fsm.View, q *wire.Page) (wire.List[wire.Lease], error) {
		return listOf(s, v, wire.Query{Page: *q}, v.Leases, nil, leaseToWire)
	})
	handleRead(s, route{"GET /v1/leases/{name}", "show-lease", "Show a lease and its waiters"}, func(v *fsm.View, in *byName) (wire.Lease, error) {
		lock, held := v.Lease(in.Name)
		return leaseToWire(lock), found(held, "holder of lease", in.Name)
	})
	handleJSON(s, byMethod, route{"POST /v1/leases/{name}/acquire", "acquire-lease", "Take a lease, or wait in line for it"}, s.acquireLease)
	handleJSON(s, byMethod, route{"POST /v1/leases/{name}/renew", "renew-lease", "Renew a lease"}, func(ctx context.Context, in *onLease[wire.LeaseToken]) (wire.Lease, error) {
		result, err := s.command(ctx, fsm.RenewLease{LeaseGrant: grant(in)}, nil)
		if err != nil {
			return wire.Lease{}, err
		}
		return leaseToWire(*result.Lock), nil
	})
	handleAction(s, route{"POST /v1/leases/{name}/release", "release-lease", "Release a lease"}, func(ctx context.Context, in *onLease[wire.LeaseToken]) error {
		return s.perform(ctx, fsm.ReleaseLease{LeaseGrant: grant(in)}, nil)
	})
}

func (s *server) acquireLease(ctx context.Context, in *onLease[wire.AcquireLease]) (empty wire.Lease, _ error) {
	req := in.Body
	wait := duration(req.WaitSeconds)
	if wait < 0 || wait > maxLeaseWait {
		return empty, problem(http.StatusBadRequest, "wait_seconds must be from 0 to %.0f", maxLeaseWait.Seconds())
	}
	op := fsm.AcquireLease{Lease: in.Name, Holder: req.Holder, TTL: duration(req.TTLSeconds), Wait: wait > 0}
	result, err := s.command(ctx, op, nil)
	if err == nil && op.Wait && result.Lock.Owner.Holder != op.Holder {
		s.awaitTurn(ctx, op, wait)
		// AbandonLease leaves the line, or confirms the grant if there was one, since
		// this node's state may be out of date. It must be proposed even if the caller
		// has disconnected.
		result, err = s.command(context.WithoutCancel(ctx), fsm.AbandonLease{Lease: op.Lease, Holder: op.Holder}, nil)
	}
	switch {
	case store.RefusedAs(err, fsm.NotFound): // not 409, which promises that nothing happened
		return empty, problem(http.StatusGone, "lease %s was granted, and had expired or been released before this node could answer", op.Lease)
	case err != nil:
		return empty, err
	case result.Lock.Owner.Holder != op.Holder:
		return empty, problem(http.StatusConflict, "lease %s is held by %s", op.Lease, result.Lock.Owner.Holder)
	}
	return leaseToWire(*result.Lock), nil
}

// awaitTurn returns when the holder is no longer in line, or when wait has passed.
func (s *server) awaitTurn(ctx context.Context, op fsm.AcquireLease, wait time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	watch := s.Store.Watch(fsm.TopicLeases)
	defer watch.Close()
	for inLine := s.Store.Sync(ctx) == nil; inLine; {
		select {
		case <-ctx.Done():
			return
		case <-watch.Ready():
		}
		watch.Take()
		var lock fsm.Lock
		_ = s.Store.View(func(v *fsm.View) { lock, _ = v.Lease(op.Lease) }) // an error ends the wait
		inLine = slices.ContainsFunc(lock.Waiters, func(c fsm.Claim) bool { return c.Owner.Holder == op.Holder })
	}
}
