package fsm

import (
	"math"
	"slices"
)

// MaxProjects is the most projects that one job may have.
const MaxProjects = 2000

// maxProjectKey leaves room in every key that has a project in it. A project
// that fitted only some would be taken, and its run could then never start.
const maxProjectKey = maxKey / 2

// JobConfig is how a job goes on. Its resolve decides that from the configs, once,
// so that no later change of a node's settings has a say.
type JobConfig struct {
	Inputs Inputs `json:"inputs,omitzero"`
	// Pinned keeps the job on the node that resolved it, for the sake of hooks
	// that pass files outside the checkout.
	Pinned bool `json:"pinned,omitempty"`
	// PostHooks are the descriptions of those that are to run.
	PostHooks []string `json:"post_hooks,omitempty"`
	// Parallel is the most runs at once, or 0 for any number.
	Parallel int `json:"parallel,omitempty"`
	// AbortOnFailure drops the later groups once a project has failed.
	AbortOnFailure bool `json:"abort_on_failure,omitempty"`
	// Policies is set if the server checks policies, on these projects or not.
	Policies bool `json:"policies,omitempty"`
	// Notify is set if the end of each apply is to be announced.
	Notify    bool       `json:"notify,omitempty"`
	Automerge *Automerge `json:"automerge,omitempty"`
}

// Inputs are what a job's runs need besides the pull request's head.
type Inputs struct {
	// Spec has the workflows and all else that only runners read.
	Spec BlobID `json:"spec,omitempty"`
	// Hooks has the files that pre hooks left in the checkout.
	Hooks Bundle `json:"hooks,omitzero"`
	// Merge is checked out in place of the head, if there is one.
	Merge Merge `json:"merge,omitzero"`
}

func (i Inputs) blobs() []BlobID { return append(i.Hooks.Blobs(), i.Spec, i.Merge.Pack) }

// Merge is a commit that joins a pull request's head to its base.
type Merge struct {
	Commit Commit `json:"commit"`
	Base   Commit `json:"base"`
	// Pack has the git objects that neither parent has.
	Pack BlobID `json:"pack"`
}

// ProjectSettings are what the configs say of a project, as far as the state machine acts on it.
type ProjectSettings struct {
	// Siblings are the other names that the pull request's config gives to
	// the same dir and workspace.
	Siblings []string `json:"siblings,omitempty"`
	Locking  Locking  `json:"locking,omitempty"`
	// Group and then Depth order a job's runs: one waits for all with a lower pair.
	Group     int       `json:"group,omitempty"`
	Depth     int       `json:"depth,omitempty"`
	DependsOn []Project `json:"depends_on,omitempty"`
	// Labels are those that a node needs, and Limits the sizes of the named
	// limits that the run counts against.
	Labels Labels         `json:"labels,omitempty"`
	Limits map[string]int `json:"limits,omitempty"`
	// HasPolicies is set if policies apply.
	HasPolicies bool `json:"checked,omitempty"`
	// Silent keeps the result out of the comment.
	Silent bool `json:"silent,omitempty"`
}

// Target is a project that a resolve selected. A resolve lists them in order.
type Target struct {
	Project Project `json:"project"`
	ProjectSettings
	// Behind is set if the base branch has commits that touch the project and
	// that the checkout lacks.
	Behind bool `json:"behind,omitempty"`
	// Refusal is set if the command may not run on it.
	Refusal Reason `json:"refusal,omitzero"`
}

// HookResult is how one workflow hook ended.
type HookResult struct {
	Description string `json:"description"`
	Succeeded   bool   `json:"succeeded,omitempty"`
	// Text is the hook's own description of its status, or its error.
	Text string `json:"text,omitempty"`
}

// createRuns acts on the outcome of a job's resolve.
func (tx *txn) createRuns(job Job, resolve Run, o Outcome) {
	if job.Config = o.Config; o.Config.Pinned {
		// Only now is it known what the projects ask of the job's one node.
		needed := job.Labels
		for _, t := range o.Targets {
			if !t.Refusal.Given() {
				needed = needed.With(t.Labels)
			}
		}
		if node, _ := tx.Node(resolve.Node); !node.Labels.Has(needed) && !job.Labels.Has(needed) {
			job.Labels = needed
			tx.restart(job, []Run{resolve})
			return
		}
		job.Node = resolve.Node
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
	if job.Verb == VerbPlan {
		tx.planTargets(job, targets)
		return
	}
	if job.Pull.IsRef() {
		refuseTogether(targets)
	}
	var refused []Run
	stuck := tx.stuckGroup(job)
	for _, t := range targets {
		var plan RunID
		if job.Verb == VerbApply {
			ws, _ := tx.Workspace(job.Pull, t.Project)
			if ws.Plan == nil || !slices.Contains(job.Projects, t.Project) {
				continue
			}
			if set := blockingPolicy(ws.Verdicts); set != "" && t.HasPolicies && !t.Refusal.Given() {
				t.Refusal = Reason{Cause: CausePolicy, Text: set}
			}
			if t.Group > stuck && !t.Refusal.Given() {
				t.Refusal = Reason{Cause: CauseAborted}
			}
			plan = ws.Plan.Run
		}
		if run := tx.addRun(job, t, plan); t.Refusal.Given() {
			run.Reason = t.Refusal
			refused = append(refused, run)
		}
	}
	for _, run := range refused {
		tx.endRun(job, run, RunFailed, run.Reason)
	}
}

// stuckGroup is the first group in which an apply has to leave out a project that
// is not done, if the config lets no group go ahead of another. Such as one whose
// apply failed before: its plan is used up, so a second apply cannot retry it.
func (tx *txn) stuckGroup(job Job) int {
	stuck := math.MaxInt
	for _, skip := range job.Skipped {
		if ws, _ := tx.Workspace(job.Pull, skip.Project); job.Config.AbortOnFailure && ws.isFor(job.State) && !ws.done() {
			stuck = min(stuck, ws.Group)
		}
	}
	return stuck
}

// addRun makes a target's run, which advance releases in its turn.
func (tx *txn) addRun(job Job, t Target, plan RunID) Run {
	run := tx.newRun(job, job.Verb.RunKind(), t.Project)
	run.ProjectSettings, run.Behind, run.Plan, run.Held = t.ProjectSettings, t.Behind, plan, true
	tx.putRun(run)
	return run
}

// releaseNextRuns lets the runs go whose turn has come, and reports whether any is unfinished.
func (tx *txn) releaseNextRuns(job Job) bool {
	var wave []Run
	for _, id := range openRuns.scan(&tx.View, idKey(job.ID), nil) {
		run, _ := tx.Run(id)
		if len(wave) == 0 && !run.Held && job.Config.Parallel == 0 {
			return true // its whole wave went with it
		}
		if len(wave) > 0 && (len(wave) == job.Config.Parallel || run.Group != wave[0].Group || run.Depth != wave[0].Depth) {
			break
		}
		wave = append(wave, run)
	}
	for _, run := range wave {
		if run.Held {
			run.Held = false
			tx.putRun(run)
		}
	}
	return len(wave) > 0
}

// abortAfter drops the groups that come after a failed run's.
func (tx *txn) abortAfter(job Job, failed Run) {
	for _, run := range tx.runsIn(openRuns, idKey(job.ID)) {
		if run.Held && run.Group > failed.Group {
			tx.endRun(job, run, RunCancelled, Reason{Cause: CauseAborted})
		}
	}
}

// advance moves a job on after one of its runs has ended.
func (tx *txn) advance(id JobID) {
	job, _ := tx.Job(id)
	if tx.releaseNextRuns(job) {
		return
	}
	all := tx.RunsOf(id)
	if !job.Concluded {
		job = tx.conclude(job, all)
		changed := slices.ContainsFunc(all, func(r Run) bool { return r.Kind.Mutates() && r.Attempt > 0 })
		if len(job.Config.PostHooks) > 0 && (changed || !job.Stopped.Given()) {
			tx.putJob(job)
			tx.putRun(tx.newRun(job, RunPostHooks, Project{}))
			return
		}
	}
	for _, run := range all {
		if len(run.LeftFiles) > 0 {
			run.LeftFiles = nil
			tx.putRun(run)
		}
	}
	pull, _ := tx.Pull(job.Pull)
	pull.Job = 0
	tx.putPull(pull)
	tx.changed(Change{Topic: TopicQueue, Pull: job.Pull})
	if job.Merging && job.Invalidated == "" && job.Stopped.Cause != CauseCancelled {
		tx.addTask(job, OutboxTask{Merge: &job.Config.Automerge.MergeOptions})
	}
	tx.finishJob(job)
	if job.Invalidated != "" {
		tx.cleanUpPull(job.Pull, job.Invalidated)
	}
	if job.Pull.IsRef() {
		tx.afterRefJob(job, all)
	}
}

// conclude answers a job whose projects are done. Its post hooks come after.
func (tx *txn) conclude(job Job, all []Run) Job {
	job.Concluded = true
	switch job.Verb {
	case VerbPlan:
		tx.endPlan(job, all)
	case VerbApply:
		job.Merging = tx.shouldAutomerge(job, all)
		tx.commentUnlessSilent(job, all)
		tx.setStatusAfterApply(job)
	default:
		tx.commentUnlessSilent(job, all)
		if job.Verb.RunKind().Mutates() {
			tx.refreshApplyStatus(job)
		}
	}
	return job
}

// commentUnlessSilent owes a job's comment, unless it is to be silent.
func (tx *txn) commentUnlessSilent(job Job, all []Run) {
	resolve, rest := all[0], all[1:]
	switch {
	case resolve.State != RunSucceeded || resolve.Note != "" || len(job.Skipped) > 0:
	case len(rest) == 0 && (job.Trigger != EventComment || job.QuietIfEmpty):
		return // a pull request without Terraform gets no comment
	case len(rest) > 0 && !slices.ContainsFunc(rest, func(r Run) bool { return !r.Hidden() }):
		return
	}
	tx.enqueueComment(job, 0)
}

// Relocate takes a pinned job off a node that can no longer run it. A plan
// begins anew, hooks and all. Any other job ends, since it cannot be repeated.
type Relocate struct {
	leaderOnly
	Job  JobID  `json:"job"`
	From NodeID `json:"from"`
}

func (Relocate) name() string { return "relocate" }

func (op Relocate) apply(tx *txn) Result {
	job, _ := tx.Job(op.Job)
	if op.From == "" || job.Node != op.From || !job.Finished.IsZero() {
		return refused(Conflict, "job %d is not running on node %s", op.Job, op.From)
	}
	all := tx.RunsOf(job.ID)
	if job.Verb != VerbPlan || job.Concluded || job.Stopped.Given() || job.Restarts+1 >= maxAttempts {
		tx.stopJob(job.ID, Reason{Cause: CausePinnedNodeLost, Text: all[0].NodeName})
		return Result{}
	}
	tx.restart(job, all)
	return Result{}
}

// restart forgets a job's runs, and has it resolved again.
func (tx *txn) restart(job Job, all []Run) {
	for _, run := range all {
		tx.deleteRun(run)
		if ws, ok := tx.Workspace(run.Pull, run.Project); ok && ws.Run == run.ID {
			ws.State = WorkspacePlanning
			tx.putWorkspace(ws)
		}
	}
	if job.Config, job.Node, job.Restarts = (JobConfig{}), "", job.Restarts+1; job.Verb == VerbPlan {
		job.Skipped = nil // an apply's are those of its binding
	}
	tx.beginDiscovery(job)
}
