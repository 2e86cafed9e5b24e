package fsm

import (
	"cmp"
	"slices"
	"time"
)

// The API can plan and apply a git ref that has no pull request. A stand-in pull request,
// called the ref's owner, then holds the locks and plans. Its number is the negated id of
// its plan job, and its state is fixed at the start. The forge is never asked about it,
// and gets no comment or status for it. It never waits for a lock. As soon as it is done
// it closes, which releases its locks.

var refOps = []opDecoder{decoder[PlanRef], decoder[ApplyRef], decoder[DiscardRef]}

// maxKeep is the longest that a ref's plan may hold its locks while it awaits an apply.
const maxKeep = 24 * time.Hour

// RefJob is the plan job of a ref's owner. Its id is the plan number that people see.
func (p PullID) RefJob() JobID { return JobID(-p.Number) }

// RefEnd is how a ref's owner closed.
type RefEnd string

// The ways in which it can close.
const (
	RefPlanned   RefEnd = "planned"
	RefApplied   RefEnd = "applied"
	RefFailed    RefEnd = "failed"
	RefDiscarded RefEnd = "discarded"
	RefExpired   RefEnd = "expired"
)

// AfterPlan is what follows a ref's plan if every project succeeds. The zero value frees the locks.
type AfterPlan struct {
	Apply bool `json:"apply,omitempty"`
	// Keep is how long the plan awaits an ApplyRef.
	Keep time.Duration `json:"keep,omitempty"`
	// Labels are those that a node needs for the apply.
	Labels Labels `json:"labels,omitempty"`
}

// RefState has the fields of a Pull that only a ref's owner uses.
type RefState struct {
	AfterPlan AfterPlan `json:"sequel,omitzero"`
	// KeptUntil is set once the plan awaits an ApplyRef.
	KeptUntil time.Time `json:"kept_until,omitzero"`
	Apply     JobID     `json:"apply,omitempty"`
	End       RefEnd    `json:"end,omitempty"`
	// FollowUps are the jobs that have followed Apply.
	FollowUps []JobID `json:"follow_ups,omitempty"`
}

// RefOwner returns the ref's owner whose plan job has that id.
func (v *View) RefOwner(id JobID) (Pull, bool) {
	job, _ := v.Job(id)
	if job.Pull.OnForge() || job.Pull.RefJob() != id {
		return Pull{}, false
	}
	return v.Pull(job.Pull)
}

// PlanRef plans a commit that has no pull request. Result.Job names the plan.
type PlanRef struct {
	Repo Repo `json:"repo"`
	// State has no Base unless the commit is to be compared with one.
	State     PullState  `json:"state"`
	Selectors []Selector `json:"selectors,omitempty"`
	Args      []string   `json:"args,omitempty"`
	Labels    Labels     `json:"labels,omitempty"`
	AfterPlan AfterPlan  `json:"sequel,omitzero"`
	User      string     `json:"user"`
	// Track is that of JobOptions.
	Track bool `json:"track,omitempty" format:"2"`
}

func (PlanRef) name() string { return "plan_ref" }

func (op PlanRef) apply(tx *txn) Result {
	switch {
	case op.State.Head == "" || op.Repo.Name == "" || len(op.Repo.String()) > 2048:
		return refused(Invalid, "a plan needs a repository and a commit")
	case op.AfterPlan.Keep < 0 || op.AfterPlan.Keep > maxKeep:
		return refused(Invalid, "a plan can be kept for at most %.0f hours", maxKeep.Hours())
	case op.AfterPlan.Apply && tx.applyLocked().IsSet():
		return tx.refuseApplyLocked()
	}
	id := tx.nextStandIn(op.Repo)
	op.State.Open, op.State.Author = true, op.User
	tx.putPull(Pull{ID: id, State: op.State, Ref: RefState{AfterPlan: op.AfterPlan}})
	job := tx.newRefJob(id, Request{Verb: VerbPlan, Args: op.Args}, op.User, op.Labels)
	job.Selectors, job.Track = op.Selectors, op.Track
	tx.audit(job.auditEntry(op.State.HeadBranch))
	tx.beginPlan(job)
	return Result{Job: job.ID}
}

// nextStandIn names the stand-in pull request whose first job will be the next.
func (tx *txn) nextStandIn(repo Repo) PullID {
	return PullID{Repo: repo, Number: -int64(lastJob.value(&tx.View) + 1)}
}

func (tx *txn) refuseApplyLocked() Result {
	lock, _ := tx.ApplyLock()
	return refused(Conflict, "%s has set the global apply lock: %q", lock.User, lock.Reason)
}

func (tx *txn) newRefJob(id PullID, r Request, user string, labels Labels) Job {
	job := tx.newJob(QueuedEvent{Event: Event{Kind: EventOperator, Pull: id, User: user, Request: r}})
	job.JobOptions = JobOptions{KeepOpen: true, Labels: labels}
	return job
}

// ApplyRef applies a plan that was kept, all of it and once.
type ApplyRef struct {
	Plan JobID `json:"plan"`
	// Base is the present tip of the branch that the plan was compared with, if any.
	Base Commit `json:"base,omitempty"`
	User string `json:"user"`
}

func (ApplyRef) name() string { return "apply_ref" }

func (op ApplyRef) apply(tx *txn) Result {
	pull, ok := tx.RefOwner(op.Plan)
	switch ref := pull.Ref; {
	case !ok:
		return refused(NotFound, "there is no plan %d", op.Plan)
	case ref.Apply != 0:
		return refused(Conflict, "plan %d has been used, by job %d, and a plan is applied only once", op.Plan, ref.Apply)
	case ref.End == RefPlanned:
		return refused(Conflict, "plan %d was not kept: plan again", op.Plan)
	case ref.End != "":
		return refused(Conflict, "plan %d ended as %s: plan again", op.Plan, ref.End)
	case pull.Job != 0:
		return refused(Conflict, "plan %d is still being made", op.Plan)
	case tx.now.After(ref.KeptUntil):
		return refused(Conflict, "plan %d has expired: plan again", op.Plan)
	case tx.applyLocked().IsSet():
		return tx.refuseApplyLocked()
	}
	if op.Base != "" {
		pull.State.Base = op.Base
	}
	tx.applyRef(pull, op.User)
	return Result{}
}

func (tx *txn) applyRef(pull Pull, user string) {
	job := tx.newRefJob(pull.ID, Request{Verb: VerbApply}, user, pull.Ref.AfterPlan.Labels)
	job.State, pull.Ref.Apply = pull.State, job.ID
	if first, _ := tx.Job(pull.ID.RefJob()); first.Track {
		job.Track, job.LabelsFor = true, map[Verb]Labels{VerbPlan: first.Labels, VerbApply: job.Labels}
	}
	tx.putPull(pull)
	job.Refusal = tx.applyLocked()
	for _, ws := range tx.WorkspacesOf(pull.ID) {
		if why := tx.whyNotSelect(job, ws); why.IsSet() && why.Cause != CauseAwaitsDependency {
			job.Skipped = append(job.Skipped, Skip{ws.Project, why})
		}
	}
	if job.Refusal.IsSet() || len(job.Skipped) > 0 {
		tx.finishJob(job)
		tx.closeRef(pull.ID, RefFailed)
		return
	}
	tx.beginApply(job)
}

// refuseAllIfAny refuses every target if one is refused. A ref's plan can be applied only
// once, so projects that were left out could not be applied later.
func refuseAllIfAny(targets []Target) {
	if !slices.ContainsFunc(targets, func(t Target) bool { return t.Refusal.IsSet() }) {
		return
	}
	for i, t := range targets {
		if !t.Refusal.IsSet() {
			targets[i].Refusal = Reason{Cause: CauseIncomplete}
		}
	}
}

// DiscardRef gives up a plan that is kept or being made, and frees its locks.
type DiscardRef struct {
	Plan JobID `json:"plan"`
}

func (DiscardRef) name() string { return "discard_ref" }

func (op DiscardRef) apply(tx *txn) Result {
	switch pull, ok := tx.RefOwner(op.Plan); {
	case !ok:
		return refused(NotFound, "there is no plan %d", op.Plan)
	case pull.Ref.End != "":
		return refused(Conflict, "plan %d has already ended as %s", op.Plan, pull.Ref.End)
	case pull.Ref.Apply != 0:
		return refused(Conflict, "plan %d is being applied: wait for job %d, or cancel it", op.Plan, pull.Ref.Apply)
	default:
		tx.closeRef(pull.ID, RefDiscarded)
	}
	return Result{}
}

// afterRefJob does what comes after a job of a ref has finished.
func (tx *txn) afterRefJob(job Job, all []Run) {
	job, _ = tx.Job(job.ID) // as it was finished
	pull, _ := tx.Pull(job.Pull)
	failed := job.Stopped.IsSet() || len(job.Skipped) > 0 || slices.ContainsFunc(all, func(r Run) bool {
		return r.Kind != RunPostHooks && r.State != RunSucceeded && r.Reason.Cause != CauseAwaitsDependency || blockingPolicy(r.Verdicts) != ""
	})
	switch afterPlan := pull.Ref.AfterPlan; {
	case !pull.State.Open:
	case failed:
		tx.closeRef(pull.ID, RefFailed)
	case pull.Ref.Apply != 0 && job.Track && slices.ContainsFunc(tx.layersOf(job), func(ws Workspace) bool { return ws.State != WorkspaceApplied && (ws.Plan == nil || !ws.Plan.NoChanges) }):
		for _, ws := range tx.layersOf(job) {
			if ws.awaitsApply() {
				job.Skipped = append(job.Skipped, Skip{ws.Project, cmp.Or(ws.whyAwaiting(), Reason{Cause: CauseChangesDiffer})})
			}
		}
		tx.putJob(job)
		tx.closeRef(pull.ID, RefFailed)
	case pull.Ref.Apply != 0:
		tx.closeRef(pull.ID, RefApplied)
	case len(tx.WorkspacesOf(pull.ID)) == 0 || !afterPlan.Apply && afterPlan.Keep == 0:
		tx.closeRef(pull.ID, RefPlanned)
	case afterPlan.Apply:
		tx.applyRef(pull, job.User)
	default:
		pull.Ref.KeptUntil = tx.now.Add(afterPlan.Keep)
		tx.putPull(pull)
		tx.expireAfter(afterPlan.Keep, pulls.name, pullKey(pull.ID))
	}
}

func (tx *txn) closeRef(id PullID, end RefEnd) {
	pull, _ := tx.Pull(id)
	pull.Ref.End = end
	tx.putPull(pull)
	pull.State.Open = false
	tx.updatePull(id, pull.State)
}
