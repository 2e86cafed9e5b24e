package store

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/transport"
)

// Member is a node of the Raft group, as this node sees it.
type Member struct {
	// Node has at least an ID.
	fsm.Node
	Voter, Cordoned, InMaintenance bool
	// Alive comes from Raft's heartbeats on the leader, and from gossip on other nodes.
	// A member whose disk hangs is Stalled, and not Alive.
	Alive, Stalled bool
	Addr           netip.AddrPort
}

func (s *Store) servers() []raft.Server {
	return s.raft.Load().GetConfiguration().Configuration().Servers
}

func (s *Store) isMember(id fsm.NodeID) bool {
	return slices.ContainsFunc(s.servers(), func(m raft.Server) bool { return fsm.NodeID(m.ID) == id })
}

func (s *Store) voters() (ids []fsm.NodeID) {
	for _, m := range s.servers() {
		if m.Suffrage == raft.Voter {
			ids = append(ids, fsm.NodeID(m.ID))
		}
	}
	return ids
}

// Members lists the group by name. It needs no quorum.
func (s *Store) Members() ([]Member, error) {
	neighbours, servers, leading := s.net.Neighbours(), s.servers(), s.Leader() == s.ID()
	var members []Member
	err := s.View(func(v *fsm.View) {
		for _, server := range servers {
			m := Member{Voter: server.Suffrage == raft.Voter}
			m.Node, _ = v.Node(fsm.NodeID(server.ID))
			m.ID = fsm.NodeID(server.ID)
			if i := slices.IndexFunc(neighbours, func(n transport.Neighbour) bool { return n.ID == m.ID }); i >= 0 {
				m.Name, m.Addr, m.Alive = neighbours[i].Name, neighbours[i].Addr, !neighbours[i].Stalled
				m.Stalled = neighbours[i].Stalled
				m.NeverVotes = neighbours[i].NeverVotes
			}
			m.Cordoned, m.InMaintenance = v.Cordoned(m.Name), v.UnderMaintenance(m.Name)
			if leading && m.ID != s.ID() {
				m.Alive = !m.Stalled && time.Since(s.raftNet.LastAnswer(m.ID)) < silentAfter
			}
			members = append(members, m)
		}
	})
	slices.SortFunc(members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return members, err
}
