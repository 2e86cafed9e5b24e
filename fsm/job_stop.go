package fsm

import "slices"

// The ways in which a job is cut short or begun again.

// stopJob cuts an unfinished job short. Runs that have not started end here.
// Running ones are asked to stop. A running apply stops only if a person has
// cancelled it, since Terraform should not be interrupted because someone pushed
// or merged. The same holds for post hooks.
func (tx *txn) stopJob(id JobID, why Reason) {
	job, ok := tx.Job(id)
	if !ok {
		return
	}
	if !job.Stopped.IsSet() {
		job.Stopped = why
	}
	if why.Cause == CauseSuperseded || why.Cause == CauseClosed {
		job.Invalidated = why.Cause
	}
	if why.Cause == CauseCancelled {
		tx.endMergeCommand(job.Pull)
	}
	tx.putJob(job)
	for _, run := range tx.runsIn(openRuns, idKey(id)) {
		switch {
		case run.Kind == RunPostHooks && why.Cause != CauseCancelled && why.Cause != CausePinnedNodeLost:
		case run.State != RunRunning:
			tx.endRun(job, run, RunCancelled, why)
		case !run.Kind.Mutates() || why.Cause == CauseCancelled:
			run.Stop = true
			tx.putRun(run)
		}
	}
	tx.advance(id)
}

// cancel stops what was asked for before e was written: the pull request's
// job, and its queued plans and applies. It also asks its applies in doubt to
// stop, since their nodes may come back.
func (tx *txn) cancel(e QueuedEvent) {
	tx.consume(e)
	job := tx.newJob(e)
	why := Reason{Cause: CauseCancelled, Text: e.User}
	pull, _ := tx.Pull(e.Pull)
	pull.LastStop = max(pull.LastStop, e.Comment)
	tx.putPull(pull)
	tx.endMergeCommand(e.Pull)

	var dropped []QueuedEvent
	for _, w := range queue.list(&tx.View, pullKey(e.Pull)) {
		if w.Comment < e.Comment && w.Request.Verb.RunKind() != "" {
			dropped = append(dropped, w)
		}
	}
	job.Cancelled = len(dropped) + tx.dropMerges(e.Pull)
	for _, guarded := range tx.guarded(e.Pull) {
		run, _ := tx.Run(guarded.Reason.Run)
		if itsJob, _ := tx.Job(run.Job); run.InDoubt && itsJob.Comment < e.Comment {
			run.Stop, itsJob.Stopped = true, why
			tx.putRun(run)
			tx.putJob(itsJob)
			job.Cancelled++
		}
	}
	active, stop := tx.Job(pull.Job)
	if stop = stop && active.Comment < e.Comment; stop {
		job.Cancelled++
	}
	tx.finishAndComment(job)
	if stop {
		tx.stopJob(active.ID, why)
	}
	for _, w := range dropped {
		tx.replyTo(w, why)
	}
}

// assumeStop is for an event that leaves the queue without having been examined. If it
// may have been a push, a close or a cancel, nothing that it would have stopped is left
// to start: no apply of the job, no apply that was queued before it, and no merge.
// An apply that is running goes on, since nobody is known to want it interrupted.
func (tx *txn) assumeStop(e QueuedEvent) {
	if !e.mayStopApplies() {
		return
	}
	why := Reason{Cause: CauseAssumedStop}
	pull, known := tx.Pull(e.Pull)
	if known && e.Kind == EventComment {
		pull.LastStop = max(pull.LastStop, e.Comment)
		tx.putPull(pull)
	}
	tx.endMergeCommand(e.Pull)
	for _, waiting := range queue.list(&tx.View, pullKey(e.Pull)) {
		if (waiting.ID < e.ID || waiting.Comment < e.Comment) && waiting.Request.Verb.RunKind().Mutates() {
			tx.replyTo(waiting, why)
		}
	}
	if job, _ := tx.Job(pull.Job); job.leadsToApply() {
		job.Merging = false
		tx.putJob(job)
		tx.stopJob(job.ID, why)
	}
	tx.dropMerges(e.Pull)
}

// HoldsBackChanges reports whether an apply or a merge is waiting only until an event has been examined.
func (v *View) HoldsBackChanges(id PullID) bool {
	pull, _ := v.Pull(id)
	job, _ := v.Job(pull.Job)
	mutates := func(e QueuedEvent) bool { return e.Examined && e.Request.Verb.RunKind().Mutates() }
	return v.HasUncheckedStop(id) && (job.Verb.RunKind().Mutates() || len(v.Tasks(id)) > 0 || slices.ContainsFunc(queue.list(v, pullKey(id)), mutates))
}

// UnpinJob takes a pinned job off a node that can no longer run it. A plan
// starts over, including its hooks. Any other job ends, since it cannot be repeated.
type UnpinJob struct {
	leaderOnly
	Job  JobID  `json:"job"`
	From NodeID `json:"from"`
}

func (UnpinJob) name() string { return "relocate" }

func (op UnpinJob) apply(tx *txn) Result {
	job, _ := tx.Job(op.Job)
	if op.From == "" || job.Node != op.From || !job.Finished.IsZero() {
		return refused(Conflict, "job %d is not running on node %s", op.Job, op.From)
	}
	all := tx.RunsOf(job.ID)
	if job.Verb != VerbPlan || job.Concluded || job.Stopped.IsSet() || job.Restarts+1 >= maxAttempts {
		tx.stopJob(job.ID, Reason{Cause: CausePinnedNodeLost, Text: all[0].NodeName})
		return Result{}
	}
	tx.restart(job, all)
	return Result{}
}

// restart forgets a job's runs, and begins it again with discovery.
func (tx *txn) restart(job Job, all []Run) {
	for _, run := range all {
		tx.deleteRun(run)
		if ws, ok := tx.Workspace(run.Pull, run.Project); ok && ws.Run == run.ID {
			ws.State = WorkspacePlanning
			tx.putWorkspace(ws)
		}
	}
	if job.Config, job.Node, job.Restarts = (JobConfig{}), "", job.Restarts+1; job.Verb == VerbPlan {
		job.Skipped = nil // an apply keeps the projects that it skipped when it was bound
	}
	tx.beginDiscovery(job)
}
