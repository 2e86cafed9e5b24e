package store

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
)

// Leader is this node during one term in which it leads.
type Leader struct {
	store *Store
	term  uint64
	since time.Time
	// adminMu is held while an operator's request is checked and carried out.
	adminMu sync.Mutex
	// catchUpFailures has the time at which each node last failed to catch up.
	catchUpFailures sync.Map
}

// Leader returns the id of the leader that this node knows of, or "".
func (s *Store) Leader() fsm.NodeID {
	if s.Stalled() != nil { // Raft's own record is stuck at the moment of the stall
		if leader, at := s.raftNet.LastHeartbeat(); time.Since(at) < electionTimeout {
			return leader
		}
		return ""
	}
	_, id := s.raft.Load().LeaderWithID()
	return fsm.NodeID(id)
}

// leadsIn reports whether this node is the leader in that term. It checks the leader's id
// as well as the Raft state, because the leadership signal fires when the id changes, and
// the library changes the id first.
func (s *Store) leadsIn(term uint64) bool {
	r := s.raft.Load()
	return r != nil && s.Leader() == s.ID() && r.State() == raft.Leader && r.CurrentTerm() == term
}

// mayWorkIn reports whether this node leads in that term, with a state that it can trust.
func (s *Store) mayWorkIn(term uint64) bool { return s.leadsIn(term) && s.Diverged() == nil }

// observeRaft turns the library's observations into the leadership signal.
func (s *Store) observeRaft() {
	observations := make(chan raft.Observation, 1)
	observer := raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	})
	s.raft.Load().RegisterObserver(observer)
	defer s.raft.Load().DeregisterObserver(observer)
	for {
		s.leadership.fire()
		select {
		case <-observations:
			s.log.Info("leader changed", "leader", s.Leader(), "term", s.raft.Load().CurrentTerm())
		case <-s.ctx.Done():
			return
		}
	}
}

// Lead calls work once for each term in which this node leads, until ctx ends.
// When work begins, the state holds everything that earlier leaders committed.
// Its context ends with the term, and it must then return.
func (s *Store) Lead(ctx context.Context, work func(context.Context, *Leader)) {
	ctx, cancel := until(ctx, s.ctx.Done())
	defer cancel()
	for ctx.Err() == nil {
		changed := s.leadership.wait()
		term := s.raft.Load().CurrentTerm()
		if !s.mayWorkIn(term) {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		} else if _, err := s.barrier(ctx); err != nil {
			workqueue.Sleep(ctx, 10*time.Millisecond)
		} else {
			s.serveTerm(ctx, term, work)
		}
	}
}

func (s *Store) serveTerm(ctx context.Context, term uint64, work func(context.Context, *Leader)) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx, &Leader{store: s, term: term, since: time.Now()})
	}()
	for changed := s.leadership.wait(); ctx.Err() == nil && s.mayWorkIn(term); changed = s.leadership.wait() {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	cancel()
	<-done
}

// Store returns the node.
func (l *Leader) Store() *Store { return l.store }

// Propose is Store.Propose for a leader's decision. It is never forwarded, and
// takes effect only if it is logged in this term.
func (l *Leader) Propose(ctx context.Context, op fsm.Op) (fsm.Result, error) {
	c := fsm.Command{Key: l.store.newKey(), Term: l.term, Op: op}
	for {
		result, err := l.store.append(ctx, c)
		if err == nil {
			return withRefusal(result, nil)
		}
		if !l.store.leadsIn(l.term) || !workqueue.Sleep(ctx, 10*time.Millisecond) {
			return result, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
	}
}

// SinceRaftReply is how long this leader has had no Raft contact with a node, counted
// from its own start at the earliest. heard is false if it has had none yet.
func (l *Leader) SinceRaftReply(id fsm.NodeID) (silence time.Duration, heard bool) {
	if id == l.store.ID() {
		return 0, true
	}
	if last := l.store.raftNet.LastAnswer(id); last.After(l.since.Add(-silentAfter / 3)) {
		return time.Since(last), true
	}
	return time.Since(l.since), false
}

// InTouch reports whether a node is answering heartbeats.
func (l *Leader) InTouch(id fsm.NodeID) bool {
	silence, heard := l.SinceRaftReply(id)
	return heard && silence < silentAfter
}
