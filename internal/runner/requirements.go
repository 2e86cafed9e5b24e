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

// review has what requirements are judged by. Each is asked for once in a job,
// and only if a project needs it.
type review struct {
	approved, mergeable func() (bool, error)
	teams               func() ([]string, error)
	repo                *config.Repo
	// moved tells, by the commit that a checkout took from the base branch, which
	// projects that branch has changed since. The empty commit is the merge base.
	moved map[fsm.Commit]func(config.Project) bool
	// known has the requirements that the forge has been asked about.
	known map[config.Requirement]bool
}

func askOnce[V any](r *discovery, ask func(context.Context) (V, error)) func() (V, error) {
	return sync.OnceValues(func() (value V, err error) {
		err = r.retry(retryLimit, func(ctx context.Context) (err error) {
			value, err = ask(ctx)
			return err
		})
		return value, err
	})
}

func (r *discovery) newReview(repo *config.Repo, behind func(config.Project) bool) review {
	f, job := r.forge, r.job
	return review{
		approved:  askOnce(r, func(ctx context.Context) (bool, error) { return f.Approved(ctx, job.Pull, job.State.Head) }),
		mergeable: askOnce(r, func(ctx context.Context) (bool, error) { return f.Mergeable(ctx, job.Pull) }),
		teams:     askOnce(r, func(ctx context.Context) ([]string, error) { return f.Teams(ctx, job.Pull.Repo, job.User, nil) }),
		repo:      repo, moved: map[fsm.Commit]func(config.Project) bool{"": behind}, known: map[config.Requirement]bool{},
	}
}

// objection is the first reason why the job may not run on a project.
func (r *discovery) objection(p config.Project) (fsm.Reason, error) {
	if allowed, err := r.authorized(p); !allowed {
		return fsm.Reason{Cause: fsm.CauseForbidden, Text: fmt.Sprintf("The teams of %q do not permit %q on this project.", r.job.User, r.job.Verb)}, err
	}
	requirements := map[fsm.Verb][]config.Requirement{
		fsm.VerbPlan: p.PlanRequirements, fsm.VerbApply: p.ApplyRequirements,
		fsm.VerbImport: p.ImportRequirements, fsm.VerbState: p.ImportRequirements,
	}[r.job.Verb]
	for _, requirement := range requirements {
		if met, err := r.meets(p, requirement); err != nil {
			return fsm.Reason{}, fmt.Errorf("cannot tell whether the pull request is %s: %w", requirement, err)
		} else if !met {
			return fsm.Reason{Cause: fsm.CauseRequirement, Text: string(requirement)}, nil
		}
	}
	if r.job.Verb == fsm.VerbApply && r.Policies && p.PolicyCheck {
		return r.unchecked(p), nil
	}
	return fsm.Reason{}, nil
}

func (r *discovery) meets(p config.Project, requirement config.Requirement) (bool, error) {
	if r.job.Pull.IsRef() && (requirement == config.Approved || requirement == config.Mergeable) {
		return false, nil
	}
	r.review.known[requirement] = true
	switch requirement {
	case config.Approved:
		return r.review.approved()
	case config.Mergeable:
		return r.review.mergeable()
	}
	// Only a merged checkout claims to hold the base branch.
	var since fsm.Commit
	if plan := r.planned[p.Project].Plan; plan != nil {
		since = plan.Inputs.Merge.Base
	}
	if since == "" && !r.MergeBase {
		return true, nil
	}
	if r.review.moved[since] == nil {
		src := r.src
		src.Head, src.Merge = since, fsm.Merge{}
		err := r.retry(retryLimit, func(ctx context.Context) error {
			diff, err := r.r.mirrors.Diff(ctx, src)
			if err == nil {
				r.review.moved[since], err = r.review.repo.Touched(diff.BaseChanged)
			}
			return err
		})
		if err != nil {
			return false, err
		}
	}
	return !r.review.moved[since](p), nil
}

// unchecked names a policy set that has come, or become stricter, since a plan was made.
func (r *discovery) unchecked(p config.Project) fsm.Reason {
	sets, _ := r.Repos.Policies().For(p.Workflow.PolicyCheck, p.CustomPolicyCheck)
	for _, set := range sets {
		covers := func(v fsm.Verdict) bool { return v.Set == set.Name && (v.Passed || v.Needed >= set.ApproveCount) }
		if !slices.ContainsFunc(r.planned[p.Project].Verdicts, covers) {
			return fsm.Reason{Cause: fsm.CauseUnchecked, Text: set.Name}
		}
	}
	return fsm.Reason{}
}

// teamAuthz is asked about each project of a comment's job.
func (r *discovery) teamAuthz() (config.TeamAuthz, bool) {
	authz, ok := r.Repos.TeamAuthz()
	return authz, ok && r.job.Trigger == fsm.EventComment
}

func (r *discovery) authorized(p config.Project) (bool, error) {
	authz, ok := r.teamAuthz()
	if !ok {
		return true, nil
	}
	teams, err := r.review.teams()
	if err != nil {
		return false, err
	}
	return workflow.Authorize(r.wanted, workflow.Question{
		Command: authz.Command, Args: authz.Args, Teams: teams, Facts: facts(r.job, &r.spec),
		Env: r.r.cfg.Env, Checkout: r.co.Path(), Project: &p.Project,
	})
}

// variableTimeout is how long a job waits for what only a variable may need.
const variableTimeout = 2 * time.Second

// noteReview gives steps their variables. What the forge does not say in time is false.
func (r *discovery) noteReview() {
	if r.job.Pull.IsRef() {
		return
	}
	scripted := false
	for _, w := range r.spec.Workflows {
		steps := map[fsm.Verb][]config.Step{fsm.VerbPlan: w.Plan, fsm.VerbApply: w.Apply}[r.job.Verb]
		scripted = scripted || slices.ContainsFunc(steps, func(s config.Step) bool { return s.Command.Line != "" })
	}
	ctx, cancel := context.WithTimeout(r.wanted, variableTimeout)
	defer cancel()
	if r.review.known[config.Approved] {
		r.spec.Approved, _ = r.review.approved()
	} else if scripted {
		r.spec.Approved, _ = r.forge.Approved(ctx, r.job.Pull, r.job.State.Head)
	}
	if r.review.known[config.Mergeable] {
		r.spec.Mergeable, _ = r.review.mergeable()
	} else if scripted {
		r.spec.Mergeable, _ = r.forge.Mergeable(ctx, r.job.Pull)
	}
}
