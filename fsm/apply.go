package fsm

import (
	"cmp"
	"slices"
)

// beginApply binds an apply to the plans that were shown before it was written.
func (tx *txn) beginApply(job Job) {
	incomplete := false
	for _, ws := range tx.WorkspacesOf(job.Pull) {
		if !job.selects(ws.Project) {
			continue
		}
		if why := tx.whyNotApply(job, ws); why.Given() {
			job.Skipped = append(job.Skipped, Skip{ws.Project, why})
			incomplete = incomplete || ws.isFor(job.State) && slices.Contains([]Cause{CauseNoPlan, CauseLocked, CauseMaybeApplied, CausePlanLost}, why.Cause)
		} else {
			job.Projects = append(job.Projects, ws.Project)
		}
	}
	switch n := len(job.Projects) + len(job.Skipped); {
	case n == 0 && job.QuietIfEmpty:
		tx.finishJob(job)
		return
	case n == 0:
		job.Refusal = Reason{Cause: CauseNoPlan}
	case n > 1 && !job.Selector.All() && !job.Selector.Pattern:
		job.Refusal, job.Skipped = Reason{Cause: CauseAmbiguous}, nil
	case len(job.Projects) > 0 && incomplete && job.Selector.All():
		job.Refusal = Reason{Cause: CauseIncomplete}
	}
	if len(job.Projects) == 0 || job.Refusal.Given() {
		job.Projects = nil
		tx.finishAndComment(job)
		return
	}
	tx.beginDiscovery(job)
	tx.setApplyStatus(job.status(StageApply, StatusPending))
}

// whyNotApply is the one test of whether a job may apply a workspace's plan.
// It is made when the job begins, and again as each run starts.
func (tx *txn) whyNotApply(job Job, ws Workspace) Reason {
	if why := tx.guardOver(ws.claim()); why.Given() {
		return why
	}
	locked := tx.lockedOut(ws.claim())
	switch {
	case ws.State == WorkspaceOutdated || !ws.isFor(job.State):
		return Reason{Cause: CauseOutdated, Commit: ws.Commit, Text: ws.BaseBranch}
	case ws.State == WorkspaceApplied || ws.State == WorkspaceApplyFailed || ws.State == WorkspaceInterrupted:
		return Reason{Cause: CauseConsumed, Run: ws.Run}
	case ws.State == WorkspaceDiscarded:
		return Reason{Cause: CauseDiscarded}
	case locked.Given() && (ws.State == WorkspaceWaiting || ws.Plan != nil && ws.Locking == LockOnApply):
		return locked
	case ws.Plan == nil || ws.Locking == LockOnPlan && !tx.holds(Owner{Pull: ws.Pull}, ws.resource()):
		return Reason{Cause: CauseNoPlan}
	case !ws.Plan.shownBefore(job):
		return Reason{Cause: CauseNotShown}
	}
	return ws.Plan.doubt(job)
}

// startMutation lets an apply, an import or a state rm begin, or says why not. It
// uses up the project's plan, takes its lock for good, and raises its guard.
func (tx *txn) startMutation(job Job, run *Run) Reason {
	ws, _ := tx.Workspace(run.Pull, run.Project)
	claim := Workspace{Pull: run.Pull, Project: run.Project, ProjectSettings: run.ProjectSettings}.claim()
	if run.Kind == RunApply {
		claim = ws.claim() // the names under which it was planned
	}
	if why := tx.whyNotChange(job, *run, ws, claim); why.Given() {
		return why
	}
	if run.Kind == RunApply {
		if len(job.Config.PostHooks) > 0 {
			run.LeftFiles = []Bundle{ws.Plan.Bundle}
		}
		ws.State, ws.Run = WorkspaceApplying, run.ID
		tx.putWorkspace(ws)
	} else if ws.Plan != nil {
		tx.discardPlan(ws)
	}
	if run.Locking != LockNever || tx.holds(claim.Owner, claim.Resource) {
		lock := tx.acquire(claim)
		lock.Applied = true
		tx.putLock(lock)
	}
	guard := Guard{Pull: run.Pull, Project: run.Project, Siblings: claim.Siblings, Run: run.ID}
	guards.put(tx, guard.key(), guard)
	return Reason{}
}

func (tx *txn) whyNotChange(job Job, run Run, ws Workspace, claim Claim) Reason {
	why := cmp.Or(tx.applyLocked(), tx.guardOver(claim))
	if run.Kind == RunApply {
		why = cmp.Or(why, tx.whyNotApply(job, ws), tx.unapplied(job, run.DependsOn))
		if !why.Given() && ws.Plan.Run != run.Plan {
			return Reason{Cause: CauseNoPlan}
		}
	}
	if run.Locking != LockNever {
		why = cmp.Or(why, tx.lockedOut(claim))
	}
	return why
}

// unapplied names a project that the pull request has yet to apply, of those given.
func (tx *txn) unapplied(job Job, projects []Project) Reason {
	for _, p := range projects {
		if ws, ok := tx.Workspace(job.Pull, p); ok && (!ws.done() || !ws.isFor(job.State)) {
			return Reason{Cause: CauseDependency, Text: p.String()}
		}
	}
	return Reason{}
}

// endMutation records the end of an apply, an import or a state rm that started.
func (tx *txn) endMutation(job Job, run Run) {
	if !run.InDoubt {
		tx.dropGuard(run)
	}
	if job.Config.Notify && run.Kind == RunApply {
		tx.addTask(job, OutboxTask{Notice: &Notice{Project: run.Project, Succeeded: run.State == RunSucceeded}})
	}
	ws, ok := tx.Workspace(run.Pull, run.Project)
	if !ok || ws.Run != run.ID {
		return // no apply, or a late outcome, after a new plan or an unlock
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
}

// commentOnLateOutcome tells a pull request the true outcome of an apply that it was
// told had been interrupted.
func (tx *txn) commentOnLateOutcome(job Job, run Run) {
	tx.enqueueComment(job, run.ID)
	ws, _ := tx.Workspace(run.Pull, run.Project)
	if pull, _ := tx.Pull(job.Pull); ws.Run == run.ID && ws.isFor(pull.State) && pull.State.Open {
		tx.setStatusAfterApply(job)
	}
}
