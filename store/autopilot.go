package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
)

const (
	membershipInterval = time.Second
	// catchUpTimeout limits one wait for a node to catch up, since other changes are held up
	// meanwhile. The node keeps what it has fetched, so the next wait gets further.
	catchUpTimeout = 30 * time.Second
)

// manageMembers adds the nodes that gossip finds as non-voters, promotes, demotes and
// removes members, and raises the format when every member offers the next.
func manageMembers(ctx context.Context, l *Leader) {
	s := l.store
	s.leading.Store(l)
	defer s.leading.Store(nil)
	w := s.Watch(fsm.TopicNodes)
	defer w.Close()
	warn := func(err error) {
		if err != nil && ctx.Err() == nil {
			s.quiet.Warn("cannot update the membership", "error", err)
		}
	}
	// Promotions and demotions wait for nodes to catch up, so they run in their own goroutine.
	var reconciling sync.WaitGroup
	defer reconciling.Wait()
	reconcileRunning := make(chan struct{}, 1)
	for tick := time.NewTicker(membershipInterval); ctx.Err() == nil; {
		warn(l.addNeighbours(ctx))
		warn(l.recordMembers(ctx))
		warn(l.raiseFormat(ctx))
		g, err := l.membership()
		if _, due := g.next(); err == nil && (due || l.shouldStepDown(g)) {
			select {
			case reconcileRunning <- struct{}{}:
				reconciling.Go(func() {
					warn(l.reconcileMembers(ctx))
					<-reconcileRunning
				})
			default:
			}
		}
		select {
		case <-tick.C:
		case <-w.Ready():
		case <-ctx.Done():
		}
	}
}

// recordMembers keeps the state's records in step with Raft's configuration.
func (l *Leader) recordMembers(ctx context.Context) error {
	members, err := l.store.Members()
	if err != nil {
		return err
	}
	var ops []fsm.Op
	err = l.store.View(func(v *fsm.View) {
		if v.Voters() == 0 {
			ops = append(ops, fsm.SetVoters{Voters: len(l.store.voters())})
		}
		for _, m := range members {
			if _, known := v.Node(m.ID); !known && m.Name != "" {
				ops = append(ops, fsm.Register{Node: fsm.Node{ID: m.ID, Name: m.Name, NeverVotes: m.NeverVotes, Unschedulable: "it is joining"}, Placeholder: true})
			}
		}
		for _, n := range v.Nodes() {
			if !l.store.isMember(n.ID) {
				ops = append(ops, fsm.LoseNode{Node: n.ID, Loss: fsm.LossRemoved})
			}
		}
	})
	for _, op := range ops {
		if err == nil {
			_, err = l.Propose(ctx, op)
		}
	}
	return err
}

func (l *Leader) addNeighbours(ctx context.Context) error {
	s := l.store
	for _, n := range s.net.Neighbours() {
		if s.isMember(n.ID) {
			continue
		}
		// Probe it first: gossip lists dead nodes for a while, and does not know which cluster a node is in.
		if peer, err := s.net.Probe(ctx, n.Addr); err != nil || peer.ID != n.ID || peer.MaxFormat < s.Format() {
			continue
		}
		var expelled bool
		if err := s.View(func(v *fsm.View) { expelled = v.Expelled(n.ID) }); err != nil {
			return err
		} else if expelled {
			_, _ = call[struct{}](ctx, s, n.ID, removedPath, nil) // if it fails, the next round tries again
			continue
		}
		if err := s.await(ctx, s.raft.Load().AddNonvoter(raft.ServerID(n.ID), raft.ServerAddress(n.ID), 0, callTimeout)); err != nil {
			return fmt.Errorf("add %s: %w", n.Name, err)
		}
		s.log.Info("node joined", "name", n.Name, "id", n.ID, "addr", n.Addr.String())
	}
	return nil
}

// membership gathers what the leader knows of its members.
func (l *Leader) membership() (membership, error) {
	s := l.store
	g := membership{Autopilot: s.cfg.Autopilot}
	err := s.View(func(v *fsm.View) {
		g.wanted = v.Voters()
		for _, server := range s.servers() {
			id := fsm.NodeID(server.ID)
			m := member{voter: server.Suffrage == raft.Voter, inTouch: l.InTouch(id), expelled: v.Expelled(id)}
			m.Node, _ = v.Node(id)
			m.ID, m.cordoned, m.inMaintenance = id, v.Cordoned(m.Name), v.UnderMaintenance(m.Name)
			failed, _ := l.catchUpFailures.Load(id)
			m.busy, m.lagging = m.expelled && v.Busy(id), failed != nil && time.Since(failed.(time.Time)) < 4*catchUpTimeout
			m.silence, _ = l.SinceRaftReply(id)
			m.stable = id == s.ID() || m.inTouch && time.Since(s.raftNet.AnsweringSince(id)) >= stableAfter
			g.members = append(g.members, m)
		}
	})
	if g.wanted == 0 {
		g.wanted = len(g.voters())
	}
	return g, err
}

// confirmedMembership returns the membership once every member has either answered a new
// heartbeat or timed out. A node that died a moment ago still seems reachable, and must
// not be counted towards a quorum.
func (l *Leader) confirmedMembership(ctx context.Context) (membership, error) {
	return l.membershipAfter(ctx, time.Now())
}

// settledMembership returns the membership, after giving the members time to answer a new leader.
func (l *Leader) settledMembership(ctx context.Context) (membership, error) {
	return l.membershipAfter(ctx, time.Time{})
}

func (l *Leader) membershipAfter(ctx context.Context, t time.Time) (membership, error) {
	awaited := func(s member) bool {
		if !s.inTouch {
			return time.Since(l.since) <= silentAfter
		}
		return s.ID != l.store.ID() && !l.store.raftNet.AliveAfter(s.ID, t)
	}
	for {
		g, err := l.membership()
		if err != nil || !slices.ContainsFunc(g.members, awaited) {
			return g, err
		}
		if !workqueue.Sleep(ctx, 20*time.Millisecond) {
			return g, ctx.Err()
		}
	}
}

// reconcileMembers makes the changes that are due, one at a time.
func (l *Leader) reconcileMembers(ctx context.Context) error {
	for {
		g, err := l.membership()
		if err != nil {
			return err
		}
		if l.shouldStepDown(g) {
			return l.HandOver(ctx, "")
		}
		c, due := g.next()
		if !due {
			return nil
		}
		if c.member.ID == l.store.ID() {
			return l.handOver(ctx, g.liveVoters(c.member.is))
		}
		limited, cancel := context.WithTimeout(ctx, catchUpTimeout)
		_, err = l.catchUp(limited, c.ready, true)
		cancel()
		if err == nil {
			err = l.applyChange(ctx, c)
		}
		if err != nil {
			return err
		}
	}
}

// applyChange makes a change, unless it is no longer due after the wait for nodes to catch up.
func (l *Leader) applyChange(ctx context.Context, c change) error {
	s := l.store
	g, err := l.confirmedMembership(ctx)
	if again, _ := g.next(); err != nil || again.action != c.action || !again.member.is(c.member) {
		return err
	}
	r, id := s.raft.Load(), raft.ServerID(c.member.ID)
	var done raft.Future
	switch c.action {
	case promote:
		done = r.AddVoter(id, raft.ServerAddress(id), 0, callTimeout)
	case demote:
		done = r.DemoteVoter(id, 0, callTimeout)
	case remove:
		done = r.RemoveServer(id, 0, callTimeout)
	}
	if err := s.await(ctx, done); err != nil {
		return fmt.Errorf("%s was to be %s: %w", c.member.Name, c.action, err)
	}
	s.log.Info("node "+string(c.action), "name", c.member.Name, "id", c.member.ID, "reason", c.why)
	if c.action == promote { // blobs may have been added between its catching up and its promotion
		limited, cancel := context.WithTimeout(ctx, catchUpTimeout)
		defer cancel()
		_, err = l.catchUp(limited, c.ready, false)
	}
	return err
}

// caughtUp is a node's answer once it holds the log and every blob that it can fetch.
type caughtUp struct {
	// Unreachable counts the blobs that it could not fetch, but that an unreachable node may have.
	Unreachable int `json:"stranded,omitempty"`
}

// catchUp returns once the nodes have caught up, or one of them stops answering. If
// thorough is set, they check all their blobs. Otherwise they check only those added since
// their last check.
func (l *Leader) catchUp(ctx context.Context, nodes []member, thorough bool) (unreachable int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		for workqueue.Sleep(ctx, membershipInterval) && !slices.ContainsFunc(nodes, func(n member) bool { return !l.InTouch(n.ID) }) {
			continue
		}
		cancel()
	})
	for _, n := range nodes {
		var reply caughtUp
		if n.ID == l.store.ID() {
			reply, err = l.store.catchUp(ctx, thorough)
		} else {
			reply, err = longCall[caughtUp](ctx, l.store, n.ID, catchUpPath, strconv.AppendBool(nil, thorough))
		}
		if err != nil {
			l.catchUpFailures.Store(n.ID, time.Now())
			return 0, fmt.Errorf("%s has not caught up: %w", n.Name, err)
		}
		unreachable = max(unreachable, reply.Unreachable)
	}
	return unreachable, nil
}

func (s *Store) catchUp(ctx context.Context, thorough bool) (caughtUp, error) {
	if err := s.Sync(ctx); err != nil {
		return caughtUp{}, err
	}
	from := s.blobs.pulled.Load()
	if thorough {
		from = 0
	}
	_, unreachable, err := s.blobs.pull(ctx, from)
	return caughtUp{unreachable}, err
}
