package report

import (
	"cmp"
	"slices"

	"github.com/atoll/atoll/fsm"
)

// nextStep returns the comment's last paragraph, which tells the user what to do next.
func (a answer) nextStep() string {
	switch {
	case a.has(func(r result) bool { return len(r.rescued) > 0 }):
		return "**Next:** save the rescued state, as described above, before anything else."
	case a.job.Invalidated != "", len(a.results) == 0, a.has(func(r result) bool { return r.State == fsm.RunInterrupted }):
		return ""
	case a.job.Rest.Next != "":
		return a.whatFollows()
	case a.job.Merging:
		return "**Next:** everything is applied, so Atoll merges this pull request."
	case a.job.Verb == fsm.VerbPlan:
		return a.afterPlan()
	case a.job.Verb == fsm.VerbApply:
		return a.afterApply()
	case a.job.Verb == fsm.VerbVersion, a.results[0].Attempt == 0:
		return ""
	case a.job.Verb == fsm.VerbForceUnlock:
		return a.advise("**Next:** a plan that was waiting can still be applied. If there is none, comment %s.", a.commandFor(fsm.VerbPlan, nil))
	}
	return a.advise("**Next:** any plan of the project is discarded. Comment %s for a new one.", a.commandFor(fsm.VerbPlan, nil))
}

const notYet = "**Next:** do not merge yet. See above for what is left to do."

func (a answer) has(test func(result) bool) bool { return slices.ContainsFunc(a.results, test) }

func (r result) isUnfinished() bool { return r.State != fsm.RunSucceeded && !r.awaits() }

func (r result) awaits() bool { return r.Reason.Cause == fsm.CauseAwaitsDependency }

func (a answer) allSucceeded() bool {
	return !a.has(result.isUnfinished) && !slices.ContainsFunc(a.job.Skipped, func(s fsm.Skip) bool { return s.Reason.Cause != fsm.CauseApplied })
}

func (a answer) afterApply() string {
	switch isOpen := a.outlook == nil || a.outlook.Pull.State.Open; {
	case a.has(func(r result) bool { return r.State != fsm.RunSucceeded && r.Attempt > 0 }):
		return a.advise("**Next:** an apply that did not finish has used up its plan. Comment %s to see what is left to do.", a.commandFor(fsm.VerbPlan, nil))
	case a.has(func(r result) bool { return r.Reason.Cause == fsm.CauseCancelled || r.Reason.Cause == fsm.CauseError }):
		return a.advise("**Next:** comment %s to apply what was not started.", a.commandFor(fsm.VerbApply, nil))
	case !a.allSucceeded() || !isOpen || a.job.Subject() == fsm.SubjectMerged:
		return ""
	case len(a.job.Outstanding) > 0:
		return notYet
	}
	return "**Next:** once everything is applied, merge the pull request. That frees its locks."
}

func (a answer) afterPlan() string {
	plan, apply := a.commandFor(fsm.VerbPlan, nil), a.commandFor(fsm.VerbApply, nil)
	if a.job.Trigger == fsm.EventComment {
		plan = a.job.Request
	}
	// An apply of all projects is refused while any project has no plan, so the answer
	// suggests applying them one by one.
	oneByOne := ""
	for i := 0; i < len(a.results) && oneByOne == ""; i++ {
		if r := a.results[i]; r.worthApplying() {
			oneByOne = a.advise("What is planned can be applied one by one, as in %s.", command(fsm.VerbApply, &r.Project))
		}
	}
	switch {
	case a.has(func(r result) bool { return r.State == fsm.RunFailed && r.Output.StateLock == "" && !r.awaits() }):
		return sentences(a.advise("**Next:** push a fix, or comment %s to try again.", plan), oneByOne)
	case a.has(result.isUnfinished):
		return sentences(a.advise("**Next:** comment %s to plan again.", plan), oneByOne)
	case a.has(func(r result) bool { return len(r.violated()) > 0 }):
		return cmp.Or(a.advise("**Next:** push a fix, or have the policies' owners comment %s.", a.commandFor(fsm.VerbApprove, nil)), "**Next:** push a fix.")
	case a.has(func(r result) bool { return r.Behind }):
		return "**Next:** update the branch with " + code(a.job.State.BaseBranch) + ", and Atoll plans it again."
	case !a.has(result.worthApplying) && len(a.job.Outstanding) > 0:
		return notYet
	case !a.has(result.worthApplying):
		return "There is nothing to apply here."
	case !a.Grammar.Allows(fsm.VerbApply):
		return "This server only plans."
	case a.job.AppliesOnMerge:
		return "**Next:** merge the pull request, and Atoll applies these changes."
	case !a.allSucceeded():
		return sentences("**Next:** see above for the projects that have no plan yet.", oneByOne)
	case !a.accepts(apply):
		return sentences("**Next:** review the plans.", cmp.Or(oneByOne, a.whyNoApply(apply)))
	}
	return "**Next:** " + a.adviseApply(apply) + " to apply" +
		cmp.Or(a.advise(", %s to plan again, or %s to discard the plans and free the locks.", plan, command(fsm.VerbUnlock, nil)), ".")
}

// whyNoApply says what stands in the way of an apply that the user would expect to be advised.
func (a answer) whyNoApply(apply fsm.Request) string {
	if why := a.refusalOf(apply); why.IsSet() {
		return "They cannot be applied yet: " + brief(why) + "."
	}
	return ""
}
