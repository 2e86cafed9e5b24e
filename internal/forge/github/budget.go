package github

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

// priority says which writes are delayed first when the budget runs low.
type priority int

const (
	// major writes are comments, combined statuses, merges and dismissals.
	major priority = iota
	minor
)

// quotas are GitHub's limits on writes. Minor writes may use only part of each
// limit, which leaves room for major ones.
var quotas = []struct {
	window time.Duration
	most   [2]int // by rank
}{
	{time.Minute, [2]int{major: 80, minor: 65}},
	{time.Hour, [2]int{major: 500, minor: 380}},
}

var errOverBudget = errors.New("held back to stay within GitHub's 80 writes a minute and 500 an hour")

// writeBudget keeps one credential's writes within GitHub's limits, since
// exceeding them would pause all of its calls.
type writeBudget struct {
	mu sync.Mutex
	// sent has the times of the last hour's writes, oldest first.
	sent []time.Time
}

// take counts a write and returns its time, or else says how long it must wait.
func (r *writeBudget) take(priority priority) (at time.Time, wait time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.sent = slices.DeleteFunc(r.sent, func(at time.Time) bool { return now.Sub(at) >= time.Hour })
	for _, quota := range quotas {
		if over := len(r.sent) - quota.most[priority]; over >= 0 {
			wait = max(wait, r.sent[over].Add(quota.window).Sub(now))
		}
	}
	if wait == 0 {
		r.sent = append(r.sent, now)
	}
	return now, wait
}

func (r *writeBudget) refund(at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.sent, at.Equal); i >= 0 {
		r.sent = slices.Delete(r.sent, i, i+1)
	}
}

// write calls send if the write budget allows it.
func (c *call) write(priority priority, send func() error) error {
	if c.budget == nil {
		return send()
	}
	at, wait := c.budget.take(priority)
	if wait > 0 {
		return &forge.Error{Op: c.op, Fault: forge.RateLimited, RetryAfter: wait, Err: errOverBudget}
	}
	err := send()
	// Attempts during an outage or a rate limit must not use up the budget that
	// is needed afterwards.
	if forge.Is(err, forge.RateLimited) || forge.Is(err, forge.Unavailable) {
		c.budget.refund(at)
	}
	return err
}
