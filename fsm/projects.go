package fsm

import (
	"slices"
	"time"
)

// What is deployed. A project's record outlasts the pull requests that change it, and stays
// until the project's files are gone and nothing about it awaits a person.

// maxProjectHistory is how many events a project's record keeps.
const maxProjectHistory = 20

// ProjectState says how a project's infrastructure relates to its branch.
type ProjectState string

// The states, of which a project has the first that applies.
const (
	// ProjectUnapplied: a change is merged, and has not been applied in full.
	ProjectUnapplied ProjectState = "unapplied"
	// ProjectUnmerged: a change has been applied, and is not merged.
	ProjectUnmerged ProjectState = "unmerged"
	// ProjectFailed: its last apply or its last check has failed.
	ProjectFailed ProjectState = "failed"
	// ProjectDrifted: its last check found changes that nothing above explains.
	ProjectDrifted ProjectState = "drifted"
	ProjectInSync  ProjectState = "in_sync"
	ProjectUnknown ProjectState = "unknown"
)

// ProjectAction is what happened to a project.
type ProjectAction string

// The actions.
const (
	ProjectApplied      ProjectAction = "applied"
	ProjectApplyFailed  ProjectAction = "apply_failed"
	ProjectMerged       ProjectAction = "merged"
	ProjectLeftUnmerged ProjectAction = "closed_unmerged"
	ProjectUnchanged    ProjectAction = "no_changes"
	ProjectFoundDrifted ProjectAction = "drifted"
	ProjectCheckFailed  ProjectAction = "check_failed"
)

// ProjectEvent is one entry in a project's history.
type ProjectEvent struct {
	Action ProjectAction `json:"action"`
	// Pull is a number in the project's repository. It is negative for a ref or a check.
	Pull    int64     `json:"pull,omitempty"`
	Commit  Commit    `json:"commit,omitempty"`
	User    string    `json:"user,omitempty"`
	Run     RunID     `json:"run,omitempty"`
	Summary Summary   `json:"summary,omitzero"`
	Time    time.Time `json:"time"`
	// Merged is when a merge was made, by the forge's clock. Time is when the cluster heard of it.
	Merged time.Time `json:"merged,omitzero"`
}

// Horizon says which merges some code is known to have.
type Horizon struct {
	// Read is when the code was compared with its branch. It has the merges that had been heard of by then.
	Read time.Time `json:"read,omitzero"`
	// Merged is set for code from after the merge of Pull, which has the merges that the forge dates earlier.
	Merged time.Time `json:"merged,omitzero"`
	Pull   int64     `json:"-"`
}

func (h Horizon) has(merge ProjectEvent) bool {
	return !merge.Time.After(h.Read) || !merge.Merged.IsZero() && merge.Merged.Before(h.Merged) || merge.Pull == h.Pull
}

// ProjectRecord is what the cluster remembers of a project.
type ProjectRecord struct {
	Repo    Repo    `json:"repo"`
	Project Project `json:"project"`
	// Branch is the one that its changes are merged into, once that is known.
	Branch string `json:"branch,omitempty"`
	// Applied is its last successful apply, and Checked its last check for drift.
	Applied *ProjectEvent `json:"applied,omitempty"`
	Checked *ProjectEvent `json:"checked,omitempty"`

	// Unapplied are the latest merges that have not been applied, and Unmerged is the apply whose code is not merged.
	Unapplied []ProjectEvent `json:"unapplied,omitempty"`
	Unmerged  *ProjectEvent  `json:"unmerged,omitempty"`
	// ApplyFailed, CheckFailed and Drifted last until a full apply succeeds, or a check finds no changes.
	ApplyFailed bool `json:"apply_failed,omitempty"`
	CheckFailed bool `json:"check_failed,omitempty"`
	Drifted     bool `json:"drifted,omitempty"`

	// Synced is set once it is known to match its branch. The merges within it are applied.
	Synced Horizon `json:"synced,omitzero"`
	// Changed is when an apply last began or ended, or a change was merged. A check that was under way then says nothing.
	Changed time.Time      `json:"changed,omitzero"`
	History []ProjectEvent `json:"history,omitempty"`
}

// State says how the project's infrastructure relates to its branch.
func (r ProjectRecord) State() ProjectState {
	switch {
	case len(r.Unapplied) > 0:
		return ProjectUnapplied
	case r.Unmerged != nil:
		return ProjectUnmerged
	case r.ApplyFailed || r.CheckFailed:
		return ProjectFailed
	case r.Drifted:
		return ProjectDrifted
	case !r.Synced.Read.IsZero() || !r.Synced.Merged.IsZero():
		return ProjectInSync
	}
	return ProjectUnknown
}

// HasDrifted reports whether a check has found changes that no pull request explains.
// That stays true if a repair or a later check fails.
func (r ProjectRecord) HasDrifted() bool {
	return r.Drifted && len(r.Unapplied) == 0 && r.Unmerged == nil
}

// awaitsApplyOf reports whether a pull request's merge has yet to be applied.
func (r ProjectRecord) awaitsApplyOf(id PullID) bool {
	return slices.ContainsFunc(r.Unapplied, func(merge ProjectEvent) bool { return merge.Pull == id.Number })
}

var projectRecords = newTable[ProjectRecord]("projects")

func (r ProjectRecord) key() key { return key{}.repo(r.Repo).project(r.Project) }

func (s ProjectState) counter() counter { return counter("projects_" + s) }

// ProjectRecord returns a project's record, which has only its name if there is none.
func (v *View) ProjectRecord(repo Repo, p Project) (r ProjectRecord, known bool) {
	r, known = projectRecords.get(v, key{}.repo(repo).project(p))
	r.Repo, r.Project = repo, p
	return r, known
}

// ProjectRecords lists the projects, by repository and directory. The page's scope may name only a repository.
func (v *View) ProjectRecords(p Page) Listing[ProjectRecord] {
	return projectRecords.page(v, Scope{Repo: p.Scope.Repo}.key(), p)
}

// ProjectRecordsOf lists a repository's projects.
func (v *View) ProjectRecordsOf(repo Repo) []ProjectRecord {
	return projectRecords.list(v, key{}.repo(repo))
}

// ProjectCount counts the projects in a state.
func (v *View) ProjectCount(s ProjectState) int { return int(s.counter().value(v)) }

// updateProject changes a project's record, which it makes if there is none.
func (tx *txn) updateProject(repo Repo, p Project, change func(*ProjectRecord)) {
	r, known := tx.ProjectRecord(repo, p)
	if known {
		r.State().counter().add(tx, -1)
	}
	was := r.driftResult()
	change(&r)
	r.State().counter().add(tx, 1)
	projectRecords.put(tx, r.key(), r)
	if r.driftResult() != was {
		tx.driftHasChanged(repo)
	}
}

func (tx *txn) forgetProject(repo Repo, p Project) {
	if r, known := tx.ProjectRecord(repo, p); known {
		r.State().counter().add(tx, -1)
		projectRecords.delete(tx, r.key())
		if r.driftResult() != (driftResult{}) {
			tx.driftHasChanged(repo)
		}
	}
}

func (r *ProjectRecord) remember(e ProjectEvent) *ProjectEvent {
	r.History = append(r.History[max(len(r.History)+1-maxProjectHistory, 0):], e)
	return &e
}

// matches records that the infrastructure matches some code of its branch.
func (r *ProjectRecord) matches(code Horizon) {
	r.Unapplied = slices.DeleteFunc(r.Unapplied, code.has)
	r.Synced.Read = slices.MaxFunc([]time.Time{r.Synced.Read, code.Read}, time.Time.Compare)
	r.Synced.Merged = slices.MaxFunc([]time.Time{r.Synced.Merged, code.Merged}, time.Time.Compare)
	r.ApplyFailed, r.CheckFailed, r.Drifted = false, false, false
}

func (r *ProjectRecord) addUnapplied(merge ProjectEvent) {
	r.Unapplied = slices.DeleteFunc(r.Unapplied, func(e ProjectEvent) bool { return e.Pull == merge.Pull })
	r.Unapplied = append(r.Unapplied[max(len(r.Unapplied)+1-maxProjectHistory, 0):], merge)
}

func (tx *txn) eventOf(job Job, run Run, action ProjectAction) ProjectEvent {
	return ProjectEvent{Action: action, Pull: job.Pull.Number, Commit: job.State.Head, User: job.User, Run: run.ID, Summary: run.Output.Summary, Time: tx.now}
}

// isOnBranch reports whether a job's code is that of the project's own branch.
func (r ProjectRecord) isOnBranch(job Job) bool {
	isBranch := job.State.HeadBranch == job.State.BaseBranch
	return !job.Rules().Unmerged && isBranch && (r.Branch == "" || r.Branch == job.State.BaseBranch || job.Rules().OnForge)
}

// trackStart records that an apply, an import or a state rm has begun. However it ends, it may change something.
func (tx *txn) trackStart(job Job, run Run) {
	if !job.Track || run.Kind == RunForceUnlock {
		return
	}
	tx.updateProject(job.Pull.Repo, run.Project, func(r *ProjectRecord) {
		if r.Changed = tx.now; run.Kind == RunApply && !tx.SummaryOf(run.Plan).NoChanges && !r.isOnBranch(job) {
			r.Unmerged = new(tx.eventOf(job, run, ProjectApplied))
		}
	})
}

// SummaryOf returns the summary of a plan, which is unknown once its run has expired.
func (v *View) SummaryOf(id RunID) Summary {
	plan, ok := v.Run(id)
	plan.Output.Summary.Unknown = plan.Output.Summary.Unknown || !ok
	return plan.Output.Summary
}

// trackEnd records how an apply has ended, and when an import or a state rm has.
func (tx *txn) trackEnd(job Job, run Run) {
	if !job.Track || run.Kind == RunForceUnlock {
		return
	}
	tx.updateProject(job.Pull.Repo, run.Project, func(r *ProjectRecord) {
		if r.Changed = tx.now; run.Kind != RunApply {
			return
		} else if run.State != RunSucceeded {
			r.ApplyFailed = true
			r.remember(tx.eventOf(job, run, ProjectApplyFailed))
			return
		}
		r.Applied = r.remember(tx.eventOf(job, run, ProjectApplied))
		switch {
		case tx.SummaryOf(run.Plan).Partial:
		case r.isOnBranch(job):
			r.Unmerged = nil
			r.matches(tx.horizonOf(job))
		case job.Rules().Unmerged: // it would have been refused if the base branch had changed the project
			r.matches(Horizon{Read: job.Created})
		}
	})
}

// horizonOf is for a job whose commit is on a branch.
func (v *View) horizonOf(job Job) Horizon {
	if pull, _ := v.Pull(job.Pull); pull.Merge != nil {
		return Horizon{Read: pull.Merge.HeadRead, Merged: pull.Merge.At, Pull: job.Pull.Number}
	}
	first, _ := v.Job(job.Pull.RefJob())
	return Horizon{Read: first.Created}
}
