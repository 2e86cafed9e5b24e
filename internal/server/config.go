package server

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"log/slog"
	"time"

	"github.com/atoll/atoll/api"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/dispatch"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/maintenance"
	"github.com/atoll/atoll/internal/report"
	"github.com/atoll/atoll/internal/runner"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/transport"
)

// Config is a node's settings, checked and with every path absolute.
type Config struct {
	NodeName, Version string
	DataDir, WorkDir  string

	ListenAddr string
	Port       int
	// APISecret is made and stored if it is empty.
	APISecret   string
	BaseURL     string
	Login       api.Login
	Issuer      api.Issuer
	NoApplyLock bool
	// TLS, if set, is for the HTTP port.
	TLS *tls.Config

	// Keys is empty on a single node, which generates its own key. It then has no peers, so it
	// listens for peers on a free loopback port.
	Keys            transport.Keyring
	ClusterPort     int
	AdvertiseAddr   string
	Join            []string
	BootstrapExpect int
	Zone            string
	// MaxFormat is the newest format that the node offers.
	MaxFormat fsm.Format

	NeverVotes                  bool
	Maintenance                 maintenance.Config
	FleetLockToken, FleetLockID string

	// Hurry, if set, is closed when the host is going down. A drain then times out at once.
	Hurry <-chan struct{}

	Forges forge.Set
	Filter dispatch.Filter
	Gate   dispatch.Gate
	Rules  runner.Rules

	StatusName string
	Style      report.Style
	Notices    report.Notices

	Distribution   fsm.Distribution
	Download       bool
	DownloadURL    string
	ConftestURL    string
	GitCredentials bool
	Labels         fsm.Labels
	Reserved       bool
	RunSlots       int
	RunEnv         []string
	MinFreeDisk    uint64
	// Sandbox is nil with --sandbox=off.
	Sandbox *sandbox.Node
	// ProviderCacheSize is in bytes. With 0 there is no cache.
	ProviderCacheSize int64

	NodeTimeout       time.Duration
	DeadNodeTimeout   time.Duration
	DrainTimeout      time.Duration
	ShutdownDelay     time.Duration
	CatchUpInterval   time.Duration
	JanitorInterval   time.Duration
	SnapshotThreshold uint64

	Systemd Systemd
	Now     func() time.Time
	Log     *slog.Logger
}

// digest hashes the settings that decide how a job goes. All nodes should have the same
// digest, or a job's result would depend on which node is the leader or finds its
// projects.
func (c Config) digest() string {
	gate, rules := c.Gate, c.Rules
	gate.Repos, gate.Env, rules.Repos = nil, nil, nil
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %v %v %v %v %q%s", c.Rules.Repos.Digest(), gate, rules, c.Filter.Grammar, c.Filter.Allowlist, c.StatusName, c.Issuer.URL))
	return fmt.Sprintf("%.6x", sum)
}
