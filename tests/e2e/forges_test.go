package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/githubsite"
	"github.com/atoll/atoll/tests/standin/gitlabsite"
	"github.com/atoll/atoll/tests/standin/model"
)

const hookSecret = "for-the-stand-ins"

// hosted is a repository on a stand-in, and the settings that reach it.
type hosted struct {
	*standin.Site
	repo *standin.Repo
	env  []string
}

func onGitHub(t *testing.T) hosted { return withToken(t, githubsite.Start(t)) }

func withToken(t *testing.T, site *githubsite.Site) hosted {
	return hosted{site.Site, site.NewOrgRepo(t, "ops", nil), []string{
		"ATLANTIS_GH_HOSTNAME=" + site.URL, "ATLANTIS_GH_TOKEN=" + site.Bot.Token, "ATLANTIS_GH_WEBHOOK_SECRET=" + hookSecret,
	}}
}

func asApp(t *testing.T, site *githubsite.Site) hosted {
	return hosted{site.Site, site.NewOrgRepo(t, "ops", nil), []string{
		"ATLANTIS_GH_HOSTNAME=" + site.URL, "ATLANTIS_GH_APP_ID=" + strconv.FormatInt(site.App.ID, 10),
		"ATLANTIS_GH_APP_KEY=" + site.App.Key, "ATLANTIS_GH_WEBHOOK_SECRET=" + hookSecret,
	}}
}

func onGitLab(t *testing.T, group string) hosted {
	return inGroup(t, gitlabsite.Start(t, gitlabsite.Options{Prefix: "/gitlab"}), group)
}

func inGroup(t *testing.T, site *gitlabsite.Site, group string) hosted {
	return hosted{site.Site, site.NewOrgRepo(t, group, nil), []string{
		"ATLANTIS_GITLAB_HOSTNAME=" + site.URL, "ATLANTIS_GITLAB_TOKEN=" + site.Bot.Token, "ATLANTIS_GITLAB_WEBHOOK_SECRET=" + hookSecret,
	}}
}

var standIns = map[string]func(*testing.T) hosted{
	"GitHub":     onGitHub,
	"GitHub App": func(t *testing.T) hosted { return asApp(t, githubsite.StartWithApp(t)) },
	"GitLab":     func(t *testing.T) hosted { return onGitLab(t, "ops/cloud") },
}

// serve starts a rig that also serves the stand-ins.
func (r *rig) serve(t *testing.T, sites ...hosted) {
	t.Helper()
	for _, site := range sites {
		site.repo.AddHook(t, r.Balancer.URL+"/events", hookSecret)
		for _, n := range r.Nodes {
			n.Env = append(n.Env, site.env...)
		}
	}
	harness.Start(t, r.Nodes...)
	for _, n := range r.Nodes { // so that tests which count calls leave out those of the start
		harness.Eventually(t, n.Name+" to have greeted its forges", func() bool { return strings.Contains(n.Log(), "node ready") })
	}
}

// No lost event, Plans outlive nodes and Always an answer, on each forge.
func TestMainJobOnEachForge(t *testing.T) {
	t.Parallel()
	for name, open := range standIns {
		t.Run(name, func(t *testing.T) {
			r := configured(t, 3, "repos: [{id: /.*/, apply_requirements: [approved, mergeable]}]", "--automerge", "--node-timeout", "2s", "--catch-up-interval", "1s")
			site := open(t)
			site.SetDelays(model.Delays{Unseen: 500 * time.Millisecond, Head: 200 * time.Millisecond, Verdict: 300 * time.Millisecond})
			reviewer := site.NewUser(t, "reviewer")
			site.repo.Grant(t, reviewer, model.Write)
			r.serve(t, site)

			pull := site.repo.OpenPull(t, "feature", r.journal.Project("db", "1"))
			pull.Answer(t, 1, "| `db` | 1 | 0 | 0 | planned |")
			pull.AwaitStatus(t, pull.Head(t), "atlantis/plan", "success")
			pull.Ask(t, "atlantis apply", "must first be approved")
			pull.Review(t, reviewer, model.Approve)
			r.AwaitIdle(t)

			r.Leader(t).Wipe(t)
			site.LoseWebhooks.Store(true)
			pull.Ask(t, "atlantis apply", "| applied |", "Atoll merges")
			pull.Answer(t, 4, "is merged", "Locks and plans are deleted")
			r.AwaitIdle(t)
			equal(t, "journal", r.journal.Lines(), []string{"begin db 1", "end db 1"})
			equal(t, "locks", r.Locks(t), nil)
			for context, status := range pull.Statuses(t, pull.Head(t)) {
				equal(t, context, status.State, "success")
			}
		})
	}
}

func TestCallsForThirtyProjects(t *testing.T) {
	long(t)
	t.Parallel()
	for name, open := range standIns {
		t.Run(name, func(t *testing.T) {
			// The steps end at once, so that no project lasts long enough for a pending status.
			r := configured(t, 3, "workflows: {default: {plan: {steps: []}, apply: {steps: []}}}", "--parallel-apply")
			site := open(t)
			r.serve(t, site)
			files := map[string]string{}
			for i := range 30 {
				files[fmt.Sprintf("env%d/main.tf", i)] = ""
			}
			var pull *standin.Pull
			count := func(what string, budget int, do func()) {
				calls := site.CallsDuring(func() { do(); r.AwaitIdle(t) })
				if t.Logf("%s: %d calls", what, len(calls)); len(calls) > budget || len(calls) < 30 {
					t.Errorf("%s made %d calls, want at most %d: %v", what, len(calls), budget, calls)
				}
			}
			count("the plan", 40, func() {
				pull = site.repo.OpenPull(t, "feature", files)
				pull.Answer(t, 1, "Ran Plan for 30 projects")
			})
			count("the apply", 45, func() { pull.Ask(t, "atoll apply", "Ran Apply for 30 projects") })
		})
	}
}

func TestSameNameOnTwoForgesSharesNothing(t *testing.T) {
	r := prepare(t, harness.ClusterConfig{Size: 1})
	hub, lab := onGitHub(t), onGitLab(t, "ops")
	equal(t, "names", hub.repo.FullName(), lab.repo.FullName())
	r.serve(t, hub, lab)
	r.planned(t, "feature", "db")
	var pulls []*standin.Pull
	for version, site := range []hosted{hub, lab} {
		pull := site.repo.OpenPull(t, "feature", map[string]string{"db/main.tf": r.journal.LocalState(fmt.Sprint(version)) + r.journal.Resource("db", fmt.Sprint(version), "")})
		pull.Answer(t, 1, "| planned |")
		pulls = append(pulls, pull)
	}
	equal(t, "locks", len(r.Locks(t)), 3)
	pulls[0].Close(t)
	pulls[0].Answer(t, 2, "is closed")
	pulls[1].Ask(t, "atoll apply", "| applied |")
	equal(t, "journal", r.journal.Lines(), []string{"begin db 1", "end db 1"})
}

func TestAnswersGoBeforeProjectStatuses(t *testing.T) {
	long(t)
	r := configured(t, 1, "workflows: {default: {plan: {steps: []}}}", "--gh-ration-writes")
	site := onGitHub(t)
	site.SetRateLimits(githubsite.HostedLimits(time.Minute))
	r.serve(t, site)
	files := map[string]string{}
	for i := range 170 {
		files[fmt.Sprintf("env%d/main.tf", i)] = ""
	}
	large := site.repo.OpenPull(t, "large", files)
	large.Answer(t, 1, "Ran Plan for 170 projects")
	harness.Eventually(t, "project statuses to use up their share", func() bool { return len(large.Statuses(t, large.Head(t))) > 130 })

	small := site.repo.OpenPull(t, "small", map[string]string{"db/main.tf": ""})
	small.Answer(t, 1, "| planned, changes unknown |")
	small.AwaitStatus(t, small.Head(t), "atlantis/plan", "success")
	large.Ask(t, "atoll help", "`atoll plan`")
	equal(t, "the large one's combined status", large.Statuses(t, large.Head(t))["atlantis/plan"].State, "success")
	if sent := len(large.Statuses(t, large.Head(t))); sent > 170 {
		t.Errorf("the answers came after all %d statuses", sent)
	}
	if i := slices.IndexFunc(site.Calls(), func(c standin.Call) bool {
		return c.Status == http.StatusForbidden || c.Status == http.StatusTooManyRequests
	}); i >= 0 {
		t.Errorf("GitHub's limit was hit: %v", site.Calls()[i])
	}
}

func TestAppsGitCredentialsAreRenewedDuringARun(t *testing.T) {
	long(t)
	r := configured(t, 1, `workflows: {default: {plan: {steps: [run: 'echo begun >> JOURNAL/journal; while [ -e JOURNAL/hold-plan ]; do git ls-remote origin > JOURNAL/refs 2>&1; sleep 0.1; done']}}}`,
		"--write-git-creds", "--janitor-interval", "200ms")
	github := githubsite.StartWithApp(t)
	// Each token is then due for renewal a second after it was made.
	github.App.SetTokenLife(10*time.Minute + time.Second)
	site := asApp(t, github)
	r.serve(t, site)
	release := r.journal.Hold(t, "plan")
	pull := site.repo.OpenPull(t, "feature", map[string]string{"db/main.tf": ""})
	r.journal.Await(t, "begun")

	github.App.RevokeTokens()
	later := site.repo.Push(t, "later", map[string]string{"note": "pushed after the first token ended"})
	harness.Eventually(t, "the run's git to see the push", func() bool {
		refs, _ := os.ReadFile(r.journal.Path("refs"))
		return strings.Contains(string(refs), later)
	})
	release()
	pull.Answer(t, 1, "| planned, changes unknown |")
}

func TestBadInputFromAForgeShowsInTheStatus(t *testing.T) {
	r := prepare(t, harness.ClusterConfig{Size: 1, Args: []string{"--catch-up-interval", "300ms"}})
	hub, lab := onGitHub(t), onGitLab(t, "ops")
	r.serve(t, hub, lab)
	for _, site := range []hosted{hub, lab} {
		pull := site.repo.OpenPull(t, "feature", r.journal.Project("db", "1"))
		pull.Answer(t, 1, "| planned |")
		site.repo.DeleteBranch(t, "feature")
		pull.Answer(t, 2, "is closed", "Locks and plans are deleted")
	}
	nulls := lab.Webhooks()[0]
	nulls.Header.Set("X-Gitlab-Event", "Merge Request Hook")
	nulls.Body = []byte(`{"object_kind": "merge_request", "user": null, "project": null, "object_attributes": {"action": "open"}}`)
	if status, body := nulls.Send(r.Nodes[0]); status != http.StatusOK {
		t.Errorf("a payload with nulls got %d %s", status, body)
	}
	r.awaitStatus(t, lab.Host+": a webhook was rejected")
	hub.repo.Delete(t)
	r.awaitStatus(t, hub.Host+"/"+hub.repo.FullName()+": ")
	lab.Revoke(lab.Bot)
	r.awaitStatus(t, "HTTP 401")
	said := r.cli(t, "status") + r.Nodes[0].Log()
	if strings.Contains(said, hub.Bot.Token) || strings.Contains(said, lab.Bot.Token) {
		t.Errorf("a token is in:\n%s", said)
	}
}

func TestCommandOutlastsAMissingPermissionOnGitHub(t *testing.T) {
	r := prepare(t, harness.ClusterConfig{Size: 1})
	site := onGitHub(t)
	r.serve(t, site)
	// Git is refused too at first, as it can be for a token that is new.
	var refusals atomic.Int64
	site.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if strings.Contains(req.URL.Path, ".git/") && refusals.Add(1) <= 2 {
			http.NotFound(w, req)
		} else {
			next.ServeHTTP(w, req)
		}
	})
	pull := site.repo.OpenPull(t, "feature", r.journal.Project("db", "1"))
	pull.Answer(t, 1, "| planned |")
	r.AwaitIdle(t)

	site.repo.Grant(t, site.Bot, model.None)
	pull.Comment(t, "atoll apply")
	r.awaitStatus(t, "hidden from the credential")
	// Each new event brings a try, and these are more than would set one aside that is broken.
	for range 10 {
		tries := len(site.Calls())
		pull.Comment(t, "atoll help")
		harness.Eventually(t, "another try", func() bool { return len(site.Calls()) > tries+1 })
	}
	site.repo.Grant(t, site.Bot, model.Write)
	pull.Comment(t, "atoll help")
	r.journal.Await(t, "end db 1")
	r.AwaitIdle(t)
	equal(t, "answers", len(pull.Answers(t)), 13)
}
