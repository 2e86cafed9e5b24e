package api

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/report"
)

// findPlan builds the plan of a ref from its jobs and runs, because those are kept
// longer than its workspaces.
func findPlan(v *fsm.View, number uint64) (wire.Plan, error) {
	owner, ok := v.RefOwner(fsm.JobID(number))
	if !ok {
		return wire.Plan{}, found(ok, "plan", number)
	}
	plan := wire.Plan{
		ID: id(number), Subject: subject(owner.ID), Ref: owner.State.HeadBranch, Commit: string(owner.State.Head), User: owner.State.Author,
		State: string(owner.Ref.End), ApplyJob: id(owner.Ref.Apply), Projects: []wire.PlanProject{},
	}
	switch {
	case owner.Job != 0 && owner.Ref.Apply != 0:
		plan.State = wire.PlanApplying
	case owner.Job != 0:
		plan.State = wire.PlanPlanning
	case owner.State.Open:
		plan.State, plan.KeptUntil = wire.PlanPlanned, owner.Ref.KeptUntil
	}
	indexOf := map[fsm.Project]int{}
	entry := func(p fsm.Project) *wire.PlanProject {
		if _, listed := indexOf[p]; !listed {
			indexOf[p], plan.Projects = len(plan.Projects), append(plan.Projects, wire.PlanProject{Project: wire.Project(p)})
		}
		return &plan.Projects[indexOf[p]]
	}
	for _, jobID := range append([]fsm.JobID{owner.ID.RefJob(), owner.Ref.Apply}, owner.Ref.FollowUps...) {
		job, _ := v.Job(jobID)
		plan.Error = cmp.Or(plan.Error, describeForRef(cmp.Or(job.Refusal, job.Stopped)))
		for _, run := range v.RunsOf(jobID) {
			switch run.Kind {
			case fsm.RunDiscover:
				plan.Error = cmp.Or(plan.Error, describeForRef(run.Reason))
			case fsm.RunPlan:
				p := entry(run.Project)
				p.Plan, p.Error = new(runToWire(run)), failureOf(run)
			case fsm.RunApply:
				p := entry(run.Project)
				p.Apply, p.Error = new(runToWire(run)), failureOf(run)
			}
		}
		for _, skip := range job.Skipped {
			entry(skip.Project).Error = describeForRef(skip.Reason)
		}
	}
	return plan, nil
}

func failureOf(run fsm.Run) string {
	why := run.Reason
	if why.Cause == fsm.CauseAwaitsDependency {
		return ""
	}
	if i := slices.IndexFunc(run.Verdicts, func(v fsm.Verdict) bool { return !v.Cleared() }); i >= 0 && !why.IsSet() {
		why = fsm.Reason{Cause: fsm.CausePolicy, Text: run.Verdicts[i].Set}
	}
	if run.InDoubt {
		return fmt.Sprintf("it was interrupted, and may still be running on %s; once you are sure that it has stopped, run: atoll runs resolve %d", run.NodeName, run.ID)
	}
	return describeForRef(why)
}

// describeForRef describes a reason to someone who has no pull request to comment on.
func describeForRef(why fsm.Reason) string { return report.Describe(why, report.Situation{Ref: true}) }

func (d *diagnosis) examineRef(owner fsm.Pull) {
	switch plan := d.pull.RefJob(); {
	case owner.ID != d.pull:
		d.add("There is no %s in this repository, or it ended over a week ago.", d.pull.Short())
	case owner.Job != 0:
		d.runs(owner.Job)
	case owner.State.Open:
		d.add("It is planned, and keeps its locks until %s for `atoll plans apply %d` or `atoll plans discard %[2]d`.", owner.Ref.KeptUntil.Format(time.DateTime+" MST"), plan)
	default:
		d.add("Nothing: it ended as %s. `atoll plans show %d` has the details.", owner.Ref.End, plan)
	}
}
