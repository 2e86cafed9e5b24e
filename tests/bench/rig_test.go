package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

const (
	clusterSize = 3
	slotsEach   = 4
	// planPatience is only waited out by a benchmark that fails.
	planPatience = 10 * time.Minute
)

// rig is a cluster whose webhooks are held back, so that the clock can start
// after Gitea has finished its own work on a push.
type rig struct {
	*harness.Cluster
	// heard is how many of the Balancer's webhooks have been looked at, and
	// planned how many plans have succeeded.
	heard, planned int
}

func startRig(b *testing.B, size int, env ...string) *rig {
	b.Helper()
	r := prepareRig(b, size, env...)
	harness.Start(b, r.Nodes...)
	return r
}

// prepareRig starts no node.
func prepareRig(b *testing.B, size int, env ...string) *rig {
	b.Helper()
	rules := filepath.Join(b.TempDir(), "repos.yaml")
	must(b, os.WriteFile(rules, []byte("repos:\n- {id: /.*/, allowed_overrides: [workflow], allow_custom_workflows: true}\n"), 0o644))
	c := harness.NewCluster(b, harness.ClusterConfig{
		Binary: binary(), Gitea: gitea(), Size: size, Env: env,
		// Catch-up would find what is held back.
		Args: []string{"--repo-config", rules, "--run-slots", strconv.Itoa(slotsEach), "--catch-up-interval", "24h"},
	})
	for _, n := range c.Nodes {
		n.Env = append(n.Env, ownCache(b))
	}
	c.Balancer.Drop.Store(true)
	return &rig{Cluster: c}
}

// ownCache stands for a machine of one's own. Terragrunt keeps providers in the
// user's cache, where nodes, baseline and later benchmarks would share them.
func ownCache(b *testing.B) string { return "XDG_CACHE_HOME=" + b.TempDir() }

// held waits for Gitea's next webhook of a type and an action.
func (r *rig) held(b *testing.B, event, action string) (hook harness.Webhook) {
	b.Helper()
	harness.Eventually(b, "the webhook "+event+" "+action, func() bool {
		for _, hook = range r.Balancer.Seen()[r.heard:] {
			r.heard++
			if hook.Status == 0 && hook.Header.Get("X-Gitea-Event-Type") == event && bytes.Contains(hook.Body, fmt.Appendf(nil, `"action": %q`, action)) {
				return true
			}
		}
		return false
	})
	return hook
}

// open opens a pull request, and returns the webhook that would tell Atoll.
func (r *rig) open(b *testing.B, repo *harness.Repo, branch string, files map[string]string) (*harness.Pull, harness.Webhook) {
	b.Helper()
	pull := repo.OpenPull(b, branch, files)
	return pull, r.held(b, "pull_request", "opened")
}

// push adds a commit, and returns the webhook that would tell Atoll.
func (r *rig) push(b *testing.B, pull *harness.Pull, files map[string]string) harness.Webhook {
	b.Helper()
	pull.Push(b, files)
	return r.held(b, "pull_request_sync", "synchronized")
}

// close closes a pull request, and waits until its locks are free.
func (r *rig) close(b *testing.B, pull *harness.Pull) {
	b.Helper()
	pull.Close(b)
	r.deliver(b, r.held(b, "pull_request", "closed"))
	r.AwaitIdle(b)
}

func (r *rig) deliver(b *testing.B, hook harness.Webhook) {
	b.Helper()
	req, answer := httptest.NewRequest(http.MethodPost, "/events", bytes.NewReader(hook.Body)), httptest.NewRecorder()
	req.Header = hook.Header
	r.Balancer.Drop.Store(false)
	defer r.Balancer.Drop.Store(true)
	if r.Balancer.ServeHTTP(answer, req); answer.Code != http.StatusOK {
		b.Fatal("the cluster did not take a webhook")
	}
}

// plan times a webhook from its arrival at the Balancer until the comment
// arrives at the ForgeProxy, and checks that so many projects were planned.
func (r *rig) plan(b *testing.B, pull *harness.Pull, hook harness.Webhook, projects int) time.Duration {
	b.Helper()
	settle()
	return r.startPlan(b, pull, hook, projects)()
}

// startPlan is plan without the wait for rest, and in two halves.
func (r *rig) startPlan(b *testing.B, pull *harness.Pull, hook harness.Webhook, projects int) (await func() time.Duration) {
	b.Helper()
	start, awaitEnd := r.startAnswer(b, pull, hook)
	return func() time.Duration {
		b.Helper()
		end := awaitEnd()
		r.expectPlans(b, pull, projects, end)
		return end.Sub(start)
	}
}

// startAnswer delivers a webhook. awaitEnd returns the time at which the pull request's next comment arrived.
func (r *rig) startAnswer(b *testing.B, pull *harness.Pull, hook harness.Webhook) (start time.Time, awaitEnd func() time.Time) {
	b.Helper()
	comments := fmt.Sprintf("/%s/issues/%d/comments", pull.Repo.FullName(), pull.Number)
	arrived := make(chan time.Time, 1)
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, comments) {
			select {
			case arrived <- time.Now():
			default:
			}
		}
		next.ServeHTTP(w, req)
	})
	start = time.Now()
	r.deliver(b, hook)
	return start, func() time.Time {
		b.Helper()
		select {
		case end := <-arrived:
			return end
		case <-time.After(planPatience):
			b.Fatalf("no comment on %s in %v", pull.URL, planPatience)
			return time.Time{}
		}
	}
}

// expectPlans keeps a quick failure from passing for a quick plan.
func (r *rig) expectPlans(b *testing.B, pull *harness.Pull, projects int, by time.Time) {
	b.Helper()
	// Gitea takes minutes for the statuses of thousands of projects.
	for deadline := time.Now().Add(planPatience); projects > 200 && time.Now().Before(deadline) && !r.Idle(b); {
		time.Sleep(time.Second)
	}
	r.AwaitIdle(b)
	before := r.planned
	r.planned = 0
	for _, run := range r.Runs(b) {
		if run.Kind == "plan" && run.State == "succeeded" && run.Finished.Before(by) {
			r.planned++
		}
	}
	if got := r.planned - before; got != projects {
		answers := pull.Answers(b)
		b.Fatalf("%d of %d projects were planned before the comment:\n%.4000s", got, projects, answers[max(len(answers)-1, 0):])
	}
}
