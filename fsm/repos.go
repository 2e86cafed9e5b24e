package fsm

import "time"

// repoRetention is how long catch-up goes on asking about a repository that
// has no pull request on record and sends nothing.
const repoRetention = 365 * 24 * time.Hour

// KnownRepo is a repository that the cluster has heard from.
type KnownRepo struct {
	Repo Repo `json:"repo"`
	// FirstSeen is the earliest time that catch-up goes back to, by the forge's clock.
	FirstSeen time.Time `json:"first_heard"`
	// CaughtUp is when the last whole catch-up began, by the forge's clock.
	CaughtUp time.Time `json:"caught_up,omitzero"`
	// Recovered is the time of the last Recover, by the forge's clock. The first event after it sets this.
	Recovered time.Time `json:"recovered,omitzero"`
	// LastSeen is by the leader's clock, and is updated at most once a day.
	LastSeen time.Time `json:"last_heard"`
}

var repos = newTable[KnownRepo]("repos")

// Repos lists the repositories that the cluster has heard from.
func (v *View) Repos() []KnownRepo { return repos.list(v, nil) }

// Repo returns a repository's record.
func (v *View) Repo(r Repo) (KnownRepo, bool) { return repos.get(v, key{}.repo(r)) }

func (tx *txn) noteRepo(e QueuedEvent, skew time.Duration) {
	k := key{}.repo(e.Pull.Repo)
	r, known := repos.get(&tx.View, k)
	if known && tx.now.Sub(r.LastSeen) < 24*time.Hour {
		return
	}
	if !known {
		firstSeen := e.Enqueued
		if !e.Received.IsZero() && e.Received.Before(firstSeen) {
			firstSeen = e.Received
		}
		// Forges count in whole seconds.
		r = KnownRepo{Repo: e.Pull.Repo, FirstSeen: firstSeen.UTC().Add(skew).Truncate(time.Second)}
		tx.expireAfter(repoRetention, repos.name, k)
	}
	r.LastSeen = tx.now
	repos.put(tx, k, r)
}

func (tx *txn) expireRepo(k key) {
	r, _ := repos.get(&tx.View, k)
	if _, busy := pulls.first(&tx.View, k, nil); busy || tx.now.Sub(r.LastSeen) < repoRetention {
		tx.expireAfter(jobRetention, repos.name, k)
		return
	}
	repos.delete(tx, k)
}

// CaughtUp records that every event of a repository from before At has been queued.
type CaughtUp struct {
	leaderOnly
	Repo Repo      `json:"repo"`
	At   time.Time `json:"at"`
}

func (CaughtUp) name() string { return "caught_up" }

func (op CaughtUp) apply(tx *txn) Result {
	k := key{}.repo(op.Repo)
	r, ok := repos.get(&tx.View, k)
	if !ok {
		return refused(NotFound, "the cluster has not heard from %s", op.Repo)
	}
	r.CaughtUp = op.At
	repos.put(tx, k, r)
	return Result{}
}
