package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
)

const (
	// stableAfter is how long a node must answer heartbeats before it may be promoted. It is
	// also how long a member must be silent before a new node with its name is taken to be the
	// same machine, back with an empty disk.
	stableAfter = 3 * time.Second
	// minVoters is the fewest voters that pruning dead nodes may leave. Two voters tolerate no
	// more failures than three of which one is dead, and the dead one may still return.
	minVoters = 3
)

// Autopilot says how long the leader waits for a silent member. Zero is for ever.
type Autopilot struct {
	// ReplaceAfter is the silence after which a standby, which is a non-voter, replaces a voter.
	ReplaceAfter time.Duration
	// RemoveAfter is the silence after which a member is removed.
	RemoveAfter time.Duration
}

// member is a member as the leader sees it.
type member struct {
	fsm.Node
	voter, inTouch bool
	// stable is set if it has been answering heartbeats for stableAfter.
	stable  bool
	silence time.Duration
	// cordoned includes inMaintenance, which is set while the node is in a maintenance slot.
	cordoned, inMaintenance bool
	// busy is set while it has an apply, and lagging if it has recently failed to catch up.
	busy, lagging bool
	expelled      bool
}

// membership is the membership at one moment. Its methods are pure.
type membership struct {
	members []member
	wanted  int
	Autopilot
}

type action string

const (
	promote action = "promoted to voter"
	demote  action = "demoted to standby"
	remove  action = "removed"
)

// change is one change to Raft's configuration.
type change struct {
	action action
	member member
	why    string
	// ready are the nodes that must first hold the log and every blob.
	ready []member
}

func (g membership) where(keep func(member) bool) []member {
	return slices.DeleteFunc(slices.Clone(g.members), func(s member) bool { return !keep(s) })
}

func (g membership) voters() []member { return g.where(func(s member) bool { return s.voter }) }

// liveVoters lists the voters that are answering and are not stopping, except those that match.
func (g membership) liveVoters(except func(member) bool) []member {
	return g.where(func(s member) bool { return s.voter && s.inTouch && !s.Stopping && !except(s) })
}

func (s member) is(other member) bool { return s.ID == other.ID }

// canLoseVoter reports whether the other voters would be a quorum among themselves.
func (g membership) canLoseVoter(s member) bool {
	return !s.voter || len(g.liveVoters(s.is)) > (len(g.voters())-1)/2
}

func (g membership) inZone(zone string) int {
	return len(g.where(func(s member) bool { return s.voter && s.inTouch && s.Zone == zone }))
}

// byName puts atoll-9 before atoll-10, so that a StatefulSet's first pods vote.
func byName(a, b member) int {
	return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
}

// rank orders false before true.
func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}

// standbys lists the non-voters that could be promoted, the best first. It leaves out a
// node that has no record yet, since that node may be one that never votes.
func (g membership) standbys() []member {
	list := g.where(func(s member) bool {
		return !s.voter && s.stable && s.Name != "" && !s.NeverVotes && !s.Stopping && !s.expelled &&
			!slices.ContainsFunc(g.members, func(o member) bool { return o.voter && o.Name == s.Name })
	})
	slices.SortFunc(list, func(a, b member) int {
		return cmp.Or(rank(a.lagging)-rank(b.lagging), rank(a.cordoned)-rank(b.cordoned), g.inZone(a.Zone)-g.inZone(b.Zone), byName(a, b))
	})
	return list
}

// next returns the one change to make now, if there is any.
func (g membership) next() (change, bool) {
	for _, rule := range []func() []change{g.removeExpelled, g.removeReplaced, g.demoteSurplus, g.promoteStandby, g.demoteDead, g.pruneDead, g.balanceZones} {
		for _, c := range rule() {
			if c.action == promote || g.canLoseVoter(c.member) {
				return c, true
			}
		}
	}
	return change{}, false
}

func (g membership) removeExpelled() (changes []change) {
	for _, s := range g.where(func(s member) bool { return s.expelled && (!s.busy || !s.inTouch) }) {
		changes = append(changes, change{action: remove, member: s, why: "an operator asked"})
	}
	return changes
}

// removeReplaced removes a member whose machine has returned with an empty disk.
// Removing before promoting never raises the quorum while a voter is dead.
func (g membership) removeReplaced() (changes []change) {
	for _, old := range g.where(func(s member) bool { return s.Name != "" && s.silence >= stableAfter }) {
		if successors := g.where(func(s member) bool { return s.Name == old.Name && s.stable }); len(successors) > 0 {
			c := change{action: remove, member: old, why: "a new node has its name"}
			if old.voter {
				c.ready = successors[:1]
			}
			changes = append(changes, c)
		}
	}
	return changes
}

// noVoterInMaintenance reports whether no voter is under maintenance. A maintenance slot
// is granted because enough other voters are up, so their number must not fall until it
// ends.
func (g membership) noVoterInMaintenance() bool {
	return !slices.ContainsFunc(g.voters(), func(s member) bool { return s.inMaintenance })
}

func (g membership) demoteSurplus() []change {
	voters := g.voters()
	if len(voters) == 0 || !g.noVoterInMaintenance() {
		return nil
	}
	worst := slices.MaxFunc(voters, func(a, b member) int {
		return cmp.Or(rank(a.NeverVotes)-rank(b.NeverVotes), rank(b.inTouch)-rank(a.inTouch), rank(a.Stopping)-rank(b.Stopping),
			g.inZone(a.Zone)-g.inZone(b.Zone), rank(a.cordoned)-rank(b.cordoned), byName(a, b))
	})
	if len(voters) <= g.wanted && (!worst.NeverVotes || len(g.standbys()) == 0) {
		return nil
	}
	return []change{{demote, worst, "it is not needed as a voter", g.liveVoters(worst.is)}}
}

func (g membership) promoteStandby() []change {
	standbys := g.standbys()
	if len(g.voters()) >= g.wanted || len(standbys) == 0 {
		return nil
	}
	return []change{{promote, standbys[0], "there were too few voters", standbys[:1]}}
}

func (g membership) silentFor(d time.Duration) []member {
	return g.where(func(s member) bool { return d > 0 && !s.inTouch && s.silence >= d && !s.inMaintenance })
}

// demoteDead demotes a dead voter if there is a standby, which promoteStandby then promotes.
func (g membership) demoteDead() (changes []change) {
	standbys := g.standbys()
	for _, dead := range g.silentFor(g.ReplaceAfter) {
		if dead.voter && len(standbys) > 0 {
			changes = append(changes, change{demote, dead, "it is silent, and a standby is ready", standbys[:1]})
		}
	}
	return changes
}

func (g membership) pruneDead() (changes []change) {
	for _, dead := range g.silentFor(g.RemoveAfter) {
		if !dead.voter || g.noVoterInMaintenance() && len(g.voters()) > max(minVoters, g.wanted/2+1) {
			changes = append(changes, change{action: remove, member: dead, why: "it has been silent for --dead-node-timeout"})
		}
	}
	return changes
}

// balanceZones promotes a standby in a zone that has too few voters. demoteSurplus then
// demotes a voter in the zone that has most.
func (g membership) balanceZones() []change {
	voters := g.voters()
	if len(voters) != g.wanted || !g.noVoterInMaintenance() || slices.ContainsFunc(voters, func(s member) bool { return !s.stable || s.Stopping || s.Zone == "" }) {
		return nil
	}
	for _, s := range g.standbys() {
		if s.Zone != "" && !s.cordoned && slices.ContainsFunc(voters, func(v member) bool { return g.inZone(v.Zone) > g.inZone(s.Zone)+1 }) {
			return []change{{promote, s, "its zone had too few voters", []member{s}}}
		}
	}
	return nil
}
