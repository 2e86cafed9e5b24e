package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/maintenance"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/server"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/transport"
)

const defaultDataDir = "~/.atoll"

func serverCommand() *cli.Command {
	return &cli.Command{
		Name:  "server",
		Usage: "run a node",
		Description: "With only a forge's flags this is a cluster of one. For three, give each node the same\n" +
			"--join, --bootstrap-expect 3, --cluster-key, --api-secret and --work-dir.",
		Flags: serverFlags(),
		Action: func(c *cli.Context) error {
			if os.Getpid() == 1 {
				return beInit(c)
			}
			draining := os.Getenv(proc.DrainVariable) != ""
			cfg, err := serverConfig(c)
			if err != nil {
				return err
			}
			if _, err := exec.LookPath("git"); err != nil && cfg.RunSlots > 0 {
				return errors.New("git is not on the PATH, and runs need it")
			}
			cfg.Systemd.Socket = os.Getenv("NOTIFY_SOCKET")
			if cfg.Systemd.Watchdog, err = daemon.SdWatchdogEnabled(false); err != nil {
				return fmt.Errorf("read systemd's watchdog: %w", err)
			}
			keepOnly(cfg.RunEnv)
			slog.SetDefault(cfg.Log)
			ctx, stop := signal.NotifyContext(c.Context, syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			if draining {
				stop()
			}
			context.AfterFunc(ctx, stop) // a second signal ends the process at once
			hurry, release := signal.NotifyContext(context.WithoutCancel(c.Context), syscall.SIGUSR1)
			defer release()
			cfg.Hurry = hurry.Done()
			return server.Run(ctx, cfg)
		},
	}
}

func beInit(c *cli.Context) error {
	code, err := proc.Init(c.App.ErrWriter)
	if code != 0 {
		return exitError{code: code}
	}
	return err
}

// keepOnly takes the secrets out of this process's environment, so that no
// child of it, git included, inherits them.
func keepOnly(env []string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); !slices.Contains(env, entry) {
			_ = os.Unsetenv(name)
		}
	}
}

func serverConfig(c *cli.Context) (server.Config, error) {
	s := &settings{Context: c}
	notices := s.readConfigFile()
	s.checkUnsupported()
	offset := c.Duration("clock-offset")
	cfg := server.Config{
		NodeName: c.String("node-name"), Version: c.App.Version, DataDir: s.path("data-dir", defaultDataDir),
		ListenAddr: c.String("listen-addr"), Port: s.port("port"), APISecret: s.secret("api-secret"),
		BaseURL: s.url("atoll-url"), StatusName: c.String("vcs-status-name"),
		RunSlots: s.count("run-slots"), MinFreeDisk: uint64(s.count("min-free-disk")) << 20,
		NodeTimeout: c.Duration("node-timeout"), CatchUpInterval: s.positive("catch-up-interval"),
		JanitorInterval: s.positive("janitor-interval"), SnapshotThreshold: uint64(s.count("snapshot-threshold")),
		MaxFormat: fsm.Format(c.Int("max-format")), Now: func() time.Time { return time.Now().Add(offset) },
	}
	cfg.WorkDir = s.path("work-dir", filepath.Join(cfg.DataDir, "work"))
	inside, _ := filepath.Rel(cfg.WorkDir, cfg.DataDir)
	s.require(!filepath.IsLocal(inside), "work-dir", "must not be, or hold, the data directory")
	s.require(cfg.NodeName != "" && len(cfg.NodeName) <= 253, "node-name", "needs 1 to 253 characters")
	s.require(cfg.NodeTimeout >= time.Second, "node-timeout", "must be at least 1s")
	s.require(cfg.MaxFormat >= fsm.Format1 && cfg.MaxFormat <= fsm.MaxFormat, "max-format", fmt.Sprintf("must be from 1 to %d", fsm.MaxFormat))
	s.require(cfg.StatusName != "", "vcs-status-name", "must not be empty")
	_, _, noPort := net.SplitHostPort(cfg.ListenAddr)
	s.require(noPort != nil, "listen-addr", "takes no port: those are --port and --cluster-port")
	var err error
	cfg.Distribution = s.distribution()
	cfg.Download, cfg.DownloadURL, cfg.ConftestURL = c.Bool("tf-download"), s.url("tf-download-url"), s.url("conftest-download-url")
	cfg.Labels, err = config.ParseLabels(c.StringSlice("node-label"))
	s.check("node-label", err)
	cfg.Reserved = c.Bool("node-reserved")
	s.require(!cfg.Reserved || len(c.StringSlice("node-label")) > 0, "node-reserved", "needs a --node-label, or no run could ask for this node")
	cfg.GitCredentials = c.Bool("write-git-creds")
	if size := s.count("provider-cache-size"); c.Bool("use-tf-plugin-cache") {
		cfg.ProviderCacheSize = int64(size) << 20
	}
	cfg.Maintenance, err = maintenance.Load(c.String("maintenance-config"))
	s.check("maintenance-config", err)
	cfg.FleetLockToken, cfg.FleetLockID = s.secret("fleetlock-token"), cmp.Or(c.String("fleetlock-id"), maintenance.ZincatiID("/etc/machine-id"))
	s.web(&cfg)
	s.cluster(&cfg)
	s.rules(&cfg)
	s.forges(&cfg)
	cfg.Issuer = s.issuer(cfg.Rules.Repos)
	cfg.Sandbox = s.sandbox(cfg)
	cfg.Notices = s.notices(notices)
	cfg.Rules.Notify = len(cfg.Notices.Receivers) > 0
	cloud := s.cloudToken()
	cfg.Log = s.logger().With("node", cfg.NodeName)
	cfg.Gate.Env = runEnv(os.Environ(), s.secrets)
	cfg.RunEnv = append(slices.Clone(cfg.Gate.Env), cloud...)
	if err := errors.Join(s.mistakes...); err != nil {
		return cfg, usageError{err}
	}
	for _, warning := range s.warnings {
		cfg.Log.Warn(warning)
	}
	return cfg, nil
}

func (s *settings) distribution() fsm.Distribution {
	distribution, err := workflow.ParseDistribution(s.String("default-tf-distribution"))
	s.check("default-tf-distribution", err)
	return distribution
}

// cloudToken gives runs --tfe-token, in the variable that Terraform reads for its host.
func (s *settings) cloudToken() []string {
	token := s.secret("tfe-token")
	if token == "" {
		return nil
	}
	if !s.Bool("tfe-local-execution-mode") {
		s.warn("--tfe-token serves state and registry only: a workspace that executes remotely cannot be planned")
	}
	return []string{"TF_TOKEN_" + strings.NewReplacer(".", "_", "-", "__").Replace(s.String("tfe-hostname")) + "=" + token}
}

func (s *settings) cluster(cfg *server.Config) {
	cfg.ClusterPort, cfg.AdvertiseAddr, cfg.BootstrapExpect = s.port("cluster-port"), s.String("advertise-addr"), s.Int("bootstrap-expect")
	for _, addr := range splitList(s.String("join")) {
		host, port, _ := net.SplitHostPort(addr)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" {
			s.check("join", fmt.Errorf("%q is not a host and a peer port, such as node1.example.com:4142", addr))
		}
		cfg.Join = append(cfg.Join, addr)
	}
	cfg.Zone, cfg.DeadNodeTimeout, cfg.DrainTimeout = s.String("zone"), s.positive("dead-node-timeout"), s.positive("drain-timeout")
	cfg.NeverVotes, cfg.ShutdownDelay = s.Bool("never-vote"), s.Duration("shutdown-delay")
	expect := cfg.BootstrapExpect
	s.require(!cfg.NeverVotes || expect == 0 && len(cfg.Join) > 0, "never-vote", "is for nodes that --join a cluster, without --bootstrap-expect")
	s.require(expect == 0 || expect == 1 || expect == 3 || expect == 5, "bootstrap-expect", "must be 3 or 5: an even number of voters survives no more failures than one fewer")
	s.require(expect <= 1 || len(cfg.Join) > 0, "bootstrap-expect", "needs --join, with the addresses of the founders")
	if key := s.secret("cluster-key"); key != "" {
		var err error
		cfg.Keys, err = transport.ParseKeys(key)
		s.check("cluster-key", err)
	} else {
		s.require(len(cfg.Join) == 0 || s.given("cluster-key"), "cluster-key", "is required in a cluster: make one with `atoll keygen`, and give it to every node")
	}
}

func (s *settings) logger() *slog.Logger {
	var level slog.Level
	s.require(level.UnmarshalText([]byte(s.String("log-level"))) == nil, "log-level", "must be debug, info, warn or error")
	options := &slog.HandlerOptions{Level: level}
	if s.String("log-format") == "json" {
		return slog.New(slog.NewJSONHandler(s.App.ErrWriter, options))
	}
	s.require(s.String("log-format") == "text", "log-format", "must be text or json")
	return slog.New(slog.NewTextHandler(s.App.ErrWriter, options))
}
