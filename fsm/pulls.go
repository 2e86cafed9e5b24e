package fsm

import (
	"slices"
	"time"
)

// Pull is what the cluster knows of a pull request.
type Pull struct {
	ID    PullID    `json:"id"`
	State PullState `json:"state"`
	// Autoplanned is set once this head and base branch have had their
	// autoplan. A change of either clears it, and so does a close.
	Autoplanned bool `json:"autoplanned,omitempty"`
	// Job is the one unfinished job, or 0.
	Job JobID `json:"job,omitempty"`
	// HasApplyStatus is set once the head has a combined apply status, which
	// from then on has to be kept up to date.
	HasApplyStatus bool `json:"apply_reported,omitempty"`
	// LastCommand is the latest plan or apply comment to have become a job, and LastStop the
	// latest cancel or unlock. Catch-up and the nodes' spools can deliver comments out of
	// order. These two ids let a comment be refused if a later one of the opposite sort has
	// already been handled.
	LastCommand CommentID `json:"requested,omitempty"`
	LastStop    CommentID `json:"withdrawn,omitempty"`
	Closed      time.Time `json:"closed,omitzero"`
	// Ref is set for SubjectRef.
	Ref RefState `json:"ref,omitzero"`
	// About is set for a subject that format 1 lacks. Use Subject.
	About Subject `json:"about,omitempty"`
	// Discovered is the head whose projects AffectedBy lists.
	Discovered Commit      `json:"discovered,omitempty"`
	Merge      *MergedPull `json:"merge,omitempty"`
}

var pulls = newTable[Pull]("pulls")

// Pull returns a pull request's record.
func (v *View) Pull(id PullID) (Pull, bool) { return pulls.get(v, pullKey(id)) }

// Pulls lists a repository's open and recently closed pull requests.
func (v *View) Pulls(r Repo) []Pull { return pulls.list(v, key{}.repo(r)) }

// takesCommands reports whether it can be planned and applied.
func (p Pull) takesCommands() bool { return p.State.Open || p.About == SubjectMerged }

func (tx *txn) putPull(p Pull) { pulls.put(tx, pullKey(p.ID), p) }

// updatePull brings a pull request's record up to date. A new head, a new base
// branch and a close each invalidate its plans and stop its job.
func (tx *txn) updatePull(id PullID, state PullState) Pull {
	pull, known := tx.Pull(id)
	state = pull.withPlannedHead(state)
	var why Reason
	switch {
	case !state.Open && (pull.State.Open || !known):
		why = Reason{Cause: CauseClosed}
		pull.Closed = tx.now
		tx.expireAfter(pullRetention, pulls.name, pullKey(id))
	case state.Open && known && !pull.State.SameChange(state):
		why = Reason{Cause: CauseSuperseded, Commit: state.Head}
	}
	pull.HasApplyStatus = pull.HasApplyStatus && pull.State.Head == state.Head
	pull.Autoplanned = pull.Autoplanned && !why.IsSet()
	pull.ID, pull.State = id, state
	tx.putPull(pull)
	if !why.IsSet() {
		return pull
	}
	tx.invalidatePlans(id)
	tx.dropMerges(id)
	if pull.Job != 0 {
		tx.stopJob(pull.Job, why)
	} else {
		tx.cleanUpPull(id, why.Cause)
	}
	pull, _ = tx.Pull(id)
	return pull
}

// cleanUpPull clears up after a new head or a close, once no job is running.
func (tx *txn) cleanUpPull(id PullID, cause Cause) {
	tx.failPending(id, cause)
	switch pull, _ := tx.Pull(id); {
	case pull.State.Open:
	case pull.Merge != nil:
		tx.afterMerge(pull)
	default:
		tx.closeAndTell(id, Job{Unmerged: tx.trackClose(pull)})
	}
}

// unlock releases a pull request's locks, ends its waits for others, and discards its plans.
func (tx *txn) unlock(job Job) {
	tx.dropMerges(job.Pull)
	if !job.Selector.All() {
		tx.unlockSome(job)
		return
	}
	job.Projects, job.Skipped = tx.releaseAll(job.Pull), tx.guarded(job.Pull)
	tx.failPending(job.Pull, CauseUnlocked)
	tx.finishAndComment(job)
}

// unlockSome leaves the other projects' locks and plans as they are.
func (tx *txn) unlockSome(job Job) {
	if job.Trigger == EventComment {
		job.GivenUp = tx.giveUp(job)
	}
	owner := Owner{Pull: job.Pull}
	for _, c := range tx.claimsOf(owner) {
		if job.selects(c.Wants.Project) {
			tx.release(owner, c.Wants)
			job.Projects = append(job.Projects, c.Wants.Project)
		}
	}
	for _, ws := range tx.WorkspacesOf(job.Pull) {
		if !job.selects(ws.Project) {
			continue
		}
		if ws.Plan != nil && !slices.Contains(job.Projects, ws.Project) {
			job.Projects = append(job.Projects, ws.Project)
		}
		switch ws.State {
		case WorkspacePlanned, WorkspaceAwaiting:
			tx.discardPlan(ws)
			tx.failPendingAwaiting(job, ws)
		case WorkspaceWaiting, WorkspaceBehind:
			tx.failPlan(job, ws)
			tx.setPlanStatuses(job)
		case WorkspaceOutdated:
			if ws.Former != nil {
				ws.Former = nil
				tx.putWorkspace(ws)
			}
		}
	}
	job.Skipped = slices.DeleteFunc(tx.guarded(job.Pull), func(s Skip) bool { return !job.selects(s.Project) })
	tx.refreshApplyStatus(job)
	tx.finishAndComment(job)
	if job.Subject() == SubjectMerged {
		tx.afterMergedJob(job)
	}
}

func (tx *txn) failPendingAwaiting(job Job, ws Workspace) {
	if ws.State == WorkspaceAwaiting {
		tx.failPendingProject(job, ws.Project)
	}
}

func (tx *txn) discardPlan(ws Workspace) {
	ws.State, ws.Reviewed = WorkspaceDiscarded, nil
	tx.putWorkspace(ws)
}

// releaseAll removes a pull request's workspaces and claims, and returns the
// projects that it had claimed or planned. Guards stay.
func (tx *txn) releaseAll(id PullID) (freed []Project) {
	for _, ws := range tx.WorkspacesOf(id) {
		tx.deleteWorkspace(ws)
		if _, claimed := tx.lockFor(Owner{Pull: id}, ws.resource()); !claimed && ws.Plan != nil {
			freed = append(freed, ws.Project)
		}
	}
	owner := Owner{Pull: id}
	all := tx.claimsOf(owner)
	// Stop waiting for locks before releasing any. Otherwise the next holder could see a
	// deadlock with this pull request, which is about to release everything.
	for _, c := range all {
		if !tx.holds(owner, c.Wants) {
			tx.release(owner, c.Wants)
		}
	}
	for _, c := range all {
		tx.release(owner, c.Wants)
		freed = append(freed, c.Wants.Project)
	}
	return freed
}

func (tx *txn) expirePull(k key) {
	pull, ok := pulls.get(&tx.View, k)
	switch {
	case !pull.ID.OnForge() && pull.State.Open && pull.Job == 0:
		tx.closeRef(pull.ID, RefExpired)
	case !ok || pull.State.Open || tx.now.Sub(pull.Closed) < pullRetention:
	case pull.Job != 0:
		tx.expireAfter(pullRetention, pulls.name, k)
	default:
		if pull.Merge != nil {
			tx.releaseAll(pull.ID)
			tx.failPending(pull.ID, CauseClosed)
		}
		tx.replaceAffected(pull.ID, "", nil)
		queuedPulls.delete(tx, k)
		pulls.delete(tx, k)
	}
}
