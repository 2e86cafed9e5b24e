package fsm

// cancel stops what was asked for before e was written: the pull request's
// job, the plans and applies that are waiting, and its applies in doubt, whose
// nodes may yet hear of it.
func (tx *txn) cancel(e QueuedEvent) {
	tx.consume(e)
	job := tx.newJob(e)
	why := Reason{Cause: CauseCancelled, Text: e.User}
	pull, _ := tx.Pull(e.Pull)
	pull.Withdrawn = max(pull.Withdrawn, e.Comment)
	tx.putPull(pull)

	var dropped []QueuedEvent
	for _, w := range queue.list(&tx.View, pullKey(e.Pull)) {
		if w.Comment < e.Comment && w.Request.Verb.RunKind() != "" {
			dropped = append(dropped, w)
		}
	}
	job.Cancelled = len(dropped) + tx.dropMerges(e.Pull)
	for _, guarded := range tx.guarded(e.Pull) {
		run, _ := tx.Run(guarded.Reason.Run)
		if its, _ := tx.Job(run.Job); run.InDoubt && its.Comment < e.Comment {
			run.Stop, its.Stopped = true, why
			tx.putRun(run)
			tx.putJob(its)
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
