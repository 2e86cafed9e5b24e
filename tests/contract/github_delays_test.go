package contract

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/standin/githubsite"
	"github.com/atoll/atoll/tests/standin/model"
)

func TestGitHubNewPullIsNotGone(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.Start)
	d.hub.SetDelays(model.Delays{Unseen: time.Hour})
	f, p := d.connect(t), d.newRepo(t).OpenPull(t, "topic", change)
	for range 5 {
		for _, err := range []error{errorOf(f.Pull(t.Context(), p.ID())), errorOf(f.PostComment(t.Context(), p.ID(), "text"))} {
			equal(t, "the blame", forge.ConfirmFault(t.Context(), f, err), forge.Unavailable)
			wantText(t, err, "yet")
		}
	}
	d.hub.SetDelays(model.Delays{})
	equal(t, "open", get(t, f, p).State.Open, true)
}

func TestGitHubLaggingHeadIsNeitherReportedNorMerged(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.Start)
	d.hub.SetDelays(model.Delays{Head: time.Hour})
	f, p := d.connect(t), d.newRepo(t).OpenPull(t, "topic", change)
	old, head := fsm.Commit(p.Head(t)), fsm.Commit(p.Push(t, again))
	equal(t, "head", get(t, f, p).State.Head, head)
	wantFault(t, errorOf(f.Merge(t.Context(), p.ID(), old, fsm.MergeOptions{})), forge.Refused)
	wantFault(t, errorOf(f.Merge(t.Context(), p.ID(), head, fsm.MergeOptions{})), forge.Broken)
	d.hub.SetDelays(model.Delays{Verdict: time.Hour})
	wantFault(t, errorOf(f.Merge(t.Context(), p.ID(), head, fsm.MergeOptions{})), forge.Broken)

	d.hub.SetDelays(model.Delays{Verdict: 300 * time.Millisecond})
	mergeable, err := f.Mergeable(t.Context(), p.ID())
	must(t, err)
	equal(t, "mergeable, once that is computed", mergeable, true)
	must(t, errorOf(f.Merge(t.Context(), p.ID(), head, fsm.MergeOptions{})))
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestGitHubMergeJustBeforeTheVerdictIsNotFinal(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.Start)
	d.hub.SetDelays(model.Delays{Verdict: time.Hour})
	d.hub.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if next.ServeHTTP(w, r); r.Method == http.MethodPut {
			d.hub.SetDelays(model.Delays{})
		}
	})
	p := d.newRepo(t).OpenPull(t, "topic", change)
	wantFault(t, errorOf(d.connect(t).Merge(t.Context(), p.ID(), fsm.Commit(p.Head(t)), fsm.MergeOptions{})), forge.Broken)
}
