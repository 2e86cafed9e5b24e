package dispatch

import (
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

// waitReason says why a queued run cannot be assigned to a node now.
type waitReason int

const (
	notWaiting waitReason = iota

	// These reasons hold whichever node is considered.
	waitEarlierRuns
	waitPendingEvents
	waitLimit

	// These reasons rule out one node, and are in the order in which a node is
	// checked. If every node is ruled out, the run's reason is that of the node
	// that passed the most checks.
	waitLabels
	waitSite
	waitAvailableNode
	waitCapacity
)

// checkJob returns the reason why a run's own job or pull request holds it back.
func checkJob(v *fsm.View, run fsm.Run) waitReason {
	switch {
	case run.Held:
		return waitEarlierRuns
	case run.Kind.Mutates() && v.HasUncheckedStop(run.Pull):
		// An event that has not been checked yet may be a push or a cancel.
		return waitPendingEvents
	}
	return notWaiting
}

// WhyWaiting says why a queued run has no node, in words that complete the
// sentence "The run …". It makes the same checks as the leader's scheduler, on
// this node's view of the members, so it works on any node and without a quorum.
func WhyWaiting(v *fsm.View, members []store.Member, run fsm.Run) string {
	s := newScheduler()
	for _, m := range members {
		s.addNode(m.Node, v.Availability(m.Node), m.Alive, false, false)
	}
	for _, assigned := range v.PlacedRuns() {
		s.addAssigned(assigned)
	}
	c, reason := s.newCandidate(v, run, 0), checkJob(v, run)
	if reason == notWaiting {
		_, reason = s.choose(c)
	}
	switch reason {
	case waitEarlierRuns:
		return "waits for the job's earlier projects"
	case waitPendingEvents:
		return "waits until the pull request's latest change has been checked"
	case waitLimit:
		return "waits because the limit " + s.fullLimit(run) + " has been reached"
	case waitLabels:
		return "waits for a node with the labels " + run.Labels.String()
	case waitSite:
		return "waits for a node with its plan's work directory and platform, " + describeSite(c.plan.Site)
	case waitAvailableNode:
		return "waits for a node: all that could take it are down, cordoned, reserved, or short of disk or memory"
	case waitCapacity:
		return "waits for a node to finish another run"
	}
	return "is about to be assigned to a node"
}

func describeSite(site fsm.Site) string { return site.WorkDir + " on " + site.Platform }
