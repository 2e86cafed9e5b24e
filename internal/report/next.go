package report

import (
	"slices"

	"github.com/atoll/atoll/fsm"
)

// nextStep returns the comment's last paragraph, which tells the user what to do next.
func (a answer) nextStep() string {
	plan, apply := a.commandFor(fsm.VerbPlan, nil), a.commandFor(fsm.VerbApply, nil)
	if a.job.Verb == fsm.VerbPlan && a.job.Trigger == fsm.EventComment {
		plan = a.repeatCommand()
	}
	anyResult := func(test func(result) bool) bool { return slices.ContainsFunc(a.results, test) }
	unfinished := anyResult(func(r result) bool { return r.State != fsm.RunSucceeded && !r.awaits() })
	allSucceeded := len(a.job.Skipped) == 0 && !unfinished
	// An apply of all projects is refused while any project has no plan, so the answer
	// suggests applying them one by one.
	oneByOne := ""
	if i := slices.IndexFunc(a.results, result.worthApplying); i >= 0 {
		oneByOne = " What is planned can be applied one by one, as in " + a.command(fsm.VerbApply, &a.results[i].Project) + "."
	}
	switch {
	case anyResult(func(r result) bool { return len(r.rescued) > 0 }):
		return "**Next:** save the rescued state, as described above, before anything else."
	case a.job.Invalidated != "", len(a.results) == 0, anyResult(func(r result) bool { return r.State == fsm.RunInterrupted }):
		return ""
	case a.job.Rest.Next != "":
		return a.whatFollows()
	case a.job.Merging:
		return "**Next:** everything is applied, so Atoll merges this pull request."
	case a.job.Verb == fsm.VerbVersion, a.job.Verb.RunKind() != fsm.RunPlan && a.job.Verb != fsm.VerbApply && a.results[0].Attempt == 0:
		return ""
	case a.job.Verb == fsm.VerbForceUnlock:
		return "**Next:** a plan that was waiting can still be applied. If there is none, comment " + plan + "."
	case a.job.Verb != fsm.VerbApply && a.job.Verb.RunKind().Mutates():
		return "**Next:** any plan of the project is discarded. Comment " + plan + " for a new one."
	case a.job.Verb == fsm.VerbApply && anyResult(func(r result) bool { return r.State != fsm.RunSucceeded && r.Attempt > 0 }):
		return "**Next:** an apply that did not finish has used up its plan. Comment " + plan + " to see what is left to do."
	case a.job.Verb == fsm.VerbApply && allSucceeded && a.job.Subject() == fsm.SubjectMerged:
		return ""
	case a.job.Verb == fsm.VerbApply && allSucceeded && len(a.job.Outstanding) > 0:
		return "**Next:** do not merge yet. See above for what is left to do."
	case a.job.Verb == fsm.VerbApply && allSucceeded:
		return "**Next:** once everything is applied, merge the pull request. That frees its locks."
	case a.job.Verb == fsm.VerbApply && anyResult(func(r result) bool { return r.Reason.Cause == fsm.CauseCancelled || r.Reason.Cause == fsm.CauseError }):
		return "**Next:** comment " + apply + " to apply what was not started."
	case a.job.Verb == fsm.VerbApply:
		return ""
	case anyResult(func(r result) bool { return r.State == fsm.RunFailed && r.Output.StateLock == "" && !r.awaits() }):
		return "**Next:** push a fix, or comment " + plan + " to try again." + oneByOne
	case unfinished:
		return "**Next:** comment " + plan + " to plan again." + oneByOne
	case anyResult(func(r result) bool { return len(r.violated()) > 0 }):
		return "**Next:** push a fix, or have the policies' owners comment " + a.commandFor(fsm.VerbApprove, nil) + "."
	case anyResult(func(r result) bool { return r.Behind }):
		return "**Next:** update the branch with " + code(a.job.State.BaseBranch) + ", and Atoll plans it again."
	case oneByOne == "" && len(a.job.Outstanding) > 0:
		return "**Next:** do not merge yet. See above for what is left to do."
	case oneByOne == "":
		return "There is nothing to apply here."
	case !a.Grammar.Allows(fsm.VerbApply):
		return "This server only plans."
	case a.job.AppliesOnMerge:
		return "**Next:** merge the pull request, and Atoll applies these changes."
	case !allSucceeded:
		return "**Next:** see above for the projects that have no plan yet." + oneByOne
	}
	if a.Grammar.NoApplyAll && a.job.Selector.All() {
		return "**Next:** review the plans." + oneByOne
	}
	return "**Next:** comment " + apply + " to apply, " + plan + " to plan again, or " + a.command(fsm.VerbUnlock, nil) + " to discard the plans and free the locks."
}

func (r result) awaits() bool { return r.Reason.Cause == fsm.CauseAwaitsDependency }
