package fsm

import "slices"

// The parts of a job that are specific to plans: taking or waiting for locks, and storing the plans.

// ReplacesAll reports whether a plan job covers the whole pull request, so that any
// project which it does not find is dropped.
func (j Job) ReplacesAll() bool {
	return j.Selector.All() && j.Trigger != EventLockGranted && j.Trigger != EventFollowUp
}

// waitsForProjects reports whether a plan job sets statuses only if it finds projects. A
// job with a selector always does: that the selector matches no project does not mean that
// the pull request has nothing to apply.
func (j Job) waitsForProjects() bool {
	return j.NoEmptyStatus || !j.Selector.All() || j.Trigger == EventFollowUp
}

// planTargets takes a job's locks, and makes a run for each project whose lock it gets.
// For the other projects, the pull request joins the lock's waiters.
func (tx *txn) planTargets(job Job, targets []Target) {
	owner := Owner{Pull: job.Pull}
	selected := make(map[Project]bool, len(targets))
	for _, t := range targets {
		selected[t.Project] = true
	}
	if job.ReplacesAll() {
		for _, ws := range tx.WorkspacesOf(job.Pull) {
			if !selected[ws.Project] {
				tx.deleteWorkspace(ws)
				tx.releaseUnapplied(owner, ws.resource())
				tx.failPendingProject(job, ws.Project)
			}
		}
	}
	// A pending status could make the pull request unmergeable just as the next layer is to be applied.
	if job.waitsForProjects() && len(targets) > 0 && job.Trigger != EventFollowUp {
		tx.setStatus(job.status(StagePlan, StatusPending))
	}
	for _, t := range targets {
		if why := tx.planTarget(job, t); why.IsSet() {
			job.Skipped = append(job.Skipped, Skip{t.Project, why})
		}
	}
	tx.putJob(job)
}

// planTarget makes a project's run, or says why there is none.
func (tx *txn) planTarget(job Job, t Target) (why Reason) {
	old, _ := tx.Workspace(job.Pull, t.Project)
	ws := Workspace{
		Pull: job.Pull, Project: t.Project, ProjectSettings: t.ProjectSettings, Args: job.Args,
		Commit: job.State.Head, BaseBranch: job.State.BaseBranch, Verdicts: old.Verdicts, Destroy: job.Destroy,
	}
	if job.Trigger == EventLockGranted || job.Trigger == EventFollowUp {
		ws.Args = old.Args
	}
	if job.plansUnasked() {
		ws.Reviewed = old.Reviewed
	}
	status := job.status(StagePlan, StatusPending)
	status.Project = t.Project
	if t.Refusal.IsSet() {
		// A refused command must not discard a plan that is still valid.
		if !old.isFor(job.State) || old.State == WorkspacePlanning {
			tx.failPlan(job, ws)
			status.State, status.Reason = StatusFailure, t.Refusal
			tx.setStatus(status)
		}
		return t.Refusal
	}
	// A destroy does not wait in line, since the plan that follows the wait is made from the head.
	if job.Destroy && t.Locking == LockOnPlan && tx.lockedOut(ws.claim()).IsSet() {
		return tx.lockedOut(ws.claim())
	}
	if t.Locking != LockOnPlan {
		tx.releaseUnapplied(ws.claim().Owner, ws.resource())
	} else if !job.Rules().Queues && tx.lockedOut(ws.claim()).IsSet() {
		ws.State, why = WorkspacePlanFailed, tx.lockedOut(ws.claim())
	} else if lock := tx.acquire(ws.claim()); lock.Owner.Pull != job.Pull {
		ws.State, why = WorkspaceWaiting, lock.reasonFor(ws.claim().Owner)
	}
	if !why.IsSet() && t.Behind && job.Trigger == EventLockGranted {
		ws.State, why = WorkspaceBehind, Reason{Cause: CauseBehind}
	}
	if why.IsSet() {
		status.Reason = why
		tx.setStatus(status)
	} else {
		ws.State, ws.Run = WorkspacePlanning, tx.addRun(job, t, 0).ID
	}
	tx.putWorkspace(ws)
	if !why.IsSet() && old.Former != nil && old.Former.Run == t.Keep {
		tx.carryOver(job, ws, *old.Former)
	}
	return why
}

func (tx *txn) keepPlan(job Job, run Run, a Artifact) {
	ws, _ := tx.Workspace(run.Pull, run.Project)
	ws.State, ws.Verdicts, ws.Partial = WorkspacePlanned, run.Verdicts, run.Output.Summary.Partial
	ws.Plan = &Plan{
		Run: run.ID, Artifact: a, Inputs: job.Config.Inputs, Changes: run.Output.Changes,
		Node: run.Node, NodeName: run.NodeName, NoChanges: run.Output.Summary.NoChanges,
	}
	ws.compareWithReview(job)
	tx.putWorkspace(ws)
	tx.noteIfDestroyed(ws)
	tx.setPolicyStatus(job, ws)
}

// endPlan concludes a plan job whose runs have all ended.
func (tx *txn) endPlan(job Job, all []Run) {
	if job.Invalidated != "" {
		// The locks are kept for the next head's plan. If the pull request has closed, cleanUpPull
		// releases them.
		if job.Trigger == EventComment {
			tx.enqueueComment(job, 0)
		}
		return
	}
	for _, ws := range tx.WorkspacesOf(job.Pull) {
		switch {
		case ws.State == WorkspacePlanning:
			tx.failPlan(job, ws)
		case ws.State == WorkspaceOutdated && job.ReplacesAll():
			tx.releaseUnapplied(Owner{Pull: job.Pull}, ws.resource())
		}
	}
	if !job.onlyRepeats(all) {
		tx.commentUnlessSilent(job, all)
	}
	if discovery := all[0]; discovery.State != RunSucceeded {
		s := job.status(StagePlan, StatusFailure)
		s.Reason = discovery.Reason
		tx.setStatus(s)
		return
	}
	tx.setPlanStatuses(job)
}

// onlyRepeats reports whether a job that is followed by another has found nothing but the plans that were reviewed.
func (j Job) onlyRepeats(all []Run) bool {
	return j.Rest.Next != "" && len(j.Skipped)+len(j.Outstanding) == 0 && !slices.ContainsFunc(all[1:], func(r Run) bool {
		return r.State != RunSucceeded || !SameChanges(r.Reviewed, r.Output.Changes) || !slices.Contains(j.Rest.Projects, r.Project)
	})
}

// failPlan records that a project has no plan, and gives up its lock.
func (tx *txn) failPlan(job Job, ws Workspace) {
	ws.State, ws.Reviewed = WorkspacePlanFailed, nil
	tx.putWorkspace(ws)
	tx.releaseUnapplied(Owner{Pull: ws.Pull}, ws.resource())
	tx.failPendingProject(job, ws.Project)
}

// granted lists the projects that a pull request waited for and now holds.
func (tx *txn) granted(id PullID) (projects []Project) {
	for _, ws := range tx.WorkspacesOf(id) {
		if ws.State == WorkspaceWaiting && tx.holds(Owner{Pull: id}, ws.resource()) {
			projects = append(projects, ws.Project)
		}
	}
	return projects
}

// releaseGrants passes on the locks whose plans are not going to happen.
func (tx *txn) releaseGrants(job Job) {
	granted := tx.granted(job.Pull)
	for _, p := range granted {
		ws, _ := tx.Workspace(job.Pull, p)
		tx.failPlan(job, ws)
	}
	pull, _ := tx.Pull(job.Pull)
	// An unfinished plan job will set the statuses when it ends.
	if running, _ := tx.Job(pull.Job); len(granted) > 0 && (running.Verb != VerbPlan || running.Concluded) {
		tx.setPlanStatuses(job)
	}
}

// stopWaitingForLocks stops a pull request from waiting for the locks of its outdated
// workspaces. It is called when no new plan of them is coming.
func (tx *txn) stopWaitingForLocks(id PullID) {
	for _, ws := range tx.WorkspacesOf(id) {
		if owner := (Owner{Pull: id}); ws.State == WorkspaceOutdated && !tx.holds(owner, ws.resource()) {
			tx.release(owner, ws.resource())
		}
	}
}
