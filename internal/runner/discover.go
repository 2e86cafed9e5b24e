package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/workflow"
)

// Rules are the server settings that discovery uses. Each field comes from a server flag.
type Rules struct {
	Repos *config.Server
	// CheckoutMerge checks out the head merged into the base.
	CheckoutMerge bool
	// Untracked counts the files that hooks generate as changed.
	Untracked                         bool
	FailOnHookError, DismissApprovals bool
	Policies, Notify                  bool
	// PoolSize is how many of one job's runs may run at once. 0 means no limit.
	PoolSize       int
	MergeMethod    fsm.MergeMethod
	DefaultVersion string
}

// discovery is a job's first run. It runs the pre hooks, reads the configs, lists the
// projects and checks their requirements. Without hooks it needs no checkout and no
// process.
type discovery struct {
	*attempt
	Rules
	job fsm.Job
	// workspaces holds the pull request's workspaces. It is filled only for an apply, as is summaries, which has those of their plans.
	workspaces map[fsm.Project]fsm.Workspace
	summaries  map[fsm.Project]fsm.Summary
	// merge is set if the pull request is merged.
	merge *fsm.MergedPull
	// affected is what the pull request was last known to affect, and impact is what this run has found.
	affected []fsm.Affected
	impact   *fsm.Impact
	// earlierCommit is set for a destroy of a deleted project. src and diff are then that commit's.
	earlierCommit fsm.Commit
	// planInputs is set for an apply, to the inputs of the newest plan that it applies.
	// The apply reuses that plan's merge commit instead of merging again, and reuses
	// its hook files because the hooks may have generated the config.
	planInputs fsm.Inputs
	forge      forge.Forge
	repoRules  config.Rules
	src        checkout.Source
	diff       checkout.Diff
	// co is nil unless hooks or team_authz need a checkout.
	co           *checkout.Checkout
	requirements requirementCache

	spec    spec
	outcome fsm.Outcome
}

// discover carries out a discovery run from preparation to outcome.
func (a *attempt) discover(ctx context.Context, run fsm.Run) error {
	d := &discovery{attempt: a, Rules: a.runner.cfg.Rules, workspaces: map[fsm.Project]fsm.Workspace{}, summaries: map[fsm.Project]fsm.Summary{}}
	defer func() { a.release(d.co) }()
	err := a.runner.store.View(func(v *fsm.View) {
		d.job, _ = v.Job(run.Job)
		workspaces := v.WorkspacesOf(run.Pull)
		d.affected = withEarlierApplies(v.AffectedBy(run.Pull), workspaces)
		for _, ws := range workspaces {
			if d.job.Verb != fsm.VerbApply {
				break
			}
			if d.workspaces[ws.Project] = ws; ws.Plan != nil {
				d.summaries[ws.Project] = v.SummaryOf(ws.Plan.Run)
			}
		}
		if pull, _ := v.Pull(run.Pull); d.job.Subject() == fsm.SubjectMerged {
			d.merge = pull.Merge
		}
	})
	if err != nil {
		return err
	}
	if err := d.prepareDiscovery(); errors.Is(err, checkout.ErrConflict) {
		return a.commitOutcome(ctx, fsm.Outcome{State: fsm.RunFailed, Error: err.Error()})
	} else if err != nil {
		return a.fail(ctx, err)
	}
	if started, err := a.start(ctx); !started {
		return err
	}
	hooks := workflow.Result{State: fsm.RunSucceeded}
	if len(a.Stage.Hooks) > 0 {
		if hooks, err = d.runHooks(ctx); err != nil {
			return a.fail(ctx, err)
		} else if hooks.State != fsm.RunSucceeded && hooks.State != fsm.RunFailed {
			return a.giveBack(ctx, fsm.RunFailed, hooks.Error)
		}
	}
	if err := d.buildOutcome(hooks); err != nil || a.assigned.Err() != nil {
		return a.fail(ctx, err)
	}
	a.release(d.co)
	return a.commitOutcome(ctx, d.outcome)
}

// prepareDiscovery finds the files that the pull request changes, and makes a checkout
// if one is needed.
func (d *discovery) prepareDiscovery() (err error) {
	job := d.job
	d.repoRules = d.Repos.For(job.Pull.Repo, job.State.BaseBranch)
	d.spec.HookIdentity = d.repoRules.Identity()
	if err := d.runner.checkIssuer(d.spec.HookIdentity); err != nil {
		return err
	}
	if d.forge, err = d.runner.cfg.Forges.For(job.Pull.Repo); err != nil {
		return err
	}
	var newest fsm.RunID
	for _, p := range job.Projects {
		if plan := d.workspaces[p].Plan; plan != nil && plan.Run > newest && !d.isFromEarlierCommit(p) {
			newest, d.planInputs = plan.Run, plan.Inputs
		}
	}
	err = d.retry(retryLimit, func(ctx context.Context) (err error) {
		if d.src, err = d.source(ctx, job, d.planInputs.Merge); err != nil {
			return err
		}
		d.src.Base = job.State.Base
		if d.CheckoutMerge && job.Verb != fsm.VerbApply && (job.Rules().Unmerged || job.Rules().Whole && d.src.Base != "" && d.src.Base != d.src.Head) {
			if d.src.Merge, err = d.runner.mirrors.Merge(ctx, d.src); err != nil {
				return err
			}
		}
		if d.diff, err = d.runner.mirrors.Diff(ctx, d.src); err != nil || d.merge == nil {
			return err
		}
		return d.findMergedChange(ctx)
	})
	if !job.Rules().OnForge && job.State.Base == "" {
		d.diff.Changed = d.diff.Files // with nothing to compare with, every project counts
	}
	if err == nil && job.Destroy {
		err = d.switchToDeletedProject()
	}
	hooks := d.repoRules.PreHooks(job.Verb)
	if _, authz := d.teamAuthz(); err != nil || len(hooks) == 0 && !authz && d.planInputs.Hooks.Manifest == "" {
		return err
	}
	if d.co, err = d.checkOut(atCommit(job, d.earlierCommit), checkoutLayers{merge: d.src.Merge, withBase: true, bundles: []fsm.Bundle{d.planInputs.Hooks}}); err != nil || len(hooks) == 0 {
		return err
	}
	d.Stage = workflow.NewStage(fsm.RunDiscover, config.Workflow{})
	d.Stage.Hooks = hooks
	return d.saveStage(job, d.co, &d.spec)
}

// runHooks runs the pre hooks, and keeps their log and the files that they leave.
func (d *discovery) runHooks(ctx context.Context) (result workflow.Result, err error) {
	exited, err := d.spawn(d.co)
	if err == nil {
		err = d.await(ctx, exited)
	}
	if err != nil {
		d.co.Detach()
		return result, err
	}
	result = d.result()
	if d.outcome, err = d.outcomeOf(ctx, result); err != nil {
		return result, err
	}
	if result.State != fsm.RunSucceeded && d.ranOut() != "" || result.State == fsm.RunFailed && d.runner.whyUnschedulable() != "" {
		return result, errors.New(result.Error)
	}
	d.outcome.Config.Inputs.Hooks, err = d.co.Capture(ctx, d.runner.store.Blobs())
	// The failed hook may have left a partly written config, so put the plan's files back.
	if err == nil && result.State == fsm.RunFailed {
		err = d.co.Restore(ctx, d.runner.store.Blobs(), d.planInputs.Hooks)
	}
	return result, err
}

// buildOutcome fills in the outcome. A problem in the pull request, such as an invalid
// config, becomes a failed outcome. An error is returned only for a problem on this
// node.
func (d *discovery) buildOutcome(hooks workflow.Result) (err error) {
	o, postHooks := &d.outcome, d.repoRules.PostHooks(d.job.Verb)
	if d.job.ListOnly || !d.job.Rules().Keeps {
		postHooks = nil // they are for telling people of a command
	}
	o.State, o.Error = fsm.RunSucceeded, ""
	o.Config.Inputs.Commit = d.earlierCommit
	o.Config.Inputs.Merge, o.Config.Policies, o.Config.Notify = d.src.Merge, d.Policies, d.Notify
	for _, hook := range postHooks {
		o.Config.PostHooks, o.Artifact.Bundle = append(o.Config.PostHooks, hook.Description), d.planInputs.Hooks
	}
	o.Config.Pinned = len(postHooks)+len(d.Stage.Hooks) > 0 && !d.repoRules.Spread
	d.spec.PostHooks, d.spec.DefaultVersion = postHooks, d.DefaultVersion

	switch {
	case hooks.State == fsm.RunSucceeded:
		err = d.listTargets()
	case d.FailOnHookError:
		err = fmt.Errorf("a pre-workflow hook failed: %s", hooks.Error)
	default:
		o.Note = "A pre-workflow hook failed, and the command ran anyway: " + hooks.Error
		err = d.listTargets()
	}
	if err != nil {
		o.State, o.Error, o.Targets = fsm.RunFailed, err.Error(), nil
		if o.Note != "" {
			o.Error += "\n\nBefore that, a pre-workflow hook failed: " + hooks.Error
		}
	} else {
		d.trackTargets()
		o.Impact = d.impact
	}
	if len(o.Targets)+len(postHooks) > 0 {
		o.Config.Inputs.Spec, err = d.runner.specs.put(d.assigned, &d.spec)
		return err
	}
	return nil
}
