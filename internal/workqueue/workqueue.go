// Package workqueue runs level-triggered work by key: keys proceed in
// parallel, each key serially, and a key that is added while it is being
// worked on is worked on again.
package workqueue

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// Again says when a key needs more work. The zero value is "when it is added".
type Again struct {
	After time.Duration
	// Failed makes After a pause that adding the key does not cut short.
	Failed bool
}

// Retry pauses a key that has now failed failures+1 times in a row, for at
// least atLeast.
func Retry(failures int, atLeast time.Duration) Again {
	return Again{After: max(Backoff(failures), atLeast), Failed: true}
}

// Backoff doubles from a fifth of a second to ten, with jitter.
func Backoff(failures int) time.Duration {
	d := min(200*time.Millisecond<<min(failures, 6), 10*time.Second)
	return d/2 + rand.N(d/2)
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Work attends to a key, whose last failures attempts in a row have failed.
type Work[K comparable] func(ctx context.Context, key K, failures int) Again

// Queue runs Work.
type Queue[K comparable] struct {
	ctx     context.Context
	work    Work[K]
	slots   chan struct{}
	workers sync.WaitGroup

	mu sync.Mutex
	// added has a channel for each key that is waiting, running or pausing.
	added map[K]chan struct{}
}

// New returns a queue that works on up to limit keys at once, until ctx ends.
func New[K comparable](ctx context.Context, limit int, work Work[K]) *Queue[K] {
	return &Queue[K]{ctx: ctx, work: work, slots: make(chan struct{}, limit), added: map[K]chan struct{}{}}
}

// Add asks for a call of Work that begins after this call.
func (q *Queue[K]) Add(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	added, active := q.added[key]
	if !active {
		added = make(chan struct{}, 1)
		q.added[key] = added
		q.workers.Go(func() { q.process(key, added) })
		return
	}
	select {
	case added <- struct{}{}:
	default:
	}
}

// Wait returns when no work is left, as is soon the case after ctx ends.
func (q *Queue[K]) Wait() { q.workers.Wait() }

func (q *Queue[K]) process(key K, added chan struct{}) {
	for failures := 0; q.ctx.Err() == nil; {
		select {
		case q.slots <- struct{}{}:
		case <-q.ctx.Done():
			return
		}
		select {
		case <-added:
		default:
		}
		again := q.work(q.ctx, key, failures)
		<-q.slots

		if again.Failed {
			failures++
			Sleep(q.ctx, again.After)
			continue
		}
		failures = 0
		if again.After > 0 {
			select {
			case <-added:
			case <-time.After(again.After):
			case <-q.ctx.Done():
			}
		} else if q.retire(key, added) {
			return
		}
	}
}

func (q *Queue[K]) retire(key K, added chan struct{}) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(added) > 0 {
		return false
	}
	delete(q.added, key)
	return true
}
