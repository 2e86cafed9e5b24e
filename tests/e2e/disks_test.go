package e2e

import (
	"archive/zip"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

func glob(t *testing.T, parts ...string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(parts...))
	must(t, err)
	return paths
}

// spoil overwrites the second half of every file below dir.
func spoil(t *testing.T, dir string) (files int) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		must(t, err)
		clear(data[len(data)/2:])
		files++
		must(t, os.Chmod(path, 0o600))
		return os.WriteFile(path, data, 0o600)
	}))
	return files
}

func TestDirectoriesAreNotLocks(t *testing.T) {
	r := prepare(t, harness.ClusterConfig{Size: 3})
	for _, n := range r.Nodes[1:] {
		n.Args = append(n.Args, "--run-slots", "0")
	}
	harness.Start(t, r.Nodes...)
	pull := r.repo.OpenPull(t, "feature", packaged(r.journal))
	pull.Answer(t, 1, "| planned |")
	r.AwaitIdle(t)
	planner, path := r.runner(t, "plan"), r.Workspaces(t)[0].Path
	harness.Eventually(t, "every voter to have every blob", func() bool {
		return !slices.ContainsFunc(r.Nodes, func(n *harness.Node) bool { return len(glob(t, n.Dir, "blobs", "[0-9a-f]*")) < 5 })
	})

	// The node that will apply has rotten blobs, a rotten mirror, and rubbish at the plan's path.
	if spoil(t, filepath.Join(planner.Dir, "blobs")) == 0 || spoil(t, filepath.Join(planner.Dir, "mirrors")) == 0 {
		t.Fatal("there was nothing to spoil")
	}
	must(t, os.MkdirAll(filepath.Join(path, ".git"), 0o755))
	must(t, os.MkdirAll(filepath.Join(path, "app", "sealed"), 0o755))
	for _, name := range []string{".git/index.lock", "app/stray.tf", "app/sealed/file", "app/.terraform.tfstate.lock.info"} {
		must(t, os.WriteFile(filepath.Join(path, name), []byte("half writ"), 0o400))
	}
	must(t, os.Chmod(filepath.Join(path, "app", "sealed"), 0o500))
	pull.Ask(t, "atoll apply", "| applied |")
}

func TestJanitorRemovesWhatNothingRefersTo(t *testing.T) {
	long(t)
	r := start(t, 1, "--janitor-interval", "200ms")
	r.awaitKeeping(t)
	n := r.Nodes[0]
	blobs := func() int { return len(glob(t, n.Dir, "blobs", "[0-9a-f]*")) }
	kept, closed := r.planned(t, "kept", "db"), r.repo.OpenPull(t, "closed", packaged(r.journal))
	closed.Answer(t, 1, "| planned |")
	equal(t, "blobs: two specs, bundles and providers, and each run's log, output, changes, details and reads", blobs(), 16)
	closed.Close(t)
	harness.Eventually(t, "the closed pull request's bundle to go", func() bool { return blobs() == 11 })

	// A checkout whose node will never come back for it.
	leftover := r.Workspaces(t)[0].Path
	must(t, os.MkdirAll(filepath.Join(leftover, "db"), 0o755))
	harness.Eventually(t, "the checkout to go", func() bool { return len(glob(t, r.WorkDir, "*")) == 0 })
	kept.Ask(t, "atoll apply", "| applied |")

	r.AwaitIdle(t)
	n.Stop(t)
	n.Launch(t, "--clock-offset", "745h")
	harness.Eventually(t, "runs and logs to go after 30 days", func() bool { return blobs() == 0 && len(r.Runs(t)) == 0 })
	equal(t, "locks, which never expire", r.holders(t), map[string][]int64{"db": {kept.Number}})
}

func TestNodeShortOfDiskTakesNoRuns(t *testing.T) {
	long(t)
	r := prepare(t, harness.ClusterConfig{Size: 3})
	for _, n := range r.Nodes[:2] {
		n.Args = append(n.Args, "--min-free-disk", "1000000000")
	}
	harness.Start(t, r.Nodes...)
	r.planned(t, "feature", "a", "b", "c")
	for _, run := range r.Runs(t) {
		equal(t, "node of run "+run.ID, run.Node, "node3")
	}
	r.awaitStatus(t, "node node2 takes no runs: it is short of disk")
}

func TestWipedVotersRejoinWithEveryPlan(t *testing.T) {
	long(t)
	r := start(t, 3)
	pull := r.planned(t, "feature", "db")
	for range 2 { // the second time before it has been promoted
		r.Nodes[0].Wipe(t)
		harness.Start(t, r.Nodes[0])
	}
	r.awaitThreeVoters(t, r.Nodes[0])
	pull.Ask(t, "atoll apply", "| applied |")

	survivor := r.Leader(t)
	for _, n := range r.Others(survivor) {
		n.Wipe(t)
	}
	// Until its lease ends it still leads, and would send a newcomer its log.
	harness.Eventually(t, "the survivor to step down", func() bool { return r.LeaderNow() == nil })
	for _, n := range r.Others(survivor) {
		n.Launch(t)
	}
	for _, n := range r.Others(survivor) {
		harness.Eventually(t, n.Name+" to see the survivor's cluster, and found none", func() bool {
			status, body := n.Get("/readyz")
			return status == http.StatusServiceUnavailable && strings.Contains(body, "part of a cluster already")
		})
		status, err := n.Status()
		must(t, err)
		equal(t, "leader and log of "+n.Name, []any{status.Leader, status.Index}, []any{"", uint64(0)})
	}
}

func TestUnresolvedApplyDoesNotStopBlobCollection(t *testing.T) {
	long(t)
	needsProc(t)
	r := start(t, 3, "--node-timeout", "2s", "--janitor-interval", "200ms")
	pull, node, release := r.applying(t, r.remote("db", "1"))
	node.Wipe(t)
	release()
	pull.Answer(t, 2, "was interrupted")

	blobs := func() int { return len(glob(t, r.Others(node)[0].Dir, "blobs", "[0-9a-f]*")) }
	other := r.planned(t, "other", "net")
	r.AwaitIdle(t)
	before := blobs()
	other.Close(t)
	closed := time.Now()
	harness.Eventually(t, "the closed pull request's bundle to go", func() bool { return blobs() < before })
	t.Logf("its blobs went after %s", time.Since(closed).Round(100*time.Millisecond))
}

func TestApplyThatLeavesManyStateFilesSucceedsAndKeepsThem(t *testing.T) {
	long(t)
	r := start(t, 1)
	dir := strings.Repeat("d", 200)
	files := map[string]string{"db/main.tf": r.journal.LocalState("db") + r.journal.Resource("db", "1",
		"for i in $(seq 1200); do mkdir -p "+dir+"/"+dir+"/$i && echo $i > "+dir+"/"+dir+"/$i/terraform.tfstate; done")}
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	rescued := harness.All(t, r.Cluster, (*client.Client).RescuedStates)
	i := slices.IndexFunc(rescued, func(f wire.RescuedState) bool { return f.Path == "more-state-files.zip" })
	packed := r.cli(t, "state", "download", rescued[i].ID)
	archive, err := zip.NewReader(strings.NewReader(packed), int64(len(packed)))
	must(t, err)
	equal(t, "state files", len(rescued)-1+len(archive.File), 1200)
}
