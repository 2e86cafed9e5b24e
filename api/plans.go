package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

// findPlan gathers a ref's plan from its jobs and runs, which outlive its workspaces.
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
	case owner.Job != 0 && owner.Job == owner.Ref.Apply:
		plan.State = wire.PlanApplying
	case owner.Job != 0:
		plan.State = wire.PlanPlanning
	case owner.State.Open:
		plan.State, plan.KeptUntil = wire.PlanPlanned, owner.Ref.KeptUntil
	}
	places := map[fsm.Project]int{}
	entry := func(p fsm.Project) *wire.PlanProject {
		if _, listed := places[p]; !listed {
			places[p], plan.Projects = len(plan.Projects), append(plan.Projects, wire.PlanProject{Project: wire.Project(p)})
		}
		return &plan.Projects[places[p]]
	}
	for _, jobID := range []fsm.JobID{owner.ID.RefJob(), owner.Ref.Apply} {
		job, _ := v.Job(jobID)
		plan.Error = cmp.Or(plan.Error, explain(cmp.Or(job.Refusal, job.Stopped)))
		for _, run := range v.RunsOf(jobID) {
			switch run.Kind {
			case fsm.RunDiscover:
				plan.Error = cmp.Or(plan.Error, explain(run.Reason))
			case fsm.RunPlan:
				p := entry(run.Project)
				p.Plan, p.Error = new(runToWire(run)), failureOf(run)
			case fsm.RunApply:
				p := entry(run.Project)
				p.Apply, p.Error = new(runToWire(run)), failureOf(run)
			}
		}
		for _, skip := range job.Skipped {
			entry(skip.Project).Error = explain(skip.Reason)
		}
	}
	return plan, nil
}

func failureOf(run fsm.Run) string {
	why := run.Reason
	if i := slices.IndexFunc(run.Verdicts, func(v fsm.Verdict) bool { return !v.Cleared() }); i >= 0 && !why.Given() {
		why = fsm.Reason{Cause: fsm.CausePolicy, Text: run.Verdicts[i].Set}
	}
	if run.InDoubt {
		return fmt.Sprintf("it was interrupted, and may still be running on %s; once it is surely dead: atoll runs resolve %d", run.NodeName, run.ID)
	}
	return explain(why)
}

// explain words a reason for someone who has no pull request to comment on.
func explain(why fsm.Reason) string {
	switch why.Cause {
	case "":
		return ""
	case fsm.CauseError, fsm.CauseForbidden:
		return cmp.Or(why.Text, "it failed")
	case fsm.CauseLocked:
		return "it is locked by " + why.Pull.Short()
	case fsm.CauseGuarded:
		return fmt.Sprintf("apply %d, of %s, may still be running on it", why.Run, why.Pull.Short())
	case fsm.CauseRequirement:
		if why.Text == "undiverged" {
			return "it must be undiverged, and the base branch has changed it since"
		}
		return "it must be " + why.Text + ", which only a pull request can be"
	case fsm.CausePolicy:
		return "the plan does not pass the policy set " + why.Text + ", and only a pull request can have that waived"
	case fsm.CauseUnchecked:
		return "the plan was not checked against the policy set " + why.Text + " as it is now configured"
	case fsm.CauseIncomplete:
		return "it was not begun, because another project was refused"
	case fsm.CauseAborted:
		return "it was not begun, because a project of an earlier execution order group failed"
	case fsm.CauseDependency:
		return "it depends on " + why.Text + ", which was not applied"
	case fsm.CauseApplyLock:
		return fmt.Sprintf("the global apply lock is set: %q", why.Text)
	case fsm.CauseCancelled:
		return "it was cancelled by " + why.Text
	case fsm.CauseClosed:
		return "the plan was discarded"
	case fsm.CauseNoSite:
		return "no node has the plan's work directory and platform, " + why.Text
	case fsm.CauseNoNode:
		return fmt.Sprintf("no node that is up has run slots and the labels [%s]", why.Text)
	case fsm.CauseNodeLost, fsm.CausePinnedNodeLost:
		return "its node, " + why.Text + ", was lost"
	case fsm.CauseInterrupted:
		return "an apply was interrupted, so no more were begun"
	case fsm.CauseRecovered:
		return "the cluster was recovered from an earlier copy of its data"
	}
	return strings.TrimSpace(strings.ReplaceAll(string(why.Cause), "_", " ") + " " + why.Text)
}

func (d *diagnosis) examineRef(owner fsm.Pull) {
	switch plan := d.pull.RefJob(); {
	case owner.ID != d.pull:
		d.say("There is no %s in this repository, or it ended over a week ago.", d.pull.Short())
	case owner.Job != 0:
		d.runs(owner.Job)
	case owner.State.Open:
		d.say("It is planned, and keeps its locks until %s for `atoll plans apply %d` or `atoll plans discard %[2]d`.", owner.Ref.KeptUntil.Format(time.DateTime+" MST"), plan)
	default:
		d.say("Nothing: it ended as %s. `atoll plans show %d` has the details.", owner.Ref.End, plan)
	}
}
