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
	merge := func(p pull, head string, order fsm.MergeOptions) (err error) {
		t.Helper()
		harness.Eventually(t, "the forge to be ready", func() bool {
			err = errorOf(f.Merge(t.Context(), p.ID(), fsm.Commit(head), order))
			return !forge.Is(err, forge.Broken)
		})
		return err
	}
	mergeable := func(p pull) bool {
		t.Helper()
		ok, err := f.Mergeable(t.Context(), p.ID())
		must(t, err)
		return ok
	}
	p, rival := r.OpenPull(t, "feature/vpc", change), r.OpenPull(t, "rival", change)
	old, head := p.Head(t), p.Push(t, again)
	harness.Eventually(t, "a pull request without conflicts to be mergeable", func() bool { return mergeable(p) })

	order := fsm.MergeOptions{Method: fsm.MergeSquash, DeleteBranch: true}
	wantFault(t, merge(p, old, order), forge.Refused)
	equal(t, "merged at an old head", p.Merged(t), false)
	for range 2 {
		must(t, merge(p, head, order))
	}
	equal(t, "merged", p.Merged(t), true)
	equal(t, "its branch", r.Tip(t, "feature/vpc"), "")
	harness.Eventually(t, "a conflict to show", func() bool { return !mergeable(rival) })

	// A branch of the repository that has the name of the fork's is not the one that was merged.
	fork := r.OpenForkPull(t, newMember(t, d, r, "reader", model.Read), "namesake", map[string]string{"other.tf": "#\n"})
	namesake := r.Push(t, "namesake", change)
	must(t, merge(fork, fork.Head(t), fsm.MergeOptions{DeleteBranch: true}))
	equal(t, "merged by the default method", fork.Merged(t), true)
	equal(t, "the namesake", r.Tip(t, "namesake"), namesake)
}
