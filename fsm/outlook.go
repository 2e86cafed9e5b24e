package fsm

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Outlook says what would become of a command that was written now, so that Atoll advises
// none that it would refuse. It is only for display, and is made by the same checks as decide.
type Outlook struct {
	Pull     Pull
	Projects []ProjectOutlook
	// Outstanding is as View.Outstanding.
	Outstanding []Skip
	// Deleted has the projects whose files the pull request removes.
	Deleted map[Project]bool
	// refusals are those of whole commands, by verb.
	refusals map[Verb]Reason
}

// ProjectOutlook is a workspace, with what keeps it from being applied.
type ProjectOutlook struct {
	Workspace
	// Obstacle is why an apply would leave it out or refuse it, whatever else that applies.
	Obstacle Reason
	// Unapplied are its dependencies that have to be applied first.
	Unapplied []Project
	// Refused is why its last plan, or that plan's last apply, did not start, if only the forge or a config can tell whether that still holds.
	Refused Reason
	// Cancelled is set if a cancel, and no failure, has left it without a plan.
	Cancelled bool
	// skipped is the part of Obstacle that is found atSelection.
	skipped Reason
}

// Outlook assumes that the comments and statuses in the outbox will have been sent.
func (v *View) Outlook(id PullID) Outlook {
	tx, o := &txn{View: *v}, Outlook{Deleted: map[Project]bool{}, refusals: map[Verb]Reason{}}
	o.Pull, _ = v.Pull(id)
	o.Outstanding = v.Outstanding(id, o.Pull.State)
	for _, a := range v.AffectedBy(id) {
		o.Deleted[a.Project] = a.DeletedFrom != ""
	}
	for _, verb := range []Verb{VerbPlan, VerbApply, VerbImport, VerbState, VerbVersion, VerbApprove, VerbUnlock, VerbForceUnlock} {
		o.refusals[verb] = tx.firstFailedCheck(atAdmission, checkInput{job: o.job(Request{Verb: verb}), pull: o.Pull})
	}
	unposted := map[JobID]bool{o.Pull.Job: o.Pull.Job != 0}
	for _, m := range messages.list(v, pullKey(id)) {
		unposted[m.Job] = true
	}
	job := o.job(Request{Verb: VerbApply})
	refusedPlans, refused := v.recentRefusals(id)
	for _, ws := range v.WorkspacesOf(id) {
		run, _ := v.Run(ws.Run)
		p := ProjectOutlook{Workspace: ws, Cancelled: run.State == RunCancelled}
		if ws.State == WorkspacePlanFailed && ws.Run == 0 {
			p.Refused = refusedPlans[ws.Project]
		}
		if ws.Plan != nil {
			run, _ = v.Run(ws.Plan.Run)
			planned, _ := v.Job(run.Job)
			if planned.AppliesOnMerge && o.Pull.State.Open {
				o.refusals[VerbApply] = Reason{Cause: CauseAppliesOnMerge}
			}
			status, _ := v.Status(StatusRef{Pull: id, Commit: ws.Commit, Stage: StagePlan, Project: ws.Project})
			if unposted[run.Job] || ws.Silent && status.Revision != 0 && status.Sent.IsZero() {
				ws.Plan.Shown = max(ws.Plan.Shown, 1)
			}
			job.Track, p.Refused = planned.Track, refused[ws.Plan.Run]
		}
		if p.skipped = tx.whyNotSelect(job, ws); !p.skipped.IsSet() {
			target := Target{Project: ws.Project, ProjectSettings: ws.ProjectSettings, Refusal: refuseIf(ws.Stale, Reason{Cause: CauseStale})}
			p.Obstacle = tx.firstFailedCheck(atDiscovery, checkInput{job: job, ws: ws, target: target, firstIncompleteGroup: math.MaxInt})
			p.Obstacle = cmp.Or(p.Obstacle, v.whyNotWritable(ws.Plan.States))
			p.Unapplied = slices.DeleteFunc(slices.Clone(ws.DependsOn), func(d Project) bool { return !tx.isUnappliedDependency(job, d) })
		}
		p.Obstacle = v.forDisplay(cmp.Or(p.skipped, p.Obstacle), id)
		o.Projects = append(o.Projects, p)
	}
	return o
}

// job is that of a comment which is later than all others.
func (o Outlook) job(r Request) Job {
	r.Refusal = Reason{} // it may be that of a command which is to be repeated
	return Job{Pull: o.Pull.ID, About: o.Pull.About, State: o.Pull.State, Request: r, Comment: math.MaxInt64, Written: time.Unix(1<<40, 0)}
}

// recentRefusals returns why the pull request's latest commands did not meet their requirements: by project for plans, and by plan for applies.
func (v *View) recentRefusals(id PullID) (plans map[Project]Reason, applies map[RunID]Reason) {
	const recent = 10
	plans, applies = map[Project]Reason{}, map[RunID]Reason{}
	for _, job := range slices.Backward(v.Jobs(Page{Scope: Scope(id), Limit: recent, Reverse: true}).Items) {
		switch job.Verb {
		case VerbPlan:
			for _, skip := range job.Skipped {
				plans[skip.Project] = refuseIf(skip.Reason.Cause == CauseRequirement, skip.Reason)
			}
		case VerbApply:
			for _, run := range v.RunsOf(job.ID) {
				applies[run.Plan] = refuseIf(slices.Contains([]Cause{CauseRequirement, CauseStale, CauseUnchecked}, run.Reason.Cause), run.Reason)
			}
		}
	}
	return plans, applies
}

// forDisplay makes a reason more exact, by what has happened since or what only the whole state shows.
func (v *View) forDisplay(why Reason, id PullID) Reason {
	switch why.Cause {
	case CauseNotShown:
		return Reason{Cause: CauseNeverShown}
	case CauseLocked:
		if why.Place > 0 && v.waitsFor(why.Pull, id, map[PullID]bool{}) {
			why.Cause = CauseDeadlock
		}
	}
	return v.IfApplied(why)
}

// IfApplied turns "the plan has been used" into "it is applied", if that apply has succeeded.
func (v *View) IfApplied(why Reason) Reason {
	if why.Cause == CauseConsumed {
		if run, _ := v.Run(why.Run); run.State == RunSucceeded {
			why.Cause = CauseApplied
		}
	}
	return why
}

// Refusal says why a command would be refused, in whole or for a project that it has yet to apply.
// matches is the test of its selectors.
func (o Outlook) Refusal(r Request, matches func(Project) bool) Reason {
	if r.Verb != VerbApply || o.refusals[r.Verb].IsSet() {
		return o.refusals[r.Verb]
	}
	var workspaces []Workspace
	selected := map[Project]*ProjectOutlook{}
	for i := range o.Projects {
		if p := &o.Projects[i]; matches(p.Project) {
			workspaces, selected[p.Project] = append(workspaces, p.Workspace), p
		}
	}
	job := selectPlans(o.job(r), workspaces, func(ws Workspace) Reason { return selected[ws.Project].skipped })
	if job.Refusal.IsSet() {
		return job.Refusal
	} else if len(job.Projects) == 0 {
		return job.Skipped[0].Reason
	}
	stuck := math.MaxInt // as firstIncompleteGroup
	for _, skip := range job.Skipped {
		if p := selected[skip.Project]; p.isFor(job.State) && !p.done() {
			stuck = min(stuck, p.Group)
		}
	}
	for _, project := range job.Projects {
		p := selected[project]
		aborted := refuseIf(p.AbortsOnFailure && p.Group > stuck, Reason{Cause: CauseAborted})
		if why := cmp.Or(p.Obstacle, aborted, refuseIf(p.Refused.Cause != CauseRequirement, p.Refused)); why.IsSet() {
			return why
		}
		for _, d := range p.Unapplied {
			if other := selected[d]; other == nil || other.skipped.IsSet() {
				return Reason{Cause: CauseDependency, Text: d.String()}
			}
		}
	}
	return Reason{}
}
