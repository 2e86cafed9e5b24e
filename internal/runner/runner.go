// Package runner executes the runs that are assigned to this node.
//
// Each run goes through five steps: prepare the checkout and tools, commit the start to
// the Raft log, spawn the process, collect what it produced, and commit the outcome. An
// attempt has its own directory under the data directory, which is created before the
// start is committed and removed after the outcome is. A restarted server uses it to
// resume the attempt, but never spawns a process from it, so a restart cannot execute a
// run twice.
package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/identity"
	"github.com/atoll/atoll/internal/logs"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/store"
)

// Config configures a Runner.
type Config struct {
	// Node describes this node to the cluster. The runner fills in its ID, ForgeErrors
	// and Unschedulable.
	Node    fsm.Node
	DataDir string
	Rules   Rules
	// Distribution is the default distribution. The runner looks for its binary at startup.
	Distribution fsm.Distribution
	// Download allows binaries to be fetched, from the mirrors if those are set.
	Download                 bool
	DownloadURL, ConftestURL string
	// GitCredentials gives each run the git credentials for its forge.
	GitCredentials bool
	// IdentityIssuer, if set, gives each run tokens from that issuer.
	IdentityIssuer string
	// Allowlist names the repositories that may be fetched as submodules with the forge's token.
	Allowlist config.Allowlist
	// Env is the environment of runs.
	Env []string
	// Sandbox is nil if runs are not to be contained.
	Sandbox *sandbox.Node
	// MinFreeDisk is the number of free bytes below which the node takes no runs.
	MinFreeDisk uint64
	// ProviderCacheSize is in bytes. With 0 there is no cache.
	ProviderCacheSize int64
	// JanitorInterval is how often unused files are removed, and how old they must be.
	JanitorInterval time.Duration
	Forges          forge.Set
	// ForgeErrors holds recent errors from the Forges. They are published in the node's record.
	ForgeErrors *forge.ErrorLog
	// OnOutcome is called once for each outcome that this server commits, with a view
	// that already includes the outcome.
	OnOutcome func(*fsm.View, fsm.Run)
	Log       *slog.Logger
}

// Runner executes the runs of one node.
type Runner struct {
	cfg       Config
	log       *slog.Logger
	quiet     *slog.Logger
	store     *store.Store
	mirrors   *checkout.Mirrors
	checkouts *checkout.Area
	binaries  *workflow.Binaries
	specs     *specStore
	signer    *identity.Signer
	// recovered is closed once the attempts from before a restart have been loaded.
	recovered   chan struct{}
	ready       chan struct{}
	wakeups     chan struct{}
	changed     chan struct{}
	registering chan struct{}
	// stopping is set by Drain, and drainTimedOut once Drain's timeout has passed.
	stopping, drainTimedOut atomic.Bool
	tasks                   sync.WaitGroup

	mu       sync.Mutex
	attempts map[fsm.Assignment]*attempt
}

// New opens the node's mirrors and work directory.
func New(s *store.Store, cfg Config) (*Runner, error) {
	cfg.Node.ID = s.ID()
	r := &Runner{
		cfg: cfg, log: cfg.Log, quiet: logs.Quiet(cfg.Log), store: s, specs: &specStore{store: s}, signer: &identity.Signer{Store: s},
		binaries: &workflow.Binaries{
			Env: cfg.Env, Dir: filepath.Join(cfg.DataDir, "bin"), Log: cfg.Log,
			Download: cfg.Download, DownloadURL: cfg.DownloadURL, ConftestURL: cfg.ConftestURL,
		},
		recovered: make(chan struct{}), ready: make(chan struct{}), attempts: map[fsm.Assignment]*attempt{},
		wakeups: make(chan struct{}, 1), changed: make(chan struct{}, 1), registering: make(chan struct{}, 1),
	}
	var err error
	if r.mirrors, err = checkout.OpenMirrors(filepath.Join(cfg.DataDir, "mirrors"), cfg.Log); err != nil {
		return nil, err
	}
	if r.checkouts, err = checkout.OpenArea(cfg.Node.Site.WorkDir, cfg.Node.MaxRuns); err != nil {
		return nil, fmt.Errorf("open the work directory (--work-dir): %w", err)
	}
	return r, os.MkdirAll(runsDir(r.cfg.DataDir), 0o700)
}

// Ready is closed once the node has caught up with the log and registered itself.
func (r *Runner) Ready() <-chan struct{} { return r.ready }

// Run executes assigned runs until ctx ends. Processes that are running at that moment
// keep running, and the next call to Run resumes watching them.
func (r *Runner) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer r.checkouts.Close()
	defer r.tasks.Wait()
	defer cancel()
	err := r.recoverAttempts(ctx)
	if close(r.recovered); err != nil {
		return err
	}
	r.tasks.Go(func() { r.checkBinary(ctx) })
	// Catch up with the log first. In a stale state, a run that is still assigned to
	// this node could look as if it had been taken away.
	if r.store.Sync(ctx) != nil || r.register(ctx) != nil {
		return nil
	}
	close(r.ready)
	r.tasks.Go(func() { r.stayRegistered(ctx) })
	r.tasks.Go(func() { r.runJanitor(ctx) })
	r.tasks.Go(func() { r.sweepHomes(ctx) })

	w := r.store.Watch(fsm.TopicRuns, fsm.TopicNodes)
	defer w.Close()
	for {
		select {
		case <-w.Ready():
		case <-r.wakeups:
		case <-ctx.Done():
			return nil
		}
		if err := r.reconcile(ctx); err != nil {
			return err
		}
	}
}

// checkBinary downloads the default Terraform version ahead of the first plan, and
// warns if it is not available.
func (r *Runner) checkBinary(ctx context.Context) {
	if r.cfg.Node.MaxRuns == 0 {
		return
	}
	if _, err := r.binaries.Select(ctx, workflow.Choice{Distribution: r.cfg.Distribution, Default: r.cfg.Rules.DefaultVersion}); err != nil && ctx.Err() == nil {
		r.log.Warn("plans on this node will fail unless their projects name a version", "error", err)
	}
}

// reconcile starts an attempt for each run that is newly assigned to this node, and
// stops or revokes the attempts that should not go on.
func (r *Runner) reconcile(ctx context.Context) error {
	// The mutex is held across the read. Otherwise an attempt could end in between, and
	// its run would look as if it still needed one.
	r.mu.Lock()
	defer r.mu.Unlock()
	var runs []fsm.Run
	draining := r.stopping.Load()
	err := r.store.View(func(v *fsm.View) {
		runs, draining = v.RunsOn(r.store.ID()), draining || v.Availability(r.cfg.Node) == fsm.Draining
	})
	if err != nil {
		return err
	}
	current := make(map[fsm.Assignment]bool, len(runs))
	for _, run := range runs {
		current[run.Assignment()] = true
		a := r.attempts[run.Assignment()]
		if a == nil {
			a = r.newAttempt(ctx, record{Assignment: run.Assignment(), Kind: run.Kind, Began: time.Now()})
			r.launchLocked(ctx, a, func() error { return a.execute(ctx, run) })
		}
		if run.Stop {
			a.stop()
		}
		if draining {
			a.stopForDrain(run)
		}
	}
	for assignment, a := range r.attempts {
		if !current[assignment] {
			a.revoke()
		}
	}
	return nil
}

// launchLocked runs an attempt in a new goroutine. If work fails, the attempt's
// directory is kept so that a restart can resume it.
func (r *Runner) launchLocked(ctx context.Context, a *attempt, work func() error) {
	r.attempts[a.Assignment] = a
	r.tasks.Go(func() {
		defer a.stop()
		err := work()
		if a.finished.Store(true); err != nil {
			if ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) {
				a.log.Error("cannot commit the run's outcome until the server restarts", "error", err)
			}
			return
		}
		a.removeDir()
		// Keep the attempt in the map until this node's state shows the outcome.
		// Otherwise reconcile would start another attempt for the same run.
		if r.store.Sync(ctx) != nil {
			return
		}
		_ = r.store.View(func(v *fsm.View) { // a failed read also stops the node
			if run, ok := v.Run(a.Run); ok && a.committed && r.cfg.OnOutcome != nil {
				r.cfg.OnOutcome(v, run)
			}
		})
		r.mu.Lock()
		delete(r.attempts, a.Assignment)
		r.mu.Unlock()
		r.wake()
	})
}

// wake makes Run call reconcile again.
func (r *Runner) wake() {
	select {
	case r.wakeups <- struct{}{}:
	default:
	}
}

// oldestAttempt returns when the oldest attempt began, or the current time if there is none.
func (r *Runner) oldestAttempt() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	oldest := time.Now()
	for _, a := range r.attempts {
		// Only a discovery stores a blob, its merge commit, before its processes have ended.
		if a.Began.Before(oldest) && (!a.executing.Load() || a.hasSavedOutcome() || a.Kind == fsm.RunDiscover) {
			oldest = a.Began
		}
	}
	return oldest
}
