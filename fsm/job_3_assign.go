package fsm

import "slices"

// Step 3 of a job: its runs are released in order, and the leader gives them to nodes.

// maxAttempts limits the starts of a plan, in case it crashes every node that it is given to.
const maxAttempts = 5

// releaseNextRuns lets the job's next runs be assigned: those of the lowest group
// and depth, up to the job's parallel limit. It reports whether any run is unfinished.
func (tx *txn) releaseNextRuns(job Job) bool {
	var batch []Run
	for _, id := range openRuns.scan(&tx.View, idKey(job.ID), nil) {
		run, _ := tx.Run(id)
		if len(batch) == 0 && !run.Held && job.Config.Parallel == 0 {
			return true // the rest of its batch was released together with it
		}
		if len(batch) > 0 && (len(batch) == job.Config.Parallel || run.Group != batch[0].Group || run.Depth != batch[0].Depth) {
			break
		}
		batch = append(batch, run)
	}
	for _, run := range batch {
		if run.Held {
			run.Held = false
			tx.putRun(run)
		}
	}
	return len(batch) > 0
}

// Placement gives a run to a node.
type Placement struct {
	Run  RunID  `json:"run"`
	Node NodeID `json:"node"`
}

// Assign gives queued runs to nodes, each under a new fencing token. A
// placement is skipped if the run or the node has changed so that it no longer fits.
type Assign struct {
	leaderOnly
	Placements []Placement `json:"placements"`
}

func (Assign) name() string { return "assign" }

func (op Assign) apply(tx *txn) Result {
	for _, p := range op.Placements {
		run, _ := tx.Run(p.Run)
		node, known := tx.Node(p.Node)
		if !known || run.State != RunQueued || run.Held || !run.Accepts(node) || !tx.Availability(node).Allows(run) || tx.fullLimit(run) != "" {
			continue
		}
		run.State, run.Node, run.NodeName, run.Token = RunAssigned, node.ID, node.Name, tx.nextToken()
		tx.putRun(run)
	}
	return Result{}
}

// FailUnplaceable ends a queued run that no node can take. An apply keeps its plan.
type FailUnplaceable struct {
	leaderOnly
	Run    RunID  `json:"run"`
	Reason Reason `json:"reason"`
}

func (FailUnplaceable) name() string { return "decline" }

func (op FailUnplaceable) apply(tx *txn) Result {
	run, _ := tx.Run(op.Run)
	if run.State != RunQueued {
		return refused(Conflict, "run %d is not queued", op.Run)
	}
	job, _ := tx.Job(run.Job)
	tx.endRun(job, run, RunFailed, op.Reason)
	tx.advance(job.ID)
	return Result{}
}

// Assignment names a run under one fencing token.
type Assignment struct {
	Run   RunID `json:"run"`
	Token Token `json:"token"`
}

// Assignment returns the run's present assignment.
func (r Run) Assignment() Assignment { return Assignment{r.ID, r.Token} }

// assigned returns a's run, if a is current and the run is in one of states.
func (tx *txn) assigned(a Assignment, states ...RunState) (Run, *Refusal) {
	run, ok := tx.Run(a.Run)
	switch {
	case !ok:
		return run, refuse(NotFound, "there is no run %d", a.Run)
	case a.Token == 0 || run.Token != a.Token:
		return run, refuse(Fenced, "run %d is no longer assigned under token %d", a.Run, a.Token)
	case !slices.Contains(states, run.State):
		return run, refuse(Conflict, "run %d is %s", a.Run, run.State)
	}
	return run, nil
}

// GiveBack returns a run to the queue. An apply that has started cannot be given back.
type GiveBack struct {
	Assignment
	// Drained is set if the node is being drained. The start then does not count as an attempt.
	Drained bool `json:"drained,omitempty"`
}

func (GiveBack) name() string { return "give_back" }

func (op GiveBack) apply(tx *txn) Result {
	run, refusal := tx.assigned(op.Assignment, RunAssigned, RunRunning)
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	if run.Kind.Mutates() && run.State == RunRunning {
		return refused(Conflict, "apply %d has started and can never run again", run.ID)
	}
	if op.Drained && run.State == RunRunning && run.Kind != RunPostHooks {
		run.Attempt--
	}
	tx.requeue(run)
	return Result{}
}

// requeue takes a run from its node. It goes back into the queue, unless it was to stop or has no attempt left.
func (tx *txn) requeue(run Run) {
	job, _ := tx.Job(run.Job)
	switch {
	case job.Stopped.IsSet() && run.Kind != RunPostHooks:
		tx.endRun(job, run, RunCancelled, job.Stopped)
	case run.StoppedBy != "":
		tx.endRun(job, run, RunCancelled, run.stopReason(job))
	case run.Attempt >= maxAttempts, run.Attempt > 0 && run.Kind == RunPostHooks:
		tx.endRun(job, run, RunFailed, Reason{Cause: CauseNodeLost, Text: run.NodeName})
	default:
		run.State, run.Node, run.NodeName, run.Token = RunQueued, "", "", 0
		tx.putRun(run)
		return
	}
	tx.advance(job.ID)
}
