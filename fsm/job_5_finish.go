package fsm

import "slices"

// Step 5 of a job: the node commits a run's outcome.

// Outcome is a node's account of how a run ended.
type Outcome struct {
	// State is one of the final states.
	State RunState `json:"state"`
	// Error says in a sentence why the run did not succeed.
	Error string `json:"error,omitempty"`
	// Note is something else that a person should know, also after a success.
	Note string `json:"note,omitempty"`
	// Warnings come from a discovery run, and name settings in the repository's config that have no effect.
	Warnings string `json:"remarks,omitempty"`
	Output   Output `json:"output,omitzero"`
	// Targets and Config are what a discovery run found. One that failed has a Config
	// only if there are post hooks to run.
	Targets []Target     `json:"targets,omitempty"`
	Config  JobConfig    `json:"course,omitzero"`
	Hooks   []HookResult `json:"hooks,omitempty"`
	// Impact is set by a discovery run that has looked at the whole pull request.
	Impact *Impact `json:"impact,omitempty" format:"2"`
	// Artifact is what a plan made. Other runs have its Bundle, for post hooks.
	Artifact Artifact  `json:"artifact,omitzero"`
	Verdicts []Verdict `json:"verdicts,omitempty"`
	// StateFiles are those that an apply left in its checkout.
	StateFiles []StateFile `json:"state_files,omitempty"`
}

// HookResult is how one workflow hook ended.
type HookResult struct {
	Description string `json:"description"`
	Succeeded   bool   `json:"succeeded,omitempty"`
	// Text is the hook's own description of its status, or its error.
	Text string `json:"text,omitempty"`
}

// Blobs lists the blobs that a majority of the nodes must have before the outcome is proposed.
func (o Outcome) Blobs() []BlobID {
	ids := slices.Concat(o.Output.blobs(), o.Artifact.Bundle.Blobs(), o.Config.Inputs.blobs(), []BlobID{o.Artifact.Reads})
	for _, f := range o.StateFiles {
		ids = append(ids, f.Blob)
	}
	return slices.DeleteFunc(ids, func(id BlobID) bool { return id == "" })
}

// Finish records how a run ended. A run whose preparation failed finishes
// without having started, and an apply then keeps its plan. If an apply was
// recorded as interrupted because its node was lost, its real outcome is still
// accepted, however late it comes.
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
		// The run's record has expired, but its Terraform state must still be kept.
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
	if o.Impact != nil && run.Kind == RunDiscover && !run.Stop {
		run.Findings = o.Impact.Findings
		tx.replaceAffected(run.Pull, job.State.Head, o.Impact.Projects)
		if pull, _ := tx.Pull(run.Pull); job.Track {
			pull.Discovered = job.State.Head
			tx.putPull(pull)
		}
	}
	if o.Output.Log != "" {
		run.PartialLog = ""
	}
	if len(job.Config.PostHooks) > 0 && !late && o.Artifact.Bundle.Manifest != "" {
		run.FilesForPostHooks = append(run.FilesForPostHooks, o.Artifact.Bundle)
	}
	if run.Kind == RunPlan {
		ws, _ := tx.Workspace(run.Pull, run.Project)
		run.Verdicts = keepStickyApprovals(o.Verdicts, ws.Verdicts)
		if SameChanges(run.Reviewed, o.Output.Changes) {
			run.Verdicts = keepApprovals(run.Verdicts, ws.Verdicts)
		}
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
	case o.State == RunSucceeded && run.Kind == RunPlan && job.Rules().Keeps:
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
	case o.State == RunSucceeded && run.Kind == RunPlan && !run.Background && o.Artifact.Bundle.Manifest == "":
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
	if run.Background && run.Kind == RunPlan {
		tx.trackCheck(job, run)
	}
	tx.setRunStatus(job, run)
	if job.Config.AbortOnFailure && (state == RunFailed || state == RunCancelled && !job.Stopped.IsSet()) && why.Cause != CauseAborted {
		tx.abortAfter(job, run)
	}
	if run.Kind == RunPostHooks && state != RunSucceeded {
		tx.failPostHooks(job, run)
	}
	return run
}

// endMutation records the end of an apply, an import or a state rm that started.
func (tx *txn) endMutation(job Job, run Run) {
	if !run.InDoubt {
		tx.dropGuard(run)
	}
	tx.trackEnd(job, run)
	if job.Config.Notify && run.Kind == RunApply {
		tx.addTask(job, OutboxTask{Notice: &Notice{Project: run.Project, Succeeded: run.State == RunSucceeded}})
	}
	ws, ok := tx.Workspace(run.Pull, run.Project)
	if !ok || ws.Run != run.ID {
		return // it was not an apply, or its outcome came after a new plan or an unlock
	}
	switch run.State {
	case RunSucceeded:
		ws.State = WorkspaceApplied
	case RunInterrupted:
		ws.State = WorkspaceInterrupted
	default:
		ws.State = WorkspaceApplyFailed
	}
	tx.putWorkspace(ws)
	tx.noteIfDestroyed(ws)
}

// abortAfter cancels the runs of the execution order groups that come after a failed run's.
func (tx *txn) abortAfter(job Job, failed Run) {
	for _, run := range tx.runsIn(openRuns, idKey(job.ID)) {
		if run.Held && run.Group > failed.Group {
			tx.endRun(job, run, RunCancelled, Reason{Cause: CauseAborted})
		}
	}
}

// commentOnLateOutcome posts the real outcome of an apply that an earlier comment
// has called interrupted.
func (tx *txn) commentOnLateOutcome(job Job, run Run) {
	tx.enqueueComment(job, run.ID)
	ws, _ := tx.Workspace(run.Pull, run.Project)
	if pull, _ := tx.Pull(job.Pull); ws.Run == run.ID && ws.isFor(pull.State) && pull.takesCommands() {
		tx.setStatusAfterApply(job)
	}
}
