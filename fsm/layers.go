package fsm

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A project's plan is made from what its dependencies have deployed, so it goes out of date when one
// of them is applied. An apply command therefore becomes a chain of ordinary jobs: apply the first
// layer, plan its dependents again, apply those whose changes are still the reviewed ones, and so on.
// Each job begins in the command that finishes the one before, so nothing comes between them.

// Rest is what is left to do of an apply command, or of a merge that applies.
type Rest struct {
	// Projects are to be applied, each once its dependencies have been, and if its plan is still the reviewed one.
	Projects  []Project  `json:"projects,omitempty"`
	Automerge *Automerge `json:"automerge,omitempty"`
	// Next and NextProjects are set when the job concludes, if another is to follow.
	Next         Verb      `json:"next,omitempty"`
	NextProjects []Project `json:"next_projects,omitempty"`
}

// Review is what remains of a plan that Atoll is going to make again.
type Review struct {
	// The fields are those of the Plan.
	Changes    BlobID    `json:"changes,omitempty"`
	Shown      CommentID `json:"shown,omitempty"`
	ShownAt    time.Time `json:"shown_at,omitzero"`
	Unreviewed bool      `json:"unreviewed,omitempty"`
	// Done is set if it left nothing to apply, and Made is before it read anything.
	Done bool      `json:"done,omitempty"`
	Made time.Time `json:"made,omitzero"`
}

func (v *View) reviewOf(w Workspace) *Review {
	p := w.Plan
	run, _ := v.Run(p.Run)
	job, _ := v.Job(run.Job)
	made := job.Created
	if run.Kept != nil {
		made = run.Kept.Time
	}
	return &Review{Changes: p.Changes, Shown: p.Shown, ShownAt: p.ShownAt, Unreviewed: p.Unreviewed || p.MaybeApplied, Done: w.done(), Made: made}
}

// SameChanges reports whether two plans make the same changes: to the same addresses, by the same
// actions, from and to the same values, sensitive ones included. Each is given by its list of
// changes, which is named by its hash. A plan that could not be read has no list, and differs from all.
func SameChanges(a, b BlobID) bool { return a != "" && a == b }

// plansUnasked reports whether Atoll makes the job's plans on its own, to take the place of reviewed ones.
func (j Job) plansUnasked() bool {
	return j.Trigger == EventFollowUp || j.Trigger == EventMerged || j.Trigger == EventLockGranted && j.Subject() == SubjectMerged
}

// compareWithReview lets a new plan count as the reviewed one if it makes the same changes.
func (w *Workspace) compareWithReview(job Job) {
	before := w.Reviewed
	w.Reviewed = nil
	if !job.plansUnasked() {
		return
	}
	w.Plan.Same = before != nil && SameChanges(before.Changes, w.Plan.Changes)
	if w.Plan.Unreviewed = !w.Plan.Same || before.Unreviewed; w.Plan.Same {
		w.Plan.Shown, w.Plan.ShownAt = before.Shown, before.ShownAt
	}
}

// keepApprovals gives a plan that makes the same changes as the one before that one's waivers.
func keepApprovals(now, before []Verdict) []Verdict {
	now = slices.Clone(now)
	for i, v := range now {
		if j := slices.IndexFunc(before, func(b Verdict) bool { return b.Set == v.Set }); j >= 0 && !v.Passed && !v.NotRun {
			now[i].Approvals = before[j].Approvals
		}
	}
	return now
}

// layers are a pull request's workspaces at one head.
type layers []Workspace

func (v *View) layersOf(job Job) layers {
	return slices.DeleteFunc(v.WorkspacesOf(job.Pull), func(ws Workspace) bool { return !ws.isFor(job.State) })
}

// dependingOn returns a function that names a project's dependency among some workspaces, if it has one.
// A project depends on those that it names, and on those in a lower group that count by group.
func (l layers) dependingOn(among, countsByGroup func(Workspace) bool) func(Workspace) (Project, bool) {
	named, lowest := map[Project]bool{}, Workspace{ProjectSettings: ProjectSettings{Group: math.MaxInt}}
	for _, ws := range l {
		if named[ws.Project] = among(ws); named[ws.Project] && ws.Group < lowest.Group && countsByGroup(ws) {
			lowest = ws
		}
	}
	return func(ws Workspace) (Project, bool) {
		if i := slices.IndexFunc(ws.DependsOn, func(p Project) bool { return named[p] }); i >= 0 {
			return ws.DependsOn[i], true
		}
		return lowest.Project, lowest.Group < ws.Group
	}
}

// awaitsApply reports whether an apply of the workspace may still come, without a push or a new command to plan.
func (w Workspace) awaitsApply() bool {
	return !w.done() && slices.Contains([]WorkspaceState{WorkspacePlanned, WorkspaceAwaiting, WorkspaceWaiting}, w.State)
}

func setOf(projects []Project) map[Project]bool {
	set := make(map[Project]bool, len(projects))
	for _, p := range projects {
		set[p] = true
	}
	return set
}

func (tx *txn) await(job Job, ws Workspace, dependency Project) {
	if ws.Plan != nil {
		ws.Reviewed = tx.reviewOf(ws)
	}
	ws.State, ws.Awaits = WorkspaceAwaiting, dependency
	tx.putWorkspace(ws)
	s := job.status(StagePlan, StatusPending)
	s.Project, s.Reason = ws.Project, ws.whyAwaiting()
	tx.setStatus(s)
}

func (w Workspace) whyAwaiting() Reason {
	return refuseIf(w.State == WorkspaceAwaiting, Reason{Cause: CauseAwaitsDependency, Text: w.Awaits.String()})
}

// awaitInsteadOfFailing finds the projects whose plans have failed while a dependency has yet to be
// applied. They may only lack what that is going to create.
func (tx *txn) awaitInsteadOfFailing(job Job, all []Run) {
	failed := slices.DeleteFunc(slices.Clone(all), func(r Run) bool { return r.Kind != RunPlan || r.State != RunFailed || r.Output.Log == "" })
	// Each round finds the next layer.
	for found := job.Track && !job.Stopped.IsSet(); found && len(failed) > 0; {
		awaited, before := tx.layersOf(job).dependingOn(Workspace.awaitsApply, Workspace.awaitsApply), len(failed)
		failed = slices.DeleteFunc(failed, func(run Run) bool {
			ws, _ := tx.Workspace(job.Pull, run.Project)
			dependency, ok := awaited(ws)
			if ok {
				run.Reason = Reason{Cause: CauseAwaitsDependency, Text: dependency.String()}
				tx.putRun(run)
				tx.await(job, ws, dependency)
			}
			return ok
		})
		found = len(failed) < before
	}
}

// outdateDependents takes away the plans that an apply job may have made wrong. A project that
// reads a changed output joins the pull request, even if that has not touched it.
func (tx *txn) outdateDependents(job Job, all []Run) {
	changed := map[Project]bool{}
	for _, run := range all {
		if run.Kind != RunApply || run.Attempt == 0 || tx.SummaryOf(run.Plan).NoChanges {
			continue
		}
		changed[run.Project] = true
		for _, p := range run.Dependents {
			if _, listed := affected.get(&tx.View, pullKey(job.Pull).project(p)); !listed {
				tx.putAffected(job.Pull, Affected{Project: p, Head: job.State.Head})
			}
			if ws, _ := tx.Workspace(job.Pull, p); !ws.isFor(job.State) && job.Invalidated == "" {
				tx.await(job, Workspace{
					Pull: job.Pull, Project: p, Commit: job.State.Head, BaseBranch: job.State.BaseBranch,
					ProjectSettings: ProjectSettings{DependsOn: []Project{run.Project}},
				}, run.Project)
			}
			tx.trackDependent(job, p)
		}
	}
	l, isChanged := tx.layersOf(job), func(ws Workspace) bool { return changed[ws.Project] }
	dependsOnChanged := l.dependingOn(isChanged, isChanged)
	for _, ws := range l {
		switch dependency, ok := dependsOnChanged(ws); {
		case !ok || changed[ws.Project] || ws.Destroy: // a destroy is planned only when it is asked for
		case job.Invalidated != "" && ws.done(): // it must not count as done in a merge
			ws.State, ws.Reviewed = WorkspaceOutdated, nil
			tx.putWorkspace(ws)
		case job.Invalidated == "" && slices.Contains([]WorkspaceState{WorkspacePlanned, WorkspaceApplied, WorkspacePlanFailed}, ws.State):
			tx.await(job, ws, dependency)
			tx.trackDependent(job, ws.Project)
		}
	}
}

// chooseNext decides, as a job concludes, whether another follows it.
func (tx *txn) chooseNext(job Job, all []Run) Rest {
	rest := job.Rest
	rest.Projects, rest.Automerge = slices.Concat(rest.Projects, job.Config.Later), cmp.Or(job.Config.Automerge, rest.Automerge)
	failed := slices.ContainsFunc(all, func(r Run) bool { return r.State != RunSucceeded && r.Reason.Cause != CauseAwaitsDependency })
	if !job.Track || job.Verb != VerbApply && !job.plansUnasked() || job.Stopped.IsSet() || all[0].State != RunSucceeded || failed && job.Config.AbortOnFailure {
		return Rest{}
	}
	l := tx.layersOf(job)
	if pull, _ := tx.Pull(job.Pull); job.Trigger != EventFollowUp && job.Verb == VerbPlan && pull.Merge.Apply { // a merge applies whatever was reviewed
		for _, ws := range l {
			if ws.Reviewed != nil || ws.Plan != nil && ws.Plan.Same {
				rest.Projects = append(rest.Projects, ws.Project)
			}
		}
	}
	wanted, ready, asApply := setOf(rest.Projects), map[Project]bool{}, job
	asApply.Verb = VerbApply
	isToCome := func(ws Workspace) bool { return wanted[ws.Project] && ws.awaitsApply() }
	blocked := l.dependingOn(func(ws Workspace) bool { return !ws.done() }, isToCome)
	for _, ws := range l {
		// A plan that has only just failed for want of a dependency is not tried again at once.
		if _, ok := blocked(ws); !ok && ws.State == WorkspaceAwaiting && ws.Run < all[0].ID {
			rest.Next, rest.NextProjects = VerbPlan, append(rest.NextProjects, ws.Project)
		}
		ready[ws.Project] = isToCome(ws) && !tx.whyNotSelect(asApply, ws).IsSet()
	}
	if rest.Next != "" {
		return rest
	}
	blocked = l.dependingOn(func(ws Workspace) bool { return !ws.done() && !ready[ws.Project] }, isToCome)
	for _, ws := range l {
		if _, ok := blocked(ws); !ok && ready[ws.Project] {
			rest.Next, rest.NextProjects = VerbApply, append(rest.NextProjects, ws.Project)
		}
	}
	return rest
}

// follow begins the job that follows a finished one, and reports whether there is one.
func (tx *txn) follow(job Job) bool {
	if job.Rest.Next == "" || job.Stopped.IsSet() {
		return false
	}
	request := Request{Verb: job.Rest.Next, Verbose: job.Verbose, NoAutomerge: job.NoAutomerge, MergeMethod: job.MergeMethod}
	next := tx.newJob(QueuedEvent{Event: Event{Kind: EventFollowUp, Pull: job.Pull, User: job.User, Comment: job.Comment, Written: job.Written, Request: request}})
	next.JobOptions, next.Projects, next.Rest = job.JobOptions, job.Rest.NextProjects, Rest{Projects: job.Rest.Projects, Automerge: job.Rest.Automerge}
	next.Matches, next.Labels = nil, job.LabelsFor[next.Verb]
	if next.Verb == VerbPlan {
		tx.beginPlan(next)
	} else {
		applying := setOf(next.Projects)
		next.Rest.Projects = slices.DeleteFunc(slices.Clone(next.Rest.Projects), func(p Project) bool { return applying[p] })
		tx.beginDiscovery(next)
		tx.setApplyStatus(next.status(StageApply, StatusPending))
	}
	if pull, _ := tx.Pull(job.Pull); job.Rules().Whole {
		pull.Ref.FollowUps = append(pull.Ref.FollowUps, next.ID)
		tx.putPull(pull)
	}
	return true
}

// leadsToApply reports whether a job changes infrastructure, or may be followed by one that does.
func (j Job) leadsToApply() bool {
	return j.Verb.RunKind().Mutates() || j.plansUnasked() && !j.ListOnly
}
