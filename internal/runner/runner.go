// Package runner executes the runs that are assigned to this node.
//
// A run goes through prepare, commit the start, spawn, collect, and commit the
// outcome. Each attempt has a directory in the data directory, made before the
// start is committed and removed after the outcome is, from which a restarted
// server carries on. Nothing is ever spawned from a directory found at start.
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
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/logs"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/store"
)

// Config configures a Runner.
type Config struct {
	// Node describes this node to the cluster, less its ID, Troubles and Unfit.
	Node    fsm.Node
	DataDir string
	Rules   Rules
	// Distribution is the default one, which is looked for at start.
	Distribution fsm.Distribution
	// Download allows binaries to be fetched, from the mirrors if those are set.
	Download                 bool
	DownloadURL, ConftestURL string
	// GitCredentials lends each run its forge's credential.
	GitCredentials bool
	// Env is the environment of runs.
	Env []string
	// MinFreeDisk is the number of free bytes below which the node takes no runs.
	MinFreeDisk uint64
	// ProviderCacheSize is in bytes. With 0 there is no cache.
	ProviderCacheSize int64
	// JanitorInterval is how often waste is removed, and how old it must be.
	JanitorInterval time.Duration
	Forges          forge.Set
	// ForgeErrors are those of the Forges, which the node's record repeats.
	ForgeErrors *forge.ErrorLog
	// OnOutcome is called once for each outcome that this server commits, with a state that has it.
	OnOutcome func(*fsm.View, fsm.Run)
	Log       *slog.Logger
}

// Runner is one node's executor.
type Runner struct {
	cfg      Config
	log      *slog.Logger
	quiet    *slog.Logger
	store    *store.Store
	mirrors  *checkout.Mirrors
	area     *checkout.Area
	binaries *workflow.Binaries
	specs    *specs
	// recovered is closed once attempts has what an earlier server left.
	recovered   chan struct{}
	ready       chan struct{}
	woken       chan struct{}
	registering chan struct{}
	// stopping is set by Drain, and overdue when its time has passed.
	stopping, overdue atomic.Bool
	tasks             sync.WaitGroup

	mu       sync.Mutex
	attempts map[fsm.Assignment]*attempt
}

// New opens the node's mirrors and work directory.
func New(s *store.Store, cfg Config) (*Runner, error) {
	cfg.Node.ID = s.ID()
	r := &Runner{
		cfg: cfg, log: cfg.Log, quiet: logs.Quiet(cfg.Log), store: s, specs: &specs{store: s},
		binaries: &workflow.Binaries{
			Env: cfg.Env, Dir: filepath.Join(cfg.DataDir, "bin"), Log: cfg.Log,
			Download: cfg.Download, DownloadURL: cfg.DownloadURL, ConftestURL: cfg.ConftestURL,
		},
		recovered: make(chan struct{}), ready: make(chan struct{}), woken: make(chan struct{}, 1), registering: make(chan struct{}, 1), attempts: map[fsm.Assignment]*attempt{},
	}
	var err error
	if r.mirrors, err = checkout.OpenMirrors(filepath.Join(cfg.DataDir, "mirrors"), cfg.Log); err != nil {
		return nil, err
	}
	if r.area, err = checkout.OpenArea(cfg.Node.Site.WorkDir, cfg.Node.MaxRuns); err != nil {
		return nil, fmt.Errorf("open the work directory (--work-dir): %w", err)
	}
	return r, os.MkdirAll(runsDir(r.cfg.DataDir), 0o700)
}

// Ready is closed once the node has caught up and told the cluster of itself.
func (r *Runner) Ready() <-chan struct{} { return r.ready }

// Run works until ctx ends. Runs that are executing then carry on, and the
// next Run picks them up.
func (r *Runner) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer r.area.Close()
	defer r.tasks.Wait()
	defer cancel()
	err := r.recoverAttempts(ctx)
	if close(r.recovered); err != nil {
		return err
	}
	r.tasks.Go(func() { r.checkBinary(ctx) })
	// A state that is behind could make a live run look revoked.
	if r.store.Sync(ctx) != nil || r.register(ctx) != nil {
		return nil
	}
	close(r.ready)
	r.tasks.Go(func() { r.stayRegistered(ctx) })
	r.tasks.Go(func() { r.runJanitor(ctx) })

	w := r.store.Watch(fsm.TopicRuns, fsm.TopicNodes)
	defer w.Close()
	for {
		select {
		case <-w.Ready():
		case <-r.woken:
		case <-ctx.Done():
			return nil
		}
		if err := r.reconcile(ctx); err != nil {
			return err
		}
	}
}

// checkBinary fetches the default version early, or warns of what would fail plans.
func (r *Runner) checkBinary(ctx context.Context) {
	if r.cfg.Node.MaxRuns == 0 {
		return
	}
	if _, err := r.binaries.Select(ctx, workflow.Choice{Distribution: r.cfg.Distribution, Default: r.cfg.Rules.DefaultVersion}); err != nil && ctx.Err() == nil {
		r.log.Warn("plans on this node will fail unless their projects name a version", "error", err)
	}
}

// reconcile brings the attempts into line with the state.
func (r *Runner) reconcile(ctx context.Context) error {
	// Held across the read, so that an attempt which ends meanwhile is not
	// taken for a run that has none.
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

// launchLocked runs an attempt. If work fails, the attempt's directory stays.
func (r *Runner) launchLocked(ctx context.Context, a *attempt, work func() error) {
	r.attempts[a.Assignment] = a
	r.tasks.Go(func() {
		defer a.stop()
		err := work()
		if a.over.Store(true); err != nil {
			if ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) {
				a.log.Error("cannot report the run until the server restarts", "error", err)
			}
			return
		}
		a.removeDir()
		// Until this node's state shows the outcome, the run would look forgotten.
		if r.store.Sync(ctx) != nil {
			return
		}
		_ = r.store.View(func(v *fsm.View) { // an error stops the node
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

// wake has the reconciler look again.
func (r *Runner) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// oldestAttempt is when the oldest attempt began, or now if there is none.
func (r *Runner) oldestAttempt() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	oldest := time.Now()
	for _, a := range r.attempts {
		if a.Began.Before(oldest) {
			oldest = a.Began
		}
	}
	return oldest
}
