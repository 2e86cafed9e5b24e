package fsm

import "time"

// projectPendingAfter delays a project's pending status, so that a short run sends none.
const projectPendingAfter = 10 * time.Second

// Counts counts the projects of one commit at one stage.
type Counts struct {
	Total  int `json:"total"`
	Done   int `json:"done,omitempty"`
	Failed int `json:"failed,omitempty"`
}

func (c *Counts) count(done, failed bool) {
	c.Total++
	if done {
		c.Done++
	} else if failed {
		c.Failed++
	}
}

func (j Job) status(stage Stage, state StatusState) Status {
	return Status{StatusRef: StatusRef{Pull: j.Pull, Commit: j.State.Head, Stage: stage}, State: state}
}

func (j Job) combined(stage Stage, t Counts) Status {
	s := j.status(stage, StatusPending)
	if s.Counts = &t; t.Failed > 0 {
		s.State = StatusFailure
	} else if t.Done == t.Total {
		s.State = StatusSuccess
	}
	return s
}

// countProjects counts the workspaces of a job's head and base branch. The projects
// that are to be applied also include those that are affected and have no workspace.
func (v *View) countProjects(job Job) (plan, policy, apply Counts) {
	for _, p := range v.progressOf(job) {
		ws := p.ws
		if apply.count(p.done(), ws != nil && (ws.State == WorkspaceApplyFailed || ws.State == WorkspaceInterrupted)); ws == nil {
			continue
		}
		pending := ws.State == WorkspaceWaiting || ws.State == WorkspaceBehind || ws.State == WorkspacePlanning
		failed := ws.State == WorkspacePlanFailed || ws.State == WorkspaceOutdated
		plan.count(!pending && !failed, failed)
		if ws.HasPolicies {
			policy.count(!pending && !failed && blockingPolicy(ws.Verdicts) == "", !pending)
		}
	}
	return plan, policy, apply
}

// setPlanStatuses sets the combined statuses after a plan. The apply status first
// appears when there is nothing to apply, when a project is outstanding, or with the first apply.
func (tx *txn) setPlanStatuses(job Job) {
	plan, policy, apply := tx.countProjects(job)
	if old, _ := tx.Status(job.status(StagePlan, "").StatusRef); plan.Total == 0 && job.waitsForProjects() && old.State != StatusPending {
		if len(job.Outstanding) > 0 && job.Selector.All() {
			tx.updateApplyStatus(job, apply)
		}
		return
	}
	tx.setStatus(job.combined(StagePlan, plan))
	old, _ := tx.Status(job.status(StagePolicyCheck, "").StatusRef)
	if policy.Total > 0 || job.Config.Policies || old.State == StatusPending || plan.Total == 0 || job.Trigger == EventComment && plan.Done == plan.Total {
		tx.setStatus(job.combined(StagePolicyCheck, policy))
	}
	tx.updateApplyStatus(job, apply)
}

func (tx *txn) updateApplyStatus(job Job, apply Counts) {
	if pull, _ := tx.Pull(job.Pull); apply.Done == apply.Total || pull.HasApplyStatus || job.PendingApply && !job.AppliesOnMerge || job.Subject() == SubjectMerged || len(job.Outstanding) > 0 {
		tx.setApplyStatus(job.combined(StageApply, apply))
	}
}

// setStatusAfterApply sets the combined status after an apply.
func (tx *txn) setStatusAfterApply(job Job) {
	_, _, apply := tx.countProjects(job)
	s := job.combined(StageApply, apply)
	for _, run := range tx.RunsOf(job.ID) {
		if run.State == RunFailed && run.Kind != RunPostHooks { // also one that never started, and kept its plan
			s.State = StatusFailure
		}
	}
	tx.setApplyStatus(s)
}

// refreshApplyStatus keeps the combined apply status up to date after a plan was discarded.
func (tx *txn) refreshApplyStatus(job Job) {
	if pull, _ := tx.Pull(job.Pull); pull.HasApplyStatus && pull.takesCommands() && pull.State.SameChange(job.State) {
		if _, _, apply := tx.countProjects(job); apply.Total > 0 {
			tx.setApplyStatus(job.combined(StageApply, apply))
		}
	}
}

func (tx *txn) setHookStatuses(job Job, run Run, hooks []HookResult) {
	for _, h := range hooks {
		s := job.status(StagePreHook, StatusFailure)
		if s.Hook, s.Text, s.Run = h.Description, h.Text, run.ID; run.Kind == RunPostHooks {
			s.Stage = StagePostHook
		}
		if h.Succeeded {
			s.State = StatusSuccess
		}
		tx.setStatus(s)
	}
}

// failPostHooks fails the status of each post hook for which a failed run has no result.
func (tx *txn) failPostHooks(job Job, run Run) {
	for _, hook := range job.Config.PostHooks {
		s := job.status(StagePostHook, StatusFailure)
		s.Hook, s.Run, s.Text = hook, run.ID, "It did not run, or was not seen to end."
		if old, _ := tx.Status(s.StatusRef); old.Run != run.ID {
			tx.setStatus(s)
		}
	}
}

func (tx *txn) setApplyStatus(s Status) {
	tx.setStatus(s)
	if pull, _ := tx.Pull(s.Pull); pull.State.Head == s.Commit {
		pull.HasApplyStatus = true
		tx.putPull(pull)
	}
}

// setRunStatus sets a project's status after its run has started or ended.
func (tx *txn) setRunStatus(job Job, run Run) {
	if run.Kind != RunPlan && run.Kind != RunApply || run.State == RunCancelled && run.Attempt == 0 {
		return
	}
	s := job.status(Stage(run.Kind), StatusFailure)
	s.Project, s.Run, s.Summary, s.Reason = run.Project, run.ID, run.Output.Summary, run.Reason
	if newer, _ := tx.Status(s.StatusRef); newer.Run > run.ID {
		return // a late outcome, after another apply
	}
	switch run.State {
	case RunRunning:
		s.State, s.NotBefore = StatusPending, tx.now.Add(projectPendingAfter)
	case RunSucceeded:
		s.State = StatusSuccess
	}
	tx.setStatus(s)
}
