package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
)

// Receipt says where a submitted event is.
type Receipt int

// The receipts.
const (
	// Queued: on a majority's disks.
	Queued Receipt = iota + 1
	// Duplicate: the cluster has had it before.
	Duplicate
	// Spooled: on this node's disk, to be forwarded.
	Spooled
)

// submitTimeout is longer than the election after a crash takes, and still leaves time to
// spool the event and answer within two seconds.
const submitTimeout = time.Second

// Events are proposed in batches that exceed batchSize by at most one event. Every batch
// must fit in a log entry, or the first one in the spool would block the rest for ever.
const (
	batchSize = maxEntry / 2
	maxEvent  = maxEntry / 4
)

// Submit stores an event durably, or fails. A proposal that timed out may still be
// committed, so an event can be queued twice. Events are safe to repeat.
func (s *Store) Submit(ctx context.Context, e fsm.Event) (Receipt, error) {
	if !e.Valid() {
		return 0, fmt.Errorf("an event of kind %q for %.200s cannot be queued", e.Kind, e.Pull)
	}
	data, err := json.Marshal(e)
	if err != nil {
		return 0, fmt.Errorf("encode an event for %s: %w", e.Pull, err)
	} else if len(data) > maxEvent {
		return 0, fmt.Errorf("an event of %d KiB is over the limit of %d KiB", len(data)>>10, maxEvent>>10)
	}
	if stalled := s.Stalled(); stalled != nil {
		receipt, err := s.enqueue(ctx, e, len(data))
		if errors.Is(err, ErrUnavailable) {
			err = fmt.Errorf("%w, and this node cannot keep the event: %w", err, stalled)
		}
		return receipt, err
	}
	if s.spool.Len() == 0 { // otherwise it would overtake the spooled events
		if receipt, err := s.enqueue(ctx, e, len(data)); !errors.Is(err, ErrUnavailable) {
			return receipt, err
		}
	}
	added := make(chan error, 1)
	go func() { added <- s.spool.Add(e) }()
	for done := false; !done; {
		select {
		case err = <-added:
			done = true
		case <-time.After(100 * time.Millisecond):
			if s.Stalled() != nil { // the spool may get it too, and a second delivery is harmless
				return s.Submit(ctx, e)
			}
		}
	}
	s.spoolError.Store(&err)
	if err != nil {
		return 0, fmt.Errorf("%w, and this node cannot keep the event: %w", ErrUnavailable, err)
	}
	return Spooled, nil
}

// Spooled counts the events that this node has yet to forward.
func (s *Store) Spooled() int { return s.spool.Len() }

// Accepting returns why Submit would fail, as far as this node knows.
func (s *Store) Accepting() error {
	if err := s.Stalled(); err != nil {
		return err
	}
	last := s.spoolError.Load()
	if last == nil || *last == nil || s.Leader() != "" && s.spool.Len() == 0 {
		return nil
	}
	// A load balancer sends nothing to an unhealthy node, so no Submit would clear the error.
	// Test the spool here instead.
	err := s.spool.Check()
	s.spoolError.Store(&err)
	return err
}

func (s *Store) forwardSpool() {
	for failures := 0; s.ctx.Err() == nil; {
		if s.spool.Len() == 0 {
			select {
			case <-s.spool.Added():
			case <-s.ctx.Done():
			}
			continue
		}
		err := s.spool.Forward(batchSize, func(events []fsm.Event) error {
			_, err := s.Propose(s.ctx, fsm.Enqueue{Events: events})
			return err
		})
		switch {
		case err == nil:
			failures = 0
		case errors.Is(err, fsm.ErrNewerFormat):
			s.stop(err)
		case s.ctx.Err() == nil:
			s.quiet.Warn("cannot forward the spool", "error", err)
			workqueue.Sleep(s.ctx, workqueue.Backoff(failures))
			failures++
		}
	}
}
