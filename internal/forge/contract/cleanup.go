package contract

import (
	"context"
	"errors"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// cleanUp closes what the run knows of, since a list may lag, and what the forge
// lists with its tag, since the answer to a write may have been lost.
func (s *scene) cleanUp(ctx context.Context) (err error) {
	if s.mayHaveIssues {
		err = eventually(ctx, func() error { return s.closeIssues(ctx) })
	}
	if s.mayHavePulls {
		err = errors.Join(err, eventually(ctx, func() error { return s.closePulls(ctx) }))
	}
	if s.git != nil {
		err = errors.Join(err, s.git.deleteBranches(ctx, s.tag+"/"), s.git.close())
	}
	return err
}

func (s *scene) closeIssues(ctx context.Context) error {
	issues, err := s.issues(ctx)
	for _, made := range s.madeIssues {
		if !slices.ContainsFunc(issues, func(listed forge.Issue) bool { return listed.Number == made.Number }) {
			issues = append(issues, made)
		}
	}
	for _, issue := range issues {
		issue.Close = true
		err = errors.Join(err, s.forge.EditIssue(ctx, s.repo, issue))
	}
	return err
}

func (s *scene) closePulls(ctx context.Context) error {
	listed, err := s.openPulls(ctx)
	open := map[fsm.PullID]bool{}
	for _, pull := range listed {
		open[pull.ID] = true
	}
	for _, id := range []fsm.PullID{s.pull, s.rival} {
		if id.Number != 0 {
			pull, unseen := s.forge.Pull(ctx, id)
			open[id], err = pull.State.Open, errors.Join(err, unseen)
		}
	}
	for id, isOpen := range open {
		if isOpen {
			err = errors.Join(err, s.forge.ClosePull(ctx, id))
		}
	}
	return err
}
