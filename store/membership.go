package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
)

const (
	// stableAfter is how long a node must be in touch before it may vote, and
	// how long one must be silent before its namesake is taken to be its
	// machine, back with an empty disk.
	stableAfter = 3 * time.Second
	// fewestVoters is the least that the removal of the dead leaves. Two voters
	// survive no more than three with one dead, and that one may yet return.
	fewestVoters = 3
)

// Autopilot says how long the leader waits for a silent member. Zero is for ever.
type Autopilot struct {
	// ReplaceAfter is the silence after which a standby takes a voter's seat.
	ReplaceAfter time.Duration
	// RemoveAfter is the silence after which a member is removed.
	RemoveAfter time.Duration
}

// member is a member as the leader sees it.
type member struct {
	fsm.Node
	voter, inTouch bool
	// stable is set if it has been in touch for stableAfter.
	stable  bool
	silence time.Duration
	// cordoned includes inMaintenance, which is set while a maintenance slot has it.
	cordoned, inMaintenance bool
	// busy is set while it has an apply, and lagging if it lately failed to catch up.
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

// change is one step of Raft's configuration.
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

// liveVoters lists those that are in touch and mean to stay, but for some.
func (g membership) liveVoters(but func(member) bool) []member {
	return g.where(func(s member) bool { return s.voter && s.inTouch && !s.Stopping && !but(s) })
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

// standbys lists the nodes that could vote, the best first. Of one that has
// no record yet it is not known whether it may.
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
		if heirs := g.where(func(s member) bool { return s.Name == old.Name && s.stable }); len(heirs) > 0 {
			c := change{action: remove, member: old, why: "a new node has its name"}
			if old.voter {
				c.ready = heirs[:1]
			}
			changes = append(changes, c)
		}
	}
	return changes
}

// noVoterInMaintenance reports whether no voter is under maintenance. A slot was granted on
// the strength of the voters as they were, so they must not be thinned meanwhile.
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
	return []change{{demote, worst, "its vote is not wanted", g.liveVoters(worst.is)}}
}

func (g membership) promoteStandby() []change {
	standbys := g.standbys()
	if len(g.voters()) >= g.wanted || len(standbys) == 0 {
		return nil
	}
	return []change{{promote, standbys[0], "a seat was empty", standbys[:1]}}
}

func (g membership) silentFor(d time.Duration) []member {
	return g.where(func(s member) bool { return d > 0 && !s.inTouch && s.silence >= d && !s.inMaintenance })
}

// demoteDead empties a dead voter's seat, which fill then gives to the standby.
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
		if !dead.voter || g.noVoterInMaintenance() && len(g.voters()) > max(fewestVoters, g.wanted/2+1) {
			changes = append(changes, change{action: remove, member: dead, why: "it has been silent for --dead-node-timeout"})
		}
	}
	return changes
}

// balanceZones adds a voter in a zone that has too few, and shrink then takes one
// from the zone that has most.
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
