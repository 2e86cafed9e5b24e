package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/tests/harness"
)

const (
	authors      = 3
	leaseClients = 3
)

// world is one cluster under test, and the record of what was done to it.
type world struct {
	*harness.Cluster
	t       *testing.T
	seed    uint64
	repo    *harness.Repo
	journal *harness.Journal
	// disks is nil if the nodes have no disks of their own. ownWorkDirs is set if their work
	// directories are on those disks, and limited if their memory is limited.
	disks                map[*harness.Node]*harness.Disk
	ownWorkDirs, limited bool

	mu     sync.Mutex
	pulls  []*pullRecord
	leases []leaseOp
	stops  []stop
	// stateOps are the requests of the backend's clients.
	stateOps []stateOp

	// The rest belongs to the test's own goroutine.
	faults   map[string]int
	badParts []badPart
	// mixed is set while nodes switch between the released build and this one.
	mixed bool
	// sandboxed is set if the machine has a sandbox, and no node ever runs the released build.
	sandboxed bool
	// shunned are the pull requests for which the forge has failed.
	shunned []int64
	// killed are the runs that were on a node when it lost power, and dead
	// those whose node also lost its disk.
	killed, dead []string
}

func (w *world) random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(w.seed, stream)) }

func TestGuaranteesUnderFaults(t *testing.T) {
	if *seed == 0 {
		*seed = uint64(time.Now().UnixNano())
	}
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprintf("%d nodes", size), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, size, binary, size == 3 && released != "")
			ctx, cancel := context.WithTimeout(t.Context(), *duration+2*harness.Patience)
			load := w.startLoad(ctx)
			defer load.Wait()
			defer cancel()
			load.Go(func() { w.enough(ctx); cancel() })
			w.injectFaults(ctx)
			load.Wait()
			w.judge()
		})
	}
}

// startLoad keeps the authors and the clients busy until ctx ends.
func (w *world) startLoad(ctx context.Context) *sync.WaitGroup {
	load := new(sync.WaitGroup)
	for i := range authors {
		load.Go(func() { w.author(ctx, i) })
	}
	for i := range leaseClients {
		load.Go(func() { w.leaseClient(ctx, i) })
	}
	load.Go(func() {
		if w.awaitStates(ctx) {
			load.Go(func() { w.keptAuthor(ctx) })
			w.useBackend(ctx)
		}
	})
	return load
}

// enough returns when the time is up and something has been applied, which a short run may need longer for.
func (w *world) enough(ctx context.Context) {
	for wait := *duration; ; wait = time.Second {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
			if len(w.journal.Lines()) > 0 {
				return
			}
		}
	}
}

func newWorld(t *testing.T, size int, binary string, mixed bool, args ...string) *world {
	dir, err := os.MkdirTemp("", "atoll-chaos-") //nolint:usetesting // it must outlive a failure
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the evidence is in %s; repeat with: make chaos SEED=%d DURATION=%s", dir, *seed, *duration)
		} else {
			must(t, os.RemoveAll(dir))
		}
	})
	must(t, os.WriteFile(filepath.Join(dir, "seed"), fmt.Appendln(nil, *seed), 0o644))
	network, err := harness.NewNetwork(size)
	if err != nil {
		t.Logf("skipping partitions: %v", err)
	}
	w := &world{t: t, seed: *seed + uint64(size)<<32, faults: map[string]int{}, mixed: mixed}
	w.sandboxed = len(harness.SandboxEnv()) == 0 && !mixed && binary != released
	w.Cluster, w.disks = newClusterOnDisks(t, 384, harness.ClusterConfig{Binary: binary, Size: size, Dir: dir, Network: network, Args: append([]string{
		"--node-timeout", "3s", "--catch-up-interval", "5s", "--janitor-interval", "10s", "--snapshot-threshold", "256", "--min-free-disk", "32",
		"--repo-config-json", greedyRules, "--run-slots", "4", // the limit on memory would make it 1
	}, args...)})
	// The three share a work directory, and the five each have their own at the same path.
	w.ownWorkDirs, w.limited = network != nil && w.disks != nil && size == 5, true
	for i, n := range w.Nodes {
		if w.ownWorkDirs {
			mountOver(n, w.WorkDir, filepath.Join(n.Dir, "work"), "mkdir -p")
		}
		if network != nil {
			w.newBootID(n)
			mountOver(n, bootID, n.Dir+".boot", "true")
		}
		if err := harness.LimitMemory(t, n, 1024); err != nil {
			t.Logf("skipping plans greedy for memory: %v", err)
			w.limited = false
		}
		if mixed {
			n.Binary, n.Env = []string{released, binary}[i%2], append(n.Env, holdFormat)
		}
	}
	harness.Start(t, w.Nodes...)
	filler := map[string]string{} // enough for checkouts to be reused
	for i := range 30 {
		filler[fmt.Sprintf("docs/page%d.md", i)] = "text"
	}
	w.repo, w.journal = w.NewRepo(t, filler), harness.NewJournal(t, filepath.Join(dir, "applies"))
	// Catch-up covers a repository from its first webhook on.
	first := w.repo.OpenPull(t, "first", map[string]string{"notes.md": "first"})
	first.AwaitStatus(t, first.Head(t), "atlantis/plan", "success")
	return w
}

// newClusterOnDisks gives each node a disk of that many MiB. If that cannot be done, the map is nil.
func newClusterOnDisks(t *testing.T, size int, cfg harness.ClusterConfig) (*harness.Cluster, map[*harness.Node]*harness.Disk) {
	// The mounts are undone after the nodes have gone, so they come first.
	var disks []*harness.Disk
	cfg.Gitea = gitea()
	for i := range cfg.Size {
		d, err := harness.MountDisk(t, filepath.Join(cfg.Dir, fmt.Sprintf("node%d", i+1)), size)
		if err != nil {
			t.Logf("skipping the faults of disks: %v", err)
			return harness.NewCluster(t, cfg), nil
		}
		disks = append(disks, d)
	}
	c, byNode := harness.NewCluster(t, cfg), map[*harness.Node]*harness.Disk{}
	for i, n := range c.Nodes {
		byNode[n] = disks[i]
	}
	return c, byNode
}

// mountOver makes a node that has a host of its own see source at target. prepare is a command for both paths.
func mountOver(n *harness.Node, target, source, prepare string) {
	n.Prefix = append(n.Prefix, "sh", "-c", prepare+` "$0" "$1" && mount --bind "$0" "$1" && shift && exec "$@"`, source, target)
}

// judge lets the healed cluster settle, and runs every checker.
func (w *world) judge() {
	t := w.t
	w.settle()
	open := w.evidence()
	violations := checkPendingHasCause(open)
	for _, p := range w.pulls {
		if !p.closed {
			p.close(t)
		}
	}
	w.settle()
	replicas := w.replicas()
	e := w.evidence()
	e.Replicas, e.States = replicas, w.stateVersions()
	for _, check := range checkers {
		violations = append(violations, check(e)...)
	}
	for _, v := range violations {
		t.Error(v)
	}
	if t.Failed() {
		for name, value := range map[string]evidence{"evidence-before-closing.json": open, "evidence.json": e} {
			data, _ := json.MarshalIndent(value, "", " ")
			must(t, os.WriteFile(filepath.Join(w.Dir, name), data, 0o644))
		}
	}

	faults, commands, applies := 0, 0, len(slices.DeleteFunc(slices.Clone(e.Journal), func(l string) bool { return !strings.HasPrefix(l, "begin") }))
	for _, n := range w.faults {
		faults += n
	}
	for _, p := range e.Pulls {
		commands += len(p.Commands)
	}
	runs := map[string]int{}
	for _, r := range e.Runs {
		if runs[r.Kind+" "+r.State]++; r.KeptFrom != "" {
			runs["plan kept"]++
		}
	}
	requests, keptApplies := map[string]int{}, 0
	for _, op := range e.StateOps {
		requests[op.Method+" "+string(op.Result)]++
	}
	for _, r := range e.Runs {
		if isKeptApply(r) {
			keptApplies++
		}
	}
	t.Logf("seed %d, %s: %d faults, %d pull requests, %d commands, %d applies, %d stops, %d lease operations, %d violations\nfaults: %v\nruns: %v\nbackend: %v\napplies with kept state: %d",
		*seed, *duration, faults, len(e.Pulls), commands, applies, len(e.Stops), len(e.Leases), len(violations), w.faults, runs, requests, keptApplies)
	lacksRare := len(e.Stops) == 0 || requests["POST granted"] == 0 || keptApplies == 0
	if faults == 0 || commands == 0 || applies == 0 || len(e.Leases) == 0 || lacksRare && *duration >= 5*time.Minute {
		t.Error("too little happened for the checks to mean anything")
	}
}

// settle waits until every command is answered and the cluster is idle. If
// that never happens, the checkers say what is missing.
func (w *world) settle() {
	settled := func() bool {
		w.resolveDead()
		locks := w.Locks(w.t)
		for _, p := range w.pulls {
			if !p.answered(w.t) || p.closed && involves(locks, p.Number) {
				return false
			}
		}
		return w.Idle(w.t)
	}
	for deadline := time.Now().Add(harness.Patience); !settled(); pause(w.t.Context(), 250*time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Error("the cluster did not settle")
			return
		}
	}
}

// resolveDead is the operator, who resolves only applies that are truly dead.
func (w *world) resolveDead() {
	for _, run := range w.Runs(w.t) {
		if run.InDoubt && slices.Contains(w.dead, run.ID) {
			_ = w.Up()[0].API.ResolveRun(w.t.Context(), run.ID) // else the next time
		}
	}
}

var agreedPattern = regexp.MustCompile(`(?m)^atoll_state_agreed_timestamp_seconds [1-9]`)

// replicas has the nodes compare their states a last time, which they do whenever
// one of them starts. If they do not, the checkers say so.
func (w *world) replicas() map[string]replica {
	for _, n := range w.Nodes { // they also forget their earlier comparisons
		n.Stop(w.t)
	}
	w.heal()
	all := map[string]replica{}
	for deadline := time.Now().Add(harness.Patience); ; pause(w.t.Context(), 100*time.Millisecond) {
		done := true
		for _, n := range w.Nodes {
			status, _ := n.Status()
			_, metrics := n.Get("/metrics")
			all[n.Name] = replica{Format: status.Format, Agrees: agreedPattern.MatchString(metrics)}
			done = done && all[n.Name].Agrees
		}
		if done || time.Now().After(deadline) {
			return all
		}
	}
}

var markerPattern = regexp.MustCompile(`<!--[^>]*-->\s*$`)

func (w *world) evidence() evidence {
	t := w.t
	e := evidence{
		Journal: w.journal.Lines(), Leases: w.leases, StateOps: w.stateOps, Runs: w.Runs(t), Locks: w.Locks(t), Workspaces: w.Workspaces(t),
		SetAside: harness.All(t, w.Cluster, (*client.Client).SetAside), Posted: map[string][]int64{}, Logs: map[string]string{},
		Rescued: map[string]string{}, FailedLogs: map[string]string{}, Killed: w.killed,
		Stops: w.stops, BadParts: w.badParts, Shunned: w.shunned, Trespasses: w.trespasses(), Sandboxed: w.sandboxed,
	}
	for _, p := range w.pulls {
		e.Pulls = append(e.Pulls, p.evidence(t, w.Gitea.Bot.Name))
	}
	// Webhooks also show a comment that was posted twice and then tidied away.
	for _, hook := range w.Balancer.Seen() {
		var payload struct {
			Action  string
			Comment struct {
				ID   int64
				Body string
			}
		}
		must(t, json.Unmarshal(hook.Body, &payload))
		if marker := markerPattern.FindString(payload.Comment.Body); payload.Action == "created" && marker != "" {
			e.Posted[marker] = append(e.Posted[marker], payload.Comment.ID)
		}
	}
	download := func(open func(*client.Client, context.Context, string) (io.ReadCloser, error), id string) string {
		content, err := open(w.Leader(t).API, t.Context(), id)
		if err != nil {
			return err.Error()
		}
		defer content.Close()
		data, _ := io.ReadAll(content)
		return string(data)
	}
	for _, f := range harness.All(t, w.Cluster, (*client.Client).RescuedStates) {
		e.Rescued[f.Run] = download((*client.Client).DownloadState, f.ID)
	}
	for _, r := range e.Runs {
		if r.State == "failed" {
			e.FailedLogs[r.ID] = download((*client.Client).RunLog, r.ID)
		}
	}
	for _, n := range w.Nodes {
		e.Logs[n.Name] = n.Log()
	}
	return e
}

// pause paces the load and the faults. It reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func between(r *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(r.Int64N(int64(high-low)))
}
