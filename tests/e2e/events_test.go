package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// withheld does something whose webhook is kept from the cluster, and returns that webhook.
func (r *rig) withheld(t *testing.T, do func(), texts ...string) harness.Webhook {
	t.Helper()
	r.Balancer.Drop.Store(true)
	defer r.Balancer.Drop.Store(false)
	before := len(r.Balancer.Seen())
	do()
	harness.Eventually(t, "a webhook", func() bool {
		return slices.ContainsFunc(r.Balancer.Seen()[before:], func(h harness.Webhook) bool { return strings.Contains(string(h.Body), texts[0]) })
	})
	return r.Balancer.Await(t, texts...)
}

func commented(body string) string { return fmt.Sprintf(`"body": %q`, body) }

// nextSecond waits until the forge's timestamps can differ from all earlier ones.
func nextSecond(t *testing.T) {
	t.Helper()
	next := time.Now().Truncate(time.Second).Add(time.Second)
	harness.Eventually(t, "the next second", func() bool { return time.Now().After(next) })
}

func TestNoLostEventWithoutQuorum(t *testing.T) {
	r := start(t, 3)
	survivor := r.Leader(t)
	for _, n := range r.Others(survivor) {
		n.Kill()
	}
	// The cluster has never heard of this repository, so catch-up cannot be what finds it.
	pull := r.open(t, "feature", "db")
	hook := r.Balancer.Await(t, `"opened"`)
	equal(t, "answer without quorum", hook.Status, http.StatusAccepted)
	survivor.PowerOff()
	survivor.Launch(t)
	harness.Eventually(t, "the spool to be there after the restart", func() bool {
		status, err := survivor.Status()
		return err == nil && status.Spooled == 1
	})

	spool := filepath.Join(survivor.Dir, "spool")
	must(t, os.Rename(spool, spool+".away"))
	status, body := hook.Send(survivor)
	equal(t, "answer when the spool cannot be written", status, http.StatusServiceUnavailable)
	contains(t, body, "cannot keep the event")
	health, _ := survivor.Get("/healthz")
	equal(t, "health then", health, http.StatusServiceUnavailable)
	must(t, os.Rename(spool+".away", spool))
	health, _ = survivor.Get("/healthz")
	equal(t, "health once it can", health, http.StatusOK)

	harness.Start(t, r.Others(survivor)[0])
	pull.Answer(t, 1, "| planned |")
	r.AwaitIdle(t)
	equal(t, "plans", len(r.runs(t, "plan")), 1)
}

func TestNoLostEventInSixtyPullRequests(t *testing.T) {
	long(t)
	r := start(t, 3, "--node-timeout", "3s", "--catch-up-interval", "3s")
	var pulls []*harness.Pull
	openTwenty := func(before func(i int)) {
		for i := range 20 {
			before(i)
			name := fmt.Sprintf("p%d", len(pulls))
			pulls = append(pulls, r.open(t, name, name))
		}
	}
	openTwenty(func(i int) {
		switch n := r.Nodes[i/4%3]; i % 4 { // each node in turn, for two pull requests
		case 1:
			n.Kill()
		case 3:
			harness.Start(t, n)
		}
	})
	r.Nodes[0].Kill()
	r.Nodes[1].Kill()
	openTwenty(func(int) {})
	harness.Eventually(t, "twenty events in the spool", func() bool {
		status, err := r.Nodes[2].Status()
		return err == nil && status.Spooled >= 20
	})
	r.Nodes[2].Kill()
	openTwenty(func(int) {})
	equal(t, "the last webhook's answer", r.Balancer.Await(t, `"opened"`, `"ref": "p59"`).Status, 0)

	harness.Start(t, r.Nodes...)
	for _, pull := range pulls {
		pull.Answer(t, 1, "| planned |")
	}
	// Now every webhook arrives once more, or for the first time.
	for i, hook := range r.Balancer.Seen() {
		hook.Send(r.Nodes[i%3])
	}
	r.AwaitIdle(t)
	plans := map[int64][]string{}
	for _, run := range r.runs(t, "plan") {
		plans[run.Pull] = append(plans[run.Pull], run.State)
	}
	for _, pull := range pulls {
		equal(t, "plans of "+pull.Branch, plans[pull.Number], []string{"succeeded"})
		equal(t, "answers on "+pull.Branch, len(pull.Answers(t)), 1)
		equal(t, "status of "+pull.Branch, pull.Statuses(t, pull.Head(t))["atlantis/plan"].State, "success")
	}
}

func TestCatchUpFindsWhatNeverArrived(t *testing.T) {
	long(t)
	r := start(t, 1, "--catch-up-interval", "300ms")
	r.Balancer.Drop.Store(true)
	discussed, pushed := r.open(t, "discussed", "old1"), r.open(t, "pushed", "old2")
	discussed.Comment(t, "atoll plan")
	r.Balancer.Await(t, commented("atoll plan"))
	r.Balancer.Await(t, `"opened"`, `"ref": "discussed"`)
	r.Balancer.Await(t, `"opened"`, `"ref": "pushed"`)
	nextSecond(t)
	nextSecond(t) // the forge's clock is read to the second
	r.Balancer.Drop.Store(false)
	known := r.planned(t, "known", "db")

	r.Balancer.Drop.Store(true)
	discussed.Comment(t, "what became of this?")
	edited := known.Comment(t, "a note")
	nextSecond(t)
	nextSecond(t)
	known.EditComment(t, edited, "atoll unlock")
	pushed.Push(t, r.journal.Project("old2", "2"))
	pushed.Answer(t, 1, "| planned |")
	r.open(t, "new", "net").Answer(t, 1, "| planned |")
	known.Push(t, r.journal.Project("db", "2"))
	known.Answer(t, 2, "| planned |")
	known.Ask(t, "atoll apply", "| applied |")
	known.Merge(t)
	known.Answer(t, 4, "merged")
	pushed.Close(t)
	pushed.Answer(t, 2, "closed")
	pushed.Reopen(t)
	pushed.Answer(t, 3, "| planned |")
	_, err := r.Gitea.Client(r.Gitea.Author).DeleteIssue(r.repo.Owner, r.repo.Name, pushed.Number)
	must(t, err)
	harness.Eventually(t, "the deleted pull request's lock to be freed", func() bool { return len(r.Locks(t)) == 1 })
	equal(t, "answers on a pull request from before", discussed.Answers(t), nil)
	equal(t, "journal", r.journal.Lines(), []string{"begin db 2", "end db 2"})
}

func TestCatchUpIsCheapAndFollowsAnElection(t *testing.T) {
	long(t)
	r := start(t, 3)
	pull := r.planned(t, "feature", "db")
	r.planned(t, "other", "net")
	hook := r.withheld(t, func() { pull.Comment(t, "atoll help") }, commented("atoll help"))
	r.Leader(t).Kill()
	pull.Answer(t, 2, "`atoll plan")
	hook.Send(r.Leader(t))
	r.AwaitIdle(t)
	equal(t, "answers", len(pull.Answers(t)), 2)

	var calls, rounds atomic.Int64
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if !strings.HasSuffix(req.URL.Path, "/user") {
			calls.Add(1)
		}
		next.ServeHTTP(w, req)
		if strings.HasSuffix(req.URL.Path, "/issues/comments") {
			rounds.Add(1)
		}
	})
	harness.Start(t, r.Others(r.Up()...)...)
	r.Leader(t).Kill()
	harness.Eventually(t, "a round of catch-up", func() bool { return rounds.Load() > 0 })
	r.AwaitIdle(t)
	equal(t, "calls in a round that finds nothing", calls.Load(), 3*rounds.Load())
}

func TestCatchUpGetsPastAPullRequestThatTheForgeFailsOn(t *testing.T) {
	long(t)
	r := start(t, 1, "--catch-up-interval", "300ms")
	var old *harness.Pull
	r.withheld(t, func() { old = r.open(t, "old", "net") }, `"opened"`)
	nextSecond(t)
	nextSecond(t)
	pull := r.planned(t, "feature", "db")
	r.failing(t, math.MaxInt64, func(req *http.Request) bool { return strings.HasSuffix(req.URL.Path, "/timeline") },
		func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.WriteHeader(http.StatusInternalServerError)
		})
	r.Balancer.Drop.Store(true)
	old.Push(t, r.journal.Project("net", "2"))
	old.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll help", "`atoll plan")
}

func TestCatchUpReachesBackSixDays(t *testing.T) {
	long(t)
	t.Parallel()
	for away, answers := range map[time.Duration]int{143 * time.Hour: 2, 145 * time.Hour: 1} {
		t.Run(away.String(), func(t *testing.T) {
			r := start(t, 1, "--catch-up-interval", "100ms")
			pull := r.planned(t, "feature", "db")
			r.Nodes[0].Stop(t)
			pull.Comment(t, "atoll help")
			r.Balancer.Await(t, commented("atoll help"))
			var rounds atomic.Int64
			r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
				w.Header().Set("Date", time.Now().Add(away).UTC().Format(http.TimeFormat)) // the first of two counts
				if next.ServeHTTP(w, req); strings.HasSuffix(req.URL.Path, "/issues/comments") {
					rounds.Add(1)
				}
			})
			harness.Start(t, r.Nodes...)
			harness.Eventually(t, "a whole round of catch-up", func() bool { return rounds.Load() >= 2 })
			r.AwaitIdle(t)
			equal(t, "answers", len(pull.Answers(t)), answers)
		})
	}
}

// Gitea can give a new comment an updated_at one second after its created_at.
func TestCommentWrittenAsTheSecondTurnsIsNotLost(t *testing.T) {
	r := start(t, 1, "--catch-up-interval", "1h")
	pull := r.planned(t, "feature", "db")
	straddle := func(comment map[string]any) {
		created, _ := time.Parse(time.RFC3339, comment["created_at"].(string))
		comment["updated_at"] = created.Add(time.Second)
	}
	hook := r.withheld(t, func() { pull.Comment(t, "atoll plan") }, commented("atoll plan"))
	var payload map[string]any
	must(t, json.Unmarshal(hook.Body, &payload))
	straddle(payload["comment"].(map[string]any))
	body, err := json.Marshal(payload)
	must(t, err)
	r.Sign(hook, body).Send(r.Nodes[0])
	pull.Answer(t, 2, "| planned |")

	// Catch-up cannot tell that from an edit, and says so.
	r.AwaitIdle(t)
	r.Nodes[0].Stop(t)
	pull.Comment(t, "atoll apply")
	r.Balancer.Await(t, commented("atoll apply"))
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if !strings.HasSuffix(req.URL.Path, "/issues/comments") {
			next.ServeHTTP(w, req)
			return
		}
		req.Header.Del("Accept-Encoding")
		listed := httptest.NewRecorder()
		next.ServeHTTP(listed, req)
		var comments []map[string]any
		_ = json.Unmarshal(listed.Body.Bytes(), &comments)
		for _, c := range comments {
			straddle(c)
		}
		w.Header().Set("X-Total-Count", listed.Header().Get("X-Total-Count"))
		_ = json.NewEncoder(w).Encode(comments)
	})
	harness.Start(t, r.Nodes...)
	pull.Answer(t, 3, "Nothing was applied", "whether it has been edited", "`atoll apply`")
}

func TestLateApplyMustBeRepeated(t *testing.T) {
	// The node's own clock is far off, which must not matter.
	r := start(t, 1, "--clock-offset", "-3h")
	pull := r.planned(t, "feature", "db")
	writtenAgo := func(age time.Duration) harness.Webhook {
		hook := r.withheld(t, func() { pull.Comment(t, "atoll apply") }, commented("atoll apply"))
		var payload map[string]any
		must(t, json.Unmarshal(hook.Body, &payload))
		comment := payload["comment"].(map[string]any)
		comment["created_at"] = time.Now().Add(-age)
		comment["updated_at"] = comment["created_at"]
		body, err := json.Marshal(payload)
		must(t, err)
		return r.Sign(hook, body)
	}
	writtenAgo(16 * time.Minute).Send(r.Nodes[0])
	pull.Answer(t, 2, "Nothing was applied", "more than 15 minutes", "`atoll apply`")
	writtenAgo(10 * time.Minute).Send(r.Nodes[0])
	pull.Answer(t, 3, "| applied |")
}

func TestSpooledApplyNeverAppliesANewerPlan(t *testing.T) {
	r := start(t, 3, "--catch-up-interval", "1h")
	pull := r.planned(t, "feature", "db")
	r.AwaitIdle(t)
	// The command is spooled on a node that then stays away.
	away, rest := r.Nodes[0], r.Nodes[1:]
	for _, n := range rest {
		n.Kill()
	}
	pull.Comment(t, "atoll apply")
	equal(t, "answer", r.Balancer.Await(t, commented("atoll apply")).Status, http.StatusAccepted)
	away.Kill()
	// Catch-up would find it at once, and is kept from looking.
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if strings.HasSuffix(req.URL.Path, "/issues/comments") {
			w.WriteHeader(http.StatusForbidden)
		} else {
			next.ServeHTTP(w, req)
		}
	})
	harness.Start(t, rest...)
	pull.Ask(t, "atoll plan", "| planned |")
	harness.Start(t, away)
	pull.Answer(t, 3, "Nothing was applied", "written before the current plan was shown")
	equal(t, "applies", r.runs(t, "apply"), []wire.Run{})
}

func TestRenamedRepositoryIsNotServedUnderTwoNames(t *testing.T) {
	long(t)
	r := start(t, 1, "--catch-up-interval", "300ms")
	pull := r.planned(t, "feature", "db")
	r.AwaitIdle(t)
	nextSecond(t)
	nextSecond(t) // or the pull request would be new under the new name
	_, _, err := r.Gitea.Client(r.Gitea.Author).EditRepo(r.repo.Owner, r.repo.Name, sdk.EditRepoOption{Name: new(r.repo.Name + "-renamed")})
	must(t, err)
	r.repo.Name += "-renamed"
	harness.Eventually(t, "the old name's lock to go", func() bool { return len(r.Locks(t)) == 0 })
	pull.Ask(t, "atoll plan", "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	r.AwaitIdle(t)
	equal(t, "answers", len(pull.Answers(t)), 3)
	equal(t, "the lock's repository", r.Locks(t)[0].Repo, r.repo.FullName())
}
