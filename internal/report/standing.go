package report

import (
	"cmp"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
)

// Standing says what one project of a pull request is waiting for, as a clause of plain text with commands in backticks.
type Standing struct {
	Project fsm.Project
	Text    string
}

// Standings explains a pull request's projects. While a job runs, it has only those that wait for a lock.
func Standings(v *fsm.View, grammar comment.Parser, id fsm.PullID) (all []Standing) {
	a := newAdvisor(v, grammar, id)
	describe := func(why fsm.Reason) string {
		var in Situation
		if run, _ := v.Run(why.Run); run.InDoubt {
			in.InterruptedOn = run.NodeName
		}
		return Describe(why, in)
	}
	pull := a.outlook.Pull
	for _, p := range a.outlook.Projects {
		if pull.Job == 0 || p.State == fsm.WorkspaceWaiting {
			all = append(all, Standing{p.Project, a.standing(p, describe)})
		}
	}
	for _, s := range a.outlook.Outstanding {
		if pull.Job == 0 && pull.State.Open {
			all = append(all, Standing{s.Project, describe(s.Reason) + a.remedy(s.Reason, s.Project)})
		}
	}
	return all
}

func (a advisor) standing(p fsm.ProjectOutlook, describe func(fsm.Reason) string) string {
	replan := a.advise("; push a fix, or comment %s", command(fsm.VerbPlan, &p.Project))
	switch why := p.Obstacle; {
	case why.Cause == fsm.CauseApplied && a.outlook.Pull.State.Open:
		return "applied, and keeps its lock until the merge"
	case p.State == fsm.WorkspaceBehind:
		return "waits for its branch to be updated from " + p.BaseBranch
	case why.Cause == fsm.CauseGuarded:
	case p.Cancelled && (p.State == fsm.WorkspacePlanFailed || p.State == fsm.WorkspaceApplyFailed):
		return "its " + strings.TrimSuffix(string(p.State), "_failed") + " was cancelled" + a.advise("; comment %s", command(fsm.VerbPlan, &p.Project))
	case p.State == fsm.WorkspacePlanFailed, p.State == fsm.WorkspaceApplyFailed, p.State == fsm.WorkspaceInterrupted:
		return strings.ReplaceAll(string(p.State), "_", " ") + replan
	case !why.IsSet():
		return a.standingOfPlan(p, describe)
	}
	return describe(p.Obstacle) + a.remedy(p.Obstacle, p.Project)
}

// standingOfPlan is for a plan that nothing of its own keeps from being applied.
func (a advisor) standingOfPlan(p fsm.ProjectOutlook, describe func(fsm.Reason) string) string {
	own := command(fsm.VerbApply, &p.Project)
	whole := a.outlook.Refusal(own, func(other fsm.Project) bool { return other == p.Project })
	apply := cmp.Or(a.adviseApply(command(fsm.VerbApply, nil)), a.adviseApply(own))
	if apply != "" {
		apply = "; " + apply
	}
	switch {
	case p.Plan.NoChanges && !p.Partial:
		return "has no changes"
	case whole.Cause == fsm.CauseAppliesOnMerge:
		return "planned, and is applied when the pull request is merged"
	case p.Refused.IsSet():
		return "its last apply was refused, because " + describe(p.Refused) + cmp.Or(a.remedy(p.Refused, p.Project), apply)
	case whole.Cause == fsm.CauseDependency:
		return "planned, and waits for " + whole.Text + " to be applied first" + apply
	case whole.IsSet():
		return "planned, but " + describe(whole)
	}
	return "planned, and waits for an apply" + apply
}

// remedy is the command that removes an obstacle, as the end of a sentence, or "" if there is none.
func (a advisor) remedy(why fsm.Reason, p fsm.Project) string {
	switch why.Cause {
	case fsm.CauseNoPlan, fsm.CauseNotPlanned, fsm.CauseOutdated, fsm.CauseDiscarded, fsm.CauseNeverShown, fsm.CausePlanLost,
		fsm.CauseMaybeApplied, fsm.CauseUnchecked, fsm.CausePartial, fsm.CauseConsumed:
		return a.advise("; comment %s", command(fsm.VerbPlan, &p))
	case fsm.CauseStale:
		if why.Commit != "" {
			return a.advise("; comment %s", command(fsm.VerbPlan, &p))
		}
		return "; update the branch"
	case fsm.CausePolicy:
		return a.advise("; push a fix, or have its owners comment %s", command(fsm.VerbApprove, &p))
	case fsm.CauseDeleted:
		return a.advise("; comment %s, or %s to leave them", destroy(&p), command(fsm.VerbUnlock, &p))
	case fsm.CauseDeadlock:
		return a.advise("; comment %s on one of them", command(fsm.VerbUnlock, nil))
	}
	return ""
}
