package fsm

import "slices"

// maxAttempts ends a plan that takes down every node that it is given to.
const maxAttempts = 5

// Placement gives a run to a node.
type Placement struct {
	Run  RunID  `json:"run"`
	Node NodeID `json:"node"`
}

// Assign gives queued runs to nodes, each under a new fencing token. A
// placement that the state has overtaken is passed over.
type Assign struct {
	leaderOnly
	Placements []Placement `json:"placements"`
}

func (Assign) name() string { return "assign" }

func (op Assign) apply(tx *txn) Result {
	for _, p := range op.Placements {
		run, _ := tx.Run(p.Run)
		node, known := tx.Node(p.Node)
		if !known || run.State != RunQueued || run.Held || !run.Accepts(node) || !tx.Availability(node).Allows(run) || tx.FullLimit(run) != "" {
			continue
		}
		run.State, run.Node, run.NodeName, run.Token = RunAssigned, node.ID, node.Name, tx.nextToken()
		tx.putRun(run)
	}
	return Result{}
}

// Decline ends a queued run that no node can take. An apply keeps its plan.
type Decline struct {
	leaderOnly
	Run    RunID  `json:"run"`
	Reason Reason `json:"reason"`
}

func (Decline) name() string { return "decline" }

func (op Decline) apply(tx *txn) Result {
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

// Start asks leave to execute a run, which Result.Started gives. It is given
// once for an assignment, and for an apply once and for all.
type Start struct{ Assignment }

func (Start) name() string { return "start" }

func (op Start) apply(tx *txn) Result {
	run, refusal := tx.assigned(op.Assignment, RunAssigned)
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	job, _ := tx.Job(run.Job)
	if run.Kind.Mutates() {
		if tx.HasPendingEvents(run.Pull) {
			tx.requeue(run)
			return Result{}
		}
		if why := tx.startMutation(job, &run); why.Given() {
			state := RunCancelled
			if why.Cause == CauseDependency {
				state = RunFailed
			}
			tx.endRun(job, run, state, why)
			tx.advance(job.ID)
			return Result{}
		}
		tx.audit(job.auditEntry(run.Project.String()))
	}
	run.State, run.Started = RunRunning, tx.now
	run.Attempt++
	tx.putRun(run)
	tx.setRunStatus(job, run)
	return Result{Started: true}
}

// KeepLog records a copy of a running apply's log so far.
type KeepLog struct {
	Assignment
	Log BlobID `json:"log"`
}

func (KeepLog) name() string { return "keep_log" }

func (op KeepLog) apply(tx *txn) Result {
	run, refusal := tx.assigned(op.Assignment, RunRunning, RunInterrupted)
	if refusal == nil && run.Kind.Mutates() && !run.HasOutcome {
		run.PartialLog = op.Log
		tx.putRun(run)
	}
	return Result{Refusal: refusal}
}

// GiveBack returns a run to the queue. An apply that has started cannot be given back.
type GiveBack struct {
	Assignment
	// Drained is set if the run is not to blame, so that its start does not count.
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

func (tx *txn) requeue(run Run) {
	job, _ := tx.Job(run.Job)
	switch {
	case job.Stopped.Given() && run.Kind != RunPostHooks:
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

// Outcome is a node's report on a run.
type Outcome struct {
	// State is one of a run's ends.
	State RunState `json:"state"`
	// Error says in a sentence why the run did not succeed.
	Error string `json:"error,omitempty"`
	// Note is something else that a person should know, also after a success.
	Note string `json:"note,omitempty"`
	// Warnings are a resolve's, on what the repository's config says in vain.
	Warnings string `json:"remarks,omitempty"`
	Output   Output `json:"output,omitzero"`
	// Targets and Course are what a resolve found. One that failed has a Course
	// only if there are post hooks to run.
	Targets []Target     `json:"targets,omitempty"`
	Config  JobConfig    `json:"course,omitzero"`
	Hooks   []HookResult `json:"hooks,omitempty"`
	// Artifact is what a plan made. Other runs have its Bundle, for post hooks.
	Artifact Artifact  `json:"artifact,omitzero"`
	Verdicts []Verdict `json:"verdicts,omitempty"`
	// StateFiles are those that an apply left in its checkout.
	StateFiles []StateFile `json:"state_files,omitempty"`
}

// Blobs lists what must be on a majority before the outcome is proposed.
func (o Outcome) Blobs() []BlobID {
	ids := slices.Concat(o.Output.blobs(), o.Artifact.Bundle.Blobs(), o.Config.Inputs.blobs())
	for _, f := range o.StateFiles {
		ids = append(ids, f.Blob)
	}
	return slices.DeleteFunc(ids, func(id BlobID) bool { return id == "" })
}

// Finish records how a run ended. A run that failed to get ready finishes
// without having started, and an apply then keeps its plan. The outcome of an
// apply that was given up for lost is still taken, however late.
type Finish struct {
	Assignment
	Outcome Outcome `json:"outcome"`
}

func (Finish) name() string { return "finish" }

func (op Finish) apply(tx *txn) Result {
	o := op.Outcome
	run, refusal := tx.assigned(op.Assignment, RunAssigned, RunRunning, RunInterrupted)
	switch {
	case refusal != nil && refusal.Code == NotFound && len(o.StateFiles) > 0:
		// The run is past its retention, but its state is not to be lost.
		tx.rescue(Run{ID: op.Run}, o.StateFiles)
		return Result{}
	case refusal != nil:
		return Result{Refusal: refusal}
	case run.HasOutcome:
		return refused(Conflict, "run %d already has its outcome", run.ID)
	}
	if refusal := o.validate(run); refusal != nil {
		return Result{Refusal: refusal}
	}
	job, _ := tx.Job(run.Job)
	late := run.State == RunInterrupted
	run.HasOutcome, run.InDoubt, run.Output, run.Rescued = true, false, o.Output, tx.rescue(run, o.StateFiles)
	run.Note, run.Warnings = o.Note, o.Warnings
	if o.Output.Log != "" {
		run.PartialLog = ""
	}
	if len(job.Config.PostHooks) > 0 && !late && o.Artifact.Bundle.Manifest != "" {
		run.LeftFiles = append(run.LeftFiles, o.Artifact.Bundle)
	}
	if run.Kind == RunPlan {
		ws, _ := tx.Workspace(run.Pull, run.Project)
		run.Verdicts = keepStickyApprovals(o.Verdicts, ws.Verdicts)
	}
	tx.setHookStatuses(job, run, o.Hooks)

	var why Reason
	switch {
	case run.Stop && (!run.Kind.Mutates() || o.State == RunCancelled):
		o.State, why = RunCancelled, run.stopReason(job)
	case o.State != RunSucceeded:
		why = Reason{Cause: CauseError, Text: o.Error}
	}
	run = tx.endRun(job, run, o.State, why)
	switch {
	case late:
		tx.commentOnLateOutcome(job, run)
		return Result{}
	case o.State == RunInterrupted:
		tx.stopJob(job.ID, Reason{Cause: CauseInterrupted})
		return Result{}
	case run.Kind == RunDiscover && o.State != RunCancelled:
		tx.createRuns(job, run, o)
	case o.State == RunSucceeded && run.Kind == RunPlan:
		tx.keepPlan(job, run, o.Artifact)
	}
	tx.advance(job.ID)
	return Result{}
}

func (o Outcome) validate(run Run) *Refusal {
	switch {
	case !slices.Contains([]RunState{RunSucceeded, RunFailed, RunCancelled, RunInterrupted}, o.State):
		return refuse(Invalid, "%q is not an outcome", o.State)
	case run.State == RunAssigned && o.State != RunFailed:
		return refuse(Invalid, "run %d has not started, so it can only fail", run.ID)
	case o.State == RunInterrupted && !run.Kind.Mutates():
		return refuse(Invalid, "only an apply, an import or a state rm ends as interrupted")
	case o.State == RunSucceeded && run.Kind == RunPlan && o.Artifact.Bundle.Manifest == "":
		return refuse(Invalid, "a plan needs a bundle")
	case len(o.Targets) > MaxProjects:
		return refuse(Invalid, "%d projects are over the limit of %d in one job", len(o.Targets), MaxProjects)
	case slices.ContainsFunc(o.Targets, func(t Target) bool { return len(key{}.project(t.Project)) > maxProjectKey }):
		return refuse(Invalid, "a project's dir, workspace and name are over the limit of %d bytes", maxProjectKey)
	}
	return nil
}

// endRun records a run's end, in the run, its workspace and its status. The
// caller advances the job.
func (tx *txn) endRun(job Job, run Run, state RunState, why Reason) Run {
	run.State, run.Reason, run.Finished, run.Held = state, why, tx.now, false
	tx.putRun(run)
	if run.Kind.Mutates() && run.Attempt > 0 {
		tx.endMutation(job, run)
	}
	tx.setRunStatus(job, run)
	if job.Config.AbortOnFailure && (state == RunFailed || state == RunCancelled && !job.Stopped.Given()) && why.Cause != CauseAborted {
		tx.abortAfter(job, run)
	}
	if run.Kind == RunPostHooks && state != RunSucceeded {
		tx.failPostHooks(job, run)
	}
	return run
}
