package transport

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// refusalRetention is longer than the pauses between a refused node's attempts.
const refusalRetention = time.Minute

// refusedPeers remembers which nodes were refused for their format, and when.
type refusedPeers struct {
	mu   sync.Mutex
	last map[Peer]time.Time
}

// checkFormat refuses the connections that a peer makes if it cannot read the
// cluster's format, so it can neither join, win an election, nor propose.
// Connections to such a peer are still made: if it is a member, the log then
// reaches it, and it stops with a message that names the format.
func (t *Transport) checkFormat(peer Peer) error {
	if t.cfg.Format == nil || peer.MaxFormat >= t.cfg.Format() {
		t.tooOld.forget(peer)
		return nil
	}
	if peer.Addr.IsValid() { // otherwise it is `atoll doctor`, not a node
		t.tooOld.add(peer)
	}
	t.log.Warn("refused a node that cannot read the cluster's format", "addr", peer.Addr.String(), "max_format", peer.MaxFormat)
	return fmt.Errorf("the cluster has format %d, and this node offers only format %d: upgrade it, and remove --max-format if it is set", t.cfg.Format(), peer.MaxFormat)
}

func (r *refusedPeers) add(peer Peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last == nil {
		r.last = map[Peer]time.Time{}
	}
	maps.DeleteFunc(r.last, func(p Peer, at time.Time) bool { return p.Addr == peer.Addr || time.Since(at) > refusalRetention })
	r.last[peer] = time.Now()
}

func (r *refusedPeers) forget(peer Peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.last, func(p Peer, _ time.Time) bool { return p.Addr == peer.Addr })
}

// TooOld lists the nodes that were refused for their format within the last minute.
func (t *Transport) TooOld() (peers []Peer) {
	t.tooOld.mu.Lock()
	defer t.tooOld.mu.Unlock()
	for peer, at := range t.tooOld.last {
		if time.Since(at) <= refusalRetention {
			peers = append(peers, peer)
		}
	}
	slices.SortFunc(peers, func(a, b Peer) int { return a.Addr.Compare(b.Addr) })
	return peers
}
