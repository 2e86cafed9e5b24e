package contract

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

func (s *scene) checkUnapproved(ctx context.Context) error {
	approved, err := s.forge.Approved(ctx, s.pull, s.tips[s.topic()])
	return cmp.Or(err, same("approved", approved, false))
}

func (s *scene) awaitMergeable(ctx context.Context, id fsm.PullID, want bool) error {
	return eventually(ctx, func() error {
		mergeable, err := s.forge.Mergeable(ctx, id)
		return cmp.Or(err, same("mergeable", mergeable, want))
	})
}

// merge tries for as long as the forge is not ready. It merges only into the
// scratch base, even if somebody has given the pull request another.
func (s *scene) merge(ctx context.Context, head fsm.Commit) error {
	return eventually(ctx, func() error {
		pull, err := s.forge.Pull(ctx, s.pull)
		if err = cmp.Or(err, same("its base branch", pull.State.BaseBranch, s.base())); err != nil {
			return err
		}
		below, err := s.forge.Below(ctx, s.pull)
		if err = cmp.Or(err, same("how many pull requests are below it", len(below), 0)); err != nil {
			return err
		}
		queued, err := s.forge.Merge(context.WithoutCancel(ctx), s.pull, head, fsm.MergeOptions{DeleteBranch: true})
		return cmp.Or(err, same("queued", queued, false))
	})
}

func (s *scene) checkMerge(ctx context.Context) error {
	older := s.tips[s.topic()]
	if err := s.push(ctx, s.topic(), older, "change.txt"); err != nil {
		return err
	}
	if err := s.awaitMergeable(ctx, s.pull, true); err != nil {
		return err
	}
	if err := fails("a merge of an old head", s.merge(ctx, older), forge.Refused); err != nil {
		return err
	}
	if _, err := s.awaitOpen(ctx, s.pull, s.topic()); err != nil {
		return err
	}
	for range 2 {
		if err := s.merge(ctx, s.tips[s.topic()]); err != nil {
			return err
		}
	}
	return eventually(ctx, func() error {
		tip, err := s.git.tip(ctx, "refs/heads/"+s.topic())
		return cmp.Or(err, same("the merged branch is still there", tip != "", false))
	})
}

func (s *scene) checkConflict(ctx context.Context) error {
	return s.awaitMergeable(ctx, s.rival, false)
}

func (s *scene) checkEndings(ctx context.Context) error {
	if err := s.forge.ClosePull(ctx, s.rival); err != nil {
		return err
	}
	base, err := s.git.tip(ctx, "refs/heads/"+s.base())
	if err != nil {
		return err
	}
	later, err := s.nextSecond(ctx)
	if err != nil {
		return err
	}
	return eventually(ctx, func() error {
		merged, err1 := s.forge.Pull(ctx, s.pull)
		closed, err2 := s.forge.Pull(ctx, s.rival)
		since, err3 := s.forge.MergedSince(ctx, s.repo, s.opened.Created)
		afterwards, err4 := s.forge.MergedSince(ctx, s.repo, later)
		open, err5 := s.openPulls(ctx)
		return cmp.Or(err1, err2, err3, err4, err5, errors.Join(
			same("the merged one is merged", merged.State.Merged && !merged.State.Open, true),
			same("the closed one is open or merged", closed.State.Open || closed.State.Merged, false),
			same("the merge's commit", merged.Merge.Commit, base),
			same("who merged", merged.Merge.By, s.opened.State.Author),
			recent("the time of the merge", merged.Merge.At),
			same("the merge is listed", slices.Contains(since, s.pull), true),
			same("the close is listed as a merge", slices.Contains(since, s.rival), false),
			same("the merge is listed for a later time", slices.Contains(afterwards, s.pull), false),
			same("how many are listed as open", len(open), 0)))
	})
}
