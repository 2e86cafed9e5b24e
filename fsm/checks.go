package fsm

import (
	"cmp"
	"slices"
)

// checks is the one list of what decides whether an apply may run. An apply
// passes four moments, and at each the checks that are marked with it are made
// from top to bottom. The first that fails gives the reason. Other commands pass
// the checks that are marked for them.
//
// The state machine cannot ask the forge or read a config. Those two checks are
// made outside it, and their results arrive in commands.
var checks = []jobCheck{
	{atAdmission, forEveryCommand, pullIsOpen},
	{atAdmission, forEveryCommand, leaderAllowsCommand},
	{atAdmission, forEveryCommand, commentIsInOrder},
	{atAdmission | atStart, forMutations, applyLockIsOff},

	{atBinding | atStart, forMutations, noOtherMutationMayBeRunning},
	{atBinding | atStart, forApplies, planIsForThisHead},
	{atBinding | atStart, forApplies, planIsUnused},
	{atBinding | atStart, forApplies, planDoesNotAwaitTheLock},
	{atBinding | atStart, forApplies, planExists},
	{atBinding | atStart, forApplies, planWasShownFirst},
	{atBinding | atStart, forApplies, planSurvivedRecovery},

	{atDiscovery, forEveryCommand, requirementsAreMet},
	{atDiscovery, forApplies, policiesAreCleared},
	{atDiscovery, forApplies, earlierGroupsAreDone},

	{atStart, forApplies, dependenciesAreApplied},
	{atStart, forApplies, planIsTheOneBound},
	{atStart, forMutations, lockIsFree},
}

type jobCheck struct {
	at    moment
	isFor func(Verb) bool
	// refusal returns the zero Reason if the check passes.
	refusal func(*txn, candidate) Reason
}

// moment is a set of points in a job's life.
type moment uint8

const (
	// atAdmission: an event becomes a job. A failure refuses the whole command.
	atAdmission moment = 1 << iota
	// atBinding: a new apply job picks its plans. A failure leaves one project out.
	atBinding
	// atDiscovery: the configs have been read. A failure ends one project's run before it is assigned.
	atDiscovery
	// atStart: a node is about to execute the run. A failure ends the run, and the plan stays unused.
	atStart
)

func forEveryCommand(Verb) bool { return true }
func forMutations(v Verb) bool  { return v.RunKind().Mutates() }
func forApplies(v Verb) bool    { return v == VerbApply }

// candidate is what is checked. Each moment sets the job, and the fields that name it.
type candidate struct {
	job Job
	// pull is set atAdmission.
	pull Pull
	// ws is set at every later moment.
	ws Workspace
	// claim names the project's lock, atBinding and atStart.
	claim Claim
	// target and stuckGroup are set atDiscovery.
	target     Target
	stuckGroup int
	// run is set atStart.
	run Run
}

// firstRefusal makes the checks of one moment.
func (tx *txn) firstRefusal(now moment, c candidate) Reason {
	for _, check := range checks {
		if check.at&now != 0 && check.isFor(c.job.Verb) {
			if why := check.refusal(tx, c); why.Given() {
				return why
			}
		}
	}
	return Reason{}
}

// whyNotBind says why an apply job cannot use a workspace's plan, if it cannot.
func (tx *txn) whyNotBind(job Job, ws Workspace) Reason {
	return tx.firstRefusal(atBinding, candidate{job: job, ws: ws, claim: ws.claim()})
}

func refuseIf(failed bool, why Reason) Reason {
	if failed {
		return why
	}
	return Reason{}
}

func pullIsOpen(_ *txn, c candidate) Reason {
	return refuseIf(!c.pull.State.Open && c.job.Verb != VerbUnlock, Reason{Cause: CauseClosed})
}

// leaderAllowsCommand returns the result of checkCommand in package dispatch: the
// repository is allowed, the head is no fork, the author has write access and is in
// an allowed team, and the comment is recent.
func leaderAllowsCommand(_ *txn, c candidate) Reason { return c.job.Refusal }

// commentIsInOrder refuses a command if a later comment that undoes it has been
// handled first. Otherwise it records the comment, for the same check of other commands.
func commentIsInOrder(tx *txn, c candidate) Reason {
	if c.job.Trigger != EventComment {
		return Reason{}
	}
	latest, opposite := &c.pull.Requested, c.pull.Withdrawn
	if c.job.Verb == VerbUnlock {
		latest, opposite = &c.pull.Withdrawn, c.pull.Requested
	}
	if c.job.Comment < opposite {
		return Reason{Cause: CauseOvertaken}
	}
	*latest = max(*latest, c.job.Comment)
	tx.putPull(c.pull)
	return Reason{}
}

func applyLockIsOff(tx *txn, _ candidate) Reason { return tx.applyLocked() }

func noOtherMutationMayBeRunning(tx *txn, c candidate) Reason { return tx.guardOver(c.claim) }

func planIsForThisHead(_ *txn, c candidate) Reason {
	outdated := c.ws.State == WorkspaceOutdated || !c.ws.isFor(c.job.State)
	return refuseIf(outdated, Reason{Cause: CauseOutdated, Commit: c.ws.Commit, Text: c.ws.BaseBranch})
}

func planIsUnused(_ *txn, c candidate) Reason {
	used := slices.Contains([]WorkspaceState{WorkspaceApplied, WorkspaceApplyFailed, WorkspaceInterrupted}, c.ws.State)
	return cmp.Or(
		refuseIf(used, Reason{Cause: CauseConsumed, Run: c.ws.Run}),
		refuseIf(c.ws.State == WorkspaceDiscarded, Reason{Cause: CauseDiscarded}),
	)
}

func planDoesNotAwaitTheLock(tx *txn, c candidate) Reason { return tx.lockAwaited(c.ws) }

// lockAwaited names the other pull request whose lock a workspace needs before it can be planned or applied.
func (v *View) lockAwaited(ws Workspace) Reason {
	if ws.State == WorkspaceWaiting || ws.Plan != nil && ws.Locking == LockOnApply {
		return v.lockedOut(ws.claim())
	}
	return Reason{}
}

// planExists also fails for a plan whose pull request no longer holds the lock that it was made under.
func planExists(tx *txn, c candidate) Reason {
	lostLock := c.ws.Locking == LockOnPlan && !tx.holds(Owner{Pull: c.ws.Pull}, c.ws.resource())
	return refuseIf(c.ws.Plan == nil || lostLock, Reason{Cause: CauseNoPlan})
}

func planWasShownFirst(_ *txn, c candidate) Reason {
	return refuseIf(!c.ws.Plan.shownBefore(c.job), Reason{Cause: CauseNotShown})
}

func planSurvivedRecovery(_ *txn, c candidate) Reason { return c.ws.Plan.recoveryRefusal(c.job) }

// requirementsAreMet returns the result of checkRequirements in package runner:
// team_authz allows the project, its requirements such as approved and mergeable
// are met, and the plan was checked against today's policy sets.
func requirementsAreMet(_ *txn, c candidate) Reason { return c.target.Refusal }

func policiesAreCleared(_ *txn, c candidate) Reason {
	set := blockingPolicy(c.ws.Verdicts)
	return refuseIf(set != "" && c.target.HasPolicies, Reason{Cause: CausePolicy, Text: set})
}

func earlierGroupsAreDone(_ *txn, c candidate) Reason {
	return refuseIf(c.target.Group > c.stuckGroup, Reason{Cause: CauseAborted})
}

func dependenciesAreApplied(tx *txn, c candidate) Reason {
	for _, p := range c.run.DependsOn {
		if ws, ok := tx.Workspace(c.job.Pull, p); ok && (!ws.done() || !ws.isFor(c.job.State)) {
			return Reason{Cause: CauseDependency, Text: p.String()}
		}
	}
	return Reason{}
}

func planIsTheOneBound(_ *txn, c candidate) Reason {
	return refuseIf(c.ws.Plan.Run != c.run.Plan, Reason{Cause: CauseNoPlan})
}

func lockIsFree(tx *txn, c candidate) Reason {
	if c.run.Locking == LockNever {
		return Reason{}
	}
	return tx.lockedOut(c.claim)
}

// Blocker tells people what an apply of a workspace would be refused for now,
// apart from the workspace's own state. It decides nothing.
func (v *View) Blocker(ws Workspace) Reason {
	if why := cmp.Or(v.guardOver(ws.claim()), v.lockAwaited(ws)); why.Given() || ws.Plan == nil {
		return why
	}
	set := blockingPolicy(ws.Verdicts)
	return cmp.Or(refuseIf(set != "", Reason{Cause: CausePolicy, Text: set}), v.applyLocked())
}
