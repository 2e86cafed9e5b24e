package transport

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
)

// heartbeatWait is how long a heartbeat waits for Raft's main thread before the transport answers it.
const heartbeatWait = 100 * time.Millisecond

// heartbeat is the latest that a leader has sent to this node.
type heartbeat struct {
	leader fsm.NodeID
	term   uint64
	at     time.Time
}

// Consumer implements raft.Transport.
func (r *Raft) Consumer() <-chan raft.RPC { return r.inbound }

// SetHeartbeatHandler implements raft.Transport, by ignoring the handler. The library
// would run it beside its main thread, where it can change the term under a deposed
// leader, which then writes entries in its successor's term.
func (r *Raft) SetHeartbeatHandler(func(raft.RPC)) {}

// passOn gives Raft every call but heartbeats, unless the node is stalled.
func (r *Raft) passOn(done <-chan struct{}) {
	for {
		select {
		case rpc := <-r.NetworkTransport.Consumer():
			if err := r.node.Stalled(); err != nil {
				rpc.Respond(&raft.AppendEntriesResponse{}, err)
				continue
			}
			select {
			case r.inbound <- rpc:
			case <-done:
			}
		case <-done:
			return
		}
	}
}

// handleHeartbeat gives a heartbeat to Raft's main thread. If that is busy, as with a
// write to a slow disk, it answers in its place, so that the leader keeps its lease.
// That answer changes nothing on this node, and says nothing about its log.
func (r *Raft) handleHeartbeat(rpc raft.RPC) {
	req := rpc.Command.(*raft.AppendEntriesRequest)
	if req.Term >= r.node.Term() {
		r.mu.Lock()
		if req.Term >= r.heartbeat.term {
			r.heartbeat = heartbeat{fsm.NodeID(req.ID), req.Term, time.Now()}
		}
		r.mu.Unlock()
	}
	if err := r.node.Stalled(); err != nil {
		rpc.Respond(&raft.AppendEntriesResponse{}, err)
		return
	}
	reply, busy := make(chan raft.RPCResponse, 1), time.NewTimer(heartbeatWait)
	defer busy.Stop()
	for offer := r.inbound; ; offer = nil {
		select {
		case offer <- raft.RPC{Command: req, RespChan: reply}:
		case answer := <-reply:
			rpc.Respond(answer.Response, answer.Error)
			return
		case <-busy.C:
			if req.Term < r.node.Term() {
				rpc.Respond(&raft.AppendEntriesResponse{}, errOldTerm)
			} else {
				rpc.Respond(&raft.AppendEntriesResponse{Term: req.Term, Success: true, NoRetryBackoff: true}, nil)
			}
			return
		}
	}
}

var errOldTerm = errors.New("this node has a newer term")

// LastHeartbeat says which leader has last sent this node a heartbeat, and when. It
// is up to date even while Raft's main thread is blocked.
func (r *Raft) LastHeartbeat() (fsm.NodeID, time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.heartbeat.leader, r.heartbeat.at
}
