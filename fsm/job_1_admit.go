package fsm

import (
	"slices"
	"time"
)

// Step 1 of a job: the leader admits a queued event, which becomes a job.

// Admissible lists, in order, at most limit events of a pull request that
// Admit would act on: those not yet examined, and those whose turn has come.
func (v *View) Admissible(id PullID, limit int) (events []QueuedEvent) {
	for _, e := range queue.scan(v, pullKey(id), nil) {
		if !e.Examined || v.isNext(e) {
			if events = append(events, e); len(events) == limit {
				break
			}
		}
	}
	return events
}

// isNext reports whether e's turn has come: no job and no other event of its pull request comes before it.
func (v *View) isNext(e QueuedEvent) bool {
	// The comments apply, approve_policies and resolve are valid only for what their author could
	// see, which is found by comparing comment ids. So they wait until each of Atoll's
	// own comments has been posted and its id recorded.
	_, unposted := v.NextMessage(e.Pull)
	if e.Request.Verb == VerbResolve {
		return !unposted
	}
	if first, _ := queue.first(v, pullKey(e.Pull), nil); first.ID != e.ID {
		return false
	}
	pull, _ := v.Pull(e.Pull)
	return pull.Job == 0 && (!unposted || e.Request.Verb != VerbApply && e.Request.Verb != VerbApprove)
}

// Admit acts on a queued event, with the pull request's state as the leader has
// just read it from the forge. A new head, a close, a cancel and a plain reply
// take effect at once. Any other event becomes a job if its turn has come.
// Otherwise it is marked as examined, and is admitted again later.
type Admit struct {
	leaderOnly
	Pull  PullID  `json:"pull"`
	Event EventID `json:"event"`
	// State was read after the event was queued. An EventDenied has none.
	State PullState `json:"state,omitzero"`
	// Skew is how far the forge's clock is ahead of the leader's.
	Skew time.Duration `json:"skew,omitempty"`
	// Refusal is the leader's reason to refuse the command, if it has one.
	Refusal Reason `json:"refusal,omitzero"`
	// Ignore drops the event without an answer. State is recorded all the same.
	Ignore  bool       `json:"ignore,omitempty"`
	Options JobOptions `json:"manner,omitzero"`
	// Retargeted is set if the base branch has changed. If the head has not, its statuses are about the old base.
	Retargeted bool `json:"retargeted,omitempty" format:"2"`
	// Merge is set if the pull request is merged. MergeOptions are for any job that the merge begins.
	Merge        *MergeFacts `json:"merge,omitempty" format:"2"`
	MergeOptions JobOptions  `json:"merge_options,omitzero" format:"2"`
	// Queue is set if the pull request is in a merge queue. Dequeued is why it last left one.
	Queue    *QueuePlace `json:"queue,omitempty" format:"2"`
	Dequeued string      `json:"dequeued,omitempty" format:"2"`
}

func (Admit) name() string { return "admit" }

func (op Admit) apply(tx *txn) Result {
	e, ok := queue.get(&tx.View, pullKey(op.Pull).num(uint64(op.Event)))
	if !ok {
		return refused(NotFound, "event %d is not in the queue", op.Event)
	}
	if e.Kind == EventDenied {
		tx.replyTo(e, Reason{Cause: CauseNotAllowlisted})
		return Result{}
	}
	if op.State.Open && op.State.Head == "" {
		return refused(Invalid, "an open pull request needs a head")
	}
	tx.noteRepo(e, op.Skew)
	if old, _ := tx.Pull(op.Pull); op.Retargeted && old.State.Head == op.State.Head && old.State.BaseBranch != op.State.BaseBranch {
		tx.withdrawStatuses(old)
		old.Discovered = ""
		tx.putPull(old)
	}
	tx.noteMerge(op)
	pull := tx.updatePull(op.Pull, op.State)
	tx.noteQueuePlace(op)

	refusal := e.Request.Refusal
	if op.Refusal.IsSet() {
		refusal = op.Refusal
	}
	if tx.predatesRecovery(e, op.Skew) && (!refusal.IsSet() || refusal.Cause == CauseArrivedLate) {
		refusal = Reason{Cause: CauseRecovered}
	}
	switch {
	case op.Ignore && e.Kind != EventLockGranted:
		tx.consume(e)
		tx.stopWaitingForLocks(e.Pull)
		if e.Kind == EventPullChanged && op.Refusal.IsSet() && pull.State.Open {
			pull.Autoplanned = true // otherwise catch-up would plan this push, as if the pull request's author had made it
			tx.putPull(pull)
		}
	case e.Kind == EventPullChanged && (!pull.State.Open || pull.Autoplanned || tx.hasEarlierEvent(e)):
		tx.consume(e)
	case e.Kind == EventComment && (refusal.IsSet() || e.Request.Verb == VerbHelp):
		tx.replyTo(e, refusal)
	case e.Request.Verb == VerbCancel:
		tx.cancel(e)
	case e.Request.Verb == VerbResolve && tx.isNext(e):
		tx.consume(e)
		job := tx.newJob(e)
		job.JobOptions = op.Options
		tx.resolveGuards(job)
	case tx.isNext(e):
		tx.consume(e)
		tx.createJob(e, pull, refusal, op.Options)
	default:
		e.Examined = true
		queue.put(tx, e.key(), e)
		unexamined.delete(tx, idKey(e.ID))
		tx.wakeTasks(e.Pull)
	}
	return Result{}
}

// hasEarlierEvent reports whether an earlier event of e's kind is waiting. That
// one reads the forge again when its turn comes, and so covers e.
func (tx *txn) hasEarlierEvent(e QueuedEvent) bool {
	for _, other := range queue.scan(&tx.View, pullKey(e.Pull), nil) {
		if other.Kind == e.Kind {
			return other.ID < e.ID
		}
	}
	return false
}

// replyTo consumes an event with an answer and no work.
func (tx *txn) replyTo(e QueuedEvent, refusal Reason) {
	tx.consume(e)
	job := tx.newJob(e)
	job.Refusal = refusal
	tx.finishAndComment(job)
}

// createJob makes the job for an event whose turn has come, and begins it unless it is refused.
func (tx *txn) createJob(e QueuedEvent, pull Pull, refusal Reason, options JobOptions) {
	var granted []Project
	switch e.Kind {
	case EventPullChanged:
		pull.Autoplanned = true
		tx.putPull(pull)
	case EventLockGranted:
		if granted = tx.granted(pull.ID); len(granted) == 0 {
			return
		}
	}
	if !refusal.IsSet() {
		pull = tx.followBranch(pull, e, granted)
	}
	job := tx.newJob(e)
	job.Projects, job.Refusal, job.JobOptions = granted, refusal, options
	if job.Refusal = tx.firstFailedCheck(atAdmission, checkInput{job: job, pull: pull}); job.Refusal.IsSet() {
		if e.Kind == EventLockGranted {
			tx.releaseGrants(job)
		}
		tx.finishAndComment(job)
		return
	}
	switch job.Verb {
	case VerbPlan:
		tx.beginPlan(job)
	case VerbApply:
		tx.beginApply(job)
	case VerbImport, VerbState, VerbVersion, VerbForceUnlock:
		tx.beginDiscovery(job)
	case VerbApprove:
		tx.approve(job)
	case VerbUnlock:
		tx.unlock(job)
	default:
		job.Refusal = Reason{Cause: CauseUsage, Text: "unknown command " + string(job.Verb)}
		tx.finishAndComment(job)
	}
}

// beginPlan begins a plan job. Its locks are taken later, when its projects are known.
func (tx *txn) beginPlan(job Job) {
	tx.beginDiscovery(job)
	if !job.waitsForProjects() {
		tx.setStatus(job.status(StagePlan, StatusPending))
	}
	for _, p := range job.Projects {
		ws, _ := tx.Workspace(job.Pull, p)
		ws.State = WorkspacePlanning
		tx.putWorkspace(ws)
	}
}

// beginApply binds an apply job to its plans, and begins it unless it has none.
func (tx *txn) beginApply(job Job) {
	workspaces := slices.DeleteFunc(tx.WorkspacesOf(job.Pull), func(ws Workspace) bool { return !job.selects(ws.Project) })
	if len(workspaces) == 0 && job.QuietIfEmpty {
		tx.finishJob(job)
		return
	}
	job = selectPlans(job, workspaces, func(ws Workspace) Reason { return tx.whyNotSelect(job, ws) })
	if len(job.Projects) == 0 || job.Refusal.IsSet() {
		job.Projects = nil
		tx.finishAndComment(job)
		return
	}
	tx.beginDiscovery(job)
	tx.setApplyStatus(job.status(StageApply, StatusPending))
}

// selectPlans sorts the workspaces that an apply names into those that it applies and those that it
// skips. An apply that names no project is refused as a whole while some project lacks a plan.
func selectPlans(job Job, workspaces []Workspace, whyNot func(Workspace) Reason) Job {
	incomplete := false
	for _, ws := range workspaces {
		if why := whyNot(ws); why.IsSet() {
			if why.Cause == CauseAwaitsDependency {
				job.Rest.Projects = append(job.Rest.Projects, ws.Project)
			}
			job.Skipped = append(job.Skipped, Skip{ws.Project, why})
			incomplete = incomplete || ws.isFor(job.State) && slices.Contains([]Cause{CauseNoPlan, CauseLocked, CauseMaybeApplied, CausePlanLost}, why.Cause)
		} else {
			job.Projects = append(job.Projects, ws.Project)
		}
	}
	switch n := len(job.Projects) + len(job.Skipped); {
	case n == 0:
		job.Refusal = Reason{Cause: CauseNoPlan}
	case n > 1 && !job.Selector.All() && !job.IsMatched():
		job.Refusal, job.Skipped = Reason{Cause: CauseAmbiguous}, nil
	case len(job.Projects) > 0 && incomplete && job.Selector.All():
		job.Refusal = Reason{Cause: CauseIncomplete}
	}
	return job
}
