package fsm

import (
	"math"
	"slices"
)

// Step 2 of a job: its first run finds the projects, and each of them gets a run.

// MaxProjects is the most projects that one job may have.
const MaxProjects = 2000

// maxProjectKey is small enough for every table key that contains a project.
// Otherwise a very long project could be accepted here, and fail in a later step.
const maxProjectKey = maxKey / 2

// beginDiscovery records job as its pull request's unfinished job, and queues the run that finds its projects.
func (tx *txn) beginDiscovery(job Job) {
	tx.dropMerges(job.Pull)
	tx.putJob(job)
	tx.putRun(tx.newRun(job, RunDiscover, Project{}))
	pull, _ := tx.Pull(job.Pull)
	pull.Job = job.ID
	tx.putPull(pull)
}

// Target is a project that a discovery run has selected. They come in execution order.
type Target struct {
	Project Project `json:"project"`
	ProjectSettings
	// Behind is set if the base branch has commits that touch the project and
	// that the checkout lacks.
	Behind bool `json:"behind,omitempty"`
	// Refusal is set if the command may not run on it.
	Refusal Reason `json:"refusal,omitzero"`
	// Keep is the run of the workspace's former plan, if that would come out the same.
	Keep RunID `json:"keep,omitempty" format:"2"`
}

// createRuns acts on the outcome of a job's discovery run: it stores the job's
// configuration, and makes a run for each project that was found.
func (tx *txn) createRuns(job Job, discovery Run, o Outcome) {
	if job.Config = o.Config; o.Config.Pinned {
		// All runs must stay on this node. If it lacks a label that a project turns out
		// to need, the job begins again on a node that has them all.
		needed := job.Labels
		for _, t := range o.Targets {
			if !t.Refusal.IsSet() {
				needed = needed.With(t.Labels)
			}
		}
		if node, _ := tx.Node(discovery.Node); !node.Labels.Has(needed) && !job.Labels.Has(needed) {
			job.Labels = needed
			tx.restart(job, []Run{discovery})
			return
		}
		job.Node = discovery.Node
	}
	tx.putJob(job)
	if o.State != RunSucceeded {
		return
	}
	seen := make(map[Project]bool, len(o.Targets))
	targets := slices.DeleteFunc(slices.Clone(o.Targets), func(t Target) bool {
		twice := seen[t.Project]
		seen[t.Project] = true
		return twice
	})
	switch {
	case job.ListOnly:
		return
	case !job.Rules().Keeps:
		for _, t := range targets {
			tx.addRun(job, t, 0)
		}
		return
	case job.Verb == VerbPlan:
		tx.planTargets(job, targets)
		return
	}
	if job.Rules().Whole {
		refuseAllIfAny(targets)
	}
	var refused []Run
	stuck := tx.firstIncompleteGroup(job)
	for _, t := range targets {
		var plan RunID
		ws, _ := tx.Workspace(job.Pull, t.Project)
		if job.Verb == VerbApply {
			if ws.Plan == nil || !slices.Contains(job.Projects, t.Project) {
				continue
			}
			plan = ws.Plan.Run
		}
		why := tx.firstFailedCheck(atDiscovery, checkInput{job: job, ws: ws, target: t, firstIncompleteGroup: stuck})
		if run := tx.addRun(job, t, plan); why.IsSet() {
			run.Reason = why
			refused = append(refused, run)
		}
	}
	for _, run := range refused {
		tx.endRun(job, run, RunFailed, run.Reason)
	}
}

// firstIncompleteGroup is the lowest execution order group with a project that this apply
// skips although it still has to be applied, for example because its last apply
// failed. With abort_on_execution_order_fail, no later group may run.
func (tx *txn) firstIncompleteGroup(job Job) int {
	stuck := math.MaxInt
	for _, skip := range job.Skipped {
		if ws, _ := tx.Workspace(job.Pull, skip.Project); job.Config.AbortOnFailure && ws.isFor(job.State) && !ws.done() {
			stuck = min(stuck, ws.Group)
		}
	}
	return stuck
}

// addRun makes a target's run. It is held until releaseNextRuns finds that its turn has come.
func (tx *txn) addRun(job Job, t Target, plan RunID) Run {
	run := tx.newRun(job, job.Verb.RunKind(), t.Project)
	run.ProjectSettings, run.Behind, run.Plan, run.Held = t.ProjectSettings, t.Behind, plan, true
	if ws, _ := tx.Workspace(job.Pull, t.Project); job.plansUnasked() && ws.Reviewed != nil && run.Kind == RunPlan {
		run.Reviewed = ws.Reviewed.Changes
	}
	tx.putRun(run)
	return run
}
