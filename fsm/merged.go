package fsm

import (
	"slices"
	"time"
)

// What happens when a pull request closes. After a merge it can still be planned and applied: its
// record then has a commit of the base branch as its head, so that jobs treat it like any other.

// MergeFacts is what the leader has found of a pull request that is merged.
type MergeFacts struct {
	// Commit is the base branch's head just after the merge, whichever method made it.
	Commit Commit `json:"commit"`
	// Head is the pull request's own. Its change is the difference between that and their merge base with Base.
	Head Commit `json:"head"`
	Base Commit `json:"base"`
	User string `json:"user,omitempty"`
	// At is by the forge's clock.
	At time.Time `json:"at,omitzero"`
	// New is set unless the merge is so old that the cluster may have dealt with it and forgotten.
	New bool `json:"new,omitempty"`
	// Apply makes the merge a command to apply. It is cleared when a person stops that command, or gives another.
	Apply bool `json:"apply,omitempty"`
}

// MergedPull is the part of a Pull that only a merged one has.
type MergedPull struct {
	MergeFacts
	// Options are for the job that the merge begins.
	Options JobOptions `json:"options,omitzero"`
	// Planned is the commit that its jobs plan. It is set once the jobs from before the merge have ended.
	// HeadRead is when that was the base branch's head, and is zero while it is the merge's own commit.
	Planned  Commit    `json:"planned,omitempty"`
	HeadRead time.Time `json:"head_read,omitzero"`
	// Listed is set once the projects of the merged code have been found, and recorded as applied or not.
	Listed bool `json:"listed,omitempty"`
}

// withPlannedHead returns what the forge says of a merged pull request, as its jobs are to see it.
func (p Pull) withPlannedHead(s PullState) PullState {
	if p.About == SubjectMerged {
		s.Head, s.HeadBranch, s.Fork, s.HeadRepo = p.Merge.Planned, s.BaseBranch, false, ""
	}
	return s
}

// clockSlack allows for a forge's clock counting whole seconds, and for the time that recording a comment takes.
const clockSlack = 3 * time.Second

// noteMerge records a merge that is seen for the first time, and what had been reviewed by then. The caller then closes the pull request.
func (tx *txn) noteMerge(op Admit) {
	pull, _ := tx.Pull(op.Pull)
	if op.Merge == nil || pull.Merge != nil {
		return
	}
	pull.ID, pull.State.Open, pull.Merge = op.Pull, true, &MergedPull{MergeFacts: *op.Merge, Options: op.MergeOptions}
	tx.putPull(pull)
	for _, ws := range tx.WorkspacesOf(op.Pull) {
		switch {
		case !ws.isFor(op.State):
			ws.Reviewed = nil
		case ws.Plan != nil:
			ws.Reviewed = tx.reviewOf(ws)
			shown := ws.Plan.Shown != 0 || !ws.Plan.ShownAt.IsZero()
			ws.Reviewed.Unreviewed = !shown || ws.Plan.MaybeApplied || ws.Updated.Add(op.Skew).After(op.Merge.At.Add(clockSlack))
		case ws.Reviewed != nil:
			ws.Reviewed.Done = false
		}
		tx.putWorkspace(ws)
	}
}

// afterMerge deals with a merged pull request once its last job from before the merge has ended.
func (tx *txn) afterMerge(pull Pull) {
	merge, discovered := pull.Merge, pull.Discovered == pull.Merge.Head
	var unapplied []Project
	if merge.New {
		unapplied = tx.trackMerge(pull, tx.progressOf(Job{Pull: pull.ID, State: pull.State}), discovered)
	}
	applies := merge.Apply && len(tx.AffectedBy(pull.ID)) > 0
	merge.Planned, merge.Listed = merge.Commit, !merge.New || discovered && !applies
	if tx.isOvertaken(pull) {
		merge.Planned, merge.HeadRead = pull.State.Base, pull.Closed
	}
	pull.About, pull.HasApplyStatus = SubjectMerged, false
	pull.State = pull.withPlannedHead(pull.State)
	tx.putPull(pull)

	if merge.Listed {
		tx.closeAndTell(pull.ID, Job{Unapplied: unapplied})
		return
	}
	job := tx.newJob(QueuedEvent{Event: Event{Kind: EventMerged, Pull: pull.ID, User: merge.User, Request: Request{Verb: VerbPlan}}})
	if job.JobOptions, job.ListOnly = merge.Options, !merge.Apply; job.ListOnly {
		tx.beginDiscovery(job)
	} else {
		tx.beginPlan(job)
	}
}

// isOvertaken reports whether a later merge has been applied to one of the pull request's projects.
// Applying its own commit would then take that back.
func (v *View) isOvertaken(pull Pull) bool {
	return slices.ContainsFunc(v.AffectedBy(pull.ID), func(a Affected) bool {
		r, _ := v.ProjectRecord(pull.ID.Repo, a.Project)
		return r.Synced.Merged.After(pull.Merge.At)
	})
}

// endMergeCommand keeps a merge from applying anything more, such as a project whose lock it still waits for.
func (tx *txn) endMergeCommand(id PullID) {
	if pull, _ := tx.Pull(id); pull.Merge != nil && pull.Merge.Apply {
		pull.Merge.Apply = false
		tx.putPull(pull)
	}
}

func (p Pull) mergeEvent() ProjectEvent {
	return ProjectEvent{Action: ProjectMerged, Pull: p.ID.Number, Commit: p.Merge.Commit, User: p.Merge.User, Time: p.Closed, Merged: p.Merge.At}
}

// trackMerge records a merge in its projects, and lists those that it leaves unapplied.
// Unless the list is known to be that of the merged head, it records only those that are done.
func (tx *txn) trackMerge(pull Pull, projects []progress, complete bool) (unapplied []Project) {
	merged := pull.mergeEvent()
	for _, p := range projects {
		r, _ := tx.ProjectRecord(pull.ID.Repo, p.project)
		done := p.done() && p.GivenUpBy == "" && p.DeletedFrom == "" && !r.hasChangedSince(*p.ws)
		switch {
		case p.DeletedFrom != "" && p.done():
			tx.forgetProject(pull.ID.Repo, p.project)
		case !done && (!complete || p.Project != p.project): // or it was only planned with -d
		default:
			tx.updateProject(pull.ID.Repo, p.project, func(r *ProjectRecord) {
				if !slices.ContainsFunc(r.History, func(e ProjectEvent) bool { return e.Action == ProjectMerged && e.Pull == merged.Pull }) {
					r.remember(merged)
				}
				if r.Branch, r.Changed = pull.State.BaseBranch, tx.now; r.Unmerged != nil && r.Unmerged.Pull == merged.Pull {
					r.Unmerged = nil
				}
				synced := r.Synced
				if synced.Read.After(tx.now) { // it is by an earlier leader's faster clock, and says nothing of this merge
					synced.Read = time.Time{}
				}
				switch {
				case !done && !synced.has(merged):
					unapplied = append(unapplied, p.project)
					r.addUnapplied(merged)
				case done && p.ws.State != WorkspaceApplied && (r.Checked == nil || r.Checked.Time.Before(p.ws.Reviewed.Made)):
					r.Unmerged = nil
					r.matches(Horizon{Read: p.ws.Reviewed.Made})
				}
			})
		}
	}
	return unapplied
}

// hasChangedSince reports whether another pull request has been at the project since a merged one was done with it.
func (r ProjectRecord) hasChangedSince(done Workspace) bool {
	if done.State == WorkspaceApplied {
		return r.Applied != nil && r.Applied.Pull != done.Pull.Number
	}
	return r.Changed.After(done.Reviewed.Made)
}

// trackDependent lists a project as unapplied, because a merged pull request has changed what it depends on.
func (tx *txn) trackDependent(job Job, p Project) {
	if pull, _ := tx.Pull(job.Pull); job.Subject() == SubjectMerged {
		merge := pull.mergeEvent()
		merge.Time, merge.Merged = tx.now, time.Time{} // only a plan that is made from now on can settle it
		tx.updateProject(job.Pull.Repo, p, func(r *ProjectRecord) { r.Changed = tx.now; r.addUnapplied(merge) })
	}
}

// closeAndTell releases all that a closed pull request holds, and says so if there is anything to say.
func (tx *txn) closeAndTell(id PullID, news Job) {
	freed := tx.releaseAll(id)
	if len(freed)+len(news.Unapplied)+len(news.Unmerged) == 0 || !id.OnForge() {
		return
	}
	job := tx.newJob(QueuedEvent{Event: Event{Kind: EventPullChanged, Pull: id, Request: Request{Verb: VerbClose}}})
	job.Projects, job.Skipped, job.Unapplied, job.Unmerged = freed, tx.guarded(id), news.Unapplied, news.Unmerged
	tx.finishAndComment(job)
}

// trackClose lists the projects that a pull request has applied, now that it has closed without a merge.
func (tx *txn) trackClose(pull Pull) (unmerged []Project) {
	for _, a := range tx.AffectedBy(pull.ID) {
		if r, _ := tx.ProjectRecord(pull.ID.Repo, a.Project); r.Unmerged != nil && r.Unmerged.Pull == pull.ID.Number && !pull.State.Merged {
			unmerged = append(unmerged, a.Project)
			tx.updateProject(pull.ID.Repo, a.Project, func(r *ProjectRecord) {
				r.remember(ProjectEvent{Action: ProjectLeftUnmerged, Pull: pull.ID.Number, Commit: pull.State.Head, Time: tx.now})
			})
		}
	}
	return unmerged
}

// followBranch makes a merged pull request's next job plan the base branch as it is now. An apply
// keeps its plans' commit, and so does a plan that may yet turn out to be the reviewed one.
func (tx *txn) followBranch(pull Pull, e QueuedEvent, granted []Project) Pull {
	isUnreviewed := func(p Project) bool { ws, _ := tx.Workspace(pull.ID, p); return ws.Reviewed == nil }
	asked := e.Request.Verb.RunKind() != "" && e.Request.Verb != VerbApply
	if pull.About != SubjectMerged || pull.State.Base == "" || !asked && !slices.ContainsFunc(granted, isUnreviewed) && (len(granted) == 0 || !tx.isOvertaken(pull)) {
		return pull
	}
	pull.Merge.Apply = pull.Merge.Apply && !asked
	if pull.Merge.HeadRead = tx.now; pull.Merge.Planned != pull.State.Base {
		tx.invalidatePlans(pull.ID)
		tx.failPending(pull.ID, CauseSuperseded)
		pull.Merge.Planned, pull.State.Head, pull.HasApplyStatus = pull.State.Base, pull.State.Base, false
	}
	tx.putPull(pull)
	return pull
}

// trackMergedPlans records what a plan job of a merged pull request has shown. It returns the projects that the merge leaves unapplied.
func (tx *txn) trackMergedPlans(job Job, discovery Run) (unapplied []Project) {
	pull, _ := tx.Pull(job.Pull)
	projects := tx.progressOf(job)
	if !pull.Merge.Listed {
		unapplied = tx.trackMerge(pull, slices.DeleteFunc(slices.Clone(projects), progress.done), true)
		pull.Merge.Listed = discovery.State == RunSucceeded
		tx.putPull(pull)
	}
	if !pull.Merge.Listed && job.Trigger == EventMerged && pull.Discovered != pull.Merge.Head {
		for _, r := range tx.ProjectRecordsOf(job.Pull.Repo) { // the merge may have changed any of them
			tx.updateProject(r.Repo, r.Project, func(r *ProjectRecord) { r.Synced = Horizon{} })
		}
	}
	for _, p := range projects {
		if p.DeletedFrom == "" && p.ws != nil && p.ws.done() && p.ws.Plan != nil && p.ws.Plan.Run > discovery.ID {
			tx.updateProject(job.Pull.Repo, p.project, func(r *ProjectRecord) {
				if len(r.Unapplied) > 0 {
					r.remember(tx.eventOf(job, Run{ID: p.ws.Plan.Run}, ProjectUnchanged))
				}
				r.Branch, r.Unmerged = job.State.BaseBranch, nil
				r.matches(tx.horizonOf(job))
			})
		}
	}
	return unapplied
}

// afterMergedJob frees a merged pull request's locks once nothing of it awaits an apply.
func (tx *txn) afterMergedJob(job Job) {
	for _, p := range tx.progressOf(job) {
		if p.DeletedFrom != "" && p.done() {
			tx.forgetProject(job.Pull.Repo, p.project)
		}
	}
	if job.ListOnly {
		tx.closeAndTell(job.Pull, Job{Unapplied: job.Unapplied})
	} else if !slices.ContainsFunc(tx.layersOf(job), Workspace.awaitsApply) {
		tx.releaseAll(job.Pull)
		tx.failPending(job.Pull, CauseNoPlan)
	}
}
