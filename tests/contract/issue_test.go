package contract

import (
	"testing"

	"github.com/atoll/atoll/internal/forge"
)

func checkIssues(t *testing.T, d driver) {
	r, f := d.NewRepo(t), d.Connect(t, atollsOwn)
	list := func() []forge.Issue {
		t.Helper()
		own, err := f.OwnIssues(t.Context(), r.ID())
		must(t, err)
		return own
	}
	r.OpenPull(t, "topic", change)
	r.CommentOnIssue(t, "not Atoll's")
	equal(t, "issues at first", list(), nil)

	var want []forge.Issue
	for _, title := range []string{"one", "“two”", "three", "four"} {
		body := title + "\n\n<!-- marker -->"
		number, err := f.OpenIssue(t.Context(), r.ID(), title, body)
		must(t, err)
		want = append(want, forge.Issue{Number: number, Title: title, Body: body})
	}
	equal(t, "issues", list(), want)

	want[0].Close = true
	want[1].Title, want[1].Body = "edited", "another text"
	for range 2 {
		must(t, f.EditIssue(t.Context(), r.ID(), want[0]))
		must(t, f.EditIssue(t.Context(), r.ID(), want[1]))
	}
	want[0].Close = false // an edit does not reopen it
	must(t, f.EditIssue(t.Context(), r.ID(), want[0]))
	equal(t, "issues after the edits", list(), want[1:])

	must(t, f.EditIssue(t.Context(), r.ID(), forge.Issue{Number: want[1].Number, Title: "quick", Body: "text\n/close\n"}))
	equal(t, "issues after a text with a quick action", len(list()), 3)

	wantFault(t, errorOf(d.Connect(t, outsider).OpenIssue(t.Context(), r.ID(), "title", "text")), forge.Refused)
}
