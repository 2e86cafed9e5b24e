package contract

import (
	"cmp"
	"context"

	"github.com/atoll/atoll/internal/forge"
)

func (s *scene) checkIssues(ctx context.Context) error {
	expect := func(what string, want []forge.Issue) error {
		return eventually(ctx, func() error {
			got, err := s.issues(ctx)
			return cmp.Or(err, same(what, got, want))
		})
	}
	var made []forge.Issue
	for _, name := range []string{"one", "“two”", "three"} {
		issue := forge.Issue{Title: s.tag + " " + name, Body: name + marker}
		var err error
		issue.Number, err = s.forge.OpenIssue(context.WithoutCancel(ctx), s.repo, issue.Title, issue.Body)
		if s.mayHaveIssues = s.mayHaveIssues || !forge.Is(err, forge.Refused); err != nil {
			return err
		}
		made, s.madeIssues = append(made, issue), append(s.madeIssues, issue)
	}
	if err := expect("the issues", made); err != nil {
		return err
	}

	closed := made[0]
	closed.Close = true
	made[1].Title, made[1].Body = s.tag+" edited", "another text"
	// Each edit can be repeated, and the last one must not reopen the issue.
	for _, edit := range []forge.Issue{closed, made[1], closed, made[1], made[0]} {
		if err := s.forge.EditIssue(ctx, s.repo, edit); err != nil {
			return err
		}
	}
	if err := expect("the issues after the edits", made[1:]); err != nil {
		return err
	}

	made[1].Body = "text\n/close\n"
	if err := s.forge.EditIssue(ctx, s.repo, made[1]); err != nil {
		return err
	}
	open, err := s.issues(ctx)
	return cmp.Or(err, same("open issues after a text with a quick action", len(open), 2))
}
