package e2e

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

var writeFixture = flag.Bool("write-fixture", false, "add the data directories and the backup of the present format to testdata/formats")

// fixture is a folder with what one format stored: a data directory, a backup
// of the same state, the key to both, when they were written, and what they hold.
type fixture string

// releasedFormats lists those that have fixtures.
var releasedFormats = []int{1}

// killed marks the fixture of a node that lost power with a plan and an apply in flight. It has no backup.
const killed = "-killed"

func fixtureOf(format int, variant string) fixture {
	return fixture(filepath.Join("testdata", "formats", strconv.Itoa(format)+variant))
}

func (f fixture) path(name string) string { return filepath.Join(string(f), name) }

func (f fixture) read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(f.path(name))
	must(t, err)
	return strings.TrimSpace(string(data))
}

func (f fixture) write(t *testing.T, name, text string) {
	t.Helper()
	must(t, os.WriteFile(f.path(name), []byte(text+"\n"), 0o644))
}

func tar(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command("tar", args...).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, out)
	}
}

// holdings describes the records and the blobs, in fields that every format has.
func (r *rig) holdings(t *testing.T) (lines []string) {
	t.Helper()
	add := func(kind string, fields ...any) {
		lines = append(lines, strings.TrimSpace(kind+" "+fmt.Sprintln(fields...)))
	}
	digest := func(open func(context.Context, string) (io.ReadCloser, error), id string) string {
		body, err := open(t.Context(), id)
		must(t, err)
		defer body.Close()
		sum := sha256.New()
		size, err := io.Copy(sum, body)
		must(t, err)
		return fmt.Sprintf("%d bytes %x", size, sum.Sum(nil))
	}
	api := r.Nodes[0].API
	for _, l := range r.Locks(t) {
		add("lock", l.Repo, l.Dir, l.Workspace, l.Pull, l.Waiters, l.Applied)
	}
	for _, ws := range r.Workspaces(t) {
		add("workspace", ws.Pull, ws.Dir, ws.State, ws.Commit, ws.Base)
		if ws.State == "planned" {
			add("plan", ws.Pull, ws.Dir, digest(api.DownloadPlan, ws.ID))
		}
	}
	for _, j := range harness.All(t, r.Cluster, (*client.Client).Jobs) {
		add("job", j.ID, j.Pull, j.Command, j.User, j.State, j.Created.UTC())
	}
	for _, run := range r.Runs(t) {
		add("run", run.ID, run.Job, run.Kind, run.Dir, run.State, run.Finished.UTC())
		if run.LogStored {
			add("log", run.ID, digest(api.RunLog, run.ID))
		}
	}
	for _, s := range harness.All(t, r.Cluster, (*client.Client).RescuedStates) {
		add("rescued", s.Run, s.Path, digest(api.DownloadState, s.ID))
	}
	for _, token := range harness.All(t, r.Cluster, (*client.Client).Tokens) {
		add("token", token.Name, token.Role)
	}
	for _, e := range harness.All(t, r.Cluster, (*client.Client).Audit) {
		if e.Pull != 0 && e.Action != "download-rescued" { // a restore adds entries of its own, and so does this function
			add("audit", e.ID, e.User, e.Action, e.Target, e.Pull)
		}
	}
	applies := harness.Ask(t, r.Cluster, (*client.Client).ApplyLock)
	add("apply-lock", applies.Locked, applies.Reason)
	return lines
}

// prepare makes a rig that can open the fixture. Its clock shows the day on
// which the fixture was written, so that nothing has passed its retention.
func (f fixture) prepare(t *testing.T) *rig {
	t.Helper()
	written, err := time.Parse(time.RFC3339, f.read(t, "written"))
	must(t, err)
	return prepare(t, harness.ClusterConfig{
		Size: 1, Args: []string{"--clock-offset=" + time.Until(written).String()}, Env: []string{"ATOLL_CLUSTER_KEY=" + f.read(t, "cluster-key")},
	})
}

func (f fixture) unpack(t *testing.T, n *harness.Node) {
	t.Helper()
	must(t, os.Mkdir(n.Dir, 0o700))
	tar(t, "-xzf", f.path("data.tar.gz"), "--no-same-owner", "-C", n.Dir)
}

// expectWholeBackup takes a new backup, which reads every blob that the state refers to.
func (f fixture) expectWholeBackup(t *testing.T, r *rig) {
	t.Helper()
	backup := filepath.Join(t.TempDir(), "backup")
	r.cli(t, "backup", backup)
	out := r.cli(t, "restore", "--check", "--cluster-key", f.read(t, "cluster-key"), backup)
	if !strings.Contains(out, "can be restored") || strings.Contains(out, "lacks blobs") {
		t.Errorf("the new backup is not whole: %s", out)
	}
}

func TestStoredFormatsOpenWhole(t *testing.T) {
	t.Parallel()
	for _, format := range releasedFormats {
		f := fixtureOf(format, "")
		for name, unpack := range map[string]func(*testing.T, *rig){
			"stopped directory": func(t *testing.T, r *rig) { f.unpack(t, r.Nodes[0]) },
			"backup": func(t *testing.T, r *rig) {
				r.cli(t, "restore", "--data-dir", r.Nodes[0].Dir, "--cluster-key", f.read(t, "cluster-key"), f.path("atoll.backup"))
			},
		} {
			t.Run(fmt.Sprintf("%s of format %d", name, format), func(t *testing.T) {
				r := f.prepare(t)
				unpack(t, r)
				harness.Start(t, r.Nodes...)
				equal(t, "holdings", r.holdings(t), strings.Split(f.read(t, "holdings.txt"), "\n"))
				f.expectWholeBackup(t, r)
			})
		}
		t.Run(fmt.Sprintf("killed directory of format %d", format), func(t *testing.T) {
			f := fixtureOf(format, killed)
			r := f.prepare(t)
			f.unpack(t, r.Nodes[0])
			harness.Start(t, r.Nodes...)
			var apply, plan wire.Run
			harness.Eventually(t, "the runs that were in flight to be picked up", func() bool {
				applies, plans := r.runs(t, "apply"), r.runs(t, "plan")
				apply, plan = applies[len(applies)-1], plans[len(plans)-1]
				return !apply.Finished.IsZero() && !plan.Finished.IsZero()
			})
			if apply.State != "interrupted" || apply.InDoubt {
				t.Errorf("the apply is not known to be dead: %+v", apply)
			}
			// The plan is tried again, and gets as far as the fixture's forge, which is gone.
			contains(t, plan.Detail, "no forge configured")
			contains(t, r.cli(t, "runs", "log", apply.ID), "Provisioning with 'local-exec'")
			now := r.holdings(t)
			for line := range strings.Lines(f.read(t, "holdings.txt")) {
				if line = strings.TrimSpace(line); !slices.Contains(now, line) && !inFlight.MatchString(line) {
					t.Errorf("lost: %s", line)
				}
			}
			f.expectWholeBackup(t, r)
		})
	}
}

// inFlight matches the holdings that change when the runs in flight end.
var inFlight = regexp.MustCompile(` (running|applying|planning) |^lock \S+ cache `)

// beginFixture starts a node, and gives it a snapshot and a log that goes on from there.
func beginFixture(t *testing.T, variant string) (fixture, *rig) {
	if !*writeFixture {
		t.Skip("-write-fixture runs this")
	}
	f := fixtureOf(int(fsm.MaxFormat), variant)
	must(t, os.MkdirAll(filepath.Dir(string(f)), 0o755))
	must(t, os.Mkdir(string(f), 0o755)) // one that exists never changes

	r := start(t, 1, "--snapshot-threshold", "16")
	n := r.Nodes[0]
	r.planned(t, "applied", "db").Ask(t, "atoll apply", "| applied |")
	local := r.repo.OpenPull(t, "local", map[string]string{"local/main.tf": `resource "terraform_data" "kept" {}`})
	local.Answer(t, 1, "| planned |")
	local.Ask(t, "atoll apply", "| applied |")
	harness.Eventually(t, "a snapshot", func() bool {
		found, _ := filepath.Glob(filepath.Join(n.Dir, "raft", "snapshots", "*[0-9]"))
		return len(found) > 0
	})
	r.planned(t, "planned", "net", "dns")
	r.open(t, "waiting", "net").Answer(t, 1, "net")
	_, err := n.API.CreateToken(t.Context(), wire.NewToken{Name: "dashboard", Role: wire.RoleReader})
	must(t, err)
	return f, r
}

func (f fixture) writeHoldings(t *testing.T, r *rig) {
	holdings := r.holdings(t)
	for _, kind := range []string{"lock", "plan", "log", "rescued", "audit"} {
		if !slices.ContainsFunc(holdings, func(line string) bool { return strings.HasPrefix(line, kind+" ") }) {
			t.Fatalf("the fixture would have no %s", kind)
		}
	}
	f.write(t, "holdings.txt", strings.Join(holdings, "\n"))
}

func (f fixture) pack(t *testing.T, n *harness.Node) {
	f.write(t, "cluster-key", fixture(n.Dir).read(t, "cluster-key"))
	f.write(t, "written", time.Now().Add(time.Second).UTC().Format(time.RFC3339))
	tar(t, "-czf", f.path("data.tar.gz"), "--exclude=./mirrors", "--exclude=./bin", "--exclude=./api-secret", "-C", n.Dir, ".")
}

func TestWriteFixtureOfAStoppedNode(t *testing.T) {
	f, r := beginFixture(t, "")
	must(t, r.Nodes[0].API.SetApplyLock(t.Context(), "freeze"))
	r.AwaitIdle(t)
	f.writeHoldings(t, r)
	r.cli(t, "backup", f.path("atoll.backup"))
	r.Nodes[0].Stop(t)
	f.pack(t, r.Nodes[0])
}

func TestWriteFixtureOfAKilledNode(t *testing.T) {
	f, r := beginFixture(t, killed)
	applying := r.planned(t, "applying", "app")
	r.journal.Hold(t, "app")
	applying.Comment(t, "atoll apply")
	r.journal.Await(t, "begin app 1")
	t.Cleanup(r.Backend.Hold("cache"))
	r.repo.OpenPull(t, "planning", r.remote("cache", "1"))
	r.Backend.AwaitHeld(t, "cache")
	f.writeHoldings(t, r)
	r.Nodes[0].PowerOff()
	f.pack(t, r.Nodes[0])
}
