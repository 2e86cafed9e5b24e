package fsm

import "slices"

// Step 6 of a job: when its last run has ended, it gets its answer and makes way for the next job.
// A job is concluded once its answer is in the outbox, and finished once its post hooks have run too.

// advance is called after one of a job's runs has ended. It releases the next runs.
// If there are none, it concludes the job, runs its post hooks, and finishes it.
func (tx *txn) advance(id JobID) {
	job, _ := tx.Job(id)
	if tx.releaseNextRuns(job) {
		return
	}
	all := tx.RunsOf(id)
	if !job.Concluded {
		job = tx.conclude(job, all)
		changed := slices.ContainsFunc(all, func(r Run) bool { return r.Kind.Mutates() && r.Attempt > 0 })
		if len(job.Config.PostHooks) > 0 && (changed || !job.Stopped.IsSet()) {
			tx.putJob(job)
			tx.putRun(tx.newRun(job, RunPostHooks, Project{}))
			return
		}
	}
	for _, run := range all {
		if len(run.FilesForPostHooks) > 0 {
			run.FilesForPostHooks = nil
			tx.putRun(run)
		}
	}
	pull, _ := tx.Pull(job.Pull)
	pull.Job = 0
	tx.putPull(pull)
	tx.changed(Change{Topic: TopicQueue, Pull: job.Pull})
	if job.Merging && job.Invalidated == "" && job.Stopped.Cause != CauseCancelled {
		tx.addTask(job, OutboxTask{Merge: &job.automerge().MergeOptions})
	}
	tx.finishJob(job)
	switch {
	case job.Invalidated != "":
		tx.cleanUpPull(job.Pull, job.Invalidated)
	case tx.follow(job):
		return
	case job.Subject() == SubjectMerged:
		tx.afterMergedJob(job)
	}
	if job.Subject() == SubjectCheck {
		tx.endCheck(job, all)
	}
	if !job.Rules().OnForge {
		tx.afterRefJob(job, all)
	}
}

// conclude puts the comment and the statuses of a job whose projects are done into the outbox.
func (tx *txn) conclude(job Job, all []Run) Job {
	if job.Concluded = true; !job.Rules().Keeps {
		return job
	}
	if job.Verb == VerbPlan {
		tx.awaitInsteadOfFailing(job, all)
		all = tx.RunsOf(job.ID)
	} else if job.Track {
		tx.outdateDependents(job, all)
	}
	if job.Subject() == SubjectMerged && job.Verb == VerbPlan {
		job.Unapplied = tx.trackMergedPlans(job, all[0])
	}
	if job.ListOnly && all[0].State == RunSucceeded {
		return job
	}
	job.Rest = tx.chooseNext(job, all)
	if all[0].State == RunSucceeded && job.Invalidated == "" && (job.Verb == VerbPlan || job.Verb == VerbApply) {
		job.Outstanding = tx.Outstanding(job.Pull, job.State)
	}
	switch job.Verb {
	case VerbPlan:
		job.Merging = tx.shouldAutomerge(job, all)
		tx.endPlan(job, all)
	case VerbApply:
		job.Merging = tx.shouldAutomerge(job, all)
		tx.commentUnlessSilent(job, all)
		tx.setStatusAfterApply(job)
	default:
		tx.commentUnlessSilent(job, all)
		if job.Verb.RunKind().Mutates() {
			tx.refreshApplyStatus(job)
		}
	}
	return job
}

// commentUnlessSilent puts a job's comment into the outbox, unless there is nothing to show.
func (tx *txn) commentUnlessSilent(job Job, all []Run) {
	discovery, rest := all[0], all[1:]
	deletes := slices.ContainsFunc(job.Outstanding, func(s Skip) bool { return s.Reason.Cause == CauseDeleted })
	hasNews := len(job.Outstanding)+len(discovery.Findings.Moved)+discovery.Findings.UnselectedCount > 0
	switch {
	case discovery.State != RunSucceeded || discovery.Note != "" || len(job.Skipped) > 0 || deletes:
	case len(rest) == 0 && hasNews && !job.QuietIfEmpty:
	case len(rest) == 0 && (job.Trigger != EventComment || job.QuietIfEmpty):
		return // a pull request without Terraform gets no comment
	case len(rest) > 0 && !slices.ContainsFunc(rest, func(r Run) bool { return !r.Hidden() }):
		return
	}
	tx.enqueueComment(job, 0)
}

// finishJob stores a job as finished.
func (tx *txn) finishJob(job Job) {
	job.Finished, job.Config = tx.now, JobConfig{Notify: job.Config.Notify} // a late outcome still needs Notify
	tx.putJob(job)
	tx.auditJob(job)
	tx.expireAfter(jobRetention, jobs.name, idKey(job.ID))
}

// finishAndComment finishes a job and puts its comment into the outbox.
func (tx *txn) finishAndComment(job Job) {
	tx.finishJob(job)
	tx.enqueueComment(job, 0)
}
