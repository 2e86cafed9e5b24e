package fsm

import "time"

// Backlog counts the unfinished work. It is cheap to compute: it reads no history, and
// decodes only the runs that are on nodes.
type Backlog struct {
	// Unexamined is the arrival time of the oldest event that the leader has not examined.
	Unexamined time.Time
	// ReadyRuns await a node.
	ReadyRuns, RunsInDoubt int
	// Locks counts the locks on projects. Waiters counts the claims that wait for a project or a lease.
	Locks, Waiters int
}

func (t table[V]) size(v *View) int { return v.tx.Bucket([]byte(t.name)).Stats().KeyN }

// Backlog returns the current counts.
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

// LockWaits is for a job that plans projects whose locks have just been granted. It lists
// how long the pull request waited for each lock.
func (v *View) LockWaits(job Job) (waits []time.Duration) {
	for _, p := range job.Projects {
		lock, _ := v.lockFor(Owner{Pull: job.Pull}, Resource{Repo: job.Pull.Repo, Project: p})
		if job.Trigger == EventLockGranted && lock.Owner.Pull == job.Pull && !lock.Asked.IsZero() {
			waits = append(waits, lock.Since.Sub(lock.Asked))
		}
	}
	return waits
}
