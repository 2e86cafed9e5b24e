package api

import (
	"errors"
	"io"
	"net/http"
	"runtime"
	"sync"
	"time"
)

const (
	// bodyTimeout is how long a request's body may take to arrive.
	bodyTimeout = 30 * time.Second
	// bodyMemory is shared by the bodies of all requests. It has room for the largest
	// webhook, and for hundreds of ordinary ones beside it.
	bodyMemory = 32 << 20
	// firstBuffer is all that a sender gets for merely declaring a length.
	firstBuffer = 8 << 10
	// maxJSONBody limits the body of an API request.
	maxJSONBody = 1 << 20
)

// bodyBudget keeps the buffers of all request bodies within bodyMemory. When it is used
// up, the unfinished body with the greatest product of size and age is dropped. Making
// the newcomer wait instead would let slow or large senders shut out ordinary webhooks.
type bodyBudget struct {
	mu      sync.Mutex
	changed sync.Cond
	used    int
	// arriving holds the claims that can still be dropped, and arrivingSize is their sum.
	// Every other claim is about to be released.
	arriving     map[*claim]struct{}
	arrivingSize int
}

// claim is one body's share of the budget.
type claim struct {
	size  int
	began time.Time
	// interrupt makes a blocked read of the body fail.
	interrupt func()
}

func newBodyBudget() *bodyBudget {
	b := &bodyBudget{arriving: map[*claim]struct{}{}}
	b.changed.L = &b.mu
	return b
}

// read calls use with a request's whole body. The body counts against the budget until
// use returns, so use must not wait for anything.
func (b *bodyBudget) read(w http.ResponseWriter, r *http.Request, limit int, use func([]byte)) error {
	tooLarge := problem(http.StatusRequestEntityTooLarge, "the body is too large: the limit is %d MiB", limit>>20)
	if r.ContentLength > int64(limit) {
		return tooLarge
	}
	from := http.MaxBytesReader(w, r.Body, int64(limit))
	if r.ContentLength >= 0 {
		limit = int(r.ContentLength)
	}
	c := b.open(func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) })
	defer b.release(c)
	body, err := b.fill(c, from, limit)
	if !b.finish(c) {
		return problem(http.StatusServiceUnavailable, "too many bodies are arriving at once, and this one was the largest or slowest: the limit for all together is %d MiB", bodyMemory>>20)
	} else if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	} else if !errors.Is(err, io.EOF) {
		return problem(http.StatusBadRequest, "the body did not arrive whole: %v", err)
	}
	use(body)
	return nil
}

// fill reads until there is an error, or the claim is dropped. The reader must end or
// fail after limit bytes.
func (b *bodyBudget) fill(c *claim, from io.Reader, limit int) (body []byte, err error) {
	for err == nil {
		if len(body) == cap(body) {
			size := min(max(4*len(body), firstBuffer), limit+1) // one more, to find the end
			if !b.grow(c, size-len(body)) {
				return nil, nil
			}
			body = append(make([]byte, 0, size), body...)
		}
		var n int
		n, err = from.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
	}
	return body, err
}

func (b *bodyBudget) open(interrupt func()) *claim {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := &claim{began: time.Now(), interrupt: interrupt}
	b.arriving[c] = struct{}{}
	return c
}

// grow adds n bytes to a claim, unless the claim is dropped. It waits only for claims
// that are about to be released, never for a sender.
func (b *bodyBudget) grow(c *claim, n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		switch _, ok := b.arriving[c]; {
		case !ok:
			return false
		case b.used+n <= bodyMemory:
			c.size, b.used, b.arrivingSize = c.size+n, b.used+n, b.arrivingSize+n
			return true
		case b.arrivingSize+n <= bodyMemory:
			b.changed.Wait()
		default:
			b.dropCostliestLocked(c)
		}
	}
}

// dropCostliestLocked spares the asking claim, which has just shown that it is not stalled.
func (b *bodyBudget) dropCostliestLocked(asking *claim) {
	now := time.Now()
	worst, highest := asking, -1.0
	for c := range b.arriving {
		if cost := float64(c.size) * now.Sub(c.began).Seconds(); c != asking && cost > highest {
			worst, highest = c, cost
		}
	}
	b.finishLocked(worst)
	worst.interrupt()
	b.changed.Broadcast()
}

// finish ends a claim's arrival, and reports false if the claim was dropped first.
func (b *bodyBudget) finish(c *claim) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.finishLocked(c)
}

func (b *bodyBudget) finishLocked(c *claim) bool {
	_, ok := b.arriving[c]
	if ok {
		delete(b.arriving, c)
		b.arrivingSize -= c.size
	}
	return ok
}

func (b *bodyBudget) release(c *claim) {
	if c.size >= bodyMemory/4 {
		runtime.GC() // otherwise discarded buffers pile up to several times the budget
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finishLocked(c)
	b.used -= c.size
	b.changed.Broadcast()
}

// readBody returns a small body, which counts against the budget only while it arrives.
func (s *server) readBody(w http.ResponseWriter, r *http.Request, limit int) (body []byte, err error) {
	err = s.bodies.read(w, r, limit, func(b []byte) { body = b })
	return body, err
}
