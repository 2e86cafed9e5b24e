package fsm

import (
	"cmp"
	"time"
)

// A check for drift is a plan of every project of a branch. Like the plan of a ref it belongs to a
// stand-in pull request. It keeps no plan and takes no lock: only the projects' records change.

var driftOps = []opDecoder{decoder[BeginCheck], decoder[DriftReported]}

// checkRetention is how long a check's runs stay after the next check has finished.
const checkRetention = 24 * time.Hour

// Drift is what the cluster knows of one repository's checks.
type Drift struct {
	Repo Repo `json:"repo"`
	// Due is the last time in its schedule for which a check has begun.
	Due time.Time `json:"due,omitzero"`
	// Running is the check that is under way, and Last the latest that has finished.
	Running JobID `json:"running,omitempty"`
	Last    JobID `json:"last,omitempty"`
	// Finished, Branch, Commit and Error are those of Last. Error is set if it could not list the projects.
	Finished time.Time `json:"finished,omitzero"`
	Branch   string    `json:"branch,omitempty"`
	Commit   Commit    `json:"commit,omitempty"`
	Error    Reason    `json:"error,omitzero"`
	// Revision rises whenever a project's result changes. The issue on the forge shows
	// revision Reported, and the receivers of notices know of revision Notified.
	Revision uint64 `json:"revision,omitempty"`
	Reported uint64 `json:"reported,omitempty"`
	Notified uint64 `json:"notified,omitempty"`
	// Issue is the number of its open issue, or 0.
	Issue int64 `json:"issue,omitempty"`
}

var drifts = newTable[Drift]("drift")

// Drift returns the record of a repository's checks, which has only its name if there has been none.
func (v *View) Drift(repo Repo) Drift {
	d, _ := drifts.get(v, key{}.repo(repo))
	d.Repo = repo
	return d
}

// Drifts lists the repositories that have been checked.
func (v *View) Drifts() []Drift { return drifts.list(v, nil) }

func (tx *txn) putDrift(d Drift) {
	drifts.put(tx, key{}.repo(d.Repo), d)
	tx.changed(Change{Topic: TopicDrift, Pull: PullID{Repo: d.Repo}})
}

// driftResult is the part of a project's record that its repository's issue and notices tell.
type driftResult struct {
	drifted, failed bool
	summary         Summary
}

func (r ProjectRecord) driftResult() driftResult {
	if r.HasDrifted() {
		return driftResult{drifted: true, failed: r.CheckFailed, summary: r.Checked.Summary}
	}
	return driftResult{failed: r.CheckFailed}
}

func (tx *txn) driftHasChanged(repo Repo) {
	d := tx.Drift(repo)
	d.Revision++
	tx.putDrift(d)
}

// BeginCheck checks a branch for drift. Result.Job names the check. A person who asks while one is under way gets that one.
type BeginCheck struct {
	Repo  Repo      `json:"repo"`
	State PullState `json:"state"`
	// Due is the time in the schedule that it is for. It is zero if a person has asked.
	Due    time.Time `json:"due,omitzero"`
	Labels Labels    `json:"labels,omitempty"`
	User   string    `json:"user,omitempty"`
}

func (BeginCheck) name() string { return "begin_check" }

func (op BeginCheck) apply(tx *txn) Result {
	d := tx.Drift(op.Repo)
	switch {
	case op.State.Head == "" || op.Repo.Name == "" || len(op.Repo.String()) > 2048:
		return refused(Invalid, "a check needs a repository and a commit")
	case !op.Due.IsZero() && !op.Due.After(d.Due):
		return refused(Conflict, "%s has been checked for that time", op.Repo)
	case d.Running != 0 && op.Due.IsZero():
		return Result{Job: d.Running}
	case d.Running != 0:
		return refused(Conflict, "check %d of %s is still running", d.Running, op.Repo)
	}
	id := tx.nextStandIn(op.Repo)
	op.State.Open, op.State.Author = true, op.User
	tx.putPull(Pull{ID: id, About: SubjectCheck, State: op.State})
	job := tx.newRefJob(id, Request{Verb: VerbPlan}, op.User, op.Labels)
	d.Running, d.Due = job.ID, cmp.Or(op.Due, d.Due)
	tx.putDrift(d)
	tx.beginDiscovery(job)
	return Result{Job: job.ID}
}

// trackCheck records one project's result. A plan that ran beside an apply or a merge of the project has none.
func (tx *txn) trackCheck(job Job, run Run) {
	guarded := tx.blockedByGuard(Workspace{Pull: job.Pull, Project: run.Project, ProjectSettings: run.ProjectSettings}.claim()).IsSet()
	tx.updateProject(job.Pull.Repo, run.Project, func(r *ProjectRecord) {
		if r.Branch = cmp.Or(r.Branch, job.State.BaseBranch); run.State == RunCancelled || guarded || !r.Changed.Before(job.Created) {
			return
		}
		event := tx.eventOf(job, run, ProjectUnchanged)
		switch summary := run.Output.Summary; {
		case run.State != RunSucceeded || summary.Unknown:
			event.Action, r.CheckFailed = ProjectCheckFailed, true
		case !summary.NoChanges:
			event.Action, r.CheckFailed, r.Drifted = ProjectFoundDrifted, false, len(r.Unapplied) == 0 && r.Unmerged == nil
		default:
			r.Unmerged = nil
			r.matches(Horizon{Read: job.Created})
		}
		if r.Checked == nil || r.Checked.Action != event.Action || r.Checked.Summary != event.Summary {
			r.remember(event)
		}
		r.Checked = &event
	})
}

// endCheck records that a check has finished, and forgets the projects that the branch no longer has.
func (tx *txn) endCheck(job Job, all []Run) {
	// A note means that a pre hook failed, and the config may then be missing projects.
	if all[0].State == RunSucceeded && all[0].Note == "" {
		found := map[Project]bool{}
		for _, run := range all {
			found[run.Project] = true
		}
		for _, r := range tx.ProjectRecordsOf(job.Pull.Repo) {
			if !found[r.Project] && r.Checked != nil && len(r.Unapplied) == 0 && r.Unmerged == nil && r.Changed.Before(job.Created) {
				tx.forgetProject(r.Repo, r.Project)
			}
		}
	}
	d := tx.Drift(job.Pull.Repo)
	if d.Last != 0 {
		tx.expireAfter(checkRetention, jobs.name, idKey(d.Last))
	}
	if d.Error.IsSet() != all[0].Reason.IsSet() {
		d.Revision++
	}
	d.Running, d.Last, d.Finished, d.Branch, d.Commit, d.Error = 0, job.ID, tx.now, job.State.BaseBranch, job.State.Head, all[0].Reason
	tx.putDrift(d)
}

// DriftReported records that the issue on the forge, or the receivers of notices, have a revision of a repository's results.
type DriftReported struct {
	leaderOnly
	Repo     Repo   `json:"repo"`
	Revision uint64 `json:"revision"`
	// Notices says which of the two it is. Issue is for the other: the number of the open issue, or 0.
	Notices bool  `json:"notices,omitempty"`
	Issue   int64 `json:"issue,omitempty"`
}

func (DriftReported) name() string { return "drift_reported" }

func (op DriftReported) apply(tx *txn) Result { //nolint:unparam // the signature is that of Op
	d := tx.Drift(op.Repo)
	if op.Notices {
		d.Notified = op.Revision
	} else {
		d.Reported, d.Issue = op.Revision, op.Issue
	}
	tx.putDrift(d)
	return Result{}
}
