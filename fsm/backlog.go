package fsm

import "time"

// Backlog counts the work in hand. Taking one reads no history, and decodes only
// the runs that are on nodes.
type Backlog struct {
	// Unexamined is when the oldest event arrived that the leader has yet to look at.
	Unexamined time.Time
	// ReadyRuns await a node.
	ReadyRuns, RunsInDoubt int
	// Locks are those on projects. Waiters also counts those for leases.
	Locks, Waiters int
}

func (t table[V]) size(v *View) int { return v.tx.Bucket([]byte(t.name)).Stats().KeyN }

// Backlog takes one.
func (v *View) Backlog() Backlog {
	c := Backlog{ReadyRuns: readyRuns.size(v), Locks: lockTokens.size(v), Waiters: claims.size(v) - locks.size(v)}
	c.Unexamined, _ = unexamined.first(v, nil, nil)
	for _, run := range v.PlacedRuns() {
		if run.InDoubt {
			c.RunsInDoubt++
		}
	}
	return c
}

// LockWaits lists how long a pull request stood in line for each lock whose grant a job plans.
func (v *View) LockWaits(job Job) (waits []time.Duration) {
	for _, p := range job.Projects {
		lock, _ := v.lockFor(Owner{Pull: job.Pull}, Resource{Repo: job.Pull.Repo, Project: p})
		if job.Trigger == EventGrant && lock.Owner.Pull == job.Pull && !lock.Asked.IsZero() {
			waits = append(waits, lock.Since.Sub(lock.Asked))
		}
	}
	return waits
}
