package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/workflow"
)

// requirementCache holds the facts that requirements are checked against. Each is
// fetched at most once for a job, and only if a project needs it.
type requirementCache struct {
	approved, mergeable func() (bool, error)
	teams               func() ([]string, error)
	repo                *config.Repo
	// baseChanged maps a commit of the base branch to a function that reports whether
	// the branch has changed a project since that commit. The empty commit stands for
	// the merge base.
	baseChanged map[fsm.Commit]touchedTest
	// checked holds the requirements that have been checked for some project.
	checked map[config.Requirement]bool
}

type touchedTest = func(p config.Project, args []string) (bool, error)

func fetchOnce[V any](d *discovery, fetch func(context.Context) (V, error)) func() (V, error) {
	return sync.OnceValues(func() (value V, err error) {
		err = d.retry(retryLimit, func(ctx context.Context) (err error) {
			value, err = fetch(ctx)
			return err
		})
		return value, err
	})
}

func (d *discovery) newRequirementCache(repo *config.Repo) requirementCache {
	f, job := d.forge, d.job
	return requirementCache{
		approved:  fetchOnce(d, func(ctx context.Context) (bool, error) { return f.Approved(ctx, job.Pull, d.reviewedHead()) }),
		mergeable: fetchOnce(d, func(ctx context.Context) (bool, error) { return f.Mergeable(ctx, job.Pull) }),
		teams:     fetchOnce(d, func(ctx context.Context) ([]string, error) { return f.Teams(ctx, job.Pull.Repo, job.User, nil) }),
		repo:      repo, baseChanged: map[fsm.Commit]touchedTest{"": repo.Touched(d.diff.BaseChanged)}, checked: map[config.Requirement]bool{},
	}
}

// checkRequirements checks that the job's command may run on a project: that team_authz
// allows it, that the project's requirements (approved, mergeable, undiverged) are met,
// and for an apply that the plan is not stale and was checked against the current policy sets. It
// returns the first reason to refuse the project, or the zero Reason if there is none.
func (d *discovery) checkRequirements(p config.Project) (fsm.Reason, error) {
	if allowed, err := d.authorized(p); !allowed {
		return fsm.Reason{Cause: fsm.CauseForbidden, Text: fmt.Sprintf("The teams of %q do not permit %q on this project.", d.job.User, d.job.Verb)}, err
	}
	requirements := map[fsm.Verb][]config.Requirement{
		fsm.VerbPlan: p.PlanRequirements, fsm.VerbApply: p.ApplyRequirements,
		fsm.VerbImport: p.ImportRequirements, fsm.VerbState: p.ImportRequirements,
	}[d.job.Verb.Permission()]
	// A merge applies its own commit, and only with the reviewed changes. Later merges have their turn after it.
	mustBeFresh := d.job.Verb == fsm.VerbApply && d.job.Rules().OnForge && (d.merge == nil || d.job.Comment != 0)
	for _, requirement := range requirements {
		if requirement == config.Undiverged && mustBeFresh {
			continue // the check below is the same, and says more
		}
		if met, err := d.meets(p, requirement); err != nil {
			return fsm.Reason{}, fmt.Errorf("cannot check the requirement %q: %w", requirement, err)
		} else if !met {
			return fsm.Reason{Cause: fsm.CauseRequirement, Text: string(requirement)}, nil
		}
	}
	if mustBeFresh {
		switch stale, err := d.baseHasChanged(p); {
		case err != nil:
			return fsm.Reason{}, fmt.Errorf("cannot compare the plan with the base branch: %w", err)
		case stale && d.runner.store.Format() < fsm.Format2:
			return fsm.Reason{Cause: fsm.CauseRequirement, Text: string(config.Undiverged)}, nil
		case stale && d.merge != nil:
			return fsm.Reason{Cause: fsm.CauseStale, Commit: d.job.State.Head}, nil
		case stale:
			return fsm.Reason{Cause: fsm.CauseStale, Commit: d.plannedBase(p)}, nil
		}
	}
	if d.job.Verb == fsm.VerbApply && d.Policies && p.PolicyCheck {
		return d.checkPolicyCoverage(p), nil
	}
	return fsm.Reason{}, nil
}

func (d *discovery) meets(p config.Project, requirement config.Requirement) (bool, error) {
	switch {
	case d.merge != nil && requirement != config.Approved: // the forge has merged it
		return true, nil
	case !d.job.Rules().OnForge && requirement != config.Undiverged:
		return d.isRepair(p)
	}
	d.requirements.checked[requirement] = true
	switch requirement {
	case config.Approved:
		return d.requirements.approved()
	case config.Mergeable:
		return d.requirements.mergeable()
	}
	diverged, err := d.baseHasChanged(p) // the remaining requirement is undiverged
	return !diverged, err
}

// plannedBase is the commit of the base branch that a project's plan has merged, if it has a plan that was made from a merge.
func (d *discovery) plannedBase(p config.Project) fsm.Commit {
	if plan := d.workspaces[p.Project].Plan; plan != nil {
		return plan.Inputs.Merge.Base
	}
	return ""
}

// baseHasChanged reports whether merging the base branch now would change a project's inputs.
func (d *discovery) baseHasChanged(p config.Project) (bool, error) {
	if d.isFromEarlierCommit(p.Project) {
		return false, nil
	}
	since := d.plannedBase(p)
	if d.requirements.baseChanged[since] == nil {
		src := d.src
		src.Head, src.Merge = since, fsm.Merge{}
		err := d.retry(retryLimit, func(ctx context.Context) error {
			diff, err := d.runner.mirrors.Diff(ctx, src)
			if err == nil {
				d.requirements.baseChanged[since] = d.requirements.repo.Touched(diff.BaseChanged)
			}
			return err
		})
		if err != nil {
			return false, err
		}
	}
	return d.requirements.baseChanged[since](p, slices.Concat(d.job.Args, d.workspaces[p.Project].Args))
}

// checkPolicyCoverage returns a reason to refuse an apply if a policy set was added, or
// needs more approvals, since the plan was made.
func (d *discovery) checkPolicyCoverage(p config.Project) fsm.Reason {
	sets, _ := d.Repos.Policies().For(p.Workflow.PolicyCheck, p.CustomPolicyCheck)
	for _, set := range sets {
		covers := func(v fsm.Verdict) bool { return v.Set == set.Name && (v.Passed || v.Needed >= set.ApproveCount) }
		if !slices.ContainsFunc(d.workspaces[p.Project].Verdicts, covers) {
			return fsm.Reason{Cause: fsm.CauseUnchecked, Text: set.Name}
		}
	}
	return fsm.Reason{}
}

// teamAuthz returns the team_authz program, and whether it has to be asked about each
// project. That is the case only for jobs that a comment started, and those that follow one or a merge.
func (d *discovery) teamAuthz() (config.TeamAuthz, bool) {
	authz, ok := d.Repos.TeamAuthz()
	return authz, ok && (d.job.Trigger == fsm.EventComment || d.job.Trigger == fsm.EventFollowUp && d.job.Rules().OnForge)
}

func (d *discovery) authorized(p config.Project) (bool, error) {
	authz, ok := d.teamAuthz()
	if !ok {
		return true, nil
	}
	teams, err := d.requirements.teams()
	if err != nil {
		return false, err
	}
	return workflow.Authorize(d.assigned, workflow.AuthzRequest{
		Command: authz.Command, Args: authz.Args, Teams: teams, Facts: facts(d.job, &d.spec),
		Env: d.runner.cfg.Env, Checkout: d.co.Path(), Mirrors: d.co.Mirrors(), Project: &p.Project, Sandbox: d.runner.cfg.Sandbox,
	})
}

// variableTimeout is how long a job waits for the forge when the answer is needed only
// for an environment variable.
const variableTimeout = 2 * time.Second

// recordReviewState records in the spec whether the pull request is approved and
// mergeable, for the environment variables of custom steps. A value is false if the
// forge does not answer in time.
func (d *discovery) recordReviewState() {
	if !d.job.Rules().OnForge {
		return
	}
	hasCustomSteps := false
	for _, w := range d.spec.Workflows {
		steps := map[fsm.Verb][]config.Step{fsm.VerbPlan: w.Plan, fsm.VerbApply: w.Apply}[d.job.Verb]
		hasCustomSteps = hasCustomSteps || slices.ContainsFunc(steps, func(s config.Step) bool { return s.Command.Line != "" })
	}
	ctx, cancel := context.WithTimeout(d.assigned, variableTimeout)
	defer cancel()
	if d.requirements.checked[config.Approved] {
		d.spec.Approved, _ = d.requirements.approved()
	} else if hasCustomSteps {
		d.spec.Approved, _ = d.forge.Approved(ctx, d.job.Pull, d.reviewedHead())
	}
	if d.requirements.checked[config.Mergeable] {
		d.spec.Mergeable, _ = d.requirements.mergeable()
	} else if hasCustomSteps {
		d.spec.Mergeable, _ = d.forge.Mergeable(ctx, d.job.Pull)
	}
}
