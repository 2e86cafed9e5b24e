package fsm

import "time"

// Bounds on leases.
const (
	minLeaseTTL     = time.Second
	maxLeaseTTL     = 24 * time.Hour
	maxLeaseName    = 256
	maxLeaseWaiters = 256
)

// confirmWithin is how long a waiter has to renew a lease that has passed to it. Without
// this limit, a waiter whose node has died would hold the lease for its whole time to
// live.
const confirmWithin = 30 * time.Second

// Lifetime is how long a lease lasts from its grant or its last renewal.
func (l Lock) Lifetime() time.Duration {
	if l.Unconfirmed {
		return min(l.TTL, confirmWithin)
	}
	return l.TTL
}

// Lease returns the lock of a named lease, if someone holds it.
func (v *View) Lease(name string) (Lock, bool) { return locks.get(v, Resource{Lease: name}.key()) }

// Leases lists the leases that are held.
func (v *View) Leases(p Page) Listing[Lock] { return locks.page(v, leaseLocks, p) }

// AcquireLease takes a named lease. Result.Lock says who holds it afterwards.
// A holder that asks again renews it and keeps its token.
type AcquireLease struct {
	Lease  string        `json:"lease"`
	Holder string        `json:"holder"`
	TTL    time.Duration `json:"ttl"`
	// Wait joins the lease's waiters if the lease is held.
	Wait bool `json:"wait,omitempty"`
}

func (AcquireLease) name() string { return "acquire_lease" }

func (op AcquireLease) apply(tx *txn) Result {
	switch {
	case op.Lease == "" || len(op.Lease) > maxLeaseName:
		return refused(Invalid, "a lease needs a name of 1 to %d bytes", maxLeaseName)
	case op.Holder == "" || len(op.Holder) > maxLeaseName:
		return refused(Invalid, "a lease needs a holder of 1 to %d bytes", maxLeaseName)
	case op.TTL < minLeaseTTL || op.TTL > maxLeaseTTL:
		return refused(Invalid, "a lease's time to live must be between %s and %s", minLeaseTTL, maxLeaseTTL)
	}
	owner := Owner{Holder: op.Holder}
	lock, held := tx.Lease(op.Lease)
	switch {
	case held && lock.Owner == owner:
		lock.TTL = op.TTL
		return tx.renew(lock)
	case held && !op.Wait:
	case len(lock.Waiters) >= maxLeaseWaiters:
		return refused(Full, "lease %s is at its limit of %d waiters", op.Lease, maxLeaseWaiters)
	default:
		lock = tx.acquire(Claim{Owner: owner, Resource: Resource{Lease: op.Lease}, TTL: op.TTL})
	}
	return leaseResult(lock)
}

func (tx *txn) renew(lock Lock) Result {
	lock.Renewals, lock.Unconfirmed = lock.Renewals+1, false
	tx.putLock(lock)
	return leaseResult(lock)
}

func leaseResult(lock Lock) Result {
	lock.Waiters = nil // results are kept for an hour
	return Result{Lock: &lock}
}

// AbandonLease stops waiting for a lease. Result.Lock says who holds the lease. That is
// Holder if the lease passed to it before this command, in which case the lease is
// renewed. The command is refused if Holder has been granted the lease and has lost it
// again.
type AbandonLease struct {
	Lease  string `json:"lease"`
	Holder string `json:"holder"`
}

func (AbandonLease) name() string { return "abandon_lease" }

func (op AbandonLease) apply(tx *txn) Result {
	owner := Owner{Holder: op.Holder}
	lock, claimed := tx.lockFor(owner, Resource{Lease: op.Lease})
	switch {
	case !claimed:
		return refused(NotFound, "%s neither holds nor awaits lease %s", op.Holder, op.Lease)
	case lock.Owner == owner:
		return tx.renew(lock)
	}
	tx.release(owner, lock.Resource)
	return leaseResult(lock)
}

// LeaseGrant names one grant of a lease.
type LeaseGrant struct {
	Lease string `json:"lease"`
	Token Token  `json:"token"`
}

func (g LeaseGrant) lock(tx *txn) (Lock, *Refusal) {
	lock, held := tx.Lease(g.Lease)
	if !held || lock.Token != g.Token {
		return lock, refuse(Fenced, "lease %s is not held under token %d", g.Lease, g.Token)
	}
	return lock, nil
}

// RenewLease restarts a lease's time to live.
type RenewLease struct{ LeaseGrant }

func (RenewLease) name() string { return "renew_lease" }

func (op RenewLease) apply(tx *txn) Result {
	lock, refusal := op.lock(tx)
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	return tx.renew(lock)
}

// ReleaseLease passes a lease on to its first waiter.
type ReleaseLease struct{ LeaseGrant }

func (ReleaseLease) name() string { return "release_lease" }

func (op ReleaseLease) apply(tx *txn) Result {
	lock, refusal := op.lock(tx)
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	tx.release(lock.Owner, lock.Resource)
	return Result{}
}

// ExpireLease releases a lease that the leader has seen go unrenewed for its
// time to live. The leader measures that on its monotonic clock, so no
// difference between clocks can cut a lease short.
type ExpireLease struct {
	leaderOnly
	LeaseGrant
	Renewals uint64 `json:"renewals"`
}

func (ExpireLease) name() string { return "expire_lease" }

func (op ExpireLease) apply(tx *txn) Result {
	if lock, _ := tx.Lease(op.Lease); lock.Renewals != op.Renewals {
		return refused(Conflict, "lease %s has been renewed", op.Lease)
	}
	return ReleaseLease{op.LeaseGrant}.apply(tx)
}
