package contract

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/github"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/githubsite"
)

func wantPause(t *testing.T, err error, about time.Duration) {
	t.Helper()
	wantFault(t, err, forge.RateLimited)
	if got := forge.RetryAfter(err); got > about+2*time.Second || got < about/2 {
		t.Errorf("the pause is %v, want about %v: %v", got, about, err)
	}
}

func TestGitHubPausesOnlyWhatWasLimited(t *testing.T) {
	t.Parallel()
	const window = 10 * time.Minute
	read := func(f forge.Forge, p pull) error { return errorOf(f.Pull(t.Context(), p.ID())) }
	write := func(f forge.Forge, p pull) error { return errorOf(f.PostComment(t.Context(), p.ID(), "text")) }
	status := func(f forge.Forge, p pull) error {
		return errorOf(f.SetStatus(t.Context(), p.ID(), forge.Status{Commit: fsm.Commit(p.Head(t)), Context: "plan", State: forge.Success}))
	}
	quota := standin.Quota{Count: 5, Window: window}
	for name, test := range map[string]struct {
		limits standin.RateLimits
		call   func(forge.Forge, pull) error
		others []func(forge.Forge, pull) error
	}{
		"GraphQL":  {standin.RateLimits{Calls: quota}, read, []func(forge.Forge, pull) error{write, status}},
		"REST":     {standin.RateLimits{Calls: quota}, status, []func(forge.Forge, pull) error{read}},
		"comments": {standin.RateLimits{Notifying: []standin.Quota{quota}}, write, []func(forge.Forge, pull) error{read, status}},
	} {
		t.Run(name, func(t *testing.T) {
			d := startGitHub(t, githubsite.StartWithApp)
			f, busy, idle := d.connect(t), d.newRepo(t).OpenPull(t, "topic", change), d.newRepo(t).OpenPull(t, "topic", change)
			d.hub.SetRateLimits(test.limits)
			for range quota.Count {
				must(t, test.call(f, busy))
			}
			wantPause(t, test.call(f, busy), window)
			equal(t, "calls during the pause", len(d.hub.CallsDuring(func() { wantPause(t, test.call(f, busy), window) })), 0)
			for _, other := range test.others {
				must(t, other(f, busy))
			}
			must(t, test.call(f, idle))
		})
	}
}

func TestGitHubStatusesAndCommentsHaveTheirOwnBudgets(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.Start)
	d.hub.SetRateLimits(githubsite.HostedLimits(time.Minute))
	f, p := d.connect(t, func(c *github.Config) { c.LimitWrites = true }), d.newRepo(t).OpenPull(t, "topic", change)
	answer, err := f.PostComment(t.Context(), p.ID(), "an answer")
	must(t, err)
	status := forge.Status{Commit: fsm.Commit(p.Head(t)), State: forge.Success, Minor: true}
	for i := 0; err == nil; i++ {
		status.Context = fmt.Sprint("project ", i)
		_, err = f.SetStatus(t.Context(), p.ID(), status)
	}
	wantPause(t, err, time.Minute)
	wantFault(t, f.React(t.Context(), p.ID(), answer, "eyes"), forge.RateLimited)
	wantFault(t, f.HideComment(t.Context(), forge.Comment{ID: answer, Pull: p.ID()}), forge.RateLimited)

	status.Minor = false
	must(t, errorOf(f.SetStatus(t.Context(), p.ID(), status)))
	for range 79 {
		must(t, errorOf(f.PostComment(t.Context(), p.ID(), "another")))
	}
	wantPause(t, errorOf(f.PostComment(t.Context(), p.ID(), "one too many")), time.Minute)
	must(t, errorOf(f.SetStatus(t.Context(), p.ID(), status)))
	get(t, f, p)
	for _, call := range d.hub.Calls() {
		equal(t, "GitHub refused "+call.String(), call.Status >= 400, false)
	}
}

func TestGitHubCallsAreFew(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		start func(harness.T) *githubsite.Site
		ping  int
	}{"token": {githubsite.Start, 2}, "App": {githubsite.StartWithApp, 3}} {
		t.Run(name, func(t *testing.T) {
			d := startGitHub(t, test.start)
			f, p := d.connect(t), d.newRepo(t).OpenPull(t, "topic", change)
			id, ctx := p.ID(), t.Context()
			costs := func(what string, want int, call func() error) {
				t.Helper()
				if calls := d.hub.CallsDuring(func() { must(t, call()) }); len(calls) != want {
					t.Errorf("%s made the calls %v, want %d", what, calls, want)
				}
			}
			costs("Ping", test.ping, func() error { return f.Ping(ctx) })
			costs("Remote", 0, func() error { return errorOf(f.Remote(ctx, id.Repo)) })
			costs("Pull", 1, func() error { return errorOf(f.Pull(ctx, id)) })
			costs("CanWrite", 1, func() error { return errorOf(f.CanWrite(ctx, id.Repo, d.Author().Name, fsm.AccessUnknown)) })
			costs("Approved", 1, func() error { return errorOf(f.Approved(ctx, id, fsm.Commit(p.Head(t)))) })
			costs("Mergeable", 1, func() error { return errorOf(f.Mergeable(ctx, id)) })
			costs("PostComment", 1, func() error { return errorOf(f.PostComment(ctx, id, "text")) })
			costs("OpenPulls", 1, func() error { _, _, err := f.OpenPulls(ctx, id.Repo); return err })
			costs("CommentsSince", 1, func() error { return errorOf(f.CommentsSince(ctx, id.Repo, time.Time{})) })
			costs("ChangedSince", 2, func() error { return errorOf(f.ChangedSince(ctx, id, time.Now())) })
			costs("OwnComments and HideComment", 2, func() error {
				own, err := f.OwnComments(ctx, id)
				must(t, err)
				return f.HideComment(ctx, own[0])
			})
		})
	}
}

func TestGitHubCaps(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.Start)
	f, p := d.connect(t), d.newRepo(t).OpenPull(t, "topic", change)
	err := errorOf(f.PostComment(t.Context(), p.ID(), strings.Repeat("x", f.Limits().Comment+1)))
	wantFault(t, err, forge.Refused)
	wantText(t, err, "too long")

	head := p.Head(t)
	must(t, errorOf(f.SetStatus(t.Context(), p.ID(), forge.Status{
		Commit: fsm.Commit(head), Context: "plan", State: forge.Failure, Description: "💥" + strings.Repeat("é", 200),
	})))
	equal(t, "description", p.Statuses(t, head)["plan"].Description, "\uFFFD"+strings.Repeat("é", 138)+"…")

	for range 101 {
		p.CommentAs(t, d.Bot(), "text")
	}
	own, err := f.OwnComments(t.Context(), p.ID())
	must(t, err)
	// Hiding moves a comment's time of update, and is no edit.
	nextSecond(t)
	must(t, f.HideComment(t.Context(), own[0]))
	all, err := f.CommentsSince(t.Context(), p.ID().Repo, time.Time{})
	must(t, err)
	equal(t, "comments", []int{len(own), len(all)}, []int{101, 101})
	equal(t, "edited", all[0].Edited, false)
}
