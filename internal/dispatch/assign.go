package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/atoll/atoll/fsm"
)

const (
	// livenessInterval is how often silence is looked at while there is work.
	// Silence is the one thing that no watch announces.
	livenessInterval = 200 * time.Millisecond
	// recallAfter is the silence after which a node loses the runs that it has
	// not started. Fencing makes that safe at any time.
	recallAfter = 2 * time.Second
	// shutAfterTimeouts is how many node timeouts a run waits for a node that is up and takes none.
	shutAfterTimeouts = 10
)

func (d *dispatcher) placeRuns(ctx context.Context) {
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
		if d.store.View(func(v *fsm.View) { ops, busy = d.decide(v) }) != nil {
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

// silence counts both ways: a node that answers Raft but cannot call the leader
// can neither start a run nor report one.
func (d *dispatcher) silence(node fsm.NodeID) time.Duration {
	unanswered, _ := d.leader.Silence(node)
	return max(unanswered, d.leader.Absence(node))
}

// decide returns what to propose, and whether any run is unfinished.
func (d *dispatcher) decide(v *fsm.View) (ops []fsm.Op, busy bool) {
	board, closed := newScheduler(), map[fsm.NodeID]time.Time{}
	for _, n := range v.Nodes() {
		silence := d.silence(n.ID)
		w := board.addNode(n, v.Availability(n), d.leader.InTouch(n.ID) && silence < recallAfter, silence >= d.NodeTimeout, n.ID == d.store.ID())
		if w.availability != fsm.Available || n.Unschedulable != "" {
			closed[n.ID] = cmp.Or(d.closedSince[n.ID], time.Now())
			w.closedTooLong = time.Since(closed[n.ID]) > shutAfterTimeouts*d.NodeTimeout
		}
	}
	d.closedSince = closed
	losses := map[fsm.NodeID]fsm.Loss{}
	for _, run := range v.PlacedRuns() {
		if board.addPlaced(run); run.InDoubt {
			continue
		}
		busy = true
		if silence := d.silence(run.Node); silence >= d.NodeTimeout {
			d.Log.Warn("node lost with a run", "node", run.NodeName, "run", run.ID, "kind", run.Kind, "silence", silence.Round(time.Millisecond))
			losses[run.Node] = fsm.LossTimedOut
		} else if silence >= recallAfter && run.State == fsm.RunAssigned && losses[run.Node] == "" {
			losses[run.Node] = fsm.LossSilent
		}
	}
	for node, loss := range losses {
		ops = append(ops, fsm.LoseNode{Node: node, Loss: loss})
	}
	// A node that is restarting, or has yet to join, gets as long as one that is silent.
	overdue := d.store.Now().Add(-d.NodeTimeout)
	for first, runs := range v.ReadyRuns() {
		busy = true
		if board.pinnedNodeLost(first) {
			ops = append(ops, fsm.Relocate{Job: first.Job, From: first.Pin})
			continue
		} else if first.Kind.Mutates() && v.HasPendingEvents(first.Pull) {
			continue
		}
		ready, instead := board.consider(v, runs, overdue)
		ops = append(ops, instead...)
		if board.addJob(ready); board.saturated() && !first.Urgent {
			break
		}
	}
	if placements := board.place(); len(placements) > 0 {
		ops = append(ops, fsm.Assign{Placements: placements})
	}
	return ops, busy
}

// consider picks, of one job's ready runs, as many as could have a slot now, and
// says what to propose for those that would wait in vain.
func (b *scheduler) consider(v *fsm.View, runs iter.Seq[fsm.Run], overdue time.Time) (ready []candidate, ops []fsm.Op) {
	served := -1
	for run := range runs {
		if served < 0 {
			served = v.RunsBefore(run, headStart)
		}
		c := candidate{run, planOf(v, run), served}
		if run.Kind == fsm.RunDiscover && !b.anyNodeCanRun(c) {
			c.plan = nil
		}
		switch {
		case b.anyNodeCanRun(c):
			if b.choose(c) != nil {
				ready = append(ready, c)
			}
		case b.anyNodeCanRun(candidate{run: run}):
			site := fmt.Sprintf("%s on %s", c.plan.Site.WorkDir, c.plan.Site.Platform)
			ops = append(ops, fsm.Decline{Run: run.ID, Reason: fsm.Reason{Cause: fsm.CauseNoSite, Text: site}})
		case run.Created.Before(overdue):
			ops = append(ops, fsm.Decline{Run: run.ID, Reason: fsm.Reason{Cause: fsm.CauseNoNode, Text: run.Labels.String()}})
		}
		if len(ready) >= b.free {
			break
		}
	}
	return ready, ops
}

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
