package fsm

import "time"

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

// isNext reports whether nothing comes before e on its pull request.
func (v *View) isNext(e QueuedEvent) bool {
	// A comment may be on the forge without its id being recorded yet. An apply, an
	// approval or a resolve can be compared with what was shown only when none is in doubt.
	_, owed := v.NextMessage(e.Pull)
	if e.Request.Verb == VerbResolve {
		return !owed
	}
	if first, _ := queue.first(v, pullKey(e.Pull), nil); first.ID != e.ID {
		return false
	}
	pull, _ := v.Pull(e.Pull)
	return pull.Job == 0 && (!owed || e.Request.Verb != VerbApply && e.Request.Verb != VerbApprove)
}

// Admit acts on a waiting event in the light of what the forge says now.
// A new head, a close, a cancel and a plain reply take effect at once. Anything
// else becomes a job if it is in turn, and is marked as examined if not.
type Admit struct {
	leaderOnly
	Pull  PullID  `json:"pull"`
	Event EventID `json:"event"`
	// State was read after the event was queued. An EventDenied has none.
	State PullState `json:"state,omitzero"`
	// Skew is the forge's clock less the leader's.
	Skew time.Duration `json:"skew,omitempty"`
	// Refusal is the leader's reason to say no, if it has one.
	Refusal Reason `json:"refusal,omitzero"`
	// Ignore drops the event without an answer, though the State still counts.
	Ignore  bool       `json:"ignore,omitempty"`
	Options JobOptions `json:"manner,omitzero"`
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
	pull := tx.updatePull(op.Pull, op.State)

	refusal := e.Request.Refusal
	if op.Refusal.Given() {
		refusal = op.Refusal
	}
	if tx.predatesRecovery(e, op.Skew) && (!refusal.Given() || refusal.Cause == CauseArrivedLate) {
		refusal = Reason{Cause: CauseRecovered}
	}
	switch {
	case op.Ignore && e.Kind != EventGrant:
		tx.consume(e)
		tx.leaveLines(e.Pull)
		if e.Kind == EventSync && op.Refusal.Given() && pull.State.Open {
			pull.Autoplanned = true // or catch-up would plan it, in its author's name
			tx.putPull(pull)
		}
	case e.Kind == EventSync && (!pull.State.Open || pull.Autoplanned || tx.hasEarlierEvent(e)):
		tx.consume(e)
	case e.Kind == EventComment && (refusal.Given() || e.Request.Verb == VerbHelp):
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

// createJob turns an event that is in turn into a job.
func (tx *txn) createJob(e QueuedEvent, pull Pull, refusal Reason, manner JobOptions) {
	var granted []Project
	switch e.Kind {
	case EventSync:
		pull.Autoplanned = true
		tx.putPull(pull)
	case EventGrant:
		if granted = tx.granted(pull.ID); len(granted) == 0 {
			return
		}
	}
	job := tx.newJob(e)
	job.Projects, job.Refusal, job.JobOptions = granted, refusal, manner
	if !pull.State.Open && job.Verb != VerbUnlock {
		job.Refusal = Reason{Cause: CauseClosed}
	}
	if e.Kind == EventComment && !job.Refusal.Given() && !tx.takeInOrder(pull, job) {
		job.Refusal = Reason{Cause: CauseOvertaken}
	}
	if !job.Refusal.Given() && job.Verb.RunKind().Mutates() {
		job.Refusal = tx.applyLocked()
	}
	if job.Refusal.Given() {
		if e.Kind == EventGrant {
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
	case VerbImport, VerbState, VerbVersion:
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

// takeInOrder records a comment that waits its turn, unless it is overtaken.
func (tx *txn) takeInOrder(pull Pull, job Job) bool {
	mine, theirs := &pull.Requested, pull.Withdrawn
	if job.Verb == VerbUnlock {
		mine, theirs = &pull.Withdrawn, pull.Requested
	}
	if job.Comment < theirs {
		return false
	}
	*mine = max(*mine, job.Comment)
	tx.putPull(pull)
	return true
}

// HasPendingEvents reports whether news that could stop a pull request's applies has
// arrived and not been looked at, as when the forge is down. None starts meanwhile.
func (v *View) HasPendingEvents(id PullID) bool {
	for _, e := range queue.scan(v, pullKey(id), nil) {
		if e.mayStopApplies() {
			return true
		}
	}
	return false
}

func (e QueuedEvent) mayStopApplies() bool {
	return !e.Examined && (e.Kind == EventSync || e.Request.Verb == VerbCancel)
}
