package contract

import (
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin/model"
)

func checkReviews(t *testing.T, d driver) {
	r := d.NewRepo(t)
	f, writer := d.Connect(t, atollsOwn), newMember(t, d, r, "writer", model.Write)
	p := r.OpenPull(t, "feature", change)
	expect := func(after string, want bool) {
		t.Helper()
		got, err := f.Approved(t.Context(), p.ID(), fsm.Commit(p.Head(t)))
		must(t, err)
		equal(t, "approved after "+after, got, want)
	}
	p.Review(t, newMember(t, d, r, "reader", model.Read), model.Approve)
	expect("a reader's approval", false)
	review := p.Review(t, writer, model.Approve)
	p.Review(t, writer, model.Remark)
	expect("a writer's, and a remark", true)
	p.Dismiss(t, review)
	expect("its dismissal", false)
	p.Review(t, writer, model.Approve)
	if !d.Traits().NoObjections {
		review = p.Review(t, newMember(t, d, r, "other", model.Write), model.RequestChanges)
		expect("another's request for changes", false)
		p.Dismiss(t, review)
	}
	expect("a new approval", true)
	p.Push(t, again)
	expect("a push", false)
	p.Review(t, writer, model.Approve)
	expect("an approval of the new head", true)
	must(t, d.Connect(t, privileged).DismissApprovals(t.Context(), p.ID()))
	expect("DismissApprovals", false)
}

func checkMerge(t *testing.T, d driver) {
	r := d.NewRepo(t)
	f := d.Connect(t, atollsOwn)
	// A branch of the repository that has the name of the fork's is not the one that was merged.
	fork := r.OpenForkPull(t, newMember(t, d, r, "reader", model.Read), "namesake", map[string]string{"other.tf": "#\n"})
	namesake := r.Push(t, "namesake", change)
	var err error
	harness.Eventually(t, "the forge to be ready", func() bool {
		_, err = f.Merge(t.Context(), fork.ID(), fsm.Commit(fork.Head(t)), fsm.MergeOptions{Method: fsm.MergeSquash, DeleteBranch: true})
		return !forge.Is(err, forge.Broken)
	})
	must(t, err)
	equal(t, "merged", fork.Merged(t), true)
	equal(t, "the namesake", r.Tip(t, "namesake"), namesake)
}
