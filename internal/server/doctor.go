package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/transport"
)

// maxSkew is half of the clock error that GitHub allows when an App signs its tokens.
const maxSkew = 30 * time.Second

// Examine checks what a node with these settings would need, and that the forge
// credentials have the needed rights on repos. It starts no node, and leaves nothing
// behind.
func Examine(ctx context.Context, cfg Config, repos []fsm.Repo) []forge.Finding {
	d := &doctor{Config: cfg}
	d.directory("data-dir", cfg.DataDir)
	if cfg.RunSlots > 0 {
		d.directory("work-dir", cfg.WorkDir)
		d.sandbox()
		d.git(ctx)
		d.binaries(ctx)
	}
	d.port("port", cfg.Port, "tcp")
	if len(cfg.Keys) > 0 {
		d.port("cluster-port", cfg.ClusterPort, "tcp", "udp")
		d.peers(ctx)
	}
	d.allowlist()
	for _, repo := range repos {
		if _, err := cfg.Forges.For(repo); err != nil {
			d.report(repo.String(), err.Error(), "Give the flags for that forge, or check the host's spelling and port.")
		} else if !cfg.Filter.Allowlist.Allows(repo) {
			d.report(repo.String(), "the allowlist leaves it out", "Add it to --repo-allowlist.")
		}
	}
	for _, f := range cfg.Forges {
		d.forge(ctx, f, repos)
	}
	return d.findings
}

type doctor struct {
	Config
	findings []forge.Finding
}

func (d *doctor) report(check, seen, remedy string) {
	d.findings = append(d.findings, forge.Finding{Check: check, Seen: seen, Remedy: remedy})
}

func (d *doctor) reportResult(check, fine string, err error, remedy string) {
	if err != nil {
		d.report(check, err.Error(), remedy)
	} else {
		d.report(check, fine, "")
	}
}

// directory looks at the nearest part of the path that exists.
func (d *doctor) directory(flag, path string) {
	dir := path
	for _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist); _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	probe, err := os.MkdirTemp(dir, ".doctor")
	if err != nil {
		d.report("--"+flag, fmt.Sprintf("%s cannot be written: %v", path, errors.Unwrap(err)), "Choose a directory that this user may write to.")
		return
	}
	_ = os.Remove(probe)
	free, err := disk.Free(dir)
	if err == nil && free < d.MinFreeDisk {
		err = fmt.Errorf("%s has %d MiB free, so the node would take no runs", path, free>>20)
	}
	d.reportResult("--"+flag, fmt.Sprintf("%s has %d MiB free", path, free>>20), err, "Free some space, or lower --min-free-disk.")
}

func (d *doctor) sandbox() {
	if d.Sandbox == nil {
		d.report("sandbox", "it is off, so a pull request's code can read Atoll's secrets and data", "")
		return
	}
	if err := sandbox.Unavailable(); err != nil {
		d.report("sandbox", err.Error()+", so the node would take no runs", "Use Linux 5.19 or later with Landlock, or accept the risk with --sandbox=off.")
		return
	}
	seen := append([]string{"runs are contained"}, sandbox.Gaps()...)
	if !d.Sandbox.SharesTmp() {
		seen = append(seen, "runs can create nothing directly in /tmp, because Atoll's own files or HOME are below it")
	}
	d.report("sandbox", strings.Join(seen, "; "), "")
}

func (d *doctor) git(ctx context.Context) {
	need := "2.32"
	if d.Rules.CheckoutMerge {
		need = "2.38"
	}
	out, err := exec.CommandContext(ctx, "git", "version").Output()
	said := strings.TrimSpace(string(out))
	if err == nil {
		var major, minor int
		_, _ = fmt.Sscanf(said, "git version %d.%d", &major, &minor)
		if version.Must(version.NewVersion(fmt.Sprintf("%d.%d", major, minor))).LessThan(version.Must(version.NewVersion(need))) {
			err = fmt.Errorf("%s is too old", said)
		}
	}
	d.reportResult("git", said, err, "Install git "+need+" or later on the PATH.")

	// Most repositories do without it, so its absence is no fault.
	out, err = exec.CommandContext(ctx, "git-lfs", "version").Output()
	if said, _, _ = strings.Cut(string(out), " "); err != nil {
		said = "not on the PATH, so a repository with files in Git LFS cannot be planned"
	}
	d.report("git-lfs", said, "")
}

// binaries downloads what the node would, but into a directory of its own.
func (d *doctor) binaries(ctx context.Context) {
	dir, err := os.MkdirTemp("", "atoll-doctor")
	if err != nil {
		d.report("Terraform", err.Error(), "Set TMPDIR to a directory that this user may write to.")
		return
	}
	defer func() { _ = os.RemoveAll(dir) }()
	kept, _ := filepath.Glob(filepath.Join(d.DataDir, "bin", "*"))
	for _, path := range kept {
		_ = os.Symlink(path, filepath.Join(dir, filepath.Base(path))) // at worst it is downloaded
	}
	b := &workflow.Binaries{Env: d.RunEnv, Dir: dir, Download: d.Download, DownloadURL: d.DownloadURL, ConftestURL: d.ConftestURL, Log: d.Log}
	binary, err := b.Select(ctx, workflow.Choice{Distribution: d.Distribution, Default: d.Rules.DefaultVersion})
	d.reportResult("Terraform", fmt.Sprint(binary.Tool.Distribution, " ", binary.Tool.Version), err,
		"Put it on the PATH, check --default-tf-distribution, or name a --default-tf-version that this machine can download.")
	if policies := d.Rules.Repos.Policies(); d.Rules.Policies {
		_, err := b.Conftest(ctx, policies.ConftestVersion)
		d.reportResult("conftest", "it can be run", err, "Put it on the PATH, or name a conftest_version in repos.yaml. Only custom policy checks can do without.")
		for _, set := range policies.Sets {
			if filepath.IsAbs(set.Path) {
				_, err := os.Stat(set.Path)
				d.reportResult("policy set "+set.Name, set.Path+" is there", err, "Put the policies at that path on every node.")
			}
		}
	}
}

func (d *doctor) port(flag string, port int, networks ...string) {
	addr := net.JoinHostPort(d.ListenAddr, strconv.Itoa(port))
	var err error
	for _, network := range networks {
		var bound interface{ Close() error }
		var failure error
		if network == "udp" {
			bound, failure = net.ListenPacket(network, addr)
		} else {
			bound, failure = net.Listen(network, addr)
		}
		if err = errors.Join(err, failure); failure == nil {
			_ = bound.Close()
		}
	}
	if err != nil && d.running() {
		d.report("--"+flag, "it is in use, and so is the data directory: this node is running", "")
		return
	}
	d.reportResult("--"+flag, addr+" is free", err, "Stop what uses the port, choose another, or check --listen-addr.")
}

func (d *doctor) running() bool {
	path := filepath.Join(d.DataDir, "lock")
	if _, err := os.Stat(path); err != nil {
		return false
	}
	lock, err := disk.TryLock(path)
	if err == nil {
		_ = lock.Close()
	}
	return errors.Is(err, disk.ErrLocked)
}

// peers checks the --join addresses. A refused connection is taken to mean that the peer
// has not been started yet.
func (d *doctor) peers(ctx context.Context) {
	for _, peer := range d.Join {
		switch err := transport.Probe(ctx, d.Keys, peer); {
		case err == nil:
			d.report("peer "+peer, "it answers, and has the same key", "")
		case errors.Is(err, syscall.ECONNREFUSED):
			d.report("peer "+peer, "it can be reached, and no node listens there yet", "")
		case errors.Is(err, transport.ErrWrongKey):
			d.report("peer "+peer, err.Error(), "Give every node the same --cluster-key.")
		default:
			d.report("peer "+peer, err.Error(), "Check the name, that this is the peer port and not the HTTP port, and that firewalls pass it for TCP and UDP.")
		}
	}
}

// UnmatchableRules returns the rules of the allowlist that no repository of the
// configured forges can match.
func (c Config) UnmatchableRules() []string { return c.Filter.Allowlist.Unmatchable(c.forgeHosts()) }

func (c Config) forgeHosts() (hosts []string) {
	for _, f := range c.Forges {
		hosts = append(hosts, f.Host())
	}
	return hosts
}

func (d *doctor) allowlist() {
	hosts, rules := d.forgeHosts(), d.UnmatchableRules()
	for _, rule := range rules {
		d.report("--repo-allowlist", fmt.Sprintf("the rule %q matches no repository on %s", rule, strings.Join(hosts, " or ")),
			fmt.Sprintf("Write it as HOST/OWNER/NAME, such as %s/ops/infra or %[1]s/ops/*.", hosts[0]))
	}
	if len(rules) == 0 {
		d.report("--repo-allowlist", "each rule can match a repository on "+strings.Join(hosts, " or "), "")
	}
}

func (d *doctor) forge(ctx context.Context, f forge.Forge, all []fsm.Repo) {
	repos := slices.DeleteFunc(slices.Clone(all), func(repo fsm.Repo) bool { return repo.Host != f.Host() })
	// The forge read its clock at some moment between these two.
	before := d.Now()
	findings := f.Examine(ctx, repos)
	after, clock := d.Now(), time.Time{}
	for _, finding := range findings {
		if clock.IsZero() {
			clock = finding.Now
		}
		d.report(f.Host()+": "+finding.Check, finding.Seen, finding.Remedy)
	}
	if clock.IsZero() {
		return
	}
	var err error
	if skew := max(before.Sub(clock), clock.Sub(after)); skew > maxSkew {
		err = fmt.Errorf("it is %s off this machine's", skew.Round(time.Second))
	}
	d.reportResult(f.Host()+": clock", fmt.Sprintf("it is within %s of this machine's", maxSkew), err, "Keep both clocks right with NTP.")
}
