package dispatch

import (
	"cmp"
	"slices"

	"github.com/atoll/atoll/fsm"
)

// scheduler is one round of scheduling, and pure. Applies go first. Otherwise the
// next slot goes to the job with the fewest runs under way, among those to one
// that has had few, and then to the oldest. So a small change is not stuck behind a large one.
type scheduler struct {
	nodes []*worker
	// free counts the slots that can be filled now.
	free int
	// underWay counts each job's assigned and running runs.
	underWay map[fsm.JobID]int
	// counted has, for each named limit, the runs that count against it.
	counted map[string]int
	jobs    [][]candidate
	// idle counts the plan jobs in jobs that have nothing under way, and can go anywhere.
	idle int
}

type worker struct {
	fsm.Node
	usable, lost, leader bool
	// closedTooLong is set once it has been cordoned or unfit for so long that runs should not wait for it.
	closedTooLong bool
	availability  fsm.Availability
	load          int
}

func (w *worker) room() int {
	if !w.usable {
		return 0
	}
	return max(w.MaxRuns-w.load, 0)
}

// candidate is a ready run. It has a plan if it is an apply, or the resolve
// that hooks may tie an apply to.
type candidate struct {
	run  fsm.Run
	plan *fsm.Plan
	// served counts its job's earlier runs, up to headStart.
	served int
}

// headStart is how many runs a job may have ahead of older ones. Without a
// bound, a stream of new jobs would keep a large one from ever ending.
const headStart = 8

func newScheduler() *scheduler {
	return &scheduler{underWay: map[fsm.JobID]int{}, counted: map[string]int{}}
}

func (b *scheduler) addNode(n fsm.Node, intake fsm.Availability, inTouch, lost, leader bool) *worker {
	w := &worker{Node: n, availability: intake, usable: inTouch && n.Unschedulable == "", lost: lost, leader: leader}
	b.nodes = append(b.nodes, w)
	b.free += w.room()
	return w
}

func (b *scheduler) addPlaced(run fsm.Run) {
	for limit := range run.Limits {
		b.counted[limit]++
	}
	if run.InDoubt {
		return
	}
	b.underWay[run.Job]++
	for _, w := range b.nodes {
		if w.ID == run.Node {
			b.free -= min(w.room(), 1)
			w.load++
		}
	}
}

// addJob adds one job's ready runs. Jobs come applies first, then oldest first.
func (b *scheduler) addJob(ready []candidate) {
	if len(ready) == 0 {
		return
	}
	b.jobs = append(b.jobs, ready)
	if first := ready[0].run; !first.Urgent && first.Pin == "" && len(first.Labels)+len(first.Limits) == 0 && b.underWay[first.Job]+ready[0].served == 0 {
		b.idle++
	}
}

// saturated reports whether no later plan job could get a slot in this round.
func (b *scheduler) saturated() bool { return b.idle >= b.free }

// canRun reports whether a run could go to w, if w were in touch and had room.
func (w *worker) canRun(c candidate) bool {
	closed := w.closedTooLong && (w.Unschedulable != "" || !w.availability.Allows(c.run))
	return !w.lost && !closed && w.MaxRuns > 0 && c.run.Accepts(w.Node) && (c.plan == nil || w.Site == c.plan.Site)
}

// anyNodeCanRun reports whether any node suits a run.
func (b *scheduler) anyNodeCanRun(c candidate) bool {
	return slices.ContainsFunc(b.nodes, func(w *worker) bool { return w.canRun(c) })
}

// pinnedNodeLost reports whether a run is pinned to a node that will not take it.
func (b *scheduler) pinnedNodeLost(run fsm.Run) bool {
	return run.Pin != "" && !slices.ContainsFunc(b.nodes, func(w *worker) bool {
		return w.canRun(candidate{run: run}) && w.Unschedulable == "" && w.availability.Allows(run)
	})
}

func (b *scheduler) place() (placements []fsm.Placement) {
	for b.free > 0 && len(b.jobs) > 0 {
		next := 0
		for i := range b.jobs {
			if b.before(b.jobs[i][0], b.jobs[next][0]) {
				next = i
			}
		}
		c := b.jobs[next][0]
		if b.jobs[next] = b.jobs[next][1:]; len(b.jobs[next]) == 0 {
			b.jobs = slices.Delete(b.jobs, next, next+1)
		}
		if w := b.choose(c); w != nil {
			c.run.Node = w.ID
			b.addPlaced(c.run)
			placements = append(placements, fsm.Placement{Run: c.run.ID, Node: w.ID})
		}
	}
	return placements
}

func (b *scheduler) before(x, y candidate) bool {
	return cmp.Or(first(x.run.Urgent, y.run.Urgent), cmp.Compare(b.underWay[x.run.Job], b.underWay[y.run.Job]), cmp.Compare(x.served, y.served)) < 0
}

// choose prefers the node that made an apply's plan, then the least loaded,
// and then the leader, which hears of its runs soonest.
func (b *scheduler) choose(c candidate) *worker {
	for limit, size := range c.run.Limits {
		if b.counted[limit] >= size {
			return nil
		}
	}
	eligible := slices.DeleteFunc(slices.Clone(b.nodes), func(w *worker) bool {
		return w.room() == 0 || !w.canRun(c) || !w.availability.Allows(c.run)
	})
	if len(eligible) == 0 {
		return nil
	}
	planned := func(w *worker) bool { return c.plan != nil && c.plan.Node == w.ID }
	return slices.MinFunc(eligible, func(x, y *worker) int {
		return cmp.Or(first(planned(x), planned(y)), cmp.Compare(x.load*y.MaxRuns, y.load*x.MaxRuns), first(x.leader, y.leader))
	})
}

// first orders true before false.
func first(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}
