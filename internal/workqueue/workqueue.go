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

// Again says when a key should be worked on again. The zero value means not
// until the key is next added.
type Again struct {
	After time.Duration
	// Failed makes After a pause that adding the key does not cut short.
	Failed bool
}

// Retry returns the backoff for a key that has now failed failures+1 times in a
// row. The pause is never shorter than atLeast.
func Retry(failures int, atLeast time.Duration) Again {
	return Again{After: max(Backoff(failures), atLeast), Failed: true}
}

// Backoff returns a delay that starts at 200 ms and doubles with each failure
// up to 10 s, with jitter.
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

// Work processes a key. failures is the number of consecutive attempts that
// have failed so far.
type Work[K comparable] func(ctx context.Context, key K, failures int) Again

// Queue calls a Work function for the keys that are added to it.
type Queue[K comparable] struct {
	ctx       context.Context
	work      Work[K]
	semaphore chan struct{}
	workers   sync.WaitGroup

	mu sync.Mutex
	// added has a channel for each key that is waiting, running or pausing.
	added map[K]chan struct{}
}

// New returns a queue that works on up to limit keys at once, until ctx ends.
func New[K comparable](ctx context.Context, limit int, work Work[K]) *Queue[K] {
	return &Queue[K]{ctx: ctx, work: work, semaphore: make(chan struct{}, limit), added: map[K]chan struct{}{}}
}

// Add guarantees that a call of Work for key begins after this call.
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

// Wait returns when no work is left, which is soon after the queue's context
// ends.
func (q *Queue[K]) Wait() { q.workers.Wait() }

func (q *Queue[K]) process(key K, added chan struct{}) {
	for failures := 0; q.ctx.Err() == nil; {
		select {
		case q.semaphore <- struct{}{}:
		case <-q.ctx.Done():
			return
		}
		select {
		case <-added:
		default:
		}
		again := q.work(q.ctx, key, failures)
		<-q.semaphore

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
		} else if q.removeIfIdle(key, added) {
			return
		}
	}
}

func (q *Queue[K]) removeIfIdle(key K, added chan struct{}) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(added) > 0 {
		return false
	}
	delete(q.added, key)
	return true
}
