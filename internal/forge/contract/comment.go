package contract

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

// marker ends a text, as one does in each of Atoll's comments.
const marker = "\n\n<!-- marker -->"

// post writes comments on the pull request, and returns them as the forge should show them.
func (s *scene) post(ctx context.Context, bodies ...string) (posted []forge.Comment, _ error) {
	for _, body := range bodies {
		id, err := s.forge.PostComment(ctx, s.pull, body)
		if err != nil {
			return nil, err
		}
		posted = append(posted, forge.Comment{ID: id, Pull: s.pull, Author: s.opened.State.Author, Body: body})
	}
	return posted, nil
}

// among keeps the listed comments that are among the posted ones, since a
// running Atoll may write there too. It checks their times, and clears those.
func among(posted, listed []forge.Comment) (kept []forge.Comment, err error) {
	for _, c := range listed {
		if slices.ContainsFunc(posted, func(p forge.Comment) bool { return p.ID == c.ID }) {
			err = cmp.Or(err, recent("a comment's time", c.Written))
			c.Written, c.MaybeEdited = time.Time{}, false
			kept = append(kept, c)
		}
	}
	return kept, err
}

func (s *scene) own(ctx context.Context, posted []forge.Comment) ([]forge.Comment, error) {
	listed, err := s.forge.OwnComments(ctx, s.pull)
	if err != nil {
		return nil, err
	}
	return among(posted, listed)
}

func (s *scene) checkComments(ctx context.Context) error {
	posted, err := s.post(ctx, "one", "“two”"+marker, "three", strings.Repeat("x", s.forge.Limits().Comment))
	if err != nil {
		return err
	}
	for range 2 {
		if err := s.forge.DeleteComment(ctx, s.pull, posted[0].ID); err != nil {
			return err
		}
	}
	if err := eventually(ctx, func() error {
		own, err := s.own(ctx, posted)
		return cmp.Or(err, same("the comments", own, posted[1:]))
	}); err != nil {
		return err
	}
	return s.forge.DeleteComment(ctx, s.pull, posted[3].ID) // it would make the page hard to read
}

func (s *scene) checkHiding(ctx context.Context) error {
	posted, err := s.post(ctx, "outdated"+marker, "current")
	if err != nil {
		return err
	}
	outdated := posted[0]
	for range 2 {
		if err := s.forge.HideComment(ctx, outdated); err != nil {
			return err
		}
		if err := eventually(ctx, func() error {
			own, err := s.own(ctx, posted)
			if err != nil {
				return err
			}
			if len(own) != 2 || !own[0].Hidden || own[1].Hidden || !strings.HasSuffix(own[0].Body, marker) || strings.Count(own[0].Body, "<details>") > 1 {
				return fmt.Errorf("only the first should be hidden, once, and keep its marker: %+v", own)
			}
			outdated = own[0]
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s *scene) checkReaction(ctx context.Context) error {
	posted, err := s.post(ctx, "seen")
	if err != nil {
		return err
	}
	return s.forge.React(ctx, s.pull, posted[0].ID, "eyes")
}

func (s *scene) checkCommentsSince(ctx context.Context) error {
	older, err := s.post(ctx, "older")
	if err != nil {
		return err
	}
	since, err := s.nextSecond(ctx)
	if err != nil {
		return err
	}
	newer, err := s.post(ctx, "first", "second", "third")
	if err != nil {
		return err
	}
	return eventually(ctx, func() error {
		listed, err := s.forge.CommentsSince(ctx, s.repo, since.In(time.FixedZone("east", 7200)))
		got, untimely := among(slices.Concat(older, newer), listed)
		return cmp.Or(err, untimely, same("the comments", got, newer))
	})
}
