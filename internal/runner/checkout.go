package runner

import (
	"context"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
)

func (a *attempt) source(ctx context.Context, job fsm.Job, merge fsm.Merge) (checkout.Source, error) {
	f, err := a.r.cfg.Forges.For(job.Pull.Repo)
	if err != nil {
		return checkout.Source{}, err
	}
	remote, err := f.Remote(ctx, job.Pull.Repo)
	src := checkout.Source{
		Pull: job.Pull, Remote: remote, HeadRef: f.HeadRef(job.Pull.Number), Merge: merge, Blobs: a.r.store.Blobs(),
		Head: job.State.Head, HeadBranch: job.State.HeadBranch, BaseBranch: job.State.BaseBranch,
	}
	if job.Pull.IsRef() {
		if src.HeadRef = src.HeadBranch; src.BaseBranch == src.HeadBranch {
			src.BaseBranch = ""
		}
	}
	return src, err
}

// layers say what a checkout is made of, from the bottom up.
type layers struct {
	merge fsm.Merge
	// withBase adds the base branch, for hooks that compare with it.
	withBase bool
	bundles  []fsm.Bundle
	// path is where it has to be, if a plan has chosen that. Otherwise project chooses.
	path    string
	project fsm.Project
}

func (a *attempt) checkOut(job fsm.Job, l layers) (c *checkout.Checkout, err error) {
	err = a.retry(retryLimit, func(ctx context.Context) error {
		src, err := a.source(ctx, job, l.merge)
		if err != nil {
			return err
		}
		if l.withBase {
			src.Base = job.State.Base
		}
		if l.path != "" {
			c, err = a.r.area.ClaimPath(ctx, l.path, a.checkoutToken())
		} else {
			c, err = a.r.area.Claim(ctx, job.Pull, l.project, a.checkoutToken())
		}
		if err != nil {
			return err
		}
		err = c.Populate(ctx, a.r.mirrors, src)
		for i := 0; i < len(l.bundles) && err == nil; i++ {
			err = c.Restore(ctx, a.r.store.Blobs(), l.bundles[i])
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
