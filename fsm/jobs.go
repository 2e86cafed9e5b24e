package fsm

import (
	"slices"
	"time"
)

// Job is one command on one pull request, from its admission to its answer.
type Job struct {
	ID   JobID  `json:"id"`
	Pull PullID `json:"pull"`
	// About is set for a subject that format 1 lacks. Use Subject.
	About Subject `json:"about,omitempty"`
	// State is the pull request as it was when the job began.
	State   PullState `json:"state,omitzero"`
	Trigger EventKind `json:"trigger"`
	Request
	User    string    `json:"user,omitempty"`
	Comment CommentID `json:"comment,omitempty"`
	Written time.Time `json:"written,omitzero"`
	JobOptions
	// Selectors are used instead of Selector in the plan of a ref, which may have several.
	Selectors []Selector `json:"selectors,omitempty"`

	// Config is what the job's discovery run has read from the config files.
	Config JobConfig `json:"course,omitzero"`
	// Node, if set, is the only node that may execute the job's runs.
	Node NodeID `json:"node,omitempty"`
	// Restarts counts the times that the job had to leave that node and start over.
	Restarts int `json:"restarts,omitempty"`
	// Concluded is set once only post hooks are left to run.
	Concluded bool `json:"concluded,omitempty"`
	// Merging is set if the job ends in an automerge.
	Merging bool `json:"merging,omitempty"`
	// Waivers are the policy results whose approvals the job changed.
	Waivers []Waiver `json:"waivers,omitempty"`

	// Projects depends on the verb. For a plan, it has the projects whose locks have just been
	// granted. For an apply, it has those whose plans the job is bound to. Otherwise it has
	// those whose locks or guards the job cleared.
	Projects []Project `json:"projects,omitempty"`
	// Confirmed is set by a resolve. It has the projects whose plans date from before a
	// recovery, and which the user has confirmed were never applied.
	Confirmed []Project `json:"vouched,omitempty"`
	// Skipped are the projects that it left alone, with the reasons.
	Skipped []Skip `json:"skipped,omitempty"`
	// Outstanding are the projects that, when the job concluded, kept the pull request
	// from being done without having a plan to apply. GivenUp are those that an unlock gave up.
	Outstanding []Skip    `json:"outstanding,omitempty"`
	GivenUp     []Project `json:"given_up,omitempty"`
	// Rest is what is left of its command when it has finished.
	Rest Rest `json:"rest,omitzero"`
	// ListOnly is set on a job that only finds out which projects a merge has changed.
	ListOnly bool `json:"list_only,omitempty"`
	// Unapplied and Unmerged are the projects that a pull request has left so when it closed.
	Unapplied []Project `json:"unapplied,omitempty"`
	Unmerged  []Project `json:"unmerged,omitempty"`
	// Cancelled counts the jobs that a cancel stopped or dropped.
	Cancelled int `json:"cancelled,omitempty"`
	// Stopped says why the job was cut short.
	Stopped Reason `json:"stopped,omitzero"`
	// Invalidated is set if the pull request changed or closed while the job ran.
	Invalidated Cause `json:"voided,omitempty"`

	Created  time.Time `json:"created"`
	Finished time.Time `json:"finished,omitzero"`
}

// JobOptions is what the leader's settings and the forge add to a request.
type JobOptions struct {
	// QuietIfEmpty leaves a command that selects no project unanswered.
	QuietIfEmpty bool `json:"quiet_if_empty,omitempty"`
	// NoEmptyStatus sets no status on a pull request without projects.
	NoEmptyStatus bool `json:"no_empty_status,omitempty"`
	// PendingApply sets the apply status after a plan, and not only with the first apply.
	PendingApply bool `json:"pending_apply,omitempty"`
	// KeepOpen rules out an automerge.
	KeepOpen bool `json:"keep_open,omitempty"`
	// Matches are the pull request's projects that a pattern selects. The leader matches the
	// pattern and logs the result, so that a change in a glob or regexp library cannot change
	// how the log replays.
	Matches []Project `json:"matches,omitempty"`
	// Labels are those that a node needs for any run of the job.
	Labels Labels `json:"labels,omitempty"`
	// LabelsFor has those for the plans and applies that follow it.
	LabelsFor map[Verb]Labels `json:"labels_for,omitempty" format:"2"`
	// Track keeps the projects' records, and has dependent projects planned again. It is always set from format 2 on.
	Track bool `json:"track,omitempty" format:"2"`
	// AppliesOnMerge is set if the pull request is applied by its merge.
	AppliesOnMerge bool `json:"applies_on_merge,omitempty" format:"2"`
	// OwnedPolicySets are the policy sets that the user may approve.
	OwnedPolicySets []string `json:"owns,omitempty"`
}

// selects reports whether the command is about a project that the state already knows.
func (j Job) selects(p Project) bool {
	switch want := j.Selector.Project(); {
	case j.Selector.All():
		return true
	case j.IsMatched():
		return slices.Contains(j.Matches, p)
	case j.Selector.Name != "":
		return p.Name == j.Selector.Name
	default:
		return p.Dir == want.Dir && p.Workspace == want.Workspace
	}
}

// Skip is a project that a job did not act on.
type Skip struct {
	Project Project `json:"project"`
	Reason  Reason  `json:"reason"`
}

var jobs = newTable[Job]("jobs")

const lastJob counter = "job"

// Job returns a job.
func (v *View) Job(id JobID) (Job, bool) { return jobs.get(v, idKey(id)) }

func (tx *txn) putJob(j Job) {
	old, known := tx.Job(j.ID)
	if !known {
		jobHistory.add(tx, j.Pull, j.ID)
	}
	tx.refer(j.Config.Inputs.blobs(), 1)
	tx.refer(old.Config.Inputs.blobs(), -1)
	jobs.put(tx, idKey(j.ID), j)
}

func (tx *txn) newJob(e QueuedEvent) Job {
	pull, _ := tx.Pull(e.Pull)
	job := Job{
		ID: JobID(lastJob.next(tx)), Pull: e.Pull, About: pull.About, State: pull.State, Trigger: e.Kind,
		Request: e.Request, User: e.User, Comment: e.Comment, Written: e.Written, Created: tx.now,
	}
	if job.Verb == "" && (e.Kind == EventPullChanged || e.Kind == EventLockGranted) {
		job.Verb = VerbPlan
	}
	if pull.About == SubjectMerged && e.Kind == EventLockGranted {
		job.User = pull.Merge.User
	}
	return job
}

func (tx *txn) expireJob(k key) {
	job, _ := jobs.get(&tx.View, k)
	all := tx.RunsOf(job.ID)
	_, needed := tx.NextMessage(job.Pull)
	for _, run := range all {
		needed = needed || run.InDoubt
	}
	if needed {
		tx.expireAfter(24*time.Hour, jobs.name, k)
		return
	}
	for _, run := range all {
		tx.deleteRun(run)
	}
	jobs.delete(tx, k)
	jobHistory.drop(tx, job.Pull, job.ID)
}
