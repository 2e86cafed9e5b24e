package store

import (
	"context"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
)

// submission is an event on its way into a batch.
type submission struct {
	event fsm.Event
	size  int
	// receipt and err may be read once done is closed.
	receipt Receipt
	err     error
	done    chan struct{}
}

func (s *Store) enqueue(ctx context.Context, e fsm.Event, size int) (Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	sub := &submission{event: e, size: size, done: make(chan struct{})}
	for offer := s.submissions; ; offer = nil {
		select {
		case offer <- sub:
		case <-sub.done:
			return sub.receipt, sub.err
		case <-ctx.Done():
			return 0, ErrUnavailable
		}
	}
}

// proposeBatches proposes one Enqueue at a time. A log entry costs every node several
// times as much as one more event in an entry does. So during a burst it waits briefly for
// more events, since the senders that were just answered are likely to send again. On a
// quiet node an event does not wait.
func (s *Store) proposeBatches() {
	var batch []*submission
	var took time.Duration
	for {
		if batch = gather(s.ctx, s.submissions, len(batch), min(took, maxLinger)); batch == nil {
			return
		}
		began := time.Now()
		s.proposeBatch(batch)
		took = time.Since(began)
	}
}

const maxLinger = 10 * time.Millisecond

// gather takes the submissions that are waiting, and waits for expected more
// until linger has passed. It returns at least one, unless ctx has ended.
func gather(ctx context.Context, from <-chan *submission, expected int, linger time.Duration) (batch []*submission) {
	timeout := time.After(linger)
	for size, waited := 0, false; size < batchSize; {
		var sub *submission
		select {
		case sub = <-from:
		default:
			if len(batch) > 0 && expected <= 0 {
				return batch
			}
			waited = true
			select {
			case sub = <-from:
			case <-timeout:
				expected = 0
				continue
			case <-ctx.Done():
				return batch
			}
		}
		if batch, size = append(batch, sub), size+sub.size; waited {
			expected--
		}
	}
	return batch
}

func (s *Store) proposeBatch(batch []*submission) {
	ctx, cancel := context.WithTimeout(s.ctx, submitTimeout)
	defer cancel()
	var op fsm.Enqueue
	for _, sub := range batch {
		op.Events = append(op.Events, sub.event)
	}
	result, err := s.Propose(ctx, op)
	for i, sub := range batch {
		switch sub.err = err; {
		case err != nil:
		case slices.Contains(result.Repeats, i):
			sub.receipt = Duplicate
		default:
			sub.receipt = Queued
		}
		close(sub.done)
	}
}
