package fsm

import "time"

// Stage is the part of a status's context that follows the prefix.
type Stage string

// The stages.
const (
	StagePlan        Stage = "plan"
	StageApply       Stage = "apply"
	StagePolicyCheck Stage = "policy_check"
	StagePreHook     Stage = "pre_workflow_hook"
	StagePostHook    Stage = "post_workflow_hook"
)

// StatusState is the state of a commit status.
type StatusState string

// The states of a status.
const (
	StatusPending StatusState = "pending"
	StatusSuccess StatusState = "success"
	StatusFailure StatusState = "failure"
)

// StatusRef names a commit status.
type StatusRef struct {
	Pull   PullID `json:"pull"`
	Commit Commit `json:"commit"`
	Stage  Stage  `json:"stage"`
	// Project is zero for a combined status.
	Project Project `json:"project,omitzero"`
	// Hook is the description of a hook, in the stages that have them.
	Hook string `json:"hook,omitempty"`
}

func (r StatusRef) key() key {
	return pullKey(r.Pull).project(r.Project).str(string(r.Commit)).str(string(r.Stage)).str(r.Hook)
}

// Status is the value that a commit status should have. A newer value
// replaces one that has not been sent.
type Status struct {
	StatusRef
	State StatusState `json:"state"`
	// Counts is set on a combined status that sums up projects.
	Counts  *Counts `json:"tally,omitempty"`
	Run     RunID   `json:"run,omitempty"`
	Summary Summary `json:"summary,omitzero"`
	Reason  Reason  `json:"reason,omitzero"`
	// Text is a hook's own description of how it went.
	Text string `json:"text,omitempty"`
	// NotBefore delays sending a value, since a newer one may replace it by then and save a request.
	NotBefore time.Time `json:"not_before,omitzero"`
	Revision  uint64    `json:"revision"`
	Sent      time.Time `json:"sent,omitzero"`
}

// A status is in exactly one of these tables: due (in the outbox) or sent. A sent status
// is kept while it is pending, so that it can be given a final state. It is then kept for
// statusRetention, so that it can be sent again if a delayed request overwrites it with an
// older value.
var (
	dueStatuses  = newTable[Status]("due_statuses")
	sentStatuses = newTable[Status]("sent_statuses")
)

const lastRevision counter = "revision"

// DueStatuses lists a pull request's statuses in the outbox, combined ones first.
func (v *View) DueStatuses(id PullID) []Status { return dueStatuses.list(v, pullKey(id)) }

// Status returns the newest value of a status.
func (v *View) Status(r StatusRef) (Status, bool) {
	if s, ok := dueStatuses.get(v, r.key()); ok {
		return s, true
	}
	return sentStatuses.get(v, r.key())
}

func (tx *txn) setStatus(s Status) {
	if !s.Pull.OnForge() {
		return
	}
	if _, due := dueStatuses.get(&tx.View, s.key()); !due {
		sentStatuses.delete(tx, s.key())
		outboxDepth.add(tx, 1)
	}
	s.Revision, s.Sent = lastRevision.next(tx), time.Time{}
	dueStatuses.put(tx, s.key(), s)
	tx.changed(Change{Topic: TopicOutbox, Pull: s.Pull})
}

func (tx *txn) failIfPending(s Status, cause Cause) {
	if s.State == StatusPending {
		tx.setStatus(Status{StatusRef: s.StatusRef, State: StatusFailure, Run: s.Run, Reason: Reason{Cause: cause}})
	}
}

// failPending ends every pending status of a pull request.
func (tx *txn) failPending(id PullID, cause Cause) {
	for _, s := range append(tx.DueStatuses(id), sentStatuses.list(&tx.View, pullKey(id))...) {
		tx.failIfPending(s, cause)
	}
}

// withdrawStatuses fails the combined statuses of a pull request's head, since no plan may follow to replace them.
func (tx *txn) withdrawStatuses(pull Pull) {
	for _, stage := range []Stage{StagePlan, StageApply} {
		ref := StatusRef{Pull: pull.ID, Commit: pull.State.Head, Stage: stage}
		// A status that was sent long ago is no longer on record.
		if _, known := tx.Status(ref); known || pull.HasApplyStatus {
			tx.setStatus(Status{StatusRef: ref, State: StatusFailure, Reason: Reason{Cause: CauseSuperseded}})
		}
	}
}

// failPendingProject ends the status of a project that no longer awaits a plan.
func (tx *txn) failPendingProject(job Job, p Project) {
	s, _ := tx.Status(StatusRef{Pull: job.Pull, Commit: job.State.Head, Stage: StagePlan, Project: p})
	tx.failIfPending(s, CauseNoPlan)
}

func (tx *txn) expireStatus(k key) {
	if s, ok := sentStatuses.get(&tx.View, k); ok && s.State != StatusPending && tx.now.Sub(s.Sent) >= statusRetention {
		sentStatuses.delete(tx, k)
	}
}

// StatusSent records that the forge was given one revision of a status. Any
// node may propose it, and a deposed leader must: if the revision is not the
// newest, the forge may now show an old value, and the newest is queued again.
type StatusSent struct {
	StatusRef
	Revision uint64 `json:"revision"`
	// At is the status's time, by the forge's clock.
	At time.Time `json:"at,omitzero"`
	// Error is set if the forge refused for good.
	Error string `json:"error,omitempty"`
}

func (StatusSent) name() string { return "status_sent" }

func (op StatusSent) apply(tx *txn) Result {
	s, ok := tx.Status(op.StatusRef)
	switch {
	case !ok:
		return refused(NotFound, "there is no such status")
	case s.Revision != op.Revision:
		tx.setStatus(s)
	case s.Sent.IsZero():
		dueStatuses.delete(tx, s.key())
		outboxDepth.add(tx, -1)
		tx.wakeTasks(s.Pull)
		s.Sent = tx.now
		sentStatuses.put(tx, s.key(), s)
		tx.expireAfter(statusRetention, sentStatuses.name, s.key())
		if op.Error != "" {
			tx.putDeadLetter(DeadLetter{Pull: s.Pull, Error: op.Error, Status: &s})
		} else if ws, _ := tx.Workspace(s.Pull, s.Project); ws.Silent && s.Stage == StagePlan && ws.Plan != nil && ws.Plan.Run == s.Run && ws.Plan.ShownAt.IsZero() {
			ws.Plan.ShownAt = op.At
			tx.putWorkspace(ws)
			tx.changed(Change{Topic: TopicOutbox, Pull: s.Pull}) // its merge group may have waited for this
		}
	}
	return Result{}
}
