package github

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

// writeClass says which of GitHub's limits a write counts against, and how urgent it is.
type writeClass int

const (
	// notifying writes are comments and new issues.
	notifying writeClass = iota
	// decisive writes are merges and dismissals. They notify too, and go ahead of a backlog of comments.
	decisive
	// major writes are the combined statuses, and whatever else somebody waits for.
	major
	// minor writes may use only part of a limit, which leaves room for major ones.
	minor
)

// quota allows so many writes in so many minutes.
type quota struct{ writes, minutes int }

// quotas are GitHub's limits. It allows 900 points a minute, of which a write takes five, and 5,000 calls an hour.
var quotas = map[writeClass][]quota{
	notifying: {{80, 1}, {500, 60}},
	decisive:  {{80, 1}, {500, 60}},
	major:     {{170, 1}},
	minor:     {{140, 1}, {3000, 60}},
}

var errOverBudget = errors.New("held back to stay within GitHub's limits on writes")

// writeBudget keeps one credential's writes within GitHub's limits, since
// it may ban a caller that keeps exceeding them.
type writeBudget struct {
	minute time.Duration

	mu sync.Mutex
	// notified and written have the times of the last hour's notifying and other writes, oldest first.
	notified, written []time.Time
	// Until reserved, comments leave room for one decisive write that had to wait.
	reserved time.Time
}

func (b *writeBudget) sentLocked(class writeClass) *[]time.Time {
	if class <= decisive {
		return &b.notified
	}
	return &b.written
}

// take counts a write and returns its time, or else says how long it must wait.
func (b *writeBudget) take(class writeClass) (at time.Time, wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, sent := time.Now(), b.sentLocked(class)
	*sent = slices.DeleteFunc(*sent, func(at time.Time) bool { return now.Sub(at) >= 60*b.minute })
	for _, q := range quotas[class] {
		if class == notifying && now.Before(b.reserved) {
			q.writes--
		}
		if over := len(*sent) - q.writes; over >= 0 {
			wait = max(wait, (*sent)[over].Add(time.Duration(q.minutes)*b.minute).Sub(now))
		}
	}
	if wait == 0 {
		*sent = append(*sent, now)
	} else if class == decisive {
		b.reserved = now.Add(wait + b.minute)
	}
	return now, wait
}

// settle forgets a write that was taken at some time. If it counts, it is recorded
// again as of now, since GitHub has counted it at some moment in between.
func (b *writeBudget) settle(class writeClass, taken time.Time, counts bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	sent := b.sentLocked(class)
	if i := slices.IndexFunc(*sent, taken.Equal); i >= 0 {
		*sent = slices.Delete(*sent, i, i+1)
	}
	if counts {
		*sent = append(*sent, time.Now())
	}
}

// write calls send if the write budget allows it.
func (c *call) write(class writeClass, send func() error) error {
	c.notifying = class <= decisive
	defer func() { c.notifying = false }()
	if c.budget == nil {
		return send()
	}
	at, wait := c.budget.take(class)
	if wait > 0 {
		return &forge.Error{Op: c.op, Fault: forge.RateLimited, RetryAfter: wait, Err: errOverBudget}
	}
	err := send()
	// Attempts during an outage or a rate limit must not use up the budget that
	// is needed afterwards.
	c.budget.settle(class, at, !forge.Is(err, forge.RateLimited) && !forge.Is(err, forge.Unavailable))
	return err
}
