package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
)

// Situation holds the facts, besides those in a Reason, that change how it is described.
type Situation struct {
	// Ref is set for a plan of a ref, which has no pull request to comment on.
	Ref bool
	// InterruptedOn is set if the run that the reason names is an interrupted
	// apply that may still be running. It is the name of that run's node.
	InterruptedOn string
}

// Describe returns a reason as a clause of plain text, for the API and the CLI.
// It returns "" for the zero Reason.
func Describe(why fsm.Reason, in Situation) string {
	if !why.IsSet() {
		return ""
	}
	return wordingOf(why.Cause).clause(reason{Reason: why, Situation: in})
}

// brief returns a reason in a few words, for a table cell or a commit status.
func brief(why fsm.Reason) string { return wordingOf(why.Cause).brief(reason{Reason: why}) }

// explain returns a reason as Markdown for a comment, with what to do about it.
// p is the project that it concerns, or nil if it concerns the whole command.
func (a answer) explain(why fsm.Reason, p *fsm.Project) string {
	return wordingOf(why.Cause).comment(reason{Reason: why, answer: &a, project: p})
}

// reason is the input of a wording's functions.
type reason struct {
	fsm.Reason
	// Situation is set only for a clause.
	Situation
	// answer and project are set only for a comment.
	answer  *answer
	project *fsm.Project
}

// advise is advisor.advise, with commands for the project, or else for the projects that the job selected.
func (r reason) advise(format string, verbs ...fsm.Verb) string {
	var commands []fsm.Request
	for _, verb := range verbs {
		commands = append(commands, r.answer.commandFor(verb, r.project))
	}
	return r.answer.advise(format, commands...)
}

// adviseForAll is advisor.advise, with a command for the whole pull request.
func (r reason) adviseForAll(format string, verb fsm.Verb) string {
	return r.answer.advise(format, command(verb, nil))
}

// wording holds the three forms in which a cause is shown. See brief, Describe and explain.
type wording struct {
	brief, clause, comment func(reason) string
}

// fixed is a form that is the same for every reason.
func fixed(text string) func(reason) string { return func(reason) string { return text } }

// withText is a plain-text form whose %s stands for the reason's Text.
func withText(format string) func(reason) string {
	return func(r reason) string { return fmt.Sprintf(format, r.Text) }
}

// withCode is a Markdown form whose %s stands for the reason's Text as inline code.
func withCode(format string) func(reason) string {
	return func(r reason) string { return fmt.Sprintf(format, code(r.Text)) }
}

// withPlan is a Markdown form: a fact, and advice whose %s stands for the command to plan again.
func withPlan(fact, advice string) func(reason) string {
	return func(r reason) string { return sentences(fact, r.advise(advice, fsm.VerbPlan)) }
}

// withRepeat is like withPlan, with the job's own command.
func withRepeat(fact, advice string) func(reason) string {
	return func(r reason) string { return sentences(fact, r.answer.advise(advice, r.answer.job.Request)) }
}

// forPullOrRef is a clause that differs between a pull request and a plan of a ref.
func forPullOrRef(pull, ref func(reason) string) func(reason) string {
	return func(r reason) string {
		if r.Ref {
			return ref(r)
		}
		return pull(r)
	}
}

func textOrFailed(r reason) string { return cmp.Or(r.Text, "it failed") }

func quotedText(r reason) string { return quote(r.Text) }

// wordingOf also copes with a cause that only a newer version of Atoll knows.
func wordingOf(cause fsm.Cause) wording {
	if w, ok := wordings[cause]; ok {
		return w
	}
	return wording{
		brief: fixed("failed"),
		clause: func(r reason) string {
			return strings.TrimSpace(strings.ReplaceAll(string(cause), "_", " ") + " " + r.Text)
		},
		comment: quotedText,
	}
}

// wordings has an entry for every fsm.Cause.
var wordings = map[fsm.Cause]wording{
	// Causes for refusing a whole command.
	fsm.CauseUsage: {brief: fixed("not a valid command"), clause: textOrFailed, comment: quotedText},
	fsm.CauseNotAllowlisted: {
		brief:  fixed("the repository is not in the allowlist"),
		clause: fixed("the repository is not in --repo-allowlist"),
		comment: func(r reason) string {
			return "The repository " + code(r.answer.job.Pull.Repo.String()) + " is not in Atoll's allowlist. An operator can add it to `--repo-allowlist`."
		},
	},
	fsm.CauseNoAccess: {
		brief: fixed("no access"),
		clause: func(r reason) string {
			if r.Text != "" {
				return "the user's access could not be checked: " + r.Text
			}
			return "the user has no write access to the repository"
		},
		comment: func(r reason) string {
			user := code(r.answer.job.User)
			if r.Text != "" {
				return paragraphs("Atoll cannot tell whether "+user+" may give this command. Please repeat it. If it is a bot, an operator can add it to `--trusted-bots`.", quote(r.Text))
			}
			return "Commands need write access to this repository, which " + user + " does not have. If it is a bot, an operator can add it to `--trusted-bots`."
		},
	},
	fsm.CauseFork: {
		brief:   fixed("forks are not allowed"),
		clause:  fixed("the pull request comes from a fork"),
		comment: fixed("This pull request comes from a fork. A plan executes its code with Atoll's credentials, so Atoll runs only branches of this repository."),
	},
	fsm.CauseArrivedLate: {
		brief:   fixed("the command arrived too late"),
		clause:  fixed("the command reached Atoll more than 15 minutes after it was written"),
		comment: withRepeat("The command reached Atoll more than 15 minutes after it was written.", "If you still mean it, please repeat it: %s."),
	},
	fsm.CauseMaybeEdited: {
		brief:   fixed("the comment may have been edited"),
		clause:  fixed("the comment's webhook was missed, and the comment may have been edited since"),
		comment: withRepeat("Atoll missed the comment's webhook, and cannot tell whether it has been edited since.", "Please repeat it: %s."),
	},
	fsm.CauseOvertaken: {
		brief:   fixed("undone by a later command"),
		clause:  fixed("the command reached Atoll after a later one that undoes it"),
		comment: withRepeat("The command reached Atoll after a later one that undoes it.", "If you still mean it, please repeat it: %s."),
	},
	fsm.CauseDeadLetter: {
		brief:  fixed("the event kept failing"),
		clause: withText("the event kept failing, and was set aside: %s"),
		comment: func(r reason) string {
			return paragraphs(sentences("An event on this pull request kept failing, so Atoll has set it aside.",
				r.adviseForAll("Once the cause is fixed, repeat your command, or comment %s.", fsm.VerbPlan)), quote(r.Text))
		},
	},
	fsm.CauseIncomplete: {
		brief:   fixed("another project cannot be applied"),
		clause:  forPullOrRef(fixed("some projects have no plan that can be applied"), fixed("it was not started, because another project was refused")),
		comment: fixed("Some projects have no plan that can be applied, so applying the rest would apply only part of this pull request. Plan them, or apply projects one by one with `-d` or `-p`."),
	},
	fsm.CauseDeadlock: {
		brief: func(r reason) string { return "deadlocked with " + r.Pull.Short() },
		clause: func(r reason) string {
			return "this pull request and " + r.Pull.Short() + " each wait for a lock that the other holds"
		},
		comment: func(r reason) string {
			return sentences(fmt.Sprintf("This pull request and #%d each wait for a lock that the other holds, directly or through others.", r.Pull.Number),
				r.adviseForAll("Comment %s on one of them.", fsm.VerbUnlock))
		},
	},
	fsm.CauseForbidden: {brief: fixed("not allowed"), clause: textOrFailed, comment: quotedText},
	fsm.CauseAmbiguous: {
		brief:   fixed("several projects match"),
		clause:  fixed("several projects share that directory and workspace"),
		comment: fixed("Several projects share that directory and workspace. Name one with `-p`."),
	},
	fsm.CauseApplyLock: {
		brief: fixed("applies are locked"),
		clause: func(r reason) string {
			if r.Text == "" {
				return "the global apply lock is set"
			}
			return fmt.Sprintf("the global apply lock is set: %q", r.Text)
		},
		comment: func(r reason) string {
			text := "An operator has set the global apply lock. Plans are kept; repeat the command once it is cleared."
			if r.Text == "" {
				return text
			}
			return paragraphs(text, quote(r.Text))
		},
	},

	// Causes for leaving out a project.
	fsm.CauseLocked: {
		brief: func(r reason) string { return "locked by " + r.Pull.Short() },
		clause: func(r reason) string {
			if r.Place > 0 {
				return fmt.Sprintf("it is locked by %s, and this pull request is number %d in line", r.Pull.Short(), r.Place)
			}
			return "it is locked by " + r.Pull.Short()
		},
		comment: explainLocked,
	},
	fsm.CauseBehind: {
		brief:  fixed("the branch needs updating"),
		clause: fixed("the base branch has changes to the project that this branch lacks"),
		comment: func(r reason) string {
			return "This pull request now has the lock, but " + code(r.answer.job.State.BaseBranch) +
				" has changes to the project that this branch lacks, and a plan would undo them. Update the branch, and Atoll plans it."
		},
	},
	fsm.CauseAssumedStop: {
		brief:   fixed("stopped, to be safe"),
		clause:  fixed("a push, a close or a cancel could not be checked with the forge, so no more was started"),
		comment: withRepeat("Atoll was told of a push, a close or a cancel, and could not check it with the forge, so it has started nothing more.", "If you still want this, comment %s."),
	},
	fsm.CauseStale: {
		brief:  fixed("the base branch has changed it"),
		clause: fixed("the base branch has changes to the project that the plan lacks"),
		comment: func(r reason) string {
			text := code(r.answer.job.State.BaseBranch) + " has changes to the project that the plan lacks, and applying it could undo them."
			if r.Commit != "" {
				return sentences(text, r.advise("Comment %s for a plan that has them.", fsm.VerbPlan))
			}
			return text + " Update the branch, and Atoll plans it again."
		},
	},
	fsm.CauseDeleted: {
		brief:  fixed("deleted, and not destroyed"),
		clause: fixed("the pull request deletes the project, and its resources have been neither destroyed nor given up"),
		comment: func(r reason) string {
			return sentences("This pull request deletes the project, which does not destroy its resources.",
				r.answer.advise("To destroy them, comment %s and apply that plan.", destroy(r.project)),
				r.advise("To leave them, as when another project has taken over their state, comment %s.", fsm.VerbUnlock))
		},
	},
	fsm.CauseNotPlanned: {
		brief:  fixed("not planned"),
		clause: fixed("the pull request affects the project, and it has not been planned"),
		comment: func(r reason) string {
			return sentences("This pull request affects the project, and it has not been planned.",
				r.advise("Comment %s, or %s to merge without applying it.", fsm.VerbPlan, fsm.VerbUnlock))
		},
	},
	fsm.CauseOnlyInBase: {
		brief:  fixed("affected on the base branch"),
		clause: fixed("the project uses the changed files on the base branch, and the pull request's branch lacks that"),
		comment: func(r reason) string {
			return sentences("On "+code(r.answer.job.State.BaseBranch)+" the project now uses files that this pull request changes. Update the branch, and Atoll plans it.",
				r.advise("Or comment %s to merge without applying it.", fsm.VerbUnlock))
		},
	},
	fsm.CauseNotDone: {
		brief:   func(r reason) string { return r.Pull.Short() + " is not done" },
		clause:  func(r reason) string { return r.Pull.Short() + ", which is in the merge group, is not done" },
		comment: func(r reason) string { return code(r.Pull.Short()) + ", which is in the merge group, is not done." },
	},
	fsm.CauseDequeued: {
		brief:  fixed("no longer in the merge queue"),
		clause: fixed("the pull request has left the merge queue without being merged"),
		comment: func(r reason) string {
			text := "This pull request has left the merge queue"
			if r.Text != "" {
				text += " (" + code(r.Text) + ")"
			}
			return text + ". It keeps its locks, and whatever it has applied stays applied. Add it to the queue again when it is ready."
		},
	},
	fsm.CausePartial: {
		brief:  fixed("only partly applied"),
		clause: fixed("its last plan was partial, so a full plan must follow"),
		comment: func(r reason) string {
			return sentences("Its last plan was partial.", r.advise("Comment %s for the rest, or %s to merge without it.", fsm.VerbPlan, fsm.VerbUnlock))
		},
	},
	fsm.CauseNoPlan: {
		brief:   fixed("no plan"),
		clause:  fixed("there is no plan to apply"),
		comment: explainNoPlan,
	},
	fsm.CauseOutdated: {brief: fixed("the plan is outdated"), clause: fixed("the plan is outdated"), comment: explainOutdated},
	fsm.CauseNotShown: {
		brief:  fixed("the plan is newer than the command"),
		clause: fixed("the command was written before the plan was shown"),
		comment: func(r reason) string {
			return sentences("The command was written before the current plan was shown, so it cannot be about that plan.",
				cmp.Or(r.advise("Review the plan, and comment %s again.", r.answer.job.Verb), r.advise("Comment %s to see it anew.", fsm.VerbPlan)))
		},
	},
	fsm.CauseConsumed: {
		brief:  fixed("the plan has been used"),
		clause: func(r reason) string { return fmt.Sprintf("the plan has already been used, by run %d", r.Run) },
		comment: func(r reason) string {
			return sentences(fmt.Sprintf("The plan has already been used, by run %d, and a plan is applied only once.", r.Run),
				r.advise("If more is to be done, comment %s for a new one.", fsm.VerbPlan))
		},
	},
	fsm.CauseApplied: {
		brief:   fixed("already applied"),
		clause:  func(r reason) string { return fmt.Sprintf("it is already applied, by run %d", r.Run) },
		comment: func(r reason) string { return fmt.Sprintf("It is already applied, by run %d.", r.Run) },
	},
	fsm.CauseNeverShown: {
		brief:   fixed("its plan was never shown"),
		clause:  fixed("its plan's comment was never posted, so the plan cannot be applied"),
		comment: withPlan("Its plan's comment was never posted, so the plan cannot be applied.", "Comment %s."),
	},
	fsm.CauseAwaitsDependency: awaitsDependency,
	fsm.CauseAppliesOnMerge:   appliesOnMerge,
	fsm.CauseNotLeftByMerge:   notLeftByMerge,
	fsm.CauseChangesDiffer:    changesDiffer,
	fsm.CauseStateLocked:      stateLocked,
	fsm.CauseStateChanged:     stateChanged,
	fsm.CauseStateUnconfirmed: stateUnconfirmed,
	fsm.CauseGuarded: {
		brief: fixed("an earlier apply may still be running"),
		clause: func(r reason) string {
			if r.InterruptedOn != "" {
				return fmt.Sprintf("apply %d of %s was interrupted and may still be running on %s; once you are sure that it has stopped, run `atoll runs resolve %[1]d`",
					r.Run, r.Pull.Short(), r.InterruptedOn)
			}
			return fmt.Sprintf("apply %d of %s may still be running on it", r.Run, r.Pull.Short())
		},
		comment: explainGuarded,
	},
	fsm.CauseResolvedTooEarly: {
		brief: fixed("the command is older than the interruption notice"),
		clause: func(r reason) string {
			return fmt.Sprintf("the command was written before %s was told that apply %d was interrupted", r.Pull.Short(), r.Run)
		},
		comment: func(r reason) string {
			if !r.Pull.OnForge() {
				return "The interrupted apply belongs to " + r.Pull.Short() + ", which has no pull request. " + resolveByOperator(r.Run)
			}
			return sentences(fmt.Sprintf("The command was written before #%d was told of the interruption, so it cannot be about that interruption.", r.Pull.Number),
				r.advise(fmt.Sprintf("Once you have made sure that the apply is dead, comment %%s again, or run `atoll runs resolve %d`.", r.Run), fsm.VerbResolve))
		},
	},
	fsm.CauseNoSite: {
		brief:  fixed("no node can apply the plan"),
		clause: withText("no node has the plan's work directory and platform, %s"),
		comment: func(r reason) string {
			return "The plan can be applied only by a node with the same work directory and platform (" + code(r.Text) +
				"), and there is none. The plan is kept. Give all nodes the same `--work-dir`" + r.advise(", or comment %s", fsm.VerbPlan) + "."
		},
	},
	fsm.CauseNoSandbox: {
		brief:  fixed("no node has a sandbox"),
		clause: withText("no node can put it in a sandbox (%s)"),
		comment: func(r reason) string {
			return "No node can put runs in a sandbox (" + code(r.Text) + "). An operator has to provide Linux 5.19 or later with Landlock, " +
				"or set `--sandbox=off`. Then repeat the command."
		},
	},
	fsm.CauseNoNode: {
		brief: fixed("no node can take it"),
		clause: func(r reason) string {
			if r.Text == "" {
				return "no node that is up takes runs"
			}
			return "no node that is up and takes runs has the labels " + r.Text
		},
		comment: func(r reason) string {
			if r.Text == "" {
				return "No node takes runs: all are down, cordoned, short of disk or memory, or configured to take none. Once one does, repeat the command."
			}
			return "It needs a node with the labels " + code(r.Text) + ", and none that is up and takes runs has them all. " +
				"A command with hooks needs one node for all its projects, unless `repos.yaml` says `spread: true`. " +
				"Once an operator has provided such a node, repeat the command."
		},
	},
	fsm.CauseRequirement: {
		brief: func(r reason) string {
			if config.Requirement(r.Text) == config.Undiverged {
				return "the branch is behind its base branch"
			}
			return "not " + r.Text
		},
		clause: func(r reason) string {
			switch {
			case config.Requirement(r.Text) == config.Undiverged:
				return "the branch is behind its base branch, which has changes to the project"
			case r.Ref:
				return "it must be " + r.Text + ", which only a pull request can be"
			}
			return "the pull request must first be " + r.Text
		},
		comment: explainRequirement,
	},
	fsm.CausePolicy: {
		brief: fixed("against policy"),
		clause: forPullOrRef(
			withText("the plan does not pass the policy set %s"),
			withText("the plan does not pass the policy set %s, and a failed policy can be approved only on a pull request")),
		comment: func(r reason) string {
			return "The plan does not pass the policy set " + code(r.Text) + ". Push a fix" + r.advise(", or have its owners comment %s", fsm.VerbApprove) + "."
		},
	},
	fsm.CauseUnchecked: {
		brief:  fixed("policies not checked"),
		clause: withText("the plan was not checked against the policy set %s as it is now configured"),
		comment: func(r reason) string {
			return sentences("The plan was not checked against the policy set "+code(r.Text)+" as it is now configured.", r.advise("Comment %s.", fsm.VerbPlan))
		},
	},
	fsm.CauseNotOwner: {
		brief:  fixed("not an owner of the policy set"),
		clause: withText("the user may not approve the policy set %s"),
		comment: func(r reason) string {
			return code(r.answer.job.User) + " may not approve the policy set " + code(r.Text) +
				". Only its owners may. If the set has `prevent_self_approve`, that excludes the pull request's author."
		},
	},
	fsm.CauseDependency: {
		brief:   fixed("awaits another project"),
		clause:  withText("it depends on %s, which was not applied"),
		comment: withCode("It depends on %s, which has to be applied first. Its plan is kept."),
	},
	fsm.CauseDiscarded: {
		brief:   fixed("the plan was discarded"),
		clause:  fixed("the plan was discarded by an unlock, an import or a state rm"),
		comment: withPlan("Its plan was discarded by an unlock, an import or a state rm.", "Comment %s for a new one."),
	},
	fsm.CauseMaybeApplied: {
		brief:  fixed("the plan may have been applied"),
		clause: fixed("the cluster was recovered from an earlier copy of its data, and the plan may have been applied since that copy was made"),
		comment: func(r reason) string {
			return sentences("The plan may already have been applied: Atoll was recovered from an earlier copy of its data, and cannot know what happened after that copy was made.",
				r.advise("Comment %s for a new one. Or, if you have made sure that it was never applied, comment %s, and then apply it.", fsm.VerbPlan, fsm.VerbResolve))
		},
	},
	fsm.CausePlanLost: {
		brief:   fixed("the plan was lost"),
		clause:  fixed("the plan's files were lost when the cluster was recovered"),
		comment: withPlan("The plan's files were lost with the cluster from which Atoll was recovered.", "Comment %s for a new one."),
	},

	// Causes for stopping work.
	fsm.CauseCancelled: {brief: fixed("cancelled"), clause: withText("it was cancelled by %s"), comment: withCode("It was cancelled by %s.")},
	fsm.CauseSuperseded: {
		brief:  fixed("superseded by a newer change"),
		clause: func(r reason) string { return "the pull request changed, and its head is now " + r.Commit.Short() },
		comment: func(r reason) string {
			return "It was stopped because the pull request changed. The head is now " + code(r.Commit.Short()) + "."
		},
	},
	fsm.CauseClosed: {
		brief:   fixed("the pull request was closed"),
		clause:  forPullOrRef(fixed("the pull request was closed"), fixed("the plan was discarded")),
		comment: fixed("The pull request is closed."),
	},
	fsm.CauseUnlocked: {
		brief:   fixed("the pull request was unlocked"),
		clause:  fixed("its locks were released"),
		comment: fixed("The pull request was unlocked."),
	},
	fsm.CauseNodeLost: {
		brief:   fixed("interrupted"),
		clause:  withText("its node, %s, was lost"),
		comment: explainNodeLost,
	},
	fsm.CauseInterrupted: {
		brief:   fixed("not started"),
		clause:  fixed("an apply was interrupted, so no more were started"),
		comment: fixed("It was not started, because another apply was interrupted. Its plan is kept."),
	},
	fsm.CauseAborted: {
		brief:   fixed("not started"),
		clause:  fixed("it was not started, because a project of an earlier execution order group failed"),
		comment: fixed("It was not started, because a project of an earlier execution order group failed or was left out."),
	},
	fsm.CausePinnedNodeLost: {
		brief:  fixed("not started"),
		clause: withText("its node, %s, was lost"),
		comment: func(r reason) string {
			return sentences("It was not started: hooks tie the command to node "+code(r.Text)+", which was lost.", r.answer.advise("Comment %s for what is left.", r.answer.job.Request))
		},
	},
	fsm.CauseRecovered: {
		brief:  fixed("stopped by a recovery"),
		clause: fixed("the cluster was recovered from an earlier copy of its data"),
		comment: withPlan("Atoll was recovered from an earlier copy of its data after this command was written. "+
			"The lost cluster may have carried it out, so it is not run now.", "To see where things stand, comment %s."),
	},
	fsm.CauseError: {brief: fixed("failed"), clause: textOrFailed, comment: quotedText},
}
