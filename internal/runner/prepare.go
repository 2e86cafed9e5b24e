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

// prepare gets everything ready that could fail, so that a failure costs no plan.
func (a *attempt) prepare(run fsm.Run) (*checkout.Checkout, error) {
	var job fsm.Job
	var ws fsm.Workspace
	var earlier []fsm.Run
	var seen []fsm.Bundle
	err := a.r.store.View(func(v *fsm.View) {
		job, _ = v.Job(run.Job)
		if ws, _ = v.Workspace(run.Pull, run.Project); run.Kind == fsm.RunPostHooks {
			earlier = v.RunsOf(run.Job)
			seen = filesForPostHooks(job, earlier, v.WorkspacesOf(run.Pull))
		}
	})
	if err != nil {
		return nil, err
	}
	inputs := job.Config.Inputs
	l := layers{merge: inputs.Merge, bundles: []fsm.Bundle{inputs.Hooks}, project: run.Project}
	switch run.Kind {
	case fsm.RunPostHooks:
		l.bundles, l.withBase = seen, true
	case fsm.RunApply:
		if ws.Plan == nil || ws.Plan.Run != run.Plan {
			return nil, errors.New("the plan is gone")
		}
		l = layers{merge: ws.Plan.Inputs.Merge, bundles: []fsm.Bundle{ws.Plan.Inputs.Hooks, inputs.Hooks, ws.Plan.Bundle}, path: ws.Plan.Path}
	case fsm.RunPlan:
		job.Args = ws.Args // a grant's are those of the command that had to wait
	}
	own, err := a.loadSpec(inputs.Spec)
	if err != nil {
		return nil, err
	}
	co, err := a.checkOut(job, l)
	if err != nil {
		return nil, err
	}
	if run.Kind == fsm.RunPostHooks {
		a.Stage = workflow.NewStage(run.Kind, config.Workflow{})
		a.Stage.Hooks, a.Stage.Facts.HasErrors = own.PostHooks, hasErrors(job, earlier)
	} else {
		a.KeepFiles = len(job.Config.PostHooks) > 0
		err = a.stageProject(run, ws.Plan, own, co)
	}
	if err == nil {
		err = a.stage(job, co, own)
	}
	if err != nil {
		a.release(co)
		return nil, err
	}
	return co, nil
}

// filesForPostHooks layers what hooks left, the plans of earlier commands that
// still stand, and then what the job's own runs left.
func filesForPostHooks(job fsm.Job, runs []fsm.Run, workspaces []fsm.Workspace) []fsm.Bundle {
	resolve := runs[0]
	bundles := append(slices.Clone(resolve.LeftFiles), job.Config.Inputs.Hooks)
	for _, ws := range workspaces {
		if ws.Plan != nil && ws.Plan.Run < resolve.ID && ws.Commit == job.State.Head {
			bundles = append(bundles, ws.Plan.Bundle)
		}
	}
	for _, run := range runs[1:] {
		bundles = append(bundles, run.LeftFiles...)
	}
	return bundles
}

func hasErrors(job fsm.Job, runs []fsm.Run) bool {
	return job.Stopped.Given() ||
		slices.ContainsFunc(job.Skipped, func(s fsm.Skip) bool { return s.Reason.Cause != fsm.CauseConsumed }) ||
		slices.ContainsFunc(runs, func(r fsm.Run) bool {
			return r.State.Ended() && r.State != fsm.RunSucceeded || slices.ContainsFunc(r.Verdicts, func(v fsm.Verdict) bool { return !v.Cleared() })
		})
}

func (a *attempt) loadSpec(id fsm.BlobID) (s *spec, err error) {
	err = a.retry(retryLimit, func(ctx context.Context) (err error) {
		s, err = a.r.specs.get(ctx, id)
		return err
	})
	return s, err
}

// stageProject chooses a project's steps and programs. An apply takes its plan's.
func (a *attempt) stageProject(run fsm.Run, plan *fsm.Plan, from *spec, co *checkout.Checkout) (err error) {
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
	a.Stage.Project = run.Project
	if run.Kind == fsm.RunPlan && run.HasPolicies {
		a.Stage.Policy = a.policyStage(steps.PolicyCheck, from.Policies, p.CustomPolicy)
	}
	err = a.retry(downloadRetryLimit, func(ctx context.Context) (err error) {
		if plan != nil && plan.Tool.Version != "" && (run.Kind == fsm.RunApply || run.Kind == fsm.RunVersion) {
			a.Stage.Binary, err = a.r.binaries.Find(ctx, plan.Tool)
		} else {
			a.Stage.Binary, err = a.r.binaries.Select(ctx, workflow.Choice{
				Distribution: p.Tool.Distribution, Version: p.Tool.Version, Default: from.DefaultVersion,
				Dir: filepath.Join(co.Path(), filepath.FromSlash(p.Dir)),
			})
		}
		return err
	})
	// A workflow of run steps, such as Pulumi's, may have no use for Terraform.
	if errors.Is(err, workflow.ErrNoBinary) && !a.Stage.NeedsBinary() {
		return nil
	}
	return err
}

// policyStage leaves a missing conftest to the check, which then is no pass.
func (a *attempt) policyStage(steps []config.Step, policies config.Policies, custom bool) *workflow.PolicyStage {
	stage := &workflow.PolicyStage{Steps: steps}
	stage.Sets, stage.Custom = policies.For(steps, custom)
	err := a.retry(downloadRetryLimit, func(ctx context.Context) (err error) {
		stage.Conftest, err = a.r.binaries.Conftest(ctx, policies.ConftestVersion)
		return err
	})
	if err != nil {
		stage.Missing = err.Error()
	}
	return stage
}

// stage completes the Stage, and records it in the attempt's directory.
func (a *attempt) stage(job fsm.Job, co *checkout.Checkout, own *spec) error {
	s := &a.Stage
	errs := s.Facts.HasErrors
	s.Facts = facts(job, own)
	s.Facts.HasErrors, s.Checkout, s.BinDir = errs, co.Path(), a.r.binaries.Dir
	s.Scratch = filepath.Join(string(a.dir), "scratch")
	s.Providers = a.r.providerCache()
	if err := s.Check(); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(string(a.dir), 0o700), os.Mkdir(s.Scratch, 0o700)); err != nil {
		return err
	}
	err := a.retry(retryLimit, func(ctx context.Context) (err error) {
		s.Env, err = a.lendCredentials(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return a.saveRecord()
}

func facts(job fsm.Job, s *spec) workflow.Facts {
	return workflow.Facts{
		Pull: job.Pull, State: job.State, HeadRepo: job.State.HeadRepo, User: cmp.Or(job.User, job.State.Author), Verb: job.Verb,
		ProjectName: job.Selector.Name, Args: job.Args, Operands: job.Operands, Approved: s.Approved, Mergeable: s.Mergeable,
	}
}
