package fsm

import (
	"slices"
	"time"
)

// Owner is who holds or awaits a lock: a pull request, or a lease's holder.
type Owner struct {
	Pull   PullID `json:"pull,omitzero"`
	Holder string `json:"holder,omitempty"`
}

func (o Owner) key() key { return pullKey(o.Pull).str(o.Holder) }

// Resource is what a lock is on: a repository's project, or a named lease.
type Resource struct {
	Repo    Repo    `json:"repo,omitzero"`
	Project Project `json:"project,omitzero"`
	Lease   string  `json:"lease,omitempty"`
}

var (
	projectLocks = strKey("project")
	leaseLocks   = strKey("lease")
)

// group is the prefix of every lock that can conflict with one on r.
func (r Resource) group() key {
	if r.Lease != "" {
		return leaseLocks.str(r.Lease)
	}
	return projectLocks.repo(r.Repo).str(r.Project.Dir).str(r.Project.Workspace)
}

func (r Resource) key() key { return r.group().str(r.Project.Name) }

// Locking says when a project takes its lock. The zero value is LockOnPlan.
type Locking string

// The lock modes.
const (
	LockOnPlan  Locking = ""
	LockOnApply Locking = "on_apply"
	LockNever   Locking = "disabled"
)

// Claim is an owner's request for a resource.
type Claim struct {
	Owner    Owner    `json:"owner"`
	Resource Resource `json:"resource"`
	Siblings []string `json:"siblings,omitempty"`
	// TTL is how long a lease lasts without renewal.
	TTL time.Duration `json:"ttl,omitempty"`
	// Asked is when the claim began to wait, if it had to.
	Asked time.Time `json:"asked,omitzero"`
}

// Lock is a claim that was granted.
type Lock struct {
	Claim
	Token Token     `json:"token"`
	Since time.Time `json:"since"`
	// Applied is set once an apply has started under the lock. From then on, only a close or
	// an unlock releases it.
	Applied bool `json:"applied,omitempty"`
	// Unconfirmed is set on a lease that has passed to a waiter, until that waiter renews it.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Renewals counts a lease's renewals.
	Renewals uint64 `json:"renewals,omitempty"`
	// Waiters are served in this order.
	Waiters []Claim `json:"waiters,omitempty"`
}

// place is an owner's position among the waiters, from 1, or 0 if it is not waiting.
func (l Lock) place(o Owner) int {
	return 1 + slices.IndexFunc(l.Waiters, func(c Claim) bool { return c.Owner == o })
}

// reasonFor tells another owner who has the lock.
func (l Lock) reasonFor(o Owner) Reason {
	return Reason{Cause: CauseLocked, Pull: l.Owner.Pull, Place: l.place(o)}
}

// claimRef leads from an owner to a lock that it holds or awaits.
type claimRef struct {
	Wants Resource `json:"wants"`
	// At is the resource of the lock. For a waiter it may differ from Wants, since the holder
	// may have another name for the same dir and workspace.
	At Resource `json:"at"`
}

var (
	locks  = newTable[Lock]("locks")
	claims = newTable[claimRef]("claims")
	// lockTokens leads from a token to its project.
	lockTokens = newTable[Resource]("lock_tokens")
)

const lastToken counter = "token"

func (tx *txn) nextToken() Token { return Token(lastToken.next(tx)) }

func claimKey(o Owner, r Resource) key { return append(o.key(), r.key()...) }

// Locks lists the locks on projects. It uses only the repository of the scope.
func (v *View) Locks(p Page) Listing[Lock] {
	return locks.page(v, slices.Concat(projectLocks, Scope{Repo: p.Scope.Repo}.key()), p)
}

// LockUnder returns the lock on a project that is held under a token.
func (v *View) LockUnder(t Token) (Lock, bool) {
	r, ok := lockTokens.get(v, idKey(t))
	if !ok {
		return Lock{}, false
	}
	return locks.get(v, r.key())
}

func (v *View) claimsOf(o Owner) []claimRef { return claims.list(v, o.key()) }

// lockFor returns the lock at which o holds or awaits r.
func (v *View) lockFor(o Owner, r Resource) (Lock, bool) {
	ref, ok := claims.get(v, claimKey(o, r))
	if !ok {
		return Lock{}, false
	}
	return locks.get(v, ref.At.key())
}

func (v *View) holds(o Owner, r Resource) bool {
	lock, ok := v.lockFor(o, r)
	return ok && lock.Owner == o
}

// distinct reports whether two names for one dir and workspace are different
// projects. They are only if each side's config lists the other name too;
// otherwise renaming a project would sidestep its lock.
func distinct(a string, aSiblings []string, b string, bSiblings []string) bool {
	return a != b && slices.Contains(aSiblings, b) && slices.Contains(bSiblings, a)
}

// conflictingLock returns another owner's lock that conflicts with c.
func (v *View) conflictingLock(c Claim) (Lock, bool) {
	for _, l := range locks.scan(v, c.Resource.group(), nil) {
		if l.Owner != c.Owner && !distinct(l.Resource.Project.Name, l.Siblings, c.Resource.Project.Name, c.Siblings) {
			return l, true
		}
	}
	return Lock{}, false
}

// lockedOut says why c would not be granted at once, if it would not.
func (v *View) lockedOut(c Claim) Reason {
	lock, found := v.lockFor(c.Owner, c.Resource)
	if !found {
		lock, found = v.conflictingLock(c)
	}
	if !found || lock.Owner == c.Owner {
		return Reason{}
	}
	return lock.reasonFor(c.Owner)
}

func (tx *txn) putLock(l Lock) {
	locks.put(tx, l.Resource.key(), l)
	tx.lockChanged(l.Resource)
}

func (tx *txn) lockChanged(r Resource) {
	if r.Lease != "" {
		tx.changed(Change{Topic: TopicLeases, Lease: r.Lease})
	}
}

// acquire grants c or adds it to the waiters, and returns the lock that it holds or
// awaits. Asking again changes nothing.
func (tx *txn) acquire(c Claim) Lock {
	if lock, ok := tx.lockFor(c.Owner, c.Resource); ok {
		return lock
	}
	lock, blocked := tx.conflictingLock(c)
	if blocked {
		if c.Asked.IsZero() {
			c.Asked = tx.now
		}
		lock.Waiters = append(lock.Waiters, c)
	} else {
		lock = Lock{Claim: c, Token: tx.nextToken(), Since: tx.now}
		if c.Resource.Lease == "" {
			lockTokens.put(tx, idKey(lock.Token), c.Resource)
		}
	}
	tx.putLock(lock)
	claims.put(tx, claimKey(c.Owner, c.Resource), claimRef{Wants: c.Resource, At: lock.Resource})
	if blocked && c.Resource.Lease == "" {
		tx.warnOfDeadlock(c.Owner.Pull, lock.Owner.Pull)
	}
	return lock
}

// release ends o's claim on r, granted or not. The waiters then ask again in
// their order, so the first gets the lock and the rest line up behind it.
func (tx *txn) release(o Owner, r Resource) {
	lock, ok := tx.lockFor(o, r)
	if !ok {
		return
	}
	claims.delete(tx, claimKey(o, r))
	if lock.Owner != o {
		lock.Waiters = slices.DeleteFunc(lock.Waiters, func(c Claim) bool { return c.Owner == o && c.Resource == r })
		tx.putLock(lock)
		return
	}
	locks.delete(tx, r.key())
	lockTokens.delete(tx, idKey(lock.Token))
	tx.lockChanged(r)
	for _, w := range lock.Waiters {
		claims.delete(tx, claimKey(w.Owner, w.Resource))
	}
	for _, w := range lock.Waiters {
		switch next := tx.acquire(w); {
		case next.Owner != w.Owner:
		case r.Lease == "":
			tx.announceGrant(w.Owner.Pull)
		default:
			next.Unconfirmed = true
			tx.putLock(next)
		}
	}
}

// releaseUnapplied releases a claim, unless an apply has started under it.
func (tx *txn) releaseUnapplied(o Owner, r Resource) {
	if lock, _ := tx.lockFor(o, r); lock.Owner != o || !lock.Applied {
		tx.release(o, r)
	}
}

// announceGrant queues the event that makes a pull request plan the projects whose locks
// it has just been granted. One queued event covers any number of grants.
func (tx *txn) announceGrant(id PullID) {
	for _, e := range queue.scan(&tx.View, pullKey(id), nil) {
		if e.Kind == EventLockGranted {
			return
		}
	}
	tx.enqueue(Event{Kind: EventLockGranted, Pull: id})
}

// warnOfDeadlock tells both pull requests if holder in turn waits for waiter.
func (tx *txn) warnOfDeadlock(waiter, holder PullID) {
	if tx.deadlockChecked[[2]PullID{waiter, holder}] {
		return
	}
	if tx.deadlockChecked == nil {
		tx.deadlockChecked = map[[2]PullID]bool{}
	}
	tx.deadlockChecked[[2]PullID{waiter, holder}] = true
	if !tx.waitsFor(holder, waiter, map[PullID]bool{}) {
		return
	}
	for _, pair := range [][2]PullID{{waiter, holder}, {holder, waiter}} {
		job := tx.newJob(QueuedEvent{Event: Event{Kind: EventLockGranted, Pull: pair[0]}})
		job.Refusal = Reason{Cause: CauseDeadlock, Pull: pair[1]}
		tx.finishAndComment(job)
	}
}

func (v *View) waitsFor(from, to PullID, visited map[PullID]bool) bool {
	if from == to {
		return true
	}
	if visited[from] {
		return false
	}
	visited[from] = true
	for _, ref := range v.claimsOf(Owner{Pull: from}) {
		if lock, ok := locks.get(v, ref.At.key()); ok && v.waitsFor(lock.Owner.Pull, to, visited) {
			return true
		}
	}
	return false
}
