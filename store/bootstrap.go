package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/transport"
)

// rejoinInterval is how often a node with a leader contacts its --join addresses. Gossip
// alone does not recover from a long partition.
const rejoinInterval = 15 * time.Second

// WhyNoLeader says why this node has no leader, as far as it can tell, or is empty.
func (s *Store) WhyNoLeader() string {
	if s.Leader() != "" {
		return ""
	}
	if err := s.Stalled(); err != nil {
		return "this node takes no part in the cluster, because " + err.Error()
	}
	if why := s.whyNoLeader.Load(); why != nil {
		return *why
	}
	return "a majority of the voters must be up and able to reach each other"
}

// findPeers keeps contacting the --join addresses, and bootstraps the cluster if this node
// is one of its first voters.
func (s *Store) findPeers() {
	for pause := 50 * time.Millisecond; s.ctx.Err() == nil; pause = min(pause*3/2, time.Second) {
		changed := s.leadership.wait()
		peers, err := s.visitJoinAddresses()
		misconfigured := errors.Is(err, transport.ErrWrongKey) || errors.Is(err, transport.ErrOtherCluster)
		if misconfigured {
			s.quiet.Error("a --join address refuses this node", "error", err)
		}
		if s.raft.Load().LastIndex() > 0 {
			if !misconfigured {
				err = nil // a peer that is down is not worth reporting
			}
		} else if err == nil {
			err = s.bootstrap(peers)
		}
		s.noteWhyNoLeader(err)

		wait := pause
		if s.Leader() != "" && len(s.net.Neighbours()) >= len(s.servers()) {
			wait = rejoinInterval
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-s.ctx.Done():
		}
	}
}

func (s *Store) noteWhyNoLeader(err error) {
	if err == nil {
		s.whyNoLeader.Store(nil)
		return
	}
	why := err.Error()
	if old := s.whyNoLeader.Swap(&why); (old == nil || *old != why) && s.Leader() == "" && s.ctx.Err() == nil {
		s.log.Info("waiting for a cluster", "reason", why)
	}
}

// visitJoinAddresses gossips with whoever answers at the --join addresses,
// which it resolves each time. The error names those that did not.
func (s *Store) visitJoinAddresses() (peers []fsm.NodeID, err error) {
	var mu sync.Mutex
	var errs []error
	var visits sync.WaitGroup
	note := func(peer fsm.NodeID, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			errs = append(errs, err)
		} else {
			peers = append(peers, peer)
		}
	}
	for _, hostPort := range s.cfg.Transport.Join {
		visits.Go(func() {
			addrs, err := transport.Resolve(s.ctx, hostPort)
			if err != nil {
				note("", err)
			}
			for _, addr := range addrs {
				visits.Go(func() {
					peer, err := s.net.Probe(s.ctx, addr)
					if err == nil && peer.ID != s.ID() {
						err = s.net.Join(addr)
					}
					note(peer.ID, err)
				})
			}
		})
	}
	visits.Wait()
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return peers, errors.Join(errs...)
}

// bootstrapView is a node's view of a cluster that has yet to be bootstrapped.
type bootstrapView struct {
	Cluster transport.ClusterID `json:"cluster,omitempty"`
	Expect  int                 `json:"expect,omitempty"`
	// Founders are the first voters: the live nodes that have --bootstrap-expect, sorted by id.
	Founders []fsm.NodeID `json:"founders"`
}

func (s *Store) bootstrapView() bootstrapView {
	f := bootstrapView{Cluster: s.logStore.Cluster(), Expect: s.cfg.Transport.Meta.Expect}
	if f.Expect == 0 && len(s.cfg.Transport.Join) == 0 {
		f.Expect, f.Founders = 1, []fsm.NodeID{s.ID()}
		return f
	}
	for _, n := range s.net.Neighbours() {
		if n.Expect > 0 {
			f.Founders = append(f.Founders, n.ID)
		}
	}
	return f
}

// bootstrap forms a cluster, or says why not. Every founder must list the same founders,
// and no peer may be in a cluster already. The cluster's id is a hash of that list, so
// founders that get here together write the same first entry. A peer that already has this
// id is fine: it has just bootstrapped first.
func (s *Store) bootstrap(peers []fsm.NodeID) error {
	own := s.bootstrapView()
	if own.Expect == 0 {
		return errors.New("waiting to be added by a leader; the nodes that found a cluster need --bootstrap-expect")
	}
	sum := sha256.Sum256(fmt.Append(nil, own.Founders))
	id := transport.ClusterID(hex.EncodeToString(sum[:8]))
	var disagreement error
	for _, peer := range append(peers, own.Founders...) {
		theirs, err := own, error(nil)
		if peer != s.ID() {
			theirs, err = call[bootstrapView](s.ctx, s, peer, foundersPath, nil)
		}
		switch {
		case err != nil:
			disagreement = err
		case theirs.Cluster != "" && theirs.Cluster != id:
			return fmt.Errorf("node %s is part of a cluster already: waiting to be added by its leader, which needs a majority of its voters", peer)
		case theirs.Expect != 0 && theirs.Expect != own.Expect:
			disagreement = fmt.Errorf("node %s expects %d founders and this node %d (--bootstrap-expect)", peer, theirs.Expect, own.Expect)
		case theirs.Expect != 0 && !slices.Equal(theirs.Founders, own.Founders):
			disagreement = errors.New("the founders have not all found each other yet")
		}
	}
	if len(own.Founders) != own.Expect {
		return fmt.Errorf("%d nodes carry --bootstrap-expect, and exactly %d must", len(own.Founders), own.Expect)
	}
	if disagreement != nil {
		return disagreement
	}
	if err := s.logStore.Adopt(id); err != nil {
		return err
	}
	var conf raft.Configuration
	for _, founder := range own.Founders {
		conf.Servers = append(conf.Servers, raft.Server{ID: raft.ServerID(founder), Address: raft.ServerAddress(founder)})
	}
	if err := s.await(s.ctx, s.raft.Load().BootstrapCluster(conf)); errors.Is(err, raft.ErrCantBootstrap) {
		return errors.New("another founder has formed the cluster: waiting for its log")
	} else if err != nil {
		return fmt.Errorf("form the cluster: %w", err)
	}
	s.log.Info("cluster formed", "cluster", id, "voters", len(own.Founders))
	s.leadership.fire()
	return nil
}
