package contract

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	live "github.com/atoll/atoll/internal/forge/contract"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/gitlabsite"
	"github.com/atoll/atoll/tests/standin/model"
)

// checkLive runs the cases that need only one credential, as `atoll doctor --live` does.
func checkLive(t *testing.T, d driver) {
	r, f := d.NewRepo(t), d.Connect(t, atollsOwn)
	main, bystander := r.Tip(t, model.MainBranch), r.OpenPull(t, "bystander", change)
	drift, err := f.OpenIssue(t.Context(), r.ID(), "not the check's", "text")
	must(t, err)

	for _, result := range live.Run(t.Context(), f.(live.Forge), r.ID()) {
		t.Run(result.Calls, func(t *testing.T) {
			switch result.Outcome {
			case live.Failed:
				t.Errorf("%s: %s", result.Promise, result.Reason)
			case live.NotTried:
				t.Skip(result.Reason)
			}
		})
	}

	equal(t, "the default branch", r.Tip(t, model.MainBranch), main)
	if open, _, err := f.OpenPulls(t.Context(), r.ID()); err != nil || len(open) != 1 || open[0].ID != bystander.ID() {
		t.Errorf("only the bystander should be open: %+v, %v", open, err)
	}
	if open, err := f.OwnIssues(t.Context(), r.ID()); err != nil || len(open) != 1 || open[0].Number != drift {
		t.Errorf("only the earlier issue should be open: %+v, %v", open, err)
	}
}

// careless breaks promises without an error.
type careless struct{ live.Forge }

func (careless) Approved(context.Context, fsm.PullID, fsm.Commit) (bool, error) { return true, nil }

func (careless) CanWrite(context.Context, fsm.Repo, string, fsm.Access) (bool, error) {
	return true, nil
}

func (careless) ChangedSince(context.Context, fsm.PullID, time.Time) (bool, error) { return true, nil }

func (f careless) Merge(ctx context.Context, id fsm.PullID, _ fsm.Commit, options fsm.MergeOptions) (bool, error) {
	pull, _ := f.Pull(ctx, id)
	return f.Forge.Merge(ctx, id, pull.State.Head, options)
}

// forgetful opens a pull request, and loses the answer.
type forgetful struct{ live.Forge }

func (f forgetful) OpenPull(ctx context.Context, repo fsm.Repo, branch, base, title string) (int64, error) {
	_, _ = f.Forge.OpenPull(ctx, repo, branch, base, title)
	return 0, forge.NewError("open a pull request", nil, io.ErrUnexpectedEOF)
}

func TestLiveCasesCanFail(t *testing.T) {
	t.Parallel()
	d := startGitLab(t, gitlabsite.Options{})
	for _, test := range []struct {
		forge live.Forge
		want  []string
	}{
		{careless{d.connect(t)}, []string{"CanWrite", "ChangedSince", "Approved", "Mergeable, Merge"}},
		{forgetful{d.connect(t)}, []string{"Pull"}},
	} {
		repo := d.NewRepo(t).ID()
		var failed []string
		calls := d.lab.CallsDuring(func() {
			for _, result := range live.Run(t.Context(), test.forge, repo) {
				if result.Outcome == live.Failed {
					failed = append(failed, result.Calls)
				}
			}
		})
		equal(t, "failed", failed, test.want)
		// Deleting a branch closes its pull request on the stand-in, so look for the call.
		closes := func(c standin.Call) bool {
			return strings.Contains(c.URL.Path, "merge_requests") && strings.Contains(string(c.Body), `"state_event":"close"`)
		}
		equal(t, "what was left open is closed", slices.ContainsFunc(calls, closes), true)
	}
}
