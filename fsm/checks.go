package fsm

import (
	"cmp"
	"slices"
)

// checks is the one list of what decides whether an apply may run. Each row says
// when it is checked, and for which commands. At each of those times the rows run
// from top to bottom, and the first failure is the reason.
//
// The state machine cannot ask the forge or read a config. Two rows therefore only
// return what the leader or a runner has found, and has put into a log entry.
//
// Three more things can hold an apply back, and none is about a single project:
//   - beginApply refuses the whole command if it is ambiguous, or if some project has no plan.
//   - Start waits while HasUncheckedStop, since a push or a cancel may be in the queue.
//   - The runner asks a quorum once more just before it executes (attempt.execute).
var checks = []jobCheck{
	{atAdmission, forEveryCommand, pullIsOpen},
	{atAdmission, forEveryCommand, leaderAllowsCommand},
	{atAdmission, forEveryCommand, recordCommentOrder},
	{atAdmission | atStart, forMutations, applyLockIsOff},

	{atSelection | atStart, forMutations, noOtherMutationMayBeRunning},
	{atSelection | atStart, forApplies, planIsForThisHead},
	{atSelection | atStart, forApplies, planIsUnused},
	{atSelection | atStart, forApplies, notWaitingForLock},
	{atSelection | atStart, forApplies, notAwaitingDependency},
	{atSelection | atStart, forApplies, planExists},
	{atSelection | atStart, forApplies, planWasShownFirst},
	{atSelection | atStart, forApplies, planSurvivedRecovery},

	{atDiscovery, forEveryCommand, requirementsAreMet},
	{atDiscovery, forMutations, mergeLeftItUnapplied},
	{atDiscovery, forApplies, policiesAreCleared},
	{atDiscovery, forApplies, earlierGroupsAreDone},

	{atStart, forApplies, dependenciesAreApplied},
	{atStart, forApplies, planIsStillTheSelectedOne},
	{atStart, forMutations, lockIsFree},
}

type jobCheck struct {
	at    checkTime
	isFor func(Verb) bool
	// refusal returns the zero Reason if the check passes.
	refusal func(*txn, checkInput) Reason
}

// checkTime says when a check is made. The values can be combined.
type checkTime uint8

const (
	// atAdmission: an event becomes a job. A failure refuses the whole command.
	atAdmission checkTime = 1 << iota
	// atSelection: a new apply job picks its plans. A failure leaves one project out.
	atSelection
	// atDiscovery: the configs have been read. A failure ends one project's run before it is assigned.
	atDiscovery
	// atStart: a node is about to execute the run. A failure ends the run, and the plan stays unused.
	atStart
)

func forEveryCommand(Verb) bool { return true }
func forMutations(v Verb) bool  { return v.RunKind().Mutates() }
func forApplies(v Verb) bool    { return v == VerbApply }

// checkInput is what a check looks at. job is always set. Each other field says when it is set.
type checkInput struct {
	job Job
	// pull is set atAdmission.
	pull Pull
	// ws is set at every later time.
	ws Workspace
	// claim names the project's lock, atSelection and atStart.
	claim Claim
	// target and firstIncompleteGroup are set atDiscovery.
	target               Target
	firstIncompleteGroup int
	// run is set atStart.
	run Run
}

// firstFailedCheck makes the checks of one time, and returns the first failure.
func (tx *txn) firstFailedCheck(now checkTime, c checkInput) Reason {
	for _, check := range checks {
		if check.at&now != 0 && check.isFor(c.job.Verb) {
			if why := check.refusal(tx, c); why.IsSet() {
				return why
			}
		}
	}
	return Reason{}
}

// whyNotSelect says why an apply job cannot use a workspace's plan, if it cannot.
func (tx *txn) whyNotSelect(job Job, ws Workspace) Reason {
	return tx.firstFailedCheck(atSelection, checkInput{job: job, ws: ws, claim: ws.claim()})
}

func refuseIf(failed bool, why Reason) Reason {
	if failed {
		return why
	}
	return Reason{}
}

func pullIsOpen(_ *txn, c checkInput) Reason {
	return refuseIf(!c.pull.takesCommands() && c.job.Verb != VerbUnlock, Reason{Cause: CauseClosed})
}

// leaderAllowsCommand returns the result of checkCommand in package dispatch: the
// repository is allowed, the head is no fork, the author has write access and is in
// an allowed team, and the comment is recent.
func leaderAllowsCommand(_ *txn, c checkInput) Reason { return c.job.Refusal }

// recordCommentOrder refuses a command if a later comment that undoes it has been
// handled first. Otherwise it records the comment, for the same check of other commands.
func recordCommentOrder(tx *txn, c checkInput) Reason {
	if c.job.Trigger != EventComment {
		return Reason{}
	}
	latest, opposite := &c.pull.LastCommand, c.pull.LastStop
	if c.job.Verb == VerbUnlock {
		latest, opposite = &c.pull.LastStop, c.pull.LastCommand
	}
	if c.job.Comment < opposite {
		return Reason{Cause: CauseOvertaken}
	}
	*latest = max(*latest, c.job.Comment)
	tx.putPull(c.pull)
	return Reason{}
}

func applyLockIsOff(tx *txn, _ checkInput) Reason { return tx.applyLocked() }

func noOtherMutationMayBeRunning(tx *txn, c checkInput) Reason { return tx.blockedByGuard(c.claim) }

func planIsForThisHead(_ *txn, c checkInput) Reason {
	outdated := c.ws.State == WorkspaceOutdated || !c.ws.isFor(c.job.State)
	return refuseIf(outdated, Reason{Cause: CauseOutdated, Commit: c.ws.Commit, Text: c.ws.BaseBranch})
}

func planIsUnused(_ *txn, c checkInput) Reason {
	used := slices.Contains([]WorkspaceState{WorkspaceApplied, WorkspaceApplyFailed, WorkspaceInterrupted}, c.ws.State)
	return cmp.Or(
		refuseIf(used, Reason{Cause: CauseConsumed, Run: c.ws.Run}),
		refuseIf(c.ws.State == WorkspaceDiscarded, Reason{Cause: CauseDiscarded}),
	)
}

func notWaitingForLock(tx *txn, c checkInput) Reason { return tx.lockHeldByOther(c.ws) }

// lockHeldByOther names the other pull request whose lock a workspace needs before it can be planned or applied.
func (v *View) lockHeldByOther(ws Workspace) Reason {
	if ws.State == WorkspaceWaiting || ws.Plan != nil && ws.Locking == LockOnApply {
		return v.lockedOut(ws.claim())
	}
	return Reason{}
}

func notAwaitingDependency(_ *txn, c checkInput) Reason { return c.ws.whyAwaiting() }

// planExists also fails for a plan whose pull request no longer holds the lock that it was made under.
func planExists(tx *txn, c checkInput) Reason {
	lostLock := c.ws.Locking == LockOnPlan && !tx.holds(Owner{Pull: c.ws.Pull}, c.ws.resource())
	return refuseIf(c.ws.Plan == nil || lostLock, Reason{Cause: CauseNoPlan})
}

func planWasShownFirst(_ *txn, c checkInput) Reason {
	return refuseIf(!c.ws.Plan.shownBefore(c.job), Reason{Cause: CauseNotShown})
}

// planSurvivedRecovery fails for a plan that `atoll recover` or `atoll restore` has left in doubt.
func planSurvivedRecovery(_ *txn, c checkInput) Reason { return c.ws.Plan.recoveryRefusal(c.job) }

// requirementsAreMet returns the result of checkRequirements in package runner:
// team_authz allows the project, its requirements such as approved and mergeable
// are met, the base branch has not changed its inputs, and the plan was checked against today's policy sets.
func requirementsAreMet(_ *txn, c checkInput) Reason { return c.target.Refusal }

// mergeLeftItUnapplied keeps a merged pull request's approval from being used for anything but its own change.
func mergeLeftItUnapplied(tx *txn, c checkInput) Reason {
	if c.job.Subject() != SubjectMerged {
		return Reason{}
	}
	r, _ := tx.ProjectRecord(c.job.Pull.Repo, c.target.Project)
	a, isAffected := affected.get(&tx.View, pullKey(c.job.Pull).project(c.target.Project))
	changesNothing := c.job.Verb == VerbApply && c.ws.Plan.NoChanges && isAffected
	isOwn := r.awaitsApplyOf(c.job.Pull) && (!c.ws.Destroy || a.DeletedFrom != "")
	return refuseIf(!isOwn && !changesNothing, Reason{Cause: CauseNotLeftByMerge})
}

func policiesAreCleared(_ *txn, c checkInput) Reason {
	set := blockingPolicy(c.ws.Verdicts)
	return refuseIf(set != "" && c.target.HasPolicies, Reason{Cause: CausePolicy, Text: set})
}

func earlierGroupsAreDone(_ *txn, c checkInput) Reason {
	return refuseIf(c.target.Group > c.firstIncompleteGroup, Reason{Cause: CauseAborted})
}

func dependenciesAreApplied(tx *txn, c checkInput) Reason {
	for _, p := range c.run.DependsOn {
		if tx.isUnappliedDependency(c.job, p) {
			return Reason{Cause: CauseDependency, Text: p.String()}
		}
	}
	return Reason{}
}

func (v *View) isUnappliedDependency(job Job, p Project) bool {
	if ws, ok := v.Workspace(job.Pull, p); ok {
		return !ws.done() || !ws.isFor(job.State)
	}
	a, isAffected := affected.get(v, pullKey(job.Pull).project(p))
	return isAffected && job.Track && job.Rules().Unmerged && a.DeletedFrom == "" && a.GivenUpBy == ""
}

func planIsStillTheSelectedOne(_ *txn, c checkInput) Reason {
	return refuseIf(c.ws.Plan.Run != c.run.Plan, Reason{Cause: CauseNoPlan})
}

func lockIsFree(tx *txn, c checkInput) Reason {
	if c.run.Locking == LockNever {
		return Reason{}
	}
	return tx.lockedOut(c.claim)
}
