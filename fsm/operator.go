package fsm

// operatorOps are what an operator can do to a pull request from outside it.
var operatorOps = []opDecoder{
	decoder[Unlock], decoder[CancelJob], decoder[CancelRun], decoder[RetryNow], decoder[DropEvent], decoder[DropFromOutbox],
	decoder[RetryDeadLetter], decoder[DropDeadLetter], decoder[CreateAPIToken], decoder[RevokeAPIToken], decoder[AuditOnly],
}

// Unlock does what the comment "unlock" does, for one project.
type Unlock struct {
	Pull    PullID  `json:"pull"`
	Project Project `json:"project"`
	// Token, if set, makes the command fail unless the pull request holds the lock under that token.
	Token Token  `json:"token,omitempty"`
	User  string `json:"user"`
}

func (Unlock) name() string { return "unlock" }

func (op Unlock) apply(tx *txn) Result {
	owner := Owner{Pull: op.Pull}
	lock, claimed := tx.lockFor(owner, Resource{Repo: op.Pull.Repo, Project: op.Project})
	ws, _ := tx.Workspace(op.Pull, op.Project)
	switch pull, _ := tx.Pull(op.Pull); {
	case op.Token != 0 && (lock.Owner != owner || lock.Token != op.Token):
		return refused(NotFound, "there is no lock %d", op.Token)
	case !claimed && ws.Plan == nil:
		return refused(NotFound, "%s has no lock and no plan for %s", op.Pull, op.Project)
	case pull.Job != 0:
		return refused(Conflict, "%s is running job %d: wait for it, or cancel it first", op.Pull, pull.Job)
	case subjectRules[pull.Subject()].Whole:
		return DiscardRef{Plan: op.Pull.RefJob()}.apply(tx)
	}
	request := Request{Verb: VerbUnlock, Selector: Selector{Dir: op.Project.Dir, Workspace: op.Project.Workspace, Pattern: true}}
	job := tx.newJob(QueuedEvent{Event: Event{Kind: EventOperator, Pull: op.Pull, User: op.User, Request: request}})
	job.Matches = []Project{op.Project}
	tx.unlock(job)
	return Result{}
}

// CancelJob stops a job as the comment "cancel" does, but leaves the pull request's queued
// commands alone.
type CancelJob struct {
	Job  JobID  `json:"job"`
	User string `json:"user"`
}

func (CancelJob) name() string { return "cancel_job" }

func (op CancelJob) apply(tx *txn) Result {
	switch job, ok := tx.Job(op.Job); {
	case !ok:
		return refused(NotFound, "there is no job %d", op.Job)
	case !job.Finished.IsZero():
		return refused(Conflict, "job %d has finished", op.Job)
	}
	tx.stopJob(op.Job, Reason{Cause: CauseCancelled, Text: op.User})
	return Result{}
}

// CancelRun stops one project's run, and lets the rest of its job go on.
type CancelRun struct {
	Run  RunID  `json:"run"`
	User string `json:"user"`
}

func (CancelRun) name() string { return "cancel_run" }

func (op CancelRun) apply(tx *txn) Result {
	run, ok := tx.Run(op.Run)
	why := Reason{Cause: CauseCancelled, Text: op.User}
	tx.endMergeCommand(run.Pull)
	switch job, _ := tx.Job(run.Job); {
	case !ok:
		return refused(NotFound, "there is no run %d", op.Run)
	case run.State.Ended() && !run.InDoubt:
		return refused(Conflict, "run %d has ended: it is %s", run.ID, run.State)
	case run.Kind == RunDiscover:
		tx.stopJob(run.Job, why)
	case run.State == RunRunning || run.InDoubt:
		run.Stop, run.StoppedBy = true, op.User
		tx.putRun(run)
	default:
		tx.endRun(job, run, RunCancelled, why)
		tx.advance(job.ID)
	}
	return Result{}
}

// stopReason says why a run that has Stop set was asked to stop.
func (r Run) stopReason(job Job) Reason {
	if r.StoppedBy != "" {
		return Reason{Cause: CauseCancelled, Text: r.StoppedBy}
	}
	return job.Stopped
}

// RetryNow makes the leader retry a pull request's queue and outbox at once. It skips the
// long backoff that follows when a forge denies access.
type RetryNow struct {
	Pull PullID `json:"pull"`
}

func (RetryNow) name() string { return "hurry" }

func (op RetryNow) apply(tx *txn) Result {
	if op.Pull.Number == 0 {
		return refused(Invalid, "no pull request is named")
	}
	for _, topic := range []Topic{TopicQueue, TopicOutbox, TopicTasks} {
		tx.changed(Change{Topic: topic, Pull: op.Pull})
	}
	return Result{}
}

// DropEvent takes an event out of the queue. If it is a command, its author is told.
type DropEvent struct {
	Pull  PullID  `json:"pull"`
	Event EventID `json:"event"`
	User  string  `json:"user"`
	// AssumeStop does what assumeStop says.
	AssumeStop bool `json:"assume_stop,omitempty" format:"2"`
	// Notice, if set, is told to a pull request that loses a lock because its grant is dropped.
	Notice string `json:"notice,omitempty" format:"2"`
}

func (DropEvent) name() string { return "drop_event" }

func (op DropEvent) apply(tx *txn) Result {
	e, ok := queue.get(&tx.View, pullKey(op.Pull).num(uint64(op.Event)))
	pull, _ := tx.Pull(op.Pull)
	switch job, _ := tx.Job(pull.Job); {
	case !ok:
		return refused(NotFound, "event %d is not in the queue", op.Event)
	case e.mayStopApplies() && job.Verb.RunKind().Mutates() && !op.AssumeStop:
		return refused(Conflict, "the event may be a push, a close or a cancel, and is all that holds job %d back: cancel that job first", job.ID)
	case e.Kind == EventComment:
		tx.replyTo(e, Reason{Cause: CauseCancelled, Text: op.User})
	case e.Kind == EventLockGranted:
		tx.consume(e)
		job, losesLock := tx.newJob(e), len(tx.granted(e.Pull)) > 0
		tx.releaseGrants(job)
		if op.Notice != "" && losesLock {
			job.Refusal = Reason{Cause: CauseError, Text: op.Notice}
			tx.finishAndComment(job)
		}
	default:
		tx.consume(e)
		tx.stopWaitingForLocks(e.Pull)
	}
	if op.AssumeStop {
		tx.assumeStop(e)
	}
	return Result{}
}

// DropFromOutbox gives up on a comment, a status or an outbox task, as if it had failed
// for good. Exactly one of the three is set.
type DropFromOutbox struct {
	Pull    PullID     `json:"pull"`
	Message MessageID  `json:"message,omitempty"`
	Task    TaskID     `json:"errand,omitempty"`
	Status  *StatusRef `json:"status,omitempty"`
	User    string     `json:"user"`
}

func (DropFromOutbox) name() string { return "drop_owed" }

func (op DropFromOutbox) apply(tx *txn) Result {
	why := "dropped by " + op.User
	switch {
	case op.Message != 0:
		return MessageRefused{MessageRef: MessageRef{op.Pull, op.Message}, Error: why}.apply(tx)
	case op.Status != nil:
		s, _ := tx.Status(*op.Status)
		return StatusSent{StatusRef: *op.Status, Revision: s.Revision, Error: why}.apply(tx)
	}
	return TaskDone{Pull: op.Pull, ID: op.Task, Error: why}.apply(tx)
}

// DropDeadLetter deletes a dead letter.
type DropDeadLetter struct {
	ID uint64 `json:"id"`
}

func (DropDeadLetter) name() string { return "drop_aside" }

func (op DropDeadLetter) apply(tx *txn) Result {
	if _, ok := tx.DeadLetter(op.ID); !ok {
		return refused(NotFound, "there is no dead letter %d", op.ID)
	}
	tx.dropDeadLetter(idKey(op.ID))
	return Result{}
}

// RetryDeadLetter puts a dead letter back in the queue or the outbox.
type RetryDeadLetter struct {
	ID uint64 `json:"id"`
}

func (RetryDeadLetter) name() string { return "retry_aside" }

func (op RetryDeadLetter) apply(tx *txn) Result {
	letter, ok := tx.DeadLetter(op.ID)
	switch {
	case !ok:
		return refused(NotFound, "there is no dead letter %d", op.ID)
	case letter.Event != nil && letter.Event.Kind == EventComment && letter.Event.Request.Verb != VerbPlan:
		return refused(Conflict, "its author was told that the %s was not done, so they have to repeat it", letter.Event.Request.Verb)
	case letter.Event != nil:
		tx.enqueue(letter.Event.Event)
	case letter.Message != nil:
		if _, kept := tx.Job(letter.Message.Job); !kept {
			return refused(Conflict, "job %d, which the comment is about, is no longer on record", letter.Message.Job)
		}
		tx.putMessage(*letter.Message)
	case letter.Status != nil:
		// A status is forgotten an hour after it was sent or refused. After that, there is no way
		// to know whether a newer value has followed it.
		newest, known := tx.Status(letter.Status.StatusRef)
		if !known {
			return refused(Conflict, "the status may be out of date by now: repeat the command that set it")
		}
		tx.setStatus(newest)
	default:
		tx.addTask(Job{Pull: letter.Pull, State: letter.Task.State, User: letter.Task.User}, *letter.Task)
	}
	tx.dropDeadLetter(idKey(op.ID))
	return Result{}
}
