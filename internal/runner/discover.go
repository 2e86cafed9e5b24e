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

// Rules are the settings by which jobs are resolved. Each field is a flag's.
type Rules struct {
	Repos *config.Server
	// MergeBase checks out the head merged into the base.
	MergeBase bool
	// Untracked counts the files that hooks generate as changed.
	Untracked                         bool
	FailOnHookError, DismissApprovals bool
	Policies, Notify                  bool
	// PoolSize is the most runs of one job at once, or 0 for any number.
	PoolSize       int
	MergeMethod    fsm.MergeMethod
	DefaultVersion string
}

// discovery is a job's first run: it runs the pre hooks, reads the configs,
// and lists the projects. Without hooks it needs no checkout and no process.
type discovery struct {
	*attempt
	Rules
	job fsm.Job
	// planned has the pull request's workspaces, for an apply.
	planned map[fsm.Project]fsm.Workspace
	// inherited are the inputs of an apply's newest plan. It never merges again,
	// and its config may be one that only that plan's hooks generate.
	inherited fsm.Inputs
	forge     forge.Forge
	rules     config.Rules
	src       checkout.Source
	diff      checkout.Diff
	// checkout is nil unless hooks or team_authz need one.
	co     *checkout.Checkout
	review review

	spec    spec
	outcome fsm.Outcome
}

func (a *attempt) discover(ctx context.Context, run fsm.Run) error {
	r := &discovery{attempt: a, Rules: a.r.cfg.Rules, planned: map[fsm.Project]fsm.Workspace{}}
	defer func() { a.release(r.co) }()
	err := a.r.store.View(func(v *fsm.View) {
		if r.job, _ = v.Job(run.Job); r.job.Verb == fsm.VerbApply {
			for _, ws := range v.WorkspacesOf(run.Pull) {
				r.planned[ws.Project] = ws
			}
		}
	})
	if err != nil {
		return err
	}
	if err := r.getReady(); errors.Is(err, checkout.ErrConflict) {
		return a.commitOutcome(ctx, fsm.Outcome{State: fsm.RunFailed, Error: err.Error()})
	} else if err != nil {
		return a.fail(ctx, err)
	}
	if started, err := a.start(ctx); !started {
		return err
	}
	hooks := workflow.Result{State: fsm.RunSucceeded}
	if len(a.Stage.Hooks) > 0 {
		if hooks, err = r.runHooks(ctx); err != nil {
			return a.fail(ctx, err)
		} else if hooks.State != fsm.RunSucceeded && hooks.State != fsm.RunFailed {
			return a.giveBack(ctx, fsm.RunFailed, hooks.Error)
		}
	}
	if err := r.decide(hooks); err != nil || a.wanted.Err() != nil {
		return a.fail(ctx, err)
	}
	a.release(r.co)
	return a.commitOutcome(ctx, r.outcome)
}

// getReady finds what the pull request changes, and makes a checkout if one is needed.
func (r *discovery) getReady() (err error) {
	job := r.job
	r.rules = r.Repos.For(job.Pull.Repo, job.State.BaseBranch)
	if r.forge, err = r.r.cfg.Forges.For(job.Pull.Repo); err != nil {
		return err
	}
	var newest fsm.RunID
	for _, p := range job.Projects {
		if plan := r.planned[p].Plan; plan != nil && plan.Run > newest {
			newest, r.inherited = plan.Run, plan.Inputs
		}
	}
	err = r.retry(retryLimit, func(ctx context.Context) (err error) {
		if r.src, err = r.source(ctx, job, r.inherited.Merge); err != nil {
			return err
		}
		r.src.Base = job.State.Base
		if r.MergeBase && job.Verb != fsm.VerbApply && (!job.Pull.IsRef() || r.src.Base != "" && r.src.Base != r.src.Head) {
			if r.src.Merge, err = r.r.mirrors.Merge(ctx, r.src); err != nil {
				return err
			}
		}
		r.diff, err = r.r.mirrors.Diff(ctx, r.src)
		return err
	})
	if job.Pull.IsRef() && job.State.Base == "" {
		r.diff.Changed = r.diff.Files // with nothing to compare with, every project counts
	}
	hooks := r.rules.PreHooks(job.Verb)
	if _, authz := r.teamAuthz(); err != nil || len(hooks) == 0 && !authz && r.inherited.Hooks.Manifest == "" {
		return err
	}
	if r.co, err = r.checkOut(job, layers{merge: r.src.Merge, withBase: true, bundles: []fsm.Bundle{r.inherited.Hooks}}); err != nil || len(hooks) == 0 {
		return err
	}
	r.Stage = workflow.NewStage(fsm.RunDiscover, config.Workflow{})
	r.Stage.Hooks = hooks
	return r.stage(job, r.co, &r.spec)
}

// runHooks runs the pre hooks, and keeps their log and the files that they leave.
func (r *discovery) runHooks(ctx context.Context) (result workflow.Result, err error) {
	exited, err := r.spawn(r.co)
	if err == nil {
		err = r.await(ctx, exited)
	}
	if err != nil {
		r.co.Detach()
		return result, err
	}
	result = r.result()
	if r.outcome, err = r.outcomeOf(ctx, result); err != nil {
		return result, err
	}
	if result.State == fsm.RunFailed && r.r.whyUnschedulable() != "" {
		return result, errors.New(result.Error)
	}
	r.outcome.Config.Inputs.Hooks, err = r.co.Capture(ctx, r.r.store.Blobs())
	if err == nil && result.State == fsm.RunFailed { // it may have left half a config
		err = r.co.Restore(ctx, r.r.store.Blobs(), r.inherited.Hooks)
	}
	return result, err
}

// decide fills in the outcome. A mistake of the pull request's is an outcome
// too; the errors are this node's.
func (r *discovery) decide(hooks workflow.Result) (err error) {
	o, post := &r.outcome, r.rules.PostHooks(r.job.Verb)
	o.State, o.Error = fsm.RunSucceeded, ""
	o.Config.Inputs.Merge, o.Config.Policies, o.Config.Notify = r.src.Merge, r.Policies, r.Notify
	for _, hook := range post {
		o.Config.PostHooks, o.Artifact.Bundle = append(o.Config.PostHooks, hook.Description), r.inherited.Hooks
	}
	o.Config.Pinned = len(post)+len(r.Stage.Hooks) > 0 && !r.rules.Spread
	r.spec.PostHooks, r.spec.DefaultVersion = post, r.DefaultVersion

	switch {
	case hooks.State == fsm.RunSucceeded:
		err = r.listTargets()
	case r.FailOnHookError:
		err = fmt.Errorf("a pre-workflow hook failed: %s", hooks.Error)
	default:
		o.Note = "A pre-workflow hook failed, and the command ran all the same: " + hooks.Error
		err = r.listTargets()
	}
	if err != nil {
		o.State, o.Error, o.Targets = fsm.RunFailed, err.Error(), nil
		if o.Note != "" {
			o.Error += "\n\nBefore that, a pre-workflow hook failed: " + hooks.Error
		}
	}
	if len(o.Targets)+len(post) > 0 {
		o.Config.Inputs.Spec, err = r.r.specs.put(r.wanted, &r.spec)
		return err
	}
	return nil
}

// tree is what the configs are read from, and changed what selects projects.
func (r *discovery) tree() (tree config.Tree, changed []string, done func(), err error) {
	if r.co == nil {
		reader := r.r.mirrors.Reader(r.wanted, r.src)
		read := func(name string) ([]byte, error) { return reader.Read(name, config.MaxFile) }
		return config.NewTree(r.diff.Files, read), r.diff.Changed, reader.Close, nil
	}
	var generated []string
	files, err := r.co.Files(r.wanted)
	if err == nil && r.Untracked {
		generated, err = r.co.Untracked(r.wanted)
	}
	read := func(name string) ([]byte, error) { return r.co.Read(name, config.MaxFile) }
	return config.NewTree(files, read), append(generated, r.diff.Changed...), func() {}, err
}
