package contract

import (
	"testing"

	"github.com/atoll/atoll/internal/forge"
)

func checkIssues(t *testing.T, d driver) {
	r, f := d.NewRepo(t), d.Connect(t, atollsOwn)
	r.OpenPull(t, "topic", change)
	r.CommentOnIssue(t, "not Atoll's")
	own, err := f.OwnIssues(t.Context(), r.ID())
	must(t, err)
	equal(t, "own issues", own, nil)

	wantFault(t, errorOf(d.Connect(t, outsider).OpenIssue(t.Context(), r.ID(), "title", "text")), forge.Refused)
}
