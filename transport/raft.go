package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/logs"
)

const (
	raftPool = 3
	// streakGap is how long a peer may be silent before its run of consecutive answers counts as broken.
	streakGap = 2 * time.Second
)

// Progress is what a leader has told a follower.
type Progress struct {
	// Index is that of the follower's last entry, and Commit the leader's commit index.
	Term, Index, Commit uint64
}

// Node is what the Raft transport needs to know of its own node.
type Node interface {
	// Term is its current Raft term.
	Term() uint64
	// Stalled returns an error while its disk hangs. The transport then neither sends nor answers.
	Stalled() error
	// Replicating reports whether it still leads in a term, with that node as a member.
	Replicating(to fsm.NodeID, term uint64) bool
	// AwaitProgress returns once the log or the commit index is past told, or after some seconds.
	AwaitProgress(told Progress)
	// MaySendSnapshot says why its state must not be copied to a follower, if it must not.
	MaySendSnapshot() error
}

// Raft is the Raft library's transport, in which a node's id is its address.
// It also records when each peer last answered.
type Raft struct {
	*raft.NetworkTransport
	node    Node
	inbound chan raft.RPC

	mu        sync.Mutex
	heartbeat heartbeat
	answers   map[fsm.NodeID]time.Time
	// asked has, for each peer, when the newest message that it answered was sent.
	asked map[fsm.NodeID]time.Time
	// streaks has the first answer since each peer's last failure.
	streaks map[fsm.NodeID]time.Time
	told    map[fsm.NodeID]Progress
}

// Raft returns the Raft transport; call it once.
func (t *Transport) Raft(node Node) *Raft {
	r := &Raft{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream:                  raftStream{t.listeners[raftChannel], t},
			MaxPool:                 raftPool,
			Timeout:                 5 * time.Second,
			Logger:                  logs.HCLog(t.cfg.Log.With("component", "raft")),
			MsgpackUseNewTimeFormat: true,
			// No pipelining. After a follower rejects an entry, the library stops
			// reading its pipeline but may go on sending, and then blocks for
			// ever, and Shutdown with it.
			MaxRPCsInFlight: 1,
		}),
		node:    node,
		inbound: make(chan raft.RPC),
		answers: map[fsm.NodeID]time.Time{},
		asked:   map[fsm.NodeID]time.Time{},
		streaks: map[fsm.NodeID]time.Time{},
		told:    map[fsm.NodeID]Progress{},
	}
	r.NetworkTransport.SetHeartbeatHandler(r.handleHeartbeat)
	t.tasks.Go(func() { r.passOn(t.ctx.Done()) })
	return r
}

// LastAnswer is when a peer last answered this node as its leader.
func (r *Raft) LastAnswer(id fsm.NodeID) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.answers[id]
}

// AliveAfter reports whether a peer has answered a message that was sent after t.
func (r *Raft) AliveAfter(id fsm.NodeID, t time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.asked[id].After(t)
}

// AnsweringSince is when a peer's unbroken streak of answers began, or now if it has none.
func (r *Raft) AnsweringSince(id fsm.NodeID) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if since, ok := r.streaks[id]; ok {
		return since
	}
	return time.Now()
}

// Progress is how far a peer's log was known to match this node's, when it last led.
func (r *Raft) Progress(id fsm.NodeID) Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.told[id]
}

// AppendEntries implements raft.Transport. The library resends its commit index on a
// timer, even if it has not changed. This method holds such a repeat back until there is
// something new. So the timer can be short, and followers hear of commits at once, while
// an idle cluster stays quiet.
func (r *Raft) AppendEntries(id raft.ServerID, target raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	node := fsm.NodeID(id)
	sending := Progress{req.Term, req.PrevLogEntry + uint64(len(req.Entries)), req.LeaderCommitIndex}
	heartbeat := sending.Index == 0 && sending.Commit == 0
	if !heartbeat && len(req.Entries) == 0 && sending == r.Progress(node) {
		r.node.AwaitProgress(sending)
	}
	sent, err := time.Now(), r.node.Stalled()
	if err == nil {
		err = r.NetworkTransport.AppendEntries(id, target, req, resp)
	}
	if err != nil {
		r.mu.Lock()
		delete(r.streaks, node)
		r.mu.Unlock()
		if !heartbeat {
			r.awaitReconnect(node, req.Term)
		}
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.streaks[node].IsZero() || time.Since(r.answers[node]) > streakGap {
		r.streaks[node] = time.Now()
	}
	r.answers[node] = time.Now()
	if sent.After(r.asked[node]) { // heartbeats overtake entries
		r.asked[node] = sent
	}
	if !heartbeat && resp.Success {
		r.told[node] = sending
	}
	return nil
}

// Campaign makes this node a candidate at once, as if a leader had handed over to it.
func (r *Raft) Campaign() error {
	self := r.LocalAddr()
	req := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(self), Addr: []byte(self)}}
	return r.TimeoutNow(raft.ServerID(self), self, req, &raft.TimeoutNowResponse{})
}

// InstallSnapshot implements raft.Transport.
func (r *Raft) InstallSnapshot(id raft.ServerID, target raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	if err := r.node.MaySendSnapshot(); err != nil {
		return err
	}
	err := r.NetworkTransport.InstallSnapshot(id, target, req, resp, data)
	if err != nil {
		r.awaitReconnect(fsm.NodeID(id), req.Term)
	}
	return err
}

// awaitReconnect delays a replication error until the peer answers a heartbeat. The
// library backs off further with each error, up to 10 s. A follower that has come back
// would otherwise get no entries for that long, and so could not help to commit any.
func (r *Raft) awaitReconnect(id fsm.NodeID, term uint64) {
	for failed := time.Now(); !r.IsShutdown() && r.node.Replicating(id, term) && r.LastAnswer(id).Before(failed); {
		time.Sleep(50 * time.Millisecond)
	}
}

// RequestVote implements raft.Transport.
func (r *Raft) RequestVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return retryOnStaleConn(func() error { return r.NetworkTransport.RequestVote(id, target, req, resp) })
}

// RequestPreVote implements raft.WithPreVote.
func (r *Raft) RequestPreVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return retryOnStaleConn(func() error { return r.NetworkTransport.RequestPreVote(id, target, req, resp) })
}

// retryOnStaleConn repeats a call that used a pooled connection to a process that has
// since exited. The failure would otherwise cost a whole election round.
func retryOnStaleConn(call func() error) (err error) {
	for range raftPool + 1 {
		if err = call(); !peerHungUp(err) {
			break
		}
	}
	return err
}

func peerHungUp(err error) bool {
	// The errors of Raft's codec have Cause, and no Unwrap.
	if coded, ok := err.(interface{ Cause() error }); ok {
		err = coded.Cause()
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

type raftStream struct {
	*listener
	t *Transport
}

func (s raftStream) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	if nodeAddr(address) == s.self { // the advertised address need not lead back here
		near, far := net.Pipe()
		s.offer(far)
		return s.bind(near), nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	conn, err := s.t.dialNode(ctx, fsm.NodeID(address), raftChannel)
	if err != nil {
		return nil, err
	}
	return s.bind(conn), nil
}

func (s raftStream) Accept() (net.Conn, error) {
	conn, err := s.listener.Accept()
	if err != nil {
		return nil, err
	}
	return s.bind(conn), nil
}

// bind closes a connection when the stream layer closes, which the library does not do.
func (s raftStream) bind(conn net.Conn) net.Conn {
	return boundConn{conn, context.AfterFunc(s.ctx, func() { _ = conn.Close() })}
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}
