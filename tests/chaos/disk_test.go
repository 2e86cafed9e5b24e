package chaos

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// onDisks starts three nodes, each with its data and its work directory on a disk of its own.
func onDisks(t *testing.T, mebibytes int, args ...string) *world {
	t.Parallel()
	network, err := harness.NewNetwork(3)
	if err != nil {
		t.Skipf("no hosts: %v", err)
	}
	w := &world{t: t}
	w.Cluster, w.disks = newClusterOnDisks(t, mebibytes, harness.ClusterConfig{Binary: binary, Size: 3, Dir: t.TempDir(), Network: network, Args: args})
	if w.disks == nil {
		t.SkipNow()
	}
	for _, n := range w.Nodes {
		mountOver(n, w.WorkDir, filepath.Join(n.Dir, "work"), "mkdir -p")
	}
	harness.Start(t, w.Nodes...)
	w.heal()
	w.repo = w.NewRepo(t, nil)
	return w
}

func (w *world) awaitHealth(n *harness.Node, want int) {
	w.t.Helper()
	harness.Eventually(w.t, fmt.Sprintf("%s's /healthz to say %d", n.Name, want), func() bool {
		status, _ := n.Get("/healthz")
		return status == want
	})
}

func (w *world) term() string {
	_, metrics := w.Leader(w.t).Get("/metrics")
	return regexp.MustCompile(`(?m)^atoll_raft_term (\d+)`).FindStringSubmatch(metrics)[1]
}

func TestLeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	w := onDisks(t, 384)
	old := w.Leader(t)
	w.disks[old].Freeze(t)
	frozen := time.Now()
	if !w.serves(w.Others(old)) {
		t.Fatal("the other nodes committed nothing")
	}
	t.Logf("writes went on after %s", time.Since(frozen).Round(100*time.Millisecond))
	w.awaitHealth(old, http.StatusServiceUnavailable)
	if _, metrics := old.Get("/metrics"); !regexp.MustCompile(`(?m)^atoll_disk_stalled_seconds [1-9]`).MatchString(metrics) {
		t.Error("the metric behind the alert is not raised")
	}
	if !strings.Contains(old.Log(), "the disk of the data directory hangs") {
		t.Error("nothing was logged")
	}
	// A third of the webhooks still go to it.
	pull := w.repo.OpenPull(t, "feature", harness.NewJournal(t, t.TempDir()).Project("db", "1"))
	pull.Answer(t, 1, "| planned |")
	for _, command := range []string{"help", "plan", "apply"} {
		pull.Ask(t, "atoll "+command)
	}

	w.disks[old].Thaw()
	thawed, process := time.Now(), old.Process()
	w.awaitHealth(old, http.StatusOK)
	if w.heal(); old.Process() != process {
		t.Errorf("the server ended:\n%s", process.Tail())
	}
	t.Logf("the node was back after %s", time.Since(thawed).Round(100*time.Millisecond))
}

func TestFollowerWhoseDiskHangsLosesItsPlansAndDoesNotCount(t *testing.T) {
	journal := harness.NewJournal(t, t.TempDir())
	step := fmt.Sprintf(`echo waiting >> %s; while [ -e %s ]; do sleep 0.05; done`, journal.Path("journal"), journal.Path("hold-plan"))
	w := onDisks(t, 384, "--repo-config-json", fmt.Sprintf(`{"workflows": {"default": {"plan": {"steps": [{"run": %q}, "init", "plan"]}}}}`, step))
	release, files := journal.Hold(t, "plan"), map[string]string{}
	for _, name := range []string{"a", "b", "c"} {
		maps.Copy(files, journal.Project(name, "1"))
	}
	pull := w.repo.OpenPull(t, "feature", files)
	harness.Eventually(t, "three plans to run", func() bool { return len(journal.Lines()) == 3 })
	leader, runs := w.Leader(t), w.Runs(t)
	victim := w.Node(t, runs[slices.IndexFunc(runs, func(r wire.Run) bool { return r.Kind == "plan" && r.Node != leader.Name })].Node)

	w.disks[victim].Freeze(t)
	frozen := time.Now()
	release()
	harness.Eventually(t, "the status to tell", func() bool {
		status, _ := leader.Status()
		return status.Tolerance == 0 && slices.Contains(status.Warnings, "node "+victim.Name+" is out of service, because its disk hangs")
	})
	t.Logf("it no longer counted after %s", time.Since(frozen).Round(100*time.Millisecond))
	pull.Answer(t, 1, "Ran Plan for 3 projects")
	t.Logf("its plans were done elsewhere after %s", time.Since(frozen).Round(100*time.Millisecond))
	pull.Ask(t, "atoll plan", "Ran Plan for 3 projects")
	all, err := leader.API.Runs(t.Context(), wire.RunQuery{Kind: "plan"})
	must(t, err)
	for _, r := range all {
		if r.State != "succeeded" || r.Node == victim.Name {
			t.Errorf("plan %s: %s on %s", r.ID, r.State, r.Node)
		}
	}

	// Maintenance of the third voter would cost the quorum.
	third := w.Others(leader, victim)[0]
	harness.Eventually(t, "the slot to wait for the quorum", func() bool {
		slot, err := leader.API.BeginMaintenance(t.Context(), wire.BeginMaintenance{Machine: third.Name})
		return err == nil && strings.Contains(slot.Note, "a quorum is 2 of the 3 voters")
	})
	w.disks[victim].Thaw()
	w.heal()
}

func TestSlowDisksCauseNoElection(t *testing.T) {
	w := onDisks(t, 384)
	before := w.term()
	for _, d := range w.disks {
		d.Slow(t, time.Second)
	}
	for i := range 3 {
		// The caller may give up before the write is committed.
		harness.Eventually(t, "a write", func() bool {
			_, err := w.Nodes[i].API.AcquireLease(t.Context(), fmt.Sprint("lease", i), wire.AcquireLease{Holder: "test", TTLSeconds: 600})
			return err == nil
		})
	}
	if after := w.term(); after != before {
		t.Errorf("the term went from %s to %s", before, after)
	}
}

// wantNodesUnharmed also checks that a greedy plan was tried only once.
func (w *world) wantNodesUnharmed() {
	for _, r := range w.Runs(w.t) {
		if r.Kind == "plan" && r.Dir == "greedy" && (r.State != "failed" || r.Attempt != 1) {
			w.t.Errorf("the plan is %s after %d attempts", r.State, r.Attempt)
		}
	}
	if up := w.Up(); len(up) != len(w.Nodes) {
		w.t.Errorf("only %v are up", names(up))
	}
	harness.Eventually(w.t, "every node to take runs again", func() bool {
		status, err := w.Nodes[0].Status()
		return err == nil && len(status.Warnings) == 0
	})
}

func TestPlanThatFillsTheDiskDiesFirst(t *testing.T) {
	w := onDisks(t, 700, "--repo-config-json", greedyRules)
	began := time.Now()
	w.repo.OpenPull(t, "feature", greedyProject("greedy", "disk")).Answer(t, 1, "**failed**", "was running out of disk", "256 MiB")
	t.Logf("answered after %s", time.Since(began).Round(100*time.Millisecond))
	w.wantNodesUnharmed()
}

func TestPlanThatFillsTheMemoryDiesFirst(t *testing.T) {
	t.Parallel()
	w := &world{t: t, Cluster: harness.NewCluster(t, harness.ClusterConfig{Binary: binary, Gitea: gitea(), Size: 3, Args: []string{"--repo-config-json", greedyRules}})}
	for _, n := range w.Nodes {
		if err := harness.LimitMemory(t, n, 500); err != nil {
			t.Skipf("no limit on memory: %v", err)
		}
	}
	harness.Start(t, w.Nodes...)
	w.heal()
	began := time.Now()
	w.NewRepo(t, nil).OpenPull(t, "feature", greedyProject("greedy", "memory")).Answer(t, 1, "**failed**", "was running out of memory", "500 MiB")
	t.Logf("answered after %s", time.Since(began).Round(100*time.Millisecond))
	w.wantNodesUnharmed()
}

func TestRaftGoesOnWhenEveryDiskIsFull(t *testing.T) {
	w := onDisks(t, 384)
	mend := w.fillDisks(w.Nodes, nil)
	for i := range 300 {
		_, err := w.Nodes[i%3].API.AcquireLease(t.Context(), fmt.Sprint("lease", i), wire.AcquireLease{Holder: strings.Repeat("x", 100), TTLSeconds: 600})
		must(t, err)
	}
	mend()
	w.wantNodesUnharmed()
}

// The kernel may kill the server together with the plan, as Kubernetes has it do.
func TestPlanIsNotRepeatedAfterItsNodeDiedShort(t *testing.T) {
	for name, returns := range map[string]bool{"the node returns": true, "the node is lost": false} {
		t.Run(name, func(t *testing.T) {
			// It leaves less than --min-free-disk, and more than half of that.
			w := onDisks(t, 384, "--node-timeout", map[bool]string{true: "1m", false: "3s"}[returns],
				"--repo-config-json", strings.Replace(greedyRules, "800M", "120M", 1))
			pull := w.repo.OpenPull(t, "feature", greedyProject("greedy", "disk"))
			var short *harness.Node
			harness.Eventually(t, "a node to be short of disk", func() bool {
				status, _ := w.Nodes[0].Status()
				if m := regexp.MustCompile(`node (\w+) takes no runs`).FindStringSubmatch(strings.Join(status.Warnings, "\n")); m != nil {
					short = w.Node(t, m[1])
				}
				return short != nil
			})
			if short.PowerOff(); returns {
				junk, _ := filepath.Glob(filepath.Join(short.Dir, "work", "*", "*", "greedy", "junk"))
				for _, file := range junk {
					must(t, os.Truncate(file, 0))
				}
				harness.Start(t, short)
			}
			pull.Answer(t, 1, "**failed**", "node "+short.Name+" was running out of disk")
		})
	}
}

func TestPlanThatFillsItsTempDirTakesNoOtherPlanWithIt(t *testing.T) {
	w := onDisks(t, 700, "--repo-config-json", greedyRules)
	for _, n := range w.Nodes[1:] {
		must(t, n.API.Cordon(t.Context(), n.Name, wire.Cordon{}))
	}
	modestIsRunning := func() bool {
		return slices.ContainsFunc(w.Runs(t), func(r wire.Run) bool { return r.Dir == "modest" && r.State == "running" && r.Attempt == 1 })
	}
	w.repo.OpenPull(t, "modest", greedyProject("modest", "modest"))
	harness.Eventually(t, "the modest plan to run", modestIsRunning)
	w.repo.OpenPull(t, "greedy", greedyProject("greedy", "tmp")).Answer(t, 1, "**failed**", "was running out of disk")
	if !modestIsRunning() {
		t.Errorf("the modest plan has ended too: %+v", w.Runs(t))
	}
}
