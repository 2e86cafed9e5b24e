package runner

import (
	"context"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
)

func (a *attempt) source(ctx context.Context, job fsm.Job, merge fsm.Merge) (checkout.Source, error) {
	f, err := a.runner.cfg.Forges.For(job.Pull.Repo)
	if err != nil {
		return checkout.Source{}, err
	}
	remote, err := f.Remote(ctx, job.Pull.Repo)
	src := checkout.Source{
		Pull: job.Pull, Remote: remote, HeadRef: f.HeadRef(job.Pull.Number), Merge: merge, Blobs: a.runner.store.Blobs(),
		Head: job.State.Head, HeadBranch: job.State.HeadBranch, BaseBranch: job.State.BaseBranch,
	}
	if job.Pull.IsRef() {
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
	// withBase also fetches the base branch, for hooks that compare against it.
	withBase bool
	bundles  []fsm.Bundle
	// path is set for an apply, which must use the same path as its plan. If it is
	// empty, the path is derived from project.
	path    string
	project fsm.Project
}

func (a *attempt) checkOut(job fsm.Job, l checkoutLayers) (c *checkout.Checkout, err error) {
	err = a.retry(retryLimit, func(ctx context.Context) error {
		src, err := a.source(ctx, job, l.merge)
		if err != nil {
			return err
		}
		if l.withBase {
			src.Base = job.State.Base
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
		for i := 0; i < len(l.bundles) && err == nil; i++ {
			err = c.Restore(ctx, a.runner.store.Blobs(), l.bundles[i])
		}
		if err == nil {
			err = c.Mark()
		}
		if err != nil {
			a.release(c)
			c = nil
		}
		return err
	})
	return c, err
}
