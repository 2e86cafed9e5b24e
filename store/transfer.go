package store

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/transport"
)

// transfers remembers the leadership transfers that have failed.
//
// One that times out can leave a request behind for the goroutine that replicates to
// its target. A second transfer would block behind that request without a timeout,
// and until it ends the library refuses every write, also in later terms.
type transfers struct {
	mu sync.Mutex
	// failed has how far the target had got at the time.
	failed map[fsm.NodeID]transport.Progress
	term   uint64
}

// transferLeadership asks a voter to take over from this node.
func (s *Store) transferLeadership(ctx context.Context, to fsm.NodeID) error {
	t, r := &s.transfers, s.raft.Load()
	if !t.mu.TryLock() {
		return raft.ErrLeadershipTransferInProgress
	}
	if term := r.CurrentTerm(); term != t.term {
		t.failed, t.term = map[fsm.NodeID]transport.Progress{}, term
	}
	if before, failed := t.failed[to]; failed && before == s.raftNet.Progress(to) {
		t.mu.Unlock()
		return errors.New("it has taken no entries since the last attempt")
	}
	// The transfer goes on if ctx ends, and its result is needed all the same.
	done := make(chan error, 1)
	go func() {
		defer t.mu.Unlock()
		err := s.await(s.ctx, r.LeadershipTransferToServer(raft.ServerID(to), raft.ServerAddress(to)))
		if err != nil {
			t.failed[to] = s.raftNet.Progress(to)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
