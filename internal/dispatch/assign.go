package dispatch

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/runner"
)

const (
	// livenessInterval is how often the leader checks for unreachable nodes while any
	// run is unfinished. It has to poll, because no watch fires when a node stops
	// answering.
	livenessInterval = 200 * time.Millisecond
	// reassignAfter is how long a node may be unreachable before the runs that it has
	// not started go to other nodes. Fencing tokens make that safe at any time.
	reassignAfter = 2 * time.Second
	// maxUnavailableTimeouts is how long, in multiples of the node timeout, a run waits
	// for a node that is up but cordoned or unschedulable.
	maxUnavailableTimeouts = 10
	// maxCheckPause is how long a check for drift stands still while people wait for plans.
	maxCheckPause = 5 * time.Second
)

const onlyReserved = "every node that could take this run has --node-reserved, and the run has no node_selector. " +
	"A command with hooks needs one node for all its projects, unless repos.yaml says spread: true"

// assignRuns runs a round of scheduling whenever a run or a node changes, until ctx ends.
func (d *dispatcher) assignRuns(ctx context.Context) {
	w := d.store.Watch(fsm.TopicRuns, fsm.TopicNodes)
	defer w.Close()
	var tick <-chan time.Time
	for {
		select {
		case <-w.Ready():
		case <-tick:
		case <-ctx.Done():
			return
		}
		var ops []fsm.Op
		var busy bool
		if d.store.View(func(v *fsm.View) { ops, busy = d.schedule(v) }) != nil {
			return
		}
		for _, op := range ops {
			if _, err := d.leader.Propose(ctx, op); err != nil && ctx.Err() == nil {
				d.quiet.Warn("cannot dispatch", "error", err)
			}
		}
		if tick = nil; busy {
			tick = time.After(livenessInterval)
		}
	}
}

// unreachableFor returns how long the leader and a node have been out of contact in
// either direction. A node that answers Raft but cannot call the leader can neither
// start a run nor commit its outcome.
func (d *dispatcher) unreachableFor(node fsm.NodeID) time.Duration {
	unanswered, _ := d.leader.SinceRaftReply(node)
	return max(unanswered, d.leader.SinceLastCall(node))
}

// schedule runs one round of scheduling. It returns the commands to propose, and
// whether any run is unfinished.
func (d *dispatcher) schedule(v *fsm.View) (ops []fsm.Op, busy bool) {
	s, unavailable := newScheduler(), map[fsm.NodeID]time.Time{}
	for _, n := range v.Nodes() {
		unreachable := d.unreachableFor(n.ID)
		w := s.addNode(n, v.Availability(n), d.leader.InTouch(n.ID) && unreachable < reassignAfter, unreachable >= d.NodeTimeout, n.ID == d.store.ID())
		if w.availability != fsm.Available || n.Unschedulable != "" {
			unavailable[n.ID] = cmp.Or(d.unavailableSince[n.ID], time.Now())
			_, lasting := runner.LacksSandbox(n.Unschedulable)
			w.unavailableTooLong = lasting || time.Since(unavailable[n.ID]) > maxUnavailableTimeouts*d.NodeTimeout
		}
	}
	d.unavailableSince = unavailable
	losses := map[fsm.NodeID]fsm.Loss{}
	for _, run := range v.PlacedRuns() {
		if s.addAssigned(run); run.InDoubt {
			continue
		}
		busy = true
		if unreachable := d.unreachableFor(run.Node); unreachable >= d.NodeTimeout {
			d.Log.Warn("node lost with a run", "node", run.NodeName, "run", run.ID, "kind", runner.KindName(run.Kind), "silence", unreachable.Round(time.Millisecond))
			losses[run.Node] = fsm.LossTimedOut
		} else if unreachable >= reassignAfter && run.State == fsm.RunAssigned && losses[run.Node] == "" {
			losses[run.Node] = fsm.LossSilent
		}
	}
	if s.background > 0 {
		d.lastCheckRun = time.Now()
	}
	s.checksWaited = time.Since(d.lastCheckRun) > maxCheckPause
	for node, loss := range losses {
		op := fsm.LoseNode{Node: node, Loss: loss}
		if n, _ := v.Node(node); runner.IsShortage(n.Unschedulable) && v.Format() >= fsm.Format2 {
			op.Failure = runner.RanOut(n.Name, n.Unschedulable)
		}
		ops = append(ops, op)
	}
	// A run that no node can take is declined only after the node timeout, because a
	// suitable node may be restarting or about to join.
	declineBefore := d.store.Now().Add(-d.NodeTimeout)
	for first, runs := range v.ReadyRuns() {
		busy = true
		if s.pinnedNodeLost(first) {
			ops = append(ops, fsm.UnpinJob{Job: first.Job, From: first.Pin})
			continue
		} else if checkJob(v, first) != notWaiting {
			continue
		}
		ready, declines := s.pickCandidates(v, runs, declineBefore)
		ops = append(ops, declines...)
		if s.addJob(ready); s.saturated() && !first.Urgent {
			break
		}
	}
	if placements := s.assign(); len(placements) > 0 {
		ops = append(ops, fsm.Assign{Placements: placements})
	}
	return ops, busy
}

// pickCandidates returns those of one job's ready runs that a node could take now, up
// to the cluster's free capacity. It also returns a FailUnplaceable for each run that no node
// can be expected to take.
func (s *scheduler) pickCandidates(v *fsm.View, runs iter.Seq[fsm.Run], declineBefore time.Time) (ready []candidate, ops []fsm.Op) {
	earlierRuns := -1
	for run := range runs {
		if earlierRuns < 0 {
			earlierRuns = v.RunsBefore(run, maxEarlierRuns)
		}
		c := s.newCandidate(v, run, earlierRuns)
		switch {
		case s.anyNodeCanRun(c):
			if w, _ := s.choose(c); w != nil {
				ready = append(ready, c)
			}
		case s.anyNodeCanRun(candidate{run: run}):
			ops = append(ops, fsm.FailUnplaceable{Run: run.ID, Reason: fsm.Reason{Cause: fsm.CauseNoSite, Text: describeSite(c.plan.Site)}})
		case run.Created.Before(declineBefore) && s.onlyReservedNodesFit(run):
			ops = append(ops, fsm.FailUnplaceable{Run: run.ID, Reason: fsm.Reason{Cause: fsm.CauseError, Text: onlyReserved}})
		case run.Created.Before(declineBefore):
			ops = append(ops, fsm.FailUnplaceable{Run: run.ID, Reason: s.whyNoNode(v, run)})
		}
		if len(ready) >= s.free || run.Background && (len(ready) > 0 || !s.hasRoomForCheck()) {
			break
		}
	}
	return ready, ops
}

// whyNoNode names a node that would take a run if it had a sandbox, or else the run's labels.
func (s *scheduler) whyNoNode(v *fsm.View, run fsm.Run) fsm.Reason {
	for _, w := range s.nodes {
		if detail, ok := runner.LacksSandbox(w.Unschedulable); ok && !w.lost && run.Accepts(w.Node) && v.Format() >= fsm.Format2 {
			return fsm.Reason{Cause: fsm.CauseNoSandbox, Text: w.Name + ": " + detail}
		}
	}
	return fsm.Reason{Cause: fsm.CauseNoNode, Text: run.Labels.String()}
}

func (s *scheduler) newCandidate(v *fsm.View, run fsm.Run, earlierRuns int) candidate {
	c := candidate{run, planOf(v, run), earlierRuns}
	if run.Kind == fsm.RunDiscover && !s.anyNodeCanRun(c) {
		// Discovery can run anywhere. If no node can apply the plan, that is
		// reported for the apply itself.
		c.plan = nil
	}
	return c
}

// planOf returns the plan that decides where a run should go, or nil. For an apply that
// is its own plan. For the discovery run of an apply job it is the first project's
// plan, because hooks may pin the whole job to the node that ran the discovery.
func planOf(v *fsm.View, run fsm.Run) *fsm.Plan {
	project := run.Project
	if run.Kind == fsm.RunDiscover && run.Urgent {
		job, _ := v.Job(run.Job)
		if job.Verb != fsm.VerbApply {
			return nil
		}
		project = job.Projects[0]
	} else if run.Kind != fsm.RunApply {
		return nil
	}
	ws, _ := v.Workspace(run.Pull, project)
	return ws.Plan
}
