// Package soak runs a whole node in this process, through many months of work
// on a shifted clock, and watches its disk and its memory.
package soak

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/cli"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/dispatch"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/runner"
	"github.com/atoll/atoll/internal/server"
	"github.com/atoll/atoll/tests/harness"
)

var events = flag.Int("events", 0, "how many events to send in all")

const months = 12

// script is what happens on each pull request between its opening and its close.
var script = []string{"help", "apply", "apply -d nowhere", "cancel", "resolve", "aply", "unlock", "help"}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == runner.SuperviseCommand { // the node spawns this binary
		os.Exit(cli.Main(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr))
	}
	m.Run()
}

type node struct {
	url, dir string
	api      *client.Client
	forge    *standIn
	// base, notes and project are commits; only project has Terraform in it.
	base, notes, project fsm.Commit
	shift                atomic.Int64
}

// This keeps the soak's node working between the rare runs of the whole.
func TestOnePullRequestIsPlannedAppliedAndClosed(t *testing.T) {
	n := startNode(t)
	if err := n.live(t.Context(), 1, true); err != nil {
		t.Fatal(err)
	}
	runs, err := n.api.Runs(t.Context(), wire.RunQuery{})
	if !slices.ContainsFunc(runs, func(r wire.Run) bool { return r.Kind == "apply" && r.State == "succeeded" }) {
		t.Errorf("no apply succeeded: %v, %+v", err, runs)
	}
}

func TestNothingGrowsForEver(t *testing.T) {
	if *events == 0 {
		t.Skip("make soak runs this")
	}
	n := startNode(t)
	perMonth := int64(*events / months / (len(script) + 2))
	var sizes []map[string]int64
	t.Logf("%8s %12s %12s %12s %12s %12s", "events", "state KiB", "log KiB", "data dir KiB", "heap KiB", "goroutines")
	for month := range int64(months) {
		work, ctx := errgroup.WithContext(t.Context())
		work.SetLimit(16)
		for i := range perMonth {
			work.Go(func() error { return n.live(ctx, month*perMonth+i+1, i%500 == 0) })
		}
		if err := work.Wait(); err != nil {
			t.Fatal(err)
		}
		harness.Eventually(t, "the queue and the outbox to empty", func() bool {
			status, err := n.api.Status(t.Context())
			return err == nil && status.QueueDepth+status.OutboxDepth == 0
		})
		n.shift.Add(int64(fsm.AuditRetention + 24*time.Hour))
		harness.Eventually(t, "runs and blobs to pass their retention", func() bool {
			runs, err := n.api.Runs(t.Context(), wire.RunQuery{})
			blobs, _ := filepath.Glob(filepath.Join(n.dir, "blobs", "[0-9a-f]*"))
			return err == nil && len(runs)+len(blobs) == 0
		})
		s := n.measure()
		sizes = append(sizes, s)
		t.Logf("%8d %12d %12d %12d %12d %12d", (month+1)*perMonth*int64(len(script)+2), s["state"], s["log"], s["data dir"], s["heap"], s["goroutines"])
	}
	// Whatever is kept per event would double between the two halves.
	for what := range sizes[0] {
		var first, second int64
		for i := range months / 2 {
			first, second = max(first, sizes[i][what]), max(second, sizes[months/2+i][what])
		}
		if second > first*5/4 {
			t.Errorf("%s grew from at most %d in the first half to %d in the second", what, first, second)
		}
	}
}

// live takes one pull request from its opening to its close.
func (n *node) live(ctx context.Context, number int64, terraform bool) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	id := fsm.PullID{Repo: repo, Number: number}
	p := &pull{
		state:   fsm.PullState{Open: true, Head: n.notes, Base: n.base, BaseBranch: "main"},
		planned: make(chan struct{}, 4), answered: make(chan struct{}, 4),
	}
	if terraform {
		p.state.Head = n.project
	}
	n.forge.set(number, p)
	done := make(chan struct{})
	close(done)
	send := func(d forge.Delivery, then chan struct{}) error {
		d.Pull = id
		body, _ := json.Marshal(d)
		resp, err := web.Post(n.url+"/events", "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		if _, _ = io.Copy(io.Discard, resp.Body); resp.Body.Close() != nil || resp.StatusCode/100 != 2 {
			return fmt.Errorf("pull request %d: a webhook got %s", number, resp.Status)
		}
		select {
		case <-then:
			return nil
		case <-ctx.Done():
			return fmt.Errorf("pull request %d: no answer to %+v", number, d)
		}
	}
	err := send(forge.Delivery{Kind: forge.Opened}, p.planned)
	if err == nil && terraform {
		<-p.answered // the plan, which came before its status
	}
	for _, command := range script {
		if err == nil {
			err = send(forge.Delivery{Kind: forge.Commented, Comment: forge.Comment{ID: n.forge.nextComment(), Body: "atoll " + command, Written: n.forge.now()}}, p.answered)
		}
	}
	if n.forge.set(number, nil); err != nil {
		return err
	}
	return send(forge.Delivery{Kind: forge.Changed}, done)
}

var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

func (n *node) measure() map[string]int64 {
	web.CloseIdleConnections()
	// The janitor and the snapshots go on meanwhile, with buffers of their own. What has leaked is in every sample.
	heap, goroutines := uint64(math.MaxUint64), math.MaxInt
	for samples, tick := 0, time.Tick(100*time.Millisecond); samples < 20; samples++ {
		runtime.GC()
		runtime.GC() // the second empties the pools
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		heap, goroutines = min(heap, memory.HeapAlloc), min(goroutines, runtime.NumGoroutine())
		<-tick
	}
	return map[string]int64{
		"state": diskUse(filepath.Join(n.dir, "raft", "state.db")), "log": diskUse(filepath.Join(n.dir, "raft", "log.db")), "data dir": diskUse(n.dir),
		"heap": int64(heap >> 10), "goroutines": int64(goroutines),
	}
}

// diskUse counts blocks, in KiB: bbolt lengthens its files ahead of need.
func diskUse(root string) (total int64) {
	_ = filepath.Walk(root, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks / 2
		}
		return nil
	})
	return total
}

func startNode(t *testing.T) *node {
	n := &node{}
	n.forge = &standIn{remote: t.TempDir(), open: map[int64]*pull{}, now: func() time.Time { return time.Now().Add(time.Duration(n.shift.Load())) }}
	commit := func(file, content string) fsm.Commit {
		cmd := exec.Command("sh", "-ec", `git init -q -b main; printf %s "$1" > "$0"; git add .
			git -c user.name=author -c user.email=author@example.com commit -qm "$0"; git rev-parse HEAD`, file, content)
		cmd.Dir = n.forge.remote
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return fsm.Commit(strings.TrimSpace(string(out)))
	}
	n.base, n.notes = commit("README.md", "infra"), commit("notes.md", "notes")
	n.project = commit("main.tf", harness.NewJournal(t, t.TempDir()).LocalState("root")+`resource "terraform_data" "x" { triggers_replace = plantimestamp() }`)
	n.start(t, n.forge, n.forge.now, "repos: []")
	return n
}

func (n *node) start(t *testing.T, f forge.Forge, now func() time.Time, reposYAML string) {
	t.Setenv("PATH", filepath.Dir(harness.Tool(t, "tofu"))+string(os.PathListSeparator)+os.Getenv("PATH"))
	port := harness.FreePort(t)
	n.url, n.dir = fmt.Sprintf("http://127.0.0.1:%d", port), t.TempDir()
	allowlist, _ := config.ParseAllowlist("*")
	repos, _ := config.ParseServer("repos.yaml", []byte(reposYAML), config.Defaults{})
	n.api, _ = client.New([]string{n.url}, "secret")
	ended := make(chan error)
	go func() {
		ended <- server.Run(t.Context(), server.Config{
			NodeName: "soak", DataDir: n.dir, WorkDir: filepath.Join(n.dir, "work"), ListenAddr: "127.0.0.1", Port: port, APISecret: "secret",
			Forges: forge.Set{f}, Filter: dispatch.Filter{Allowlist: allowlist}, StatusName: "atlantis",
			Gate: dispatch.Gate{Repos: repos}, Rules: runner.Rules{Repos: repos},
			Distribution: fsm.OpenTofu, RunSlots: 4, RunEnv: os.Environ(),
			NodeTimeout: time.Minute, CatchUpInterval: time.Hour, JanitorInterval: time.Second,
			Now: now, Log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
		})
	}()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	harness.Eventually(t, "the node", func() bool {
		_, err := n.api.Runs(t.Context(), wire.RunQuery{})
		return err == nil
	})
}
