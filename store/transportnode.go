package store

import (
	"errors"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/transport"
)

// commitTimeout is how soon a follower hears of a commit that no entry follows. It can be
// this short because the transport holds back a message that would tell the follower
// nothing new.
const commitTimeout = 5 * time.Millisecond

// transportNode answers the Raft transport's questions about this node.
type transportNode struct{ *Store }

// Term implements transport.Node.
func (s transportNode) Term() uint64 {
	if r := s.raft.Load(); r != nil {
		return r.CurrentTerm()
	}
	return 0
}

// Replicating implements transport.Node.
func (s transportNode) Replicating(to fsm.NodeID, term uint64) bool {
	return s.leadsIn(term) && s.isMember(to)
}

// AwaitProgress implements transport.Node.
func (s transportNode) AwaitProgress(told transport.Progress) {
	timeout := time.NewTimer(5 * time.Second)
	defer timeout.Stop()
	for {
		appended, applied, changed := s.logStore.appended.wait(), s.machine.advanced.wait(), s.leadership.wait()
		last, err := s.logStore.LastIndex()
		if err != nil || last > told.Index || !s.leadsIn(told.Term) || s.raft.Load().CommitIndex() > told.Commit {
			return
		}
		select {
		case <-appended:
		case <-applied:
		case <-changed:
		case <-timeout.C:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// MaySendSnapshot implements transport.Node. A node that got a disputed state
// would then side with it, and could outvote the node that is right.
func (s transportNode) MaySendSnapshot() error {
	if s.comparisons.disputed.Load() {
		return errors.New("this node's state differs from another's, and no majority says which is right")
	}
	return s.Diverged()
}
