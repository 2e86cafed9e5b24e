// Package e2e tests real atoll processes against a real Gitea and OpenTofu.
package e2e

import (
	"flag"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

var onReleased = flag.Bool("released", false, "test the released build, to see that the test of a fix fails without the fix")

var (
	scope  harness.Scope
	binary = sync.OnceValue(func() string {
		if *onReleased {
			return released()
		}
		return harness.BuildAtoll(&scope)
	})
	gitea = sync.OnceValue(func() *harness.Gitea { return harness.StartGitea(&scope) })
)

func TestMain(m *testing.M) {
	defer scope.Close()
	m.Run()
}

// long leaves a test out of `make test`, which must stay short on two cores.
func long(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("make test-e2e runs this")
	}
}

// rig is a cluster, a repository that it serves, and a journal of applies.
type rig struct {
	*harness.Cluster
	repo    *harness.Repo
	journal *harness.Journal
}

// prepare makes a rig whose nodes have not been started.
func prepare(t *testing.T, cfg harness.ClusterConfig) *rig {
	t.Helper()
	t.Parallel()
	cfg.Binary, cfg.Gitea = binary(), gitea()
	c := harness.NewCluster(t, cfg)
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			if log := n.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") || strings.Contains(log, c.Gitea.Bot.Token) {
				t.Errorf("%s raced, panicked or logged its token:\n%s", n.Name, log)
			}
		}
	})
	return &rig{Cluster: c, repo: c.NewRepo(t, nil), journal: harness.NewJournal(t, t.TempDir())}
}

func start(t *testing.T, size int, args ...string) *rig {
	t.Helper()
	r := prepare(t, harness.ClusterConfig{Size: size, Args: args})
	harness.Start(t, r.Nodes...)
	return r
}

// open opens a pull request that adds version 1 of each project.
func (r *rig) open(t *testing.T, branch string, projects ...string) *harness.Pull {
	t.Helper()
	files := map[string]string{}
	for _, name := range projects {
		maps.Copy(files, r.journal.Project(name, "1"))
	}
	return r.repo.OpenPull(t, branch, files)
}

// planned is open, and the wait for the plan.
func (r *rig) planned(t *testing.T, branch string, projects ...string) *harness.Pull {
	t.Helper()
	pull := r.open(t, branch, projects...)
	pull.Answer(t, 1, "Ran Plan for", "| planned |")
	return pull
}

// remote is a project whose state is in the cluster's Backend.
func (r *rig) remote(name, version string) map[string]string {
	return map[string]string{name + "/main.tf": r.Backend.Config(name) + r.journal.Resource(name, version, "")}
}

// runs lists the runs of one kind.
func (r *rig) runs(t *testing.T, kind string) []wire.Run {
	t.Helper()
	return slices.DeleteFunc(r.Runs(t), func(run wire.Run) bool { return run.Kind != kind })
}

// runner is the node of the latest run of a kind that has one.
func (r *rig) runner(t *testing.T, kind string) *harness.Node {
	t.Helper()
	runs := slices.DeleteFunc(r.runs(t, kind), func(run wire.Run) bool { return run.Node == "" })
	return r.Node(t, runs[len(runs)-1].Node)
}

// holders maps each locked dir to its holder and then its waiters.
func (r *rig) holders(t *testing.T) map[string][]int64 {
	t.Helper()
	out := map[string][]int64{}
	for _, l := range r.Locks(t) {
		out[l.Dir] = append([]int64{l.Pull}, l.Waiters...)
	}
	return out
}

// expectClean waits until the cluster is idle, and checks that no lock is left
// and that no status of the pull request's head is pending.
func (r *rig) expectClean(t *testing.T, pull *harness.Pull) {
	t.Helper()
	r.AwaitIdle(t)
	equal(t, "locks", r.Locks(t), nil)
	expectNonePending(t, pull, pull.Head(t))
}

func expectNonePending(t *testing.T, pull *harness.Pull, commit string) {
	t.Helper()
	for _, s := range pull.Statuses(t, commit) {
		if s.State == "pending" {
			t.Errorf("left pending: %+v", s)
		}
	}
}

// cli runs the atoll command against the cluster, and returns its output.
func (r *rig) cli(t *testing.T, args ...string) string {
	t.Helper()
	out, err := r.Command(args...).CombinedOutput()
	if err != nil {
		t.Fatalf("atoll %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// awaitStatus waits until `atoll status`, which is one node's view, holds a text.
func (r *rig) awaitStatus(t *testing.T, text string) {
	t.Helper()
	harness.Eventually(t, "atoll status to say "+text, func() bool { return strings.Contains(r.cli(t, "status"), text) })
}

func equal[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func lacks(t *testing.T, text, unwanted string) {
	t.Helper()
	if strings.Contains(text, unwanted) {
		t.Errorf("%q should not be in:\n%s", unwanted, text)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
