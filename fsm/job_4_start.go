package fsm

import (
	"cmp"
	"slices"
)

// Step 4 of a job: a node that has prepared a run asks whether it may execute it.

// Start records that a node is about to execute a run. The node may go ahead only if
// Result.Started is true. A plan may start once for each assignment. An apply starts only once, ever.
type Start struct {
	Assignment
	// States are the Terraform states that the run is going to change. It starts only
	// if they are still as it found them, and then holds their locks.
	States []StateRef `json:"states,omitempty" format:"2"`
}

func (Start) name() string { return "start" }

func (op Start) apply(tx *txn) Result {
	run, refusal := tx.assigned(op.Assignment, RunAssigned)
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	job, _ := tx.Job(run.Job)
	if run.Kind.Mutates() {
		if tx.HasUncheckedStop(run.Pull) {
			tx.requeue(run)
			return Result{}
		}
		if why := tx.startMutation(job, &run, op.States); why.IsSet() {
			state := RunCancelled
			if slices.Contains([]Cause{CauseDependency, CauseStateLocked, CauseStateChanged, CauseStateUnconfirmed}, why.Cause) {
				state = RunFailed
			}
			tx.endRun(job, run, state, why)
			tx.advance(job.ID)
			return Result{}
		}
		tx.audit(job.auditEntry(run.Project.String()))
		tx.trackStart(job, run)
	}
	run.State, run.Started = RunRunning, tx.now
	run.Attempt++
	tx.putRun(run)
	tx.setRunStatus(job, run)
	return Result{Started: true}
}

// startMutation starts an apply, an import or a state rm, or says why it may not
// start. It uses up the project's plan and puts a guard on the project. It also marks
// the lock as applied, so that only a close or an unlock releases it.
func (tx *txn) startMutation(job Job, run *Run, found []StateRef) Reason {
	ws, _ := tx.Workspace(run.Pull, run.Project)
	claim := Workspace{Pull: run.Pull, Project: run.Project, ProjectSettings: run.ProjectSettings}.claim()
	if run.Kind == RunApply {
		claim = ws.claim() // with the names that shared its dir and workspace when it was planned
	}
	if why := tx.firstFailedCheck(atStart, checkInput{job: job, ws: ws, claim: claim, run: *run}); why.IsSet() {
		return why
	}
	if why := tx.whyNotWritable(found); why.IsSet() {
		return why
	}
	switch run.Kind {
	case RunApply:
		tx.noteApplied(*run, cmp.Or(ws.Plan.Inputs.Commit, ws.Commit))
	case RunImport, RunStateRm:
		tx.noteApplied(*run, job.State.Head)
	}
	if run.Kind == RunApply {
		if len(job.Config.PostHooks) > 0 {
			run.FilesForPostHooks = []Bundle{ws.Plan.Bundle}
		}
		ws.State, ws.Run = WorkspaceApplying, run.ID
		tx.putWorkspace(ws)
	} else if ws.Plan != nil && run.Kind != RunForceUnlock { // which changes no state
		tx.discardPlan(ws)
	}
	if run.Locking != LockNever || tx.holds(claim.Owner, claim.Resource) {
		lock := tx.acquire(claim)
		lock.Applied = true
		tx.putLock(lock)
	}
	guard := Guard{Pull: run.Pull, Project: run.Project, Siblings: claim.Siblings, Run: run.ID, States: tx.lockStatesFor(job, *run, found)}
	guards.put(tx, guard.key(), guard)
	return Reason{}
}

// HasUncheckedStop reports whether a push, a close or a cancel may be waiting in
// the pull request's queue, for example because the forge is down. None of its
// applies starts until the leader has examined that event.
func (v *View) HasUncheckedStop(id PullID) bool {
	for _, e := range queue.scan(v, pullKey(id), nil) {
		if e.mayStopApplies() {
			return true
		}
	}
	return false
}

func (e QueuedEvent) mayStopApplies() bool {
	return !e.Examined && (e.Kind == EventPullChanged || e.Request.Verb == VerbCancel)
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
