package github

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

// rank says which writes must wait first.
type rank int

const (
	// major writes are answers, combined statuses, merges and dismissals.
	major rank = iota
	minor
)

// quotas are GitHub's limits on writes, and the part of each up to which minor
// ones are let through. The rest is headroom for the major.
var quotas = []struct {
	window time.Duration
	most   [2]int // by rank
}{
	{time.Minute, [2]int{major: 80, minor: 65}},
	{time.Hour, [2]int{major: 500, minor: 380}},
}

var errRationed = errors.New("held back to stay within GitHub's 80 writes a minute and 500 an hour")

// writeBudget keeps one credential's writes within GitHub's limits, since a write
// too many would pause its every call.
type writeBudget struct {
	mu sync.Mutex
	// sent has the times of the last hour's writes, oldest first.
	sent []time.Time
}

// take counts a write and returns its time, or else says how long it must wait.
func (r *writeBudget) take(rank rank) (at time.Time, wait time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.sent = slices.DeleteFunc(r.sent, func(at time.Time) bool { return now.Sub(at) >= time.Hour })
	for _, quota := range quotas {
		if over := len(r.sent) - quota.most[rank]; over >= 0 {
			wait = max(wait, r.sent[over].Add(quota.window).Sub(now))
		}
	}
	if wait == 0 {
		r.sent = append(r.sent, now)
	}
	return now, wait
}

func (r *writeBudget) giveBack(at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.sent, at.Equal); i >= 0 {
		r.sent = slices.Delete(r.sent, i, i+1)
	}
}

// write calls send if the ration allows it.
func (c *call) write(rank rank, send func() error) error {
	if c.budget == nil {
		return send()
	}
	at, wait := c.budget.take(rank)
	if wait > 0 {
		return &forge.Error{Op: c.op, Fault: forge.RateLimited, RetryAfter: wait, Err: errRationed}
	}
	err := send()
	// Tries during an outage or a pause must not use up what is needed after it.
	if forge.Is(err, forge.RateLimited) || forge.Is(err, forge.Unavailable) {
		c.budget.giveBack(at)
	}
	return err
}
