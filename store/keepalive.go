package store

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
)

// keepaliveTime is how long the leader keeps a follower's call open.
const keepaliveTime = 3 * time.Second

func (s *Store) serveKeepalive(ctx context.Context, caller fsm.NodeID) {
	s.lastKeepalive.Store(caller, time.Now())
	workqueue.Sleep(ctx, keepaliveTime)
}

// SinceLastCall is how long a node has had no call open to this leader, counted from
// the leader's start at the earliest.
func (l *Leader) SinceLastCall(id fsm.NodeID) time.Duration {
	if id == l.store.ID() {
		return l.store.workDisk.Stalled()
	}
	last := l.since
	if called, ok := l.store.lastKeepalive.Load(id); ok && called.(time.Time).After(last) {
		last = called.(time.Time)
	}
	return max(time.Since(last)-keepaliveTime, 0)
}

// keepLeaderConnection keeps a call open to the leader. That tells this node at once if
// the leader dies, and shows the leader that this node can reach it.
func (s *Store) keepLeaderConnection() {
	for s.ctx.Err() == nil {
		ctx, cancel := until(s.ctx, s.leadership.wait())
		if leader := s.Leader(); leader != "" && leader != s.ID() {
			s.keepCalling(ctx, leader)
		}
		<-ctx.Done()
		cancel()
	}
}

func (s *Store) keepCalling(ctx context.Context, leader fsm.NodeID) {
	defer s.refusingLeader.Store(nil)
	for failures := 0; ctx.Err() == nil; {
		if s.WorkStalled() != nil {
			workqueue.Sleep(ctx, silentAfter)
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, keepaliveTime+silentAfter)
		_, err := longCall[struct{}](attempt, s, leader, keepalivePath, []byte(s.ID()))
		cancel()
		if !errors.Is(err, syscall.ECONNREFUSED) {
			s.refusingLeader.Store(nil)
		} else if s.refusingLeader.Swap(&leader) == nil {
			s.leaderRefused.fire()
		}
		if failures++; err == nil {
			failures = 0
		} else {
			workqueue.Sleep(ctx, time.Millisecond<<min(failures, 9))
		}
	}
}
