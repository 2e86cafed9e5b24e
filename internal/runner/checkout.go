package runner

import (
	"context"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
)

func (a *attempt) source(ctx context.Context, job fsm.Job, merge fsm.Merge) (checkout.Source, error) {
	f, err := a.runner.cfg.Forges.For(job.Pull.Repo)
	if err != nil {
		return checkout.Source{}, err
	}
	a.fromFork.Store(job.State.Fork)
	remote, err := f.Remote(ctx, job.Pull.Repo)
	src := checkout.Source{
		Pull: job.Pull, Remote: remote, HeadRef: f.HeadRef(job.Pull.Number), Merge: merge, Blobs: a.runner.store.Blobs(),
		Head: job.State.Head, HeadBranch: job.State.HeadBranch, BaseBranch: job.State.BaseBranch,
		Lend: func(ctx context.Context, repo fsm.Repo) (forge.Remote, error) {
			if !a.runner.cfg.Allowlist.Allows(repo) {
				return forge.Remote{}, nil
			}
			return f.Remote(ctx, repo)
		},
	}
	if !job.Rules().Unmerged {
		if src.HeadRef = src.HeadBranch; src.BaseBranch == src.HeadBranch {
			src.BaseBranch = ""
		}
	}
	return src, err
}

// checkoutLayers lists what goes into a checkout: the head or the merge commit, and
// then each bundle in order.
type checkoutLayers struct {
	merge fsm.Merge
	// withBase also fetches the base branch, the other branches and the tags, for hooks
	// and steps that run git.
	withBase bool
	bundles  []fsm.Bundle
	// path is set for an apply, which must use the same path as its plan. If it is
	// empty, the path is derived from project.
	path    string
	project fsm.Project
}

// hasScripts reports whether a project's workflow has a step that runs a shell command.
// An apply follows the workflow of its plan.
func (a *attempt) hasScripts(run fsm.Run, plan *fsm.Plan, from *spec) bool {
	if run.Kind == fsm.RunApply {
		var err error
		if from, err = a.loadSpec(plan.Inputs.Spec); err != nil {
			return true
		}
	}
	p, _ := from.project(run.Project) // chooseSteps reports the error
	w := from.Workflows[p.Workflow]
	return slices.ContainsFunc(slices.Concat(w.Plan, w.Apply, w.PolicyCheck, w.Import, w.StateRm), func(s config.Step) bool { return s.Command.Line != "" })
}

func (a *attempt) checkOut(job fsm.Job, l checkoutLayers) (c *checkout.Checkout, err error) {
	err = a.retry(retryLimit, func(ctx context.Context) error {
		src, err := a.source(ctx, job, l.merge)
		if err != nil {
			return err
		}
		if l.withBase {
			src.Base, src.RefsAsOf = job.State.Base, job.Created
		}
		if l.path != "" {
			c, err = a.runner.checkouts.ClaimPath(ctx, l.path, a.checkoutToken())
		} else {
			c, err = a.runner.checkouts.Claim(ctx, job.Pull, l.project, a.checkoutToken())
		}
		if err != nil {
			return err
		}
		err = c.Populate(ctx, a.runner.mirrors, src)
		c.Confine(a.runner.cfg.Sandbox.Policy())
		for i := 0; i < len(l.bundles) && err == nil; i++ {
			err = c.Restore(ctx, a.runner.store.Blobs(), l.bundles[i])
		}
		switch {
		case err != nil:
		case a.runner.store.Format() == 1:
			err = c.MarkForFormat1(a.Kind == fsm.RunPlan)
		case slices.ContainsFunc(l.bundles, func(b fsm.Bundle) bool { return b.Manifest != "" }):
			err = c.Mark()
		default:
			err = c.MarkPopulated()
		}
		if err != nil {
			a.release(c)
			c = nil
		}
		return err
	})
	return c, err
}
