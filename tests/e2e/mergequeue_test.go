package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/githubsite"
	"github.com/atoll/atoll/tests/standin/gitlabsite"
	"github.com/atoll/atoll/tests/standin/model"
)

// queueRig is a rig with a GitHub whose merge queue requires the check "ci", and others.
type queueRig struct {
	*rig
	hub  *githubsite.Site
	repo *standin.Repo
}

func withMergeQueue(t *testing.T, r *rig, checks ...string) queueRig {
	t.Helper()
	hub := githubsite.StartWithApp(t)
	site := asApp(t, hub)
	hub.SetRuleset(site.repo, githubsite.Ruleset{MergeQueue: true, Checks: append(checks, "ci")})
	r.serve(t, site)
	r.awaitNewestFormat(t)
	return queueRig{r, hub, site.repo}
}

func (q queueRig) planned(t *testing.T, project string) *standin.Pull {
	t.Helper()
	pull := q.repo.OpenPull(t, project, q.journal.Project(project, "1"))
	pull.SetStatus(t, "ci", "success")
	pull.Answer(t, 1, "| planned |")
	return pull
}

func (q queueRig) awaitGroup(t *testing.T, pull *standin.Pull, context, state string) {
	t.Helper()
	harness.Eventually(t, "the group's "+context+" to be "+state, func() bool {
		group := q.hub.Group(pull)
		return group != "" && pull.Statuses(t, group)[context].State == state
	})
}

func TestMergeQueueFromEnqueueToMerge(t *testing.T) {
	q := withMergeQueue(t, configured(t, 3, "repos: []", "--automerge", "--node-timeout", "2s"), "atlantis/plan", "atlantis/apply")
	first, second := q.planned(t, "db"), q.planned(t, "web")
	first.Ask(t, "atoll apply", "| applied |")
	q.awaitGroup(t, first, "atlantis/apply", "success")

	// The leader dies just after GitHub has taken the second, whose webhook is lost too.
	leader, enqueued := q.Leader(t), make(chan struct{})
	var once atomic.Bool
	q.hub.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if !strings.HasSuffix(req.URL.Path, "/merge-async") || once.Swap(true) {
			next.ServeHTTP(w, req)
			return
		}
		q.hub.LoseWebhooks.Store(true)
		next.ServeHTTP(w, req)
		q.hub.LoseWebhooks.Store(false)
		close(enqueued)
		<-req.Context().Done()
	})
	second.Ask(t, "atoll apply", "| applied |")
	<-enqueued
	leader.Kill()
	q.awaitGroup(t, second, "atlantis/apply", "success")
	equal(t, "locks in the queue", len(q.Locks(t)), 2)

	q.hub.SetGroupStatus(first, "ci", "success")
	first.Answer(t, 3, "is merged")
	q.hub.SetGroupStatus(second, "ci", "failure")
	second.Answer(t, 3, "**Not merged.**", "failed_checks", "keeps its locks")
	equal(t, "locks after one was thrown out", len(q.Locks(t)), 1)

	q.hub.Enqueue(second)
	q.awaitGroup(t, second, "atlantis/apply", "success")
	q.hub.SetGroupStatus(second, "ci", "success")
	second.Answer(t, 4, "is merged")
	q.AwaitIdle(t)
	equal(t, "locks", q.Locks(t), nil)
	equal(t, "journal", q.journal.Lines(), []string{"begin db 1", "end db 1", "begin web 1", "end web 1"})
}

func TestAutomergeDoesNotAddAgainWhatWasThrownOutUnseen(t *testing.T) {
	q := withMergeQueue(t, configured(t, 1, "repos: []", "--automerge"))
	pull := q.planned(t, "db")
	var merges atomic.Int32
	q.hub.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if !strings.HasSuffix(req.URL.Path, "/merge-async") || merges.Add(1) > 1 {
			next.ServeHTTP(w, req)
			return
		}
		q.hub.LoseWebhooks.Store(true)
		next.ServeHTTP(httptest.NewRecorder(), req)
		q.hub.SetGroupStatus(pull, "ci", "failure")
		w.WriteHeader(http.StatusBadGateway)
	})
	pull.Ask(t, "atoll apply", "| applied |")
	pull.Answer(t, 3, "**Not merged.**", "failed_checks")
	equal(t, "times added", merges.Load(), 1)
}

func TestMergeGroupIsGreenOnlyIfAllItsPullRequestsAreDone(t *testing.T) {
	q := withMergeQueue(t, configured(t, 1, "repos: []"))
	ahead, behind := q.planned(t, "db"), q.planned(t, "web")
	behind.Ask(t, "atoll apply", "| applied |")
	q.hub.Enqueue(ahead)
	q.hub.Enqueue(behind)
	q.awaitGroup(t, ahead, "atlantis/apply", "failure")
	q.awaitGroup(t, behind, "atlantis/plan", "success")
	q.awaitGroup(t, behind, "atlantis/apply", "pending")
	contains(t, behind.Statuses(t, q.hub.Group(behind))["atlantis/apply"].Description, "#1 is not done")

	ahead.Ask(t, "atoll apply", "| applied |")
	q.awaitGroup(t, behind, "atlantis/apply", "success")
}

func TestMergeGroupThatAppliesOnMergeIsGreenWhileItsPlansStand(t *testing.T) {
	q := withMergeQueue(t, configured(t, 1, "repos: [{id: /.*/, apply_on: merge}]"))
	pull := q.planned(t, "db")
	q.hub.Enqueue(pull)
	q.awaitGroup(t, pull, "atlantis/apply", "success")
	pull.Ask(t, "atoll unlock", "deleted")
	q.awaitGroup(t, pull, "atlantis/apply", "failure")
	q.awaitGroup(t, pull, "atlantis/plan", "failure")
	pull.Ask(t, "atoll plan", "| planned |")
	q.awaitGroup(t, pull, "atlantis/apply", "success")
	q.hub.SetGroupStatus(pull, "ci", "success")
	q.journal.Await(t, "end db 1")
}

func TestAutomergeTakesNoUnappliedPullRequestOfAStackWithIt(t *testing.T) {
	q := withMergeQueue(t, configured(t, 1, "repos: []", "--automerge"))
	q.hub.SetRuleset(q.repo, githubsite.Ruleset{})
	lower, upper := q.planned(t, "db"), q.planned(t, "web")
	q.hub.Stack(lower, upper)
	upper.Answer(t, 2, "| planned |")
	upper.Ask(t, "atoll apply", "| applied |")
	upper.Answer(t, 4, "Automerge failed", "would also merge #1")
	equal(t, "merged", []bool{lower.Merged(t), upper.Merged(t)}, []bool{false, false})
}

func TestMergeRequestThatFallsOffItsTrainIsTold(t *testing.T) {
	r := configured(t, 1, "repos: []", "--automerge", "--catch-up-interval", "1s")
	lab := gitlabsite.Start(t, gitlabsite.Options{})
	site := inGroup(t, lab, "ops")
	lab.Configure(site.repo, gitlabsite.Project{MergeTrains: true})
	r.serve(t, site)
	r.awaitNewestFormat(t)
	pull := site.repo.OpenPull(t, "feature", r.journal.Project("db", "1"))
	pull.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	harness.Eventually(t, "it to be on the train", func() bool { return lab.LeaveTrain(pull) })
	pull.Answer(t, 3, "**Not merged.**")
}

func TestTrustedBotMayGiveCommands(t *testing.T) {
	r := configured(t, 1, "repos: []", "--trusted-bots", "renovate[bot]")
	hub := githubsite.StartWithApp(t)
	site := asApp(t, hub)
	r.serve(t, site)
	pull := site.repo.OpenPull(t, "feature", r.journal.Project("db", "1"))
	pull.Answer(t, 1, "| planned |")
	pull.CommentAs(t, harness.User{Name: hub.NewApp(t, "other").Slug + "[bot]"}, "atoll apply")
	pull.Answer(t, 2, "`other[bot]` does not have", "`--trusted-bots`")
	pull.CommentAs(t, hub.NewUser(t, "renovate"), "atoll apply")
	pull.Answer(t, 3, "`renovate` does not have")
	pull.CommentAs(t, harness.User{Name: hub.NewApp(t, "renovate").Slug + "[bot]"}, "atoll apply")
	pull.Answer(t, 4, "| applied |")
}

func TestPlanWaitsForAForksCommitToArrive(t *testing.T) {
	r := configured(t, 1, "repos: []", "--allow-fork-prs")
	site := onGitHub(t)
	r.serve(t, site)
	site.SetDelays(model.Delays{ForkCommits: true})
	reader := site.NewUser(t, "reader")
	site.repo.Grant(t, reader, model.Read)
	pull := site.repo.OpenForkPull(t, reader, "feature", r.journal.Project("db", "1"))
	harness.Eventually(t, "a fetch to fail", func() bool { return strings.Contains(r.Nodes[0].Log(), "does not have the commit") })
	site.SetDelays(model.Delays{})
	pull.Answer(t, 1, "| planned |")
}
