package report

import (
	"fmt"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
)

// brief gives a reason in a few plain words, for a table or a status.
func brief(why fsm.Reason) string {
	switch why.Cause {
	case fsm.CauseLocked:
		return "locked by " + why.Pull.Short()
	case fsm.CauseBehind:
		return "the branch needs updating"
	case fsm.CauseNoPlan:
		return "no plan"
	case fsm.CauseOutdated:
		return "the plan is outdated"
	case fsm.CauseNotShown:
		return "the plan is newer than the command"
	case fsm.CauseConsumed:
		return "the plan has been used"
	case fsm.CauseGuarded:
		return "an earlier apply may still be running"
	case fsm.CauseNoSite:
		return "no node can apply the plan"
	case fsm.CauseCancelled:
		return "cancelled"
	case fsm.CauseSuperseded:
		return "superseded by a newer change"
	case fsm.CauseClosed:
		return "the pull request was closed"
	case fsm.CauseUnlocked:
		return "the pull request was unlocked"
	case fsm.CauseNodeLost:
		return "interrupted"
	case fsm.CauseInterrupted, fsm.CauseAborted, fsm.CausePinnedNodeLost:
		return "not begun"
	case fsm.CauseNoNode:
		return "no node can take it"
	case fsm.CauseForbidden:
		return "not allowed"
	case fsm.CauseApplyLock:
		return "applies are locked"
	case fsm.CauseRequirement:
		return "not " + why.Text
	case fsm.CausePolicy:
		return "against policy"
	case fsm.CauseUnchecked:
		return "policies not checked"
	case fsm.CauseDependency:
		return "awaits another project"
	case fsm.CauseDiscarded:
		return "the plan was discarded"
	case fsm.CauseMaybeApplied:
		return "the plan may have been applied"
	case fsm.CausePlanLost:
		return "the plan was lost"
	case fsm.CauseRecovered:
		return "stopped by a recovery"
	}
	return "failed"
}

// explain gives a reason in full, with what to do about it. p is the project
// that it is about, if it is about one.
func (a answer) explain(why fsm.Reason, p *fsm.Project) string {
	plan := a.commandFor(fsm.VerbPlan, p)
	switch why.Cause {
	case fsm.CauseNotAllowlisted:
		return "The repository " + code(a.job.Pull.Repo.String()) + " is not in Atoll's allowlist. An operator can add it to `--repo-allowlist`."
	case fsm.CauseNoAccess:
		if why.Text != "" {
			return paragraphs("Atoll cannot tell whether "+code(a.job.User)+" may give this command. Please repeat it.", quote(why.Text))
		}
		return "Commands need write access to this repository, which " + code(a.job.User) + " does not have."
	case fsm.CauseFork:
		return "This pull request comes from a fork. A plan executes its code with Atoll's credentials, so Atoll runs only branches of this repository."
	case fsm.CauseArrivedLate:
		return "The command reached Atoll more than 15 minutes after it was written. If you still mean it, please repeat it: " + a.again() + "."
	case fsm.CauseResolvedTooEarly:
		if why.Pull.IsRef() {
			return "The interrupted apply is that of " + why.Pull.Short() + ", which has no pull request. " + resolveByOperator(why.Run)
		}
		return fmt.Sprintf("The command was written before #%d was told of the interruption, so it is no word on it. Once you have made sure that the apply is dead, comment %s again, or run %s.",
			why.Pull.Number, a.command(fsm.VerbResolve, p), code(fmt.Sprintf("atoll runs resolve %d", why.Run)))
	case fsm.CauseMaybeEdited:
		return "Atoll missed the comment's webhook, and cannot tell whether it has been edited since. Please repeat it: " + a.again() + "."
	case fsm.CauseOvertaken:
		return "The command reached Atoll after a later one that undoes it. If you still mean it, please repeat it: " + a.again() + "."
	case fsm.CauseDeadLetter:
		return paragraphs("An event on this pull request kept failing, so Atoll has set it aside. Once the cause is mended, repeat your command, or comment "+a.command(fsm.VerbPlan, nil)+".", quote(why.Text))
	case fsm.CauseIncomplete:
		return "Some projects have no plan that can be applied, so applying the rest would apply only part of this pull request. Plan them, or apply projects one by one with `-d` or `-p`."
	case fsm.CauseDeadlock:
		return fmt.Sprintf("This pull request and #%d each wait for a lock that the other holds, directly or through others. Comment %s on one of them.", why.Pull.Number, a.command(fsm.VerbUnlock, nil))
	case fsm.CauseLocked:
		if why.Pull.IsRef() {
			return explainRefLock(why)
		} else if why.Place == 0 {
			return fmt.Sprintf("It is locked by #%d, until that is merged or closed, or someone comments %s there.", why.Pull.Number, a.command(fsm.VerbUnlock, nil))
		}
		return fmt.Sprintf("It is locked by #%d, and this pull request is number %d in line. Atoll plans it when its turn comes. The lock is freed when #%[1]d is merged or closed, or someone comments %[3]s there.", why.Pull.Number, why.Place, a.command(fsm.VerbUnlock, nil))
	case fsm.CauseBehind:
		return "This pull request now has the lock, but " + code(a.job.State.BaseBranch) + " has changes to the project that this branch lacks, and a plan would undo them. Update the branch, and Atoll plans it."
	case fsm.CauseNoPlan:
		return "There is no plan to apply. Comment " + plan + " to make one."
	case fsm.CauseOutdated:
		return a.explainOutdated(why) + " Comment " + plan + ", review the new plan, and then apply."
	case fsm.CauseNotShown:
		return "The command was written before the present plan was shown, so it cannot be about that plan. Review the plan, and comment " + a.commandFor(a.job.Verb, p) + " again."
	case fsm.CauseConsumed:
		return fmt.Sprintf("The plan has already been used, by run %d, and a plan is applied only once. If more is to be done, comment %s for a new one.", why.Run, plan)
	case fsm.CauseGuarded:
		if !a.inDoubt[why.Run] {
			return fmt.Sprintf("An apply (run %d, of %s) is still running on it, and no other can start until that one ends.", why.Run, why.Pull.Short())
		} else if why.Pull.IsRef() {
			return fmt.Sprintf("An earlier apply (run %d, of %s) was interrupted and may still be running, so no other can start. %s", why.Run, why.Pull.Short(), resolveByOperator(why.Run))
		}
		return fmt.Sprintf("An earlier apply (run %d, of #%d) was interrupted and may still be running, so no other can start. That ends when its node reports, or when someone who has made sure that it is dead comments %s.", why.Run, why.Pull.Number, a.command(fsm.VerbResolve, p))
	case fsm.CauseNoSite:
		return "The plan can be applied only by a node with the same work directory and platform (" + code(why.Text) + "), and there is none. The plan is kept. Give all nodes the same `--work-dir`, or comment " + plan + "."
	case fsm.CauseCancelled:
		return "It was cancelled by " + code(why.Text) + "."
	case fsm.CauseSuperseded:
		return "It was stopped because the pull request changed. The head is now " + code(why.Commit.Short()) + "."
	case fsm.CauseClosed:
		return "The pull request is closed."
	case fsm.CauseUnlocked:
		return "The pull request was unlocked."
	case fsm.CauseNodeLost:
		return "It was started several times and never finished, last on node " + code(why.Text) + ". It may need more memory than the nodes have."
	case fsm.CauseInterrupted:
		return "It was not begun, because another apply was interrupted. Its plan is kept."
	case fsm.CauseAborted:
		return "It was not begun, because a project of an earlier execution order group failed or was left out."
	case fsm.CausePinnedNodeLost:
		return "It was not begun: hooks tie the command to node " + code(why.Text) + ", which was lost. Comment " + a.again() + " for what is left."
	case fsm.CauseNoNode:
		if why.Text == "" {
			return "No node takes runs: all are down, cordoned, short of disk or without run slots. Once one does, comment " + a.again() + "."
		}
		return "It needs a node with the labels " + code(why.Text) + ", and none that is up and takes runs has them all. A command with hooks needs one node for all its projects, unless `repos.yaml` says `spread: true`. Once an operator has seen to it, comment " + a.again() + "."
	case fsm.CauseAmbiguous:
		return "Several projects share that directory and workspace. Name one with `-p`."
	case fsm.CauseApplyLock:
		return paragraphs("An operator has set the global apply lock. Plans are kept; repeat the command once it is cleared.", quoteIfAny(why.Text))
	case fsm.CauseRequirement:
		return a.explainRequirement(why.Text, plan)
	case fsm.CausePolicy:
		return "The plan does not pass the policy set " + code(why.Text) + ". Push a fix, or have its owners comment " + a.commandFor(fsm.VerbApprove, p) + "."
	case fsm.CauseUnchecked:
		return "The plan was not checked against the policy set " + code(why.Text) + " as it is now configured. Comment " + plan + "."
	case fsm.CauseNotOwner:
		return code(a.job.User) + " may not approve the policy set " + code(why.Text) + ". That takes one of its owners, and where the set says so, not the pull request's author."
	case fsm.CauseDependency:
		return "It depends on " + code(why.Text) + ", which has to be applied first. Its plan is kept."
	case fsm.CauseDiscarded:
		return "Its plan was discarded by an unlock, an import or a state rm. Comment " + plan + " for a new one."
	case fsm.CauseMaybeApplied:
		return "The plan is doubtful: Atoll was recovered from an earlier copy of its data, and cannot know whether the plan has been applied since. Comment " + plan +
			" for a new one. Or, if you have made sure that it was never applied, comment " + a.commandFor(fsm.VerbResolve, p) + " and then " + a.commandFor(fsm.VerbApply, p) + "."
	case fsm.CausePlanLost:
		return "The plan's files were lost with the cluster from which Atoll was recovered. Comment " + plan + " for a new one."
	case fsm.CauseRecovered:
		return "Atoll was recovered from an earlier copy of its data after this command was written. The lost cluster may have carried it out, so it is not run now. To see where things stand, comment " + plan + "."
	}
	return quote(why.Text)
}

func resolveByOperator(run fsm.RunID) string {
	return "An operator who has made sure that it is dead can run " + code(fmt.Sprintf("atoll runs resolve %d", run)) + "."
}

func explainRefLock(why fsm.Reason) string {
	text := "It is locked by " + why.Pull.Short() + ", which an operator or a script made without a pull request. The lock is freed when that plan is done with: applied, discarded or expired."
	if why.Place > 0 {
		text += fmt.Sprintf(" This pull request is number %d in line, and Atoll plans it when its turn comes.", why.Place)
	}
	return text
}

func quoteIfAny(text string) string {
	if text == "" {
		return ""
	}
	return quote(text)
}

func (a answer) explainRequirement(name, plan string) string {
	switch config.Requirement(name) {
	case config.Approved:
		return "The pull request must first be approved: at its present head, by someone else with write access, and with no request for changes standing."
	case config.Mergeable:
		return "The pull request must first be mergeable: no draft, no conflict, and nothing missing that its base branch asks for."
	}
	return code(a.job.State.BaseBranch) + " has changes to the project that must be taken in first. Update the branch, or for an apply comment " + plan + "."
}

func (a answer) explainOutdated(why fsm.Reason) string {
	switch now := a.job.State; {
	case why.Commit != now.Head:
		return "The plan was for an older head, " + code(why.Commit.Short()) + ", and the head is now " + code(now.Head.Short()) + "."
	case why.Text != now.BaseBranch:
		return "The plan was against the base branch " + code(why.Text) + ", which is now " + code(now.BaseBranch) + "."
	}
	return "The plan is outdated: the pull request has changed or been closed since it was made."
}
