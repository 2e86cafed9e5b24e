package store

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
)

const (
	// electionTimeout is the library's, which sends five to ten heartbeats in it.
	// Its elections are the fallback for those of watchLeader.
	electionTimeout = 2 * time.Second
	// silentAfter is how long a node may be silent, and count as merely busy.
	// It is also the leader's lease.
	silentAfter = 1500 * time.Millisecond
	// electionTime is left to an election that is under way.
	electionTime = time.Second
	// pollTimeout is how long a silent voter can delay an early election.
	pollTimeout = 200 * time.Millisecond
)

// watchLeader calls an election as soon as a majority is without a leader, if
// this node is the one to win it. Only the timing is at stake: the votes are Raft's own.
func (s *Store) watchLeader() {
	const firstPause = 5 * time.Millisecond
	for pause := firstPause; s.ctx.Err() == nil; {
		changed, refused := s.leadership.wait(), s.refusal.wait()
		wait := s.leaderTimeLeft()
		if wait > 0 {
			pause = firstPause
		} else {
			if slices.Contains(s.voters(), s.ID()) && successor(s.pollVoters()) == s.ID() {
				s.campaign()
			}
			wait, pause = pause, min(2*pause, electionTime/4)
		}
		select {
		case <-changed:
		case <-refused:
		case <-time.After(wait):
		case <-s.ctx.Done():
		}
	}
}

// leaderTimeLeft is how much longer this node will wait to hear from a leader. It has
// none for one whose port refuses connections.
func (s *Store) leaderTimeLeft() time.Duration {
	quiet := time.Since(s.raft.Load().LastContact()) // a vote that was granted counts
	switch leader, refusing := s.Leader(), s.refusing.Load(); {
	case leader == s.ID():
		return time.Hour
	case leader == "":
		return electionTime - quiet
	case refusing != nil && *refusing == leader:
		return 0
	}
	return silentAfter - quiet
}

// voterStatus is a voter's word on whether an election is due.
type voterStatus struct {
	Node       fsm.NodeID `json:"node"`
	Leaderless bool       `json:"orphaned"`
	// Campaigning is set while its own early election is under way.
	Campaigning bool `json:"standing"`
	// Candidate is set if the library is canvassing, and so cannot be hurried.
	Candidate bool   `json:"candidate"`
	LastTerm  uint64 `json:"last_term"`
	LastIndex uint64 `json:"last_index"`
}

func (s *Store) voterStatus() voterStatus {
	r, stood := s.raft.Load(), s.campaigned.Load()
	t := voterStatus{
		Node: s.ID(), Leaderless: s.leaderTimeLeft() <= 0, Campaigning: stood != nil && time.Since(*stood) < electionTime,
		Candidate: r.State() == raft.Candidate, LastIndex: r.LastIndex(),
	}
	stats := r.Stats()
	for _, name := range []string{"last_log_term", "last_snapshot_term"} {
		term, _ := strconv.ParseUint(stats[name], 10, 64)
		t.LastTerm = max(t.LastTerm, term)
	}
	return t
}

// pollVoters returns a testimony for each voter, which is empty if it gave none.
func (s *Store) pollVoters() []voterStatus {
	ctx, cancel := context.WithTimeout(s.ctx, pollTimeout)
	defer cancel()
	voters := s.voters()
	heard := make([]voterStatus, len(voters))
	var calls sync.WaitGroup
	for i, voter := range voters {
		if voter != s.ID() {
			calls.Go(func() { heard[i], _ = longCall[voterStatus](ctx, s, voter, voterStatusPath, nil) })
		}
	}
	calls.Wait()
	if i := slices.Index(voters, s.ID()); i >= 0 {
		heard[i] = s.voterStatus() // last, in case a leader has turned up meanwhile
	}
	return heard
}

// successor names the voter with the best log, if a majority has no leader. That
// stands in for the pre-vote, which an early election skips: a node that is cut
// off must not depose a leader that the others follow.
func successor(heard []voterStatus) fsm.NodeID {
	orphans := slices.DeleteFunc(slices.Clone(heard), func(t voterStatus) bool { return !t.Leaderless })
	if len(orphans) <= len(heard)/2 || slices.ContainsFunc(heard, func(t voterStatus) bool { return t.Campaigning }) {
		return ""
	}
	return slices.MaxFunc(orphans, func(a, b voterStatus) int {
		return cmp.Or(cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.LastIndex, b.LastIndex),
			rank(b.Candidate)-rank(a.Candidate), cmp.Compare(a.Node, b.Node))
	}).Node
}

// campaign makes this node a candidate now.
func (s *Store) campaign() {
	if s.raft.Load().State() != raft.Follower {
		return
	}
	s.campaigned.Store(new(time.Now()))
	if err := s.raftNet.Campaign(); err != nil && s.ctx.Err() == nil {
		s.log.Warn("cannot call an election early", "error", err)
	}
}
