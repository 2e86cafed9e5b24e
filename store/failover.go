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
	// electionTimeout is the Raft library's timeout, within which it sends five to ten
	// heartbeats. The library's own elections are the fallback if watchLeader does not start
	// one earlier.
	electionTimeout = 2 * time.Second
	// silentAfter is how long a node may go without answering before it counts as unreachable.
	// It is also the leader's lease.
	silentAfter = 1500 * time.Millisecond
	// electionTime is how long an election that is under way is given to finish.
	electionTime = time.Second
	// pollTimeout is how long a silent voter can delay an early election.
	pollTimeout = 200 * time.Millisecond
)

// watchLeader starts an election as soon as a majority has lost the leader, if this node
// is the best candidate. That changes only when the election starts: the voting is Raft's
// own, so safety is not affected.
func (s *Store) watchLeader() {
	const firstPause = 5 * time.Millisecond
	for pause := firstPause; s.ctx.Err() == nil; {
		changed, refused := s.leadership.wait(), s.leaderRefused.wait()
		wait := s.leaderTimeLeft()
		if wait > 0 {
			pause = firstPause
		} else {
			if slices.Contains(s.voters(), s.ID()) && bestCandidate(s.pollVoters()) == s.ID() {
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

// leaderTimeLeft is how much longer this node will wait to hear from a leader. It is zero
// if the leader's port refuses connections.
func (s *Store) leaderTimeLeft() time.Duration {
	_, heartbeat := s.raftNet.LastHeartbeat()
	quiet := min(time.Since(heartbeat), time.Since(s.raft.Load().LastContact())) // granting a vote counts as contact
	switch leader, refusing := s.Leader(), s.refusingLeader.Load(); {
	case leader == s.ID(), s.Stalled() != nil:
		return time.Hour
	case leader == "":
		return electionTime - quiet
	case refusing != nil && *refusing == leader:
		return 0
	}
	return silentAfter - quiet
}

// voterStatus is what a voter reports when it is asked whether an election is needed.
type voterStatus struct {
	Node       fsm.NodeID `json:"node"`
	Leaderless bool       `json:"orphaned"`
	// Campaigning is set while its own early election is under way.
	Campaigning bool `json:"standing"`
	// Candidate is set if the voter is already a Raft candidate, and so cannot start an early election.
	Candidate bool   `json:"candidate"`
	LastTerm  uint64 `json:"last_term"`
	LastIndex uint64 `json:"last_index"`
}

func (s *Store) voterStatus() voterStatus {
	r, campaigned := s.raft.Load(), s.campaigned.Load()
	t := voterStatus{
		Node: s.ID(), Leaderless: s.leaderTimeLeft() <= 0, Campaigning: campaigned != nil && time.Since(*campaigned) < electionTime,
		Candidate: r.State() == raft.Candidate, LastIndex: r.LastIndex(),
	}
	stats := r.Stats()
	for _, name := range []string{"last_log_term", "last_snapshot_term"} {
		term, _ := strconv.ParseUint(stats[name], 10, 64)
		t.LastTerm = max(t.LastTerm, term)
	}
	return t
}

// pollVoters returns each voter's status, which is empty if the voter did not answer.
func (s *Store) pollVoters() []voterStatus {
	ctx, cancel := context.WithTimeout(s.ctx, pollTimeout)
	defer cancel()
	voters := s.voters()
	statuses := make([]voterStatus, len(voters))
	var calls sync.WaitGroup
	for i, voter := range voters {
		if voter != s.ID() {
			calls.Go(func() { statuses[i], _ = longCall[voterStatus](ctx, s, voter, voterStatusPath, nil) })
		}
	}
	calls.Wait()
	if i := slices.Index(voters, s.ID()); i >= 0 {
		statuses[i] = s.voterStatus() // last, in case a leader has turned up meanwhile
	}
	return statuses
}

// bestCandidate names the voter with the most up-to-date log, if a majority has no leader.
// That condition replaces the pre-vote, which an early election skips: a node that is cut
// off must not depose a leader that the others follow.
func bestCandidate(statuses []voterStatus) fsm.NodeID {
	leaderless := slices.DeleteFunc(slices.Clone(statuses), func(t voterStatus) bool { return !t.Leaderless })
	if len(leaderless) <= len(statuses)/2 || slices.ContainsFunc(statuses, func(t voterStatus) bool { return t.Campaigning }) {
		return ""
	}
	return slices.MaxFunc(leaderless, func(a, b voterStatus) int {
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
