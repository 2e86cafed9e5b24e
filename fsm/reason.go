package fsm

// Cause says why something that was asked for did not happen. The state keeps
// causes and facts; the words are chosen when an answer is rendered.
type Cause string

// Causes for refusing a whole command.
const (
	// CauseUsage: the comment does not parse. Text says how.
	CauseUsage Cause = "usage"
	// CauseNotAllowlisted: the repository is not one that the cluster serves.
	CauseNotAllowlisted Cause = "not_allowlisted"
	// CauseNoAccess: the author has no write access, or that cannot be determined. Text may say more.
	CauseNoAccess Cause = "no_access"
	// CauseFork: the head comes from a fork.
	CauseFork Cause = "fork"
	// CauseArrivedLate: the command reached the cluster too long after it was written.
	CauseArrivedLate Cause = "arrived_late"
	// CauseMaybeEdited: the forge cannot tell whether the comment was edited.
	CauseMaybeEdited Cause = "maybe_edited"
	// CauseOvertaken: a command that was written later, and undoes this one, arrived first.
	CauseOvertaken Cause = "overtaken"
	// CauseDeadLetter: the event kept failing. Text is the error.
	CauseDeadLetter Cause = "set_aside"
	// CauseIncomplete: the apply names no project, and some project has no plan.
	CauseIncomplete Cause = "incomplete"
	// CauseDeadlock: this pull request and Pull wait for each other's locks.
	CauseDeadlock Cause = "deadlock"
	// CauseForbidden: the server's settings rule the command out. Text says how, in whole sentences.
	CauseForbidden Cause = "forbidden"
	// CauseAmbiguous: several projects share the dir and workspace that the command named.
	CauseAmbiguous Cause = "ambiguous"
	// CauseApplyLock: the global apply lock is set. Text is the reason that was given.
	CauseApplyLock Cause = "apply_lock"
)

// Causes for leaving out a project.
const (
	// CauseLocked: Pull holds the lock. Place is this pull request's position among the
	// waiters, or 0 if it is not waiting.
	CauseLocked Cause = "locked"
	// CauseBehind: the branch is behind its base, so a plan now would undo the base's newer changes.
	CauseBehind Cause = "behind"
	// CauseNoPlan: there is none to apply.
	CauseNoPlan Cause = "no_plan"
	// CauseOutdated: the plan was for Commit against the base branch Text.
	CauseOutdated Cause = "outdated"
	// CauseNotShown: the command was written before the plan was shown.
	CauseNotShown Cause = "not_shown"
	// CauseConsumed: Run has used the plan.
	CauseConsumed Cause = "consumed"
	// CauseGuarded: Run, of Pull, may still be changing the project.
	CauseGuarded Cause = "guarded"
	// CauseResolvedTooEarly: the resolve was written before Pull was told that Run was interrupted.
	CauseResolvedTooEarly Cause = "not_told"
	// CauseNoSite: no node has the plan's path and platform. Text says which they are.
	CauseNoSite Cause = "no_site"
	// CauseNoNode: no node that takes runs has the labels in Text.
	CauseNoNode Cause = "no_node"
	// CauseNoSandbox: the nodes that could take the run cannot contain it. Text names one, and says why. It needs Format2.
	CauseNoSandbox Cause = "no_sandbox"
	// CauseRequirement: the requirement named in Text is not met.
	CauseRequirement Cause = "requirement"
	// CausePolicy: the policy set named in Text has neither passed nor been approved.
	CausePolicy Cause = "policy"
	// CauseUnchecked: the plan was made without the policy set named in Text.
	CauseUnchecked Cause = "unchecked"
	// CauseNotOwner: the user may not approve the policy set named in Text.
	CauseNotOwner Cause = "not_owner"
	// CauseDependency: the project named in Text has to be applied first.
	CauseDependency Cause = "dependency"
	// CauseDiscarded: an unlock, an import or a state rm has discarded the plan.
	CauseDiscarded Cause = "discarded"
	// CauseMaybeApplied: the plan is from before a recovery, and may already have been
	// applied. Nobody had confirmed otherwise when the command was written.
	CauseMaybeApplied Cause = "doubtful"
	// CausePlanLost: the plan's files did not survive a recovery.
	CausePlanLost Cause = "plan_lost"
)

// Causes for which a pull request is not done with a project. They need Format2.
const (
	// CauseStale: merging the base branch would change the project's inputs. Commit is
	// set if the plan was made from a merge, and is the base that it had.
	CauseStale Cause = "stale"
	// CauseDeleted: the pull request deletes the project's files, and its resources remain.
	CauseDeleted Cause = "deleted"
	// CauseNotPlanned: the pull request affects the project, and nobody has planned it.
	CauseNotPlanned Cause = "not_planned"
	// CauseOnlyInBase: the project began to use the changed files on the base branch, after the pull request branched off.
	CauseOnlyInBase Cause = "only_in_base"
	// CauseAwaitsDependency: the project is planned once the project named in Text has been applied.
	CauseAwaitsDependency Cause = "awaits_dependency"
	// CauseAppliesOnMerge: the repository is applied when a pull request is merged, and not before.
	CauseAppliesOnMerge Cause = "applies_on_merge"
	// CauseNotLeftByMerge: the pull request is merged, and the command is not about what that has left unapplied.
	CauseNotLeftByMerge Cause = "not_left_by_merge"
	// CauseChangesDiffer: Atoll has planned the project again, and the changes are not those that were reviewed.
	CauseChangesDiffer Cause = "changes_differ"
	// CauseNotDone: Pull, which is in the same merge group, is not done.
	CauseNotDone Cause = "not_done"
	// CauseDequeued: the pull request has left the merge queue without being merged. Text may have the forge's reason.
	CauseDequeued Cause = "dequeued"
	// CausePartial: the project's last plan left some resources out.
	CausePartial Cause = "partial"
)

// Causes for which a run may not change the Terraform state named in Text. They need Format2.
const (
	// CauseStateLocked: a person's Terraform holds its lock or, if Run is set, that run does.
	CauseStateLocked Cause = "state_locked"
	// CauseStateChanged: it has changed since the plan was made, or the run was prepared.
	CauseStateChanged Cause = "state_changed"
	// CauseStateUnconfirmed: nobody has confirmed it since a restore or a recovery.
	CauseStateUnconfirmed Cause = "state_unconfirmed"
)

// Causes that are never stored. An Outlook puts them in the place of less exact ones.
const (
	// CauseApplied: Run has applied the plan.
	CauseApplied Cause = "applied"
	// CauseNeverShown: the plan's comment was set aside.
	CauseNeverShown Cause = "never_shown"
)

// Causes for stopping work.
const (
	// CauseCancelled: the user named in Text asked.
	CauseCancelled Cause = "cancelled"
	// CauseSuperseded: the head or the base branch changed; Commit is the new head.
	CauseSuperseded Cause = "superseded"
	// CauseClosed: the pull request is closed or merged.
	CauseClosed Cause = "closed"
	// CauseUnlocked: the pull request gave up its locks and plans.
	CauseUnlocked Cause = "unlocked"
	// CauseNodeLost: the node named in Text stopped answering.
	CauseNodeLost Cause = "node_lost"
	// CauseInterrupted: another apply of the job was interrupted.
	CauseInterrupted Cause = "interrupted"
	// CauseAborted: a project of an earlier execution order group failed.
	CauseAborted Cause = "aborted"
	// CausePinnedNodeLost: the job is pinned to the node named in Text, which can no longer run it.
	CausePinnedNodeLost Cause = "stranded"
	// CauseRecovered: the command is from before a recovery, so the lost cluster may have carried it out.
	CauseRecovered Cause = "recovered"
	// CauseAssumedStop: an event that may have been a push, a close or a cancel could not be examined. It needs Format2.
	CauseAssumedStop Cause = "assumed_stop"
	// CauseError: Text says what went wrong.
	CauseError Cause = "error"
)

// Reason is a Cause with the facts that it names. The zero value is no reason.
type Reason struct {
	Cause  Cause  `json:"cause"`
	Text   string `json:"text,omitempty"`
	Pull   PullID `json:"pull,omitzero"`
	Place  int    `json:"place,omitempty"`
	Commit Commit `json:"commit,omitempty"`
	Run    RunID  `json:"run,omitempty"`
}

// IsSet reports whether there is a reason.
func (r Reason) IsSet() bool { return r.Cause != "" }
