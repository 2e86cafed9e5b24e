package fsm

import "time"

// A push ends a pull request's plans, but one whose reads are known stays as its workspace's Former.
// If the next discovery finds that it would come out the same, it becomes the result of the new head's
// run, which no node executes. From there on it is like any plan: it must be shown before it is applied.

// Origin is the run that was executed to make a plan.
type Origin struct {
	Run    RunID  `json:"run"`
	Commit Commit `json:"commit"`
	// Time is before the run read anything.
	Time time.Time `json:"time"`
}

// OriginOf returns where a run's plan comes from.
func (v *View) OriginOf(run Run) Origin {
	if run.Kept != nil {
		return *run.Kept
	}
	job, _ := v.Job(run.Job)
	return Origin{Run: run.ID, Commit: job.State.Head, Time: run.Created}
}

// canBeCarriedOver reports whether a plan is worth keeping after a push.
func (p *Plan) canBeCarriedOver() bool { return p != nil && p.Reads != "" && !p.MaybeApplied }

// carryOver ends a workspace's new run with the result of a former plan.
func (tx *txn) carryOver(job Job, ws Workspace, former Plan) {
	before, ok := tx.Run(former.Run)
	if !ok {
		return
	}
	run, _ := tx.Run(ws.Run)
	run.Kept, run.Started, run.HasOutcome = new(tx.OriginOf(before)), tx.now, true
	run.Node, run.NodeName, run.Note, run.Output = before.Node, before.NodeName, before.Note, before.Output
	run.Output.NewState, run.Verdicts = "", keepStickyApprovals(before.Verdicts, ws.Verdicts)
	if len(job.Config.PostHooks) > 0 {
		run.FilesForPostHooks = []Bundle{former.Bundle}
	}
	tx.keepPlan(job, tx.endRun(job, run, RunSucceeded, Reason{}), former.Artifact)
}
