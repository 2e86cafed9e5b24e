package contract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// awaitOpen waits for the forge to show the pull request from branch as it is in git.
func (s *scene) awaitOpen(ctx context.Context, id fsm.PullID, branch string) (pull forge.Pull, _ error) {
	err := eventually(ctx, func() (err error) {
		if pull, err = s.forge.Pull(ctx, id); err != nil {
			return err
		}
		return errors.Join(same("its id", pull.ID, id), same("it is a draft", pull.Draft, false), same("its state", pull.State, fsm.PullState{
			Open: true, Head: s.tips[branch], HeadBranch: branch, Base: s.tips[s.base()], BaseBranch: s.base(), Title: branch,
			Author: pull.State.Author, URL: pull.State.URL,
		}))
	})
	return pull, err
}

func (s *scene) checkOpening(ctx context.Context) (err error) {
	if s.pull, err = s.open(ctx, s.topic()); err != nil {
		return err
	}
	if err := s.push(ctx, s.base(), s.tips[s.base()], "base.txt"); err != nil {
		return err
	}
	if s.opened, err = s.awaitOpen(ctx, s.pull, s.topic()); err != nil {
		return err
	}
	state := s.opened.State
	return errors.Join(
		same("it has an author", state.Author != "", true),
		same("its URL ends in its number", strings.HasSuffix(state.URL, fmt.Sprint("/", s.pull.Number)), true),
		recent("the time of opening", s.opened.Created), recent("the forge's clock", s.opened.Now))
}

func (s *scene) checkChangedSince(ctx context.Context) error {
	since, err := s.nextSecond(ctx)
	if err != nil {
		return err
	}
	expect := func(after string, want bool) error {
		changed, err := s.forge.ChangedSince(ctx, s.pull, since)
		return cmp.Or(err, same("changed by "+after, changed, want))
	}
	if _, err := s.post(ctx, "no change"); err != nil {
		return err
	}
	if err := expect("a comment", false); err != nil {
		return err
	}
	if err := s.push(ctx, s.topic(), s.tips[s.topic()], "change.txt"); err != nil {
		return err
	}
	return eventually(ctx, func() error { return expect("a push", true) })
}

func (s *scene) checkHead(ctx context.Context) error {
	older := s.tips[s.topic()]
	if err := s.push(ctx, s.topic(), older, "change.txt"); err != nil {
		return err
	}
	if _, err := s.awaitOpen(ctx, s.pull, s.topic()); err != nil {
		return err
	}
	if err := eventually(ctx, func() error {
		tip, err := s.git.tip(ctx, s.forge.HeadRef(s.pull.Number))
		return cmp.Or(err, same("the head's ref", tip, s.tips[s.topic()]))
	}); err != nil {
		return err
	}
	// No ref points at the older head, so it is fetched by its id, into a repository that lacks it.
	empty, err := s.newGit()
	if err != nil {
		return err
	}
	if err = empty.create(ctx, older); err == nil {
		_, err = empty.online(ctx, "fetch", string(older))
	}
	return errors.Join(err, empty.close())
}

func (s *scene) checkOpenPulls(ctx context.Context) (err error) {
	branch := s.tag + "/rival"
	if err := s.push(ctx, branch, s.tips[s.base()], "change.txt"); err != nil {
		return err
	}
	if s.rival, err = s.open(ctx, branch); err != nil {
		return err
	}
	first, err := s.awaitOpen(ctx, s.pull, s.topic())
	if err != nil {
		return err
	}
	second, err := s.awaitOpen(ctx, s.rival, branch)
	if err != nil {
		return err
	}
	return eventually(ctx, func() error {
		listed, err := s.openPulls(ctx)
		if err = cmp.Or(err, same("how many are listed", len(listed), 2)); err != nil {
			return err
		}
		for i, want := range []forge.Pull{first, second} {
			got := listed[i]
			got.State.Base = cmp.Or(got.State.Base, want.State.Base) // a list may leave it out
			err = errors.Join(err, same("a listed id", got.ID, want.ID), same("a listed state", got.State, want.State))
		}
		return err
	})
}
