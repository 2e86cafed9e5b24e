package dispatch

import (
	"cmp"
	"slices"

	"github.com/atoll/atoll/fsm"
)

// scheduler holds one round of scheduling, and does no I/O. Applies are assigned first.
// Among other jobs, the one with the fewest active runs goes next, then the one that
// has had the fewest runs so far, and then the oldest. That keeps a small change from
// waiting behind a large one.
type scheduler struct {
	nodes []*worker
	// free is how many more runs the nodes can take now.
	free int
	// active counts each job's assigned and running runs.
	active map[fsm.JobID]int
	// limitUsage counts, for each named concurrency limit, the runs that it applies to.
	limitUsage map[string]int
	jobs       [][]candidate
	// newJobs counts the plan jobs in jobs that have had no run yet and can go to any
	// node. No job that is added later can be served before them.
	newJobs int
	// slots is how many runs the usable nodes take in all. Of the runs that they have, background counts
	// those of checks for drift, and planning those that people wait for and that need the processor.
	slots, background, planning int
	// preparingCheck is set while a node prepares a run of a check, which its server does at full priority.
	preparingCheck bool
	// checksWaited is set once no run of a check has had a node for maxCheckPause.
	checksWaited bool
}

// worker is a node as the scheduler sees it.
type worker struct {
	fsm.Node
	// usable is set if the node is reachable and schedulable, and lost if it has
	// been unreachable for the node timeout.
	usable, lost, leader bool
	// unavailableTooLong is set once the node has been cordoned or unschedulable for so
	// long that runs should stop waiting for it.
	unavailableTooLong bool
	availability       fsm.Availability
	load               int
}

func (w *worker) freeCapacity() int {
	if !w.usable {
		return 0
	}
	return max(w.MaxRuns-w.load, 0)
}

// candidate is a run that is ready to be assigned.
type candidate struct {
	run fsm.Run
	// plan, if set, restricts the run to nodes that can apply it. See planOf.
	plan *fsm.Plan
	// earlierRuns counts the runs of the same job that came before this one, up to maxEarlierRuns.
	earlierRuns int
}

// maxEarlierRuns limits the priority of new jobs: after this many runs, a job no longer
// goes ahead of older ones. Without a limit, a steady stream of new jobs would starve a
// large one.
const maxEarlierRuns = 8

func newScheduler() *scheduler {
	return &scheduler{active: map[fsm.JobID]int{}, limitUsage: map[string]int{}}
}

func (s *scheduler) addNode(n fsm.Node, availability fsm.Availability, reachable, lost, leader bool) *worker {
	w := &worker{Node: n, availability: availability, usable: reachable && n.Unschedulable == "", lost: lost, leader: leader}
	s.nodes = append(s.nodes, w)
	s.free, s.slots = s.free+w.freeCapacity(), s.slots+w.freeCapacity()
	return w
}

// addAssigned counts a run that has a node. An interrupted apply that may still be
// running counts against its limits, but not against its node.
func (s *scheduler) addAssigned(run fsm.Run) {
	for limit := range run.Limits {
		s.limitUsage[limit]++
	}
	if run.InDoubt {
		return
	}
	if s.active[run.Job]++; run.Background {
		s.background++
		s.preparingCheck = s.preparingCheck || run.State != fsm.RunRunning
	} else if !run.Kind.Mutates() {
		s.planning++
	}
	for _, w := range s.nodes {
		if w.ID == run.Node {
			s.free -= min(w.freeCapacity(), 1)
			w.load++
		}
	}
}

// addJob adds one job's ready runs. The caller adds applies first, and then the other
// jobs from oldest to newest.
func (s *scheduler) addJob(ready []candidate) {
	if len(ready) == 0 {
		return
	}
	s.jobs = append(s.jobs, ready)
	if first := ready[0].run; !first.Urgent && first.Pin == "" && len(first.Labels)+len(first.Limits) == 0 && s.active[first.Job]+ready[0].earlierRuns == 0 {
		s.newJobs++
	}
}

// saturated reports whether the jobs added so far will take all the free capacity, so
// that adding more plan jobs would change nothing.
func (s *scheduler) saturated() bool { return s.newJobs >= s.free }

// check returns the first reason why w cannot take a run now, or notWaiting if it can.
func (w *worker) check(c candidate) waitReason {
	switch {
	case !c.run.Accepts(w.Node):
		return waitLabels
	case c.plan != nil && w.Site != c.plan.Site:
		return waitSite
	case w.lost || !w.usable || w.MaxRuns <= 0 || !w.availability.Allows(c.run):
		return waitAvailableNode
	case w.freeCapacity() == 0:
		return waitCapacity
	}
	return notWaiting
}

// canRun reports whether w can take a run now, or can be expected to later.
func (w *worker) canRun(c candidate) bool {
	if reason := w.check(c); reason == waitLabels || reason == waitSite {
		return false
	}
	givenUp := w.unavailableTooLong && (w.Unschedulable != "" || !w.availability.Allows(c.run))
	return !w.lost && !givenUp && w.MaxRuns > 0
}

// anyNodeCanRun reports whether some node could take the run, now or later.
func (s *scheduler) anyNodeCanRun(c candidate) bool {
	return slices.ContainsFunc(s.nodes, func(w *worker) bool { return w.canRun(c) })
}

// onlyReservedNodesFit reports whether a run has no node just because it asks for no label.
func (s *scheduler) onlyReservedNodesFit(run fsm.Run) bool {
	return len(run.Labels) == 0 && !s.anyNodeCanRun(candidate{run: run}) && slices.ContainsFunc(s.nodes, func(w *worker) bool {
		unreserved := *w
		unreserved.Reserved = false
		return unreserved.canRun(candidate{run: run})
	})
}

// pinnedNodeLost reports whether a run is pinned to a node that will not take it. A
// reserved node is not lost: the job would only be pinned to such a node again.
func (s *scheduler) pinnedNodeLost(run fsm.Run) bool {
	return run.Pin != "" && !s.onlyReservedNodesFit(run) && !slices.ContainsFunc(s.nodes, func(w *worker) bool {
		return w.canRun(candidate{run: run}) && w.Unschedulable == "" && w.availability.Allows(run)
	})
}

// assign gives runs to nodes, in order of priority, until it runs out of either.
func (s *scheduler) assign() (placements []fsm.Placement) {
	for s.free > 0 && len(s.jobs) > 0 {
		next := 0
		for i := range s.jobs {
			if s.before(s.jobs[i][0], s.jobs[next][0]) {
				next = i
			}
		}
		c := s.jobs[next][0]
		if s.jobs[next] = s.jobs[next][1:]; len(s.jobs[next]) == 0 {
			s.jobs = slices.Delete(s.jobs, next, next+1)
		}
		if w, _ := s.choose(c); w != nil {
			c.run.Node = w.ID
			s.addAssigned(c.run)
			placements = append(placements, fsm.Placement{Run: c.run.ID, Node: w.ID})
		}
	}
	return placements
}

func (s *scheduler) before(x, y candidate) bool {
	return cmp.Or(trueFirst(x.run.Urgent, y.run.Urgent), trueFirst(y.run.Background, x.run.Background),
		cmp.Compare(s.active[x.run.Job], s.active[y.run.Job]), cmp.Compare(x.earlierRuns, y.earlierRuns)) < 0
}

// fullLimit returns a concurrency limit that one more run would exceed, or "" if
// there is none. Of several, it returns the first by name.
func (s *scheduler) fullLimit(run fsm.Run) (full string) {
	for limit, size := range run.Limits {
		if s.limitUsage[limit] >= size && (full == "" || limit < full) {
			full = limit
		}
	}
	return full
}

// hasRoomForCheck gives checks for drift at most half of the slots, one at a time. While
// people wait for plans they get one run now and then, so that they still end.
func (s *scheduler) hasRoomForCheck() bool {
	if s.planning > 0 {
		return s.background == 0 && s.checksWaited
	}
	return s.background < max(s.slots/2, 1) && !s.preparingCheck
}

// choose returns the best node for a run, or nil and the reason why none can take
// it now. It prefers the node that made an apply's plan, then the least loaded
// node, and then the leader, which learns of its assignments first.
func (s *scheduler) choose(c candidate) (*worker, waitReason) {
	if s.fullLimit(c.run) != "" {
		return nil, waitLimit
	}
	if c.run.Background && !s.hasRoomForCheck() {
		return nil, waitCapacity
	}
	var eligible []*worker
	var closest waitReason
	for _, w := range s.nodes {
		if reason := w.check(c); reason == notWaiting {
			eligible = append(eligible, w)
		} else {
			closest = max(closest, reason)
		}
	}
	if len(eligible) == 0 {
		if closest <= waitLabels && len(c.run.Labels) == 0 {
			// There are no nodes, or the run is pinned to one that has left.
			return nil, waitAvailableNode
		}
		return nil, max(closest, waitLabels)
	}
	planned := func(w *worker) bool { return c.plan != nil && c.plan.Node == w.ID }
	return slices.MinFunc(eligible, func(x, y *worker) int {
		return cmp.Or(trueFirst(planned(x), planned(y)), cmp.Compare(x.load*y.MaxRuns, y.load*x.MaxRuns), trueFirst(x.leader, y.leader))
	}), notWaiting
}

// trueFirst compares two booleans so that true sorts before false.
func trueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}
