package contract

import (
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/harness"
)

func checkOwnComments(t *testing.T, d driver) {
	p := d.NewRepo(t).OpenPull(t, "topic", change)
	f := d.Connect(t, atollsOwn)
	var want []forge.Comment
	for _, body := range []string{"one", "two", "three"} {
		p.Comment(t, "not Atoll's")
		posted, err := f.PostComment(t.Context(), p.ID(), body)
		must(t, err)
		want = append(want, forge.Comment{ID: posted, Pull: p.ID(), Author: d.Bot().Name, Body: body})
	}
	own, err := f.OwnComments(t.Context(), p.ID())
	must(t, err)
	equal(t, "comments", own, want, anyTime)

	command := p.Comment(t, "atoll plan")
	must(t, f.React(t.Context(), p.ID(), fsm.CommentID(command), "eyes"))
	equal(t, "reactions", p.Reactions(t, command), []string{"eyes"})
}

func checkCommentsSince(t *testing.T, d driver) {
	r := d.NewRepo(t)
	f, pulls := d.Connect(t, atollsOwn), []pull{r.OpenPull(t, "a", change), r.OpenPull(t, "b", change)}
	old := pulls[0].Comment(t, "old")

	since := nextSecond(t)
	var want []forge.Comment
	for i := range 5 {
		p := pulls[i%2]
		want = append(want, forge.Comment{ID: fsm.CommentID(p.Comment(t, "atoll plan")), Pull: p.ID(), Author: d.Author().Name, Body: "atoll plan"})
	}
	r.CommentOnIssue(t, "atoll apply")
	// Forges keep whole seconds, and one may pass while a comment is written.
	nextSecond(t)
	nextSecond(t)
	pulls[0].EditComment(t, old, "atoll apply")
	pulls[0].EditComment(t, int64(want[0].ID), "atoll apply")
	want[0].Body, want[0].Edited = "atoll apply", true

	got, err := f.CommentsSince(t.Context(), r.ID(), since)
	must(t, err)
	for i := range got {
		got[i].MaybeEdited = false
	}
	equal(t, "comments", got, want, anyTime)

	got, err = f.CommentsSince(t.Context(), r.ID(), time.Time{})
	must(t, err)
	if len(got) != len(want)+1 || got[0].ID != fsm.CommentID(old) {
		t.Errorf("all comments are %+v", got)
	}
}

// checkStatuses reads the statuses back, which forge.Forge cannot.
func checkStatuses(t *testing.T, d driver) {
	p := d.NewRepo(t).OpenPull(t, "topic", change)
	f, head := d.Connect(t, atollsOwn), p.Head(t)
	status := forge.Status{
		Commit: fsm.Commit(head), Context: "atlantis/plan: dir/default", URL: "https://atoll.example.com/runs/1",
		Description: strings.Repeat("x", f.Limits().StatusDescription),
	}
	var want []harness.Status
	for _, status.State = range []forge.State{forge.Pending, forge.Failure, forge.Success} {
		must(t, errorOf(f.SetStatus(t.Context(), p.ID(), status)))
		want = append(want, harness.Status{Context: status.Context, State: string(status.State), Description: status.Description, URL: status.URL})
	}
	equal(t, "statuses", p.StatusHistory(t, head), want)
}
