package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/workflow"
)

// prepare makes the checkout and finds the binaries. Everything that can fail happens
// here, before the start is committed, so that a failure does not use up an apply's
// plan.
func (a *attempt) prepare(run fsm.Run) (*checkout.Checkout, error) {
	var job fsm.Job
	var ws fsm.Workspace
	var earlier []fsm.Run
	var hookFiles []fsm.Bundle
	var mayBeLocked bool
	err := a.runner.store.View(func(v *fsm.View) {
		job, _ = v.Job(run.Job)
		mayBeLocked = run.Kind == fsm.RunPlan && followsInterruption(v, run)
		if ws, _ = v.Workspace(run.Pull, run.Project); run.Kind == fsm.RunPostHooks {
			earlier = v.RunsOf(run.Job)
			hookFiles = filesForPostHooks(job, earlier, v.WorkspacesOf(run.Pull))
		}
	})
	if err != nil {
		return nil, err
	}
	inputs, commit := job.Config.Inputs, job.Config.Inputs.Commit
	l := checkoutLayers{merge: inputs.Merge, bundles: []fsm.Bundle{inputs.Hooks}, project: run.Project}
	switch run.Kind {
	case fsm.RunPostHooks:
		l.bundles, l.withBase = hookFiles, true
	case fsm.RunApply:
		if ws.Plan == nil || ws.Plan.Run != run.Plan {
			return nil, errors.New("the plan is gone")
		}
		commit = ws.Plan.Inputs.Commit
		l = checkoutLayers{merge: ws.Plan.Inputs.Merge, bundles: []fsm.Bundle{ws.Plan.Inputs.Hooks, inputs.Hooks, ws.Plan.Bundle}, path: ws.Plan.Path}
	case fsm.RunPlan:
		// A plan that waited for a lock uses the arguments of the command that had to wait.
		job.Args = ws.Args
	}
	jobSpec, err := a.loadSpec(inputs.Spec)
	if err != nil {
		return nil, err
	}
	l.withBase = l.withBase || a.hasScripts(run, ws.Plan, jobSpec)
	co, err := a.checkOut(atCommit(job, commit), l)
	if err != nil {
		return nil, err
	}
	if run.Kind == fsm.RunPostHooks {
		a.Stage = workflow.NewStage(run.Kind, config.Workflow{})
		a.Stage.Hooks, a.Stage.Facts.HasErrors = jobSpec.PostHooks, hasErrors(job, earlier)
	} else {
		a.KeepFiles = len(job.Config.PostHooks) > 0
		err = a.chooseSteps(run, ws.Plan, jobSpec, co)
		a.Stage.ProbeLock, a.Stage.PlannedWith, a.Stage.Background = mayBeLocked, ws.Args, run.Background
		// A plan that waited for a lock has only the arguments of its command.
		a.Stage.Destroy = run.Kind == fsm.RunPlan && (job.Destroy || job.Trigger == fsm.EventLockGranted && slices.Index(job.Args, "-destroy") == 0)
		a.Stage.Watch = a.Stage.Watch && len(job.Args) == 0 && !a.Stage.Destroy
		if err == nil {
			err = a.giveStates(run, ws.Plan, jobSpec, co)
		}
	}
	if err == nil {
		err = a.saveStage(job, co, jobSpec)
	}
	if err != nil {
		a.release(co)
		return nil, err
	}
	return co, nil
}

// followsInterruption reports whether the last run of the pull request that changed the
// project's state was interrupted, and so may have left it locked. It looks only at the
// latest runs.
func followsInterruption(v *fsm.View, plan fsm.Run) bool {
	page := fsm.Page{Scope: fsm.Scope(plan.Pull), Reverse: true, Limit: 50}
	for _, run := range v.Runs(page).Items {
		if run.Project == plan.Project && run.Kind.Mutates() && run.Attempt > 0 && run.State != fsm.RunFailed {
			return run.State == fsm.RunInterrupted
		}
	}
	return false
}

// filesForPostHooks lists the bundles that post hooks see, in order: the files from pre
// hooks, the still valid plans of earlier commands, and the files from the job's own
// runs.
func filesForPostHooks(job fsm.Job, runs []fsm.Run, workspaces []fsm.Workspace) []fsm.Bundle {
	discoverRun := runs[0]
	bundles := append(slices.Clone(discoverRun.FilesForPostHooks), job.Config.Inputs.Hooks)
	for _, ws := range workspaces {
		if ws.Plan != nil && ws.Plan.Run < discoverRun.ID && ws.Commit == job.State.Head {
			bundles = append(bundles, ws.Plan.Bundle)
		}
	}
	for _, run := range runs[1:] {
		bundles = append(bundles, run.FilesForPostHooks...)
	}
	return bundles
}

func hasErrors(job fsm.Job, runs []fsm.Run) bool {
	return job.Stopped.IsSet() ||
		slices.ContainsFunc(job.Skipped, func(s fsm.Skip) bool { return s.Reason.Cause != fsm.CauseConsumed }) ||
		slices.ContainsFunc(runs, func(r fsm.Run) bool {
			return r.State.Ended() && r.State != fsm.RunSucceeded || slices.ContainsFunc(r.Verdicts, func(v fsm.Verdict) bool { return !v.Cleared() })
		})
}

func (a *attempt) loadSpec(id fsm.BlobID) (s *spec, err error) {
	err = a.retry(retryLimit, func(ctx context.Context) (err error) {
		s, err = a.runner.specs.get(ctx, id)
		return err
	})
	return s, err
}

// chooseSteps chooses a project's workflow steps and binaries. An apply uses those of its plan.
func (a *attempt) chooseSteps(run fsm.Run, plan *fsm.Plan, from *spec, co *checkout.Checkout) (err error) {
	if !co.HasDir(run.Project.Dir) {
		return fmt.Errorf("there is no directory %q inside the repository", run.Project.Dir)
	}
	if run.Kind == fsm.RunApply {
		if from, err = a.loadSpec(plan.Inputs.Spec); err != nil {
			return err
		}
	}
	p, err := from.project(run.Project)
	if err != nil {
		return err
	}
	steps := from.Workflows[p.Workflow]
	a.Stage = workflow.NewStage(run.Kind, steps)
	a.Stage.Project, a.Stage.Watch = run.Project, p.MayKeep && run.Kind == fsm.RunPlan && run.Attempt < maxWatchedStarts
	a.Stage.TrustsPrograms = from.TrustsPrograms
	if run.Kind == fsm.RunPlan && run.HasPolicies {
		a.Stage.Policy = a.policyStage(steps.PolicyCheck, from.Policies, p.CustomPolicy)
	}
	err = a.retry(downloadRetryLimit, func(ctx context.Context) (err error) {
		if plan != nil && plan.Tool.Version != "" && (run.Kind == fsm.RunApply || run.Kind == fsm.RunVersion) {
			a.Stage.Binary, err = a.runner.binaries.Find(ctx, plan.Tool)
		} else {
			a.Stage.Binary, err = a.runner.binaries.Select(ctx, workflow.Choice{
				Distribution: p.Tool.Distribution, Version: p.Tool.Version, Default: from.DefaultVersion,
				Dir: filepath.Join(co.Path(), filepath.FromSlash(p.Dir)), Checkout: co.Path(),
			})
		}
		return err
	})
	// A workflow that has only run steps, as for Pulumi, may not need Terraform.
	if errors.Is(err, workflow.ErrNoBinary) && !a.Stage.NeedsBinary() {
		return nil
	}
	return err
}

// policyStage sets up a plan's policy check. If conftest is not available, the plan
// still runs and its policy check does not pass.
func (a *attempt) policyStage(steps []config.Step, policies config.Policies, custom bool) *workflow.PolicyStage {
	if a.Stage.Watch {
		a.PolicyHash = hashPolicies(policies)
	}
	stage := &workflow.PolicyStage{Steps: steps}
	stage.Sets, stage.Custom = policies.For(steps, custom)
	err := a.retry(downloadRetryLimit, func(ctx context.Context) (err error) {
		stage.Conftest, err = a.runner.binaries.Conftest(ctx, policies.ConftestVersion)
		return err
	})
	if err != nil {
		stage.Missing = err.Error()
	}
	return stage
}

// saveStage fills in the rest of a.Stage, and saves it in the attempt's directory for
// the supervisor.
func (a *attempt) saveStage(job fsm.Job, co *checkout.Checkout, jobSpec *spec) error {
	s := &a.Stage
	hadErrors := s.Facts.HasErrors
	s.Facts = facts(job, jobSpec)
	s.Facts.HasErrors, s.Checkout, s.BinDir = hadErrors, co.Path(), a.runner.binaries.Dir
	s.Scratch = filepath.Join(string(a.dir), "scratch")
	s.Providers = a.runner.providerCache()
	if err := errors.Join(s.Check(), a.prepareIdentity(job, jobSpec)); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(string(a.dir), 0o700), os.Mkdir(s.Scratch, 0o700)); err != nil {
		return err
	}
	if err := a.confine(job, co); err != nil {
		return err
	}
	err := a.retry(retryLimit, func(ctx context.Context) (err error) {
		s.Env, err = a.writeCredentials(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return a.saveRecord()
}

func facts(job fsm.Job, s *spec) workflow.Facts {
	if len(job.More) > 0 {
		job.Selector = fsm.Selector{} // the command has no one project
	}
	return workflow.Facts{
		Pull: job.Pull, State: job.State, HeadRepo: job.State.HeadRepo, User: cmp.Or(job.User, job.State.Author), Verb: job.Verb.Permission(),
		ProjectName: job.Selector.Name, Args: job.Args, Operands: job.Operands, Approved: s.Approved, Mergeable: s.Mergeable,
	}
}
