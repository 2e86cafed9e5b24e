package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
)

// ErrUnavailable means that no leader with a quorum answered in time. A
// proposal that fails with it may or may not take effect.
var ErrUnavailable = errors.New("the cluster has no quorum")

// maxEntry bounds a command, since Raft's batches and caches count entries, not bytes.
const maxEntry = 512 << 10

// Propose has the leader append op, and returns its result once it is on a
// majority's disks and applied. It tries until ctx ends, always under one
// idempotency key. A refusal is returned as a *fsm.Refusal.
func (s *Store) Propose(ctx context.Context, op fsm.Op) (fsm.Result, error) {
	return s.Command(ctx, fsm.Command{Op: op})
}

// Command is Propose for an op that comes with an audit entry, or with a Key of the caller's.
func (s *Store) Command(ctx context.Context, c fsm.Command) (fsm.Result, error) {
	if c.Key == "" {
		c.Key = s.newKey()
	}
	var result fsm.Result
	err := s.atLeader(ctx, func(ctx context.Context, leader fsm.NodeID) (err error) {
		if leader == s.ID() {
			result, err = s.append(ctx, c)
		} else {
			result, err = s.forward(ctx, leader, c)
		}
		return err
	})
	return withRefusal(result, err)
}

func withRefusal(result fsm.Result, err error) (fsm.Result, error) {
	if err == nil && result.Refusal != nil {
		err = result.Refusal
	}
	return result, err
}

// Refused reports whether err is the state machine's refusal.
func Refused(err error) bool {
	_, ok := errors.AsType[*fsm.Refusal](err)
	return ok
}

// RefusedAs reports whether err is a refusal with that code.
func RefusedAs(err error, code fsm.RefusalCode) bool {
	refusal, ok := errors.AsType[*fsm.Refusal](err)
	return ok && refusal.Code == code
}

func (s *Store) newKey() string { return fmt.Sprintf("%s-%012x", s.session, s.proposals.Add(1)) }

// encode writes a command in the cluster's format. A forwarded command keeps its
// own if that is newer, since its sender has then applied the raise before this node.
func (s *Store) encode(c fsm.Command) ([]byte, *fsm.Refusal) {
	c.Format = max(c.Format, s.Format())
	data, err := c.Encode()
	if err == nil && len(data) > maxEntry {
		err = fmt.Errorf("a command of %d KiB is over the limit of %d KiB", len(data)>>10, maxEntry>>10)
	}
	if refusal, ok := errors.AsType[*fsm.Refusal](err); ok {
		return nil, refusal
	} else if err != nil {
		return nil, &fsm.Refusal{Code: fsm.Invalid, Message: err.Error()}
	}
	return data, nil
}

// append stamps a command and appends it, if this node leads.
func (s *Store) append(ctx context.Context, c fsm.Command) (fsm.Result, error) {
	c.Time = s.Now()
	data, refusal := s.encode(c)
	if refusal != nil {
		return fsm.Result{Refusal: refusal}, nil
	}
	if err := cmp.Or(s.Err(), s.Diverged(), s.Stalled()); err != nil {
		return fsm.Result{}, err
	}
	future := s.raft.Load().Apply(data, enqueueTimeout)
	if err := s.await(ctx, future); err != nil {
		return fsm.Result{}, err
	}
	if err, failed := future.Response().(error); failed {
		return fsm.Result{}, err
	}
	return future.Response().(fsm.Result), nil
}

// enqueueTimeout bounds the wait for room in Raft's own queue, which no context can end.
const enqueueTimeout = 250 * time.Millisecond

// await waits for a future, until ctx ends or the node stops. A future that is created
// during Raft's shutdown may never resolve.
func (s *Store) await(ctx context.Context, f raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- f.Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.ctx.Done():
		return s.Err()
	}
}

// Sync returns once this node has applied everything that was committed
// before the call. It goes through the log, because Raft's VerifyLeader
// also counts the answers of non-voters.
func (s *Store) Sync(ctx context.Context) error {
	var index uint64
	err := s.atLeader(ctx, func(ctx context.Context, leader fsm.NodeID) (err error) {
		if leader == s.ID() {
			index, err = s.barrier(ctx)
		} else {
			index, err = call[uint64](ctx, s, leader, barrierPath, nil)
		}
		return err
	})
	for err == nil {
		advanced := s.machine.advanced.wait()
		if s.machine.applied.Load() >= index && s.Diverged() == nil {
			break
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			err = fmt.Errorf("%w: this node is behind its leader", ErrUnavailable)
		case <-s.ctx.Done():
			err = fmt.Errorf("%w: %w", ErrUnavailable, s.Err())
		}
	}
	return err
}

func (s *Store) barrier(ctx context.Context) (uint64, error) {
	if err := s.Err(); err != nil {
		return 0, err
	}
	if err := s.await(ctx, s.raft.Load().Barrier(enqueueTimeout)); err != nil {
		return 0, err
	}
	// A barrier also succeeds if the state machine has stopped, so check for that.
	return s.machine.applied.Load(), cmp.Or(s.Err(), s.Diverged())
}

// atLeader calls try with the leader's id until it succeeds. An attempt ends
// when the leader changes, since a frozen one would never answer.
func (s *Store) atLeader(ctx context.Context, try func(context.Context, fsm.NodeID) error) error {
	err := errors.New("no leader is known")
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		changed := s.leadership.wait()
		if diverged := s.Diverged(); diverged != nil {
			err = diverged
		} else if leader := s.Leader(); leader != "" {
			attempt, cancel := until(ctx, changed)
			err = try(attempt, leader)
			cancel()
			if err == nil {
				return nil
			}
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		case <-s.ctx.Done():
			return fmt.Errorf("%w: %w", ErrUnavailable, s.Err())
		}
	}
}

// until returns a context that also ends when ch is closed.
func until(ctx context.Context, ch <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-ch:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
