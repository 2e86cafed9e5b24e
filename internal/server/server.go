// Package server wires one node together, and owns the order of its start-up
// and shutdown.
package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atoll/atoll/api"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/dispatch"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/identity"
	"github.com/atoll/atoll/internal/logs"
	"github.com/atoll/atoll/internal/maintenance"
	"github.com/atoll/atoll/internal/report"
	"github.com/atoll/atoll/internal/runner"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/transport"
)

// Run runs a node until ctx ends or the node fails.
func Run(ctx context.Context, cfg Config) (err error) {
	dir, err := openDataDir(cfg.DataDir, cfg.MaxFormat)
	if err != nil {
		return err
	}
	defer dir.close()
	// Bound before anything is stored, so that a mistake leaves no cluster behind.
	listener, err := net.Listen("tcp", net.JoinHostPort(cfg.ListenAddr, strconv.Itoa(cfg.Port)))
	if err != nil {
		return fmt.Errorf("open the HTTP port (--port): %w", err)
	}
	defer func() { _ = listener.Close() }()
	if cfg.TLS != nil {
		listener = tls.NewListener(listener, cfg.TLS)
	}
	if cfg.APISecret == "" {
		if cfg.APISecret, err = dir.apiSecret(); err != nil {
			return err
		}
		cfg.Log.Info("no --api-secret was given, so this node uses its own", "file", APISecretPath(cfg.DataDir))
	}
	peers, err := peerConfig(cfg, dir)
	if err != nil {
		return err
	}
	s, err := store.Open(store.Config{
		Dir: cfg.DataDir, WorkDir: cfg.WorkDir, Transport: peers, SnapshotThreshold: cfg.SnapshotThreshold, MaxFormat: cfg.MaxFormat, Now: cfg.Now, Log: cfg.Log,
		LogPath:   func(a fsm.Assignment) string { return runner.LogPath(cfg.DataDir, a) },
		Autopilot: store.Autopilot{ReplaceAfter: cfg.NodeTimeout, RemoveAfter: max(cfg.DeadNodeTimeout, cfg.NodeTimeout)},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	forgeErrors := &forge.ErrorLog{}
	cfg.Forges = forgeErrors.Watch(cfg.Forges)
	metrics := api.NewMetrics()
	r, err := runner.New(s, runner.Config{
		Node: fsm.Node{
			Name: cfg.NodeName, Version: cfg.Version, MaxFormat: cfg.MaxFormat, MaxRuns: cfg.RunSlots, Labels: cfg.Labels, Config: cfg.digest(),
			Reserved: cfg.Reserved, Zone: cfg.Zone, NeverVotes: cfg.NeverVotes, FleetLockID: cfg.FleetLockID, Boot: rand.Text(),
			Site: fsm.Site{WorkDir: cfg.WorkDir, Platform: runtime.GOOS + "/" + runtime.GOARCH},
		},
		DataDir: cfg.DataDir, Distribution: cfg.Distribution, Env: cfg.RunEnv, MinFreeDisk: cfg.MinFreeDisk,
		Rules: cfg.Rules, Download: cfg.Download, DownloadURL: cfg.DownloadURL, ConftestURL: cfg.ConftestURL, GitCredentials: cfg.GitCredentials,
		ProviderCacheSize: cfg.ProviderCacheSize, Allowlist: cfg.Filter.Allowlist, IdentityIssuer: cfg.Issuer.URL, Sandbox: cfg.Sandbox,
		JanitorInterval: cfg.JanitorInterval, Forges: cfg.Forges, ForgeErrors: forgeErrors, OnOutcome: metrics.ObserveOutcome, Log: cfg.Log,
	})
	if err != nil {
		return err
	}
	return (&node{Config: cfg, store: s, runner: r, metrics: metrics, sessionKeys: sessionKeys(peers.Keys)}).serve(ctx, listener)
}

func peerConfig(cfg Config, dir *dataDir) (transport.Config, error) {
	peers := transport.Config{
		ListenAddr: cfg.ListenAddr, Port: cfg.ClusterPort, Advertise: cfg.AdvertiseAddr, Join: cfg.Join,
		Meta: transport.Meta{Name: cfg.NodeName, Version: cfg.Version, Expect: cfg.BootstrapExpect, NeverVotes: cfg.NeverVotes},
	}
	if len(cfg.Keys) == 0 {
		peers.ListenAddr, peers.Port, peers.Advertise = "127.0.0.1", 0, ""
	}
	var err error
	peers.Keys, err = dir.keys(cfg.Keys)
	return peers, err
}

func sessionKeys(ring transport.Keyring) (keys [][]byte) {
	for _, k := range ring {
		keys = append(keys, k.Derive("web sessions"))
	}
	return keys
}

type node struct {
	Config
	store       *store.Store
	runner      *runner.Runner
	metrics     *api.Metrics
	sessionKeys [][]byte
	// closing is set when the HTTP port is about to close.
	closing atomic.Bool
}

func (n *node) serve(ctx context.Context, listener net.Listener) error {
	// Work goes on while the node hands over, so it does not end with ctx.
	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()
	closing, endStreams := context.WithCancel(work)
	defer endStreams()
	web := &http.Server{
		Handler: api.NewHandler(api.Config{
			Store: n.store, Forges: n.Forges, Filter: n.Filter, Secret: n.APISecret, NodeName: n.NodeName, Version: n.Version,
			Repos: n.Gate.Repos, Stopping: ctx, BaseURL: n.BaseURL, Closing: closing, Maintenance: n.Maintenance, FleetLockToken: n.FleetLockToken,
			Login: n.Login, Issuer: n.Issuer, SessionKeys: n.sessionKeys, Metrics: n.metrics,
			NoApplyLock: n.NoApplyLock, Healthy: n.healthy, Ready: func() error { return n.ready(ctx) }, Log: n.Log,
		}),
		ReadHeaderTimeout: 10 * time.Second,
		MaxHeaderBytes:    64 << 10,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          logs.Std(n.Log.With("component", "http")),
	}
	var tasks sync.WaitGroup
	failed := make(chan error, 2)
	tasks.Go(func() { failed <- web.Serve(listener) })
	tasks.Go(func() { failed <- n.runner.Run(work) })
	tasks.Go(func() { n.store.Lead(work, n.dispatch) })
	tasks.Go(func() { n.store.Lead(work, n.report) })
	tasks.Go(func() { n.store.Lead(work, n.maintain) })
	tasks.Go(func() { n.store.Lead(work, n.rotateKeys) })
	tasks.Go(func() { n.logStartup(work) })
	tasks.Go(func() { n.informSystemd(ctx, work) })
	tasks.Go(func() { n.feedWatchdog(work, listener.Addr()) })
	n.Log.Info("node started", "version", n.Version, "id", n.store.ID(), "http", listener.Addr().String(), "data_dir", n.DataDir)

	var err error
	select {
	case <-ctx.Done():
		n.drain(work)
	case <-n.store.Done():
	case err = <-failed:
	}
	if cause := n.store.Err(); cause != nil {
		err = cause
	}
	endStreams()
	n.runShutdownStep("finish HTTP requests", web.Shutdown)
	_ = web.Close()
	stopWork()
	tasks.Wait()
	return err
}

func (n *node) ready(running context.Context) error {
	if running.Err() != nil {
		return errStopping
	}
	if err := cmp.Or(n.store.Diverged(), n.store.Stalled()); err != nil {
		return err
	}
	select {
	case <-n.runner.Ready():
		return nil
	default:
	}
	if why := n.store.WhyNoLeader(); why != "" {
		return fmt.Errorf("the node has not joined a cluster: %s", why)
	}
	return errors.New("the node is catching up with the log")
}

// logStartup warns at once of a forge that cannot be used, which would otherwise show only
// with the first pull request. It then logs when the node is ready.
func (n *node) logStartup(ctx context.Context) {
	for _, f := range n.Forges {
		if err := f.Ping(ctx); err != nil && ctx.Err() == nil {
			n.Log.Warn("the forge does not answer, or refuses the token", "forge", f.Host(), "error", err)
		}
	}
	select {
	case <-n.runner.Ready():
		n.Log.Info("node ready")
	case <-ctx.Done():
	}
}

func (n *node) dispatch(ctx context.Context, leader *store.Leader) {
	authz := n.Sandbox
	if authz != nil && sandbox.Unavailable() != nil {
		authz = nil // a node that only votes may lead, and its team_authz has no checkout beside it
	}
	dispatch.Run(ctx, leader, dispatch.Config{
		Forges: n.Forges, Filter: n.Filter, Gate: n.Gate, Sandbox: authz, NodeTimeout: n.NodeTimeout,
		CatchUpInterval: n.CatchUpInterval, ExpireInterval: min(n.JanitorInterval, time.Minute), Log: n.Log,
	})
}

func (n *node) report(ctx context.Context, leader *store.Leader) {
	report.Run(ctx, leader, report.Config{
		Forges: n.Forges, Grammar: n.Filter.Grammar, Style: n.Style, Notices: n.Notices, NoAutomergeLabel: n.Gate.NoAutomergeLabel,
		StatusName: n.StatusName, BaseURL: n.BaseURL, GitCredentials: n.GitCredentials, Log: n.Log,
	})
}

func (n *node) maintain(ctx context.Context, leader *store.Leader) {
	maintenance.Run(ctx, leader, n.Maintenance, n.Gate.Env, n.Log)
}

func (n *node) rotateKeys(ctx context.Context, leader *store.Leader) {
	if n.Issuer.URL != "" {
		identity.Rotate(ctx, leader, n.Issuer.Rotation, n.Log)
	}
}
