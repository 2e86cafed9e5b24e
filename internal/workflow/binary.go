package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"

	"github.com/hashicorp/go-version"

	"github.com/atoll/atoll/fsm"
)

var (
	// ErrNoBinary means that nothing named a version, and nothing is on PATH.
	ErrNoBinary = errors.New("not on the PATH of this node")
	// ErrUnreachable means that a download failed in a way that is worth
	// retrying.
	ErrUnreachable = errors.New("the download server cannot be reached")
)

// Binary is a terraform or tofu executable.
type Binary struct {
	Path string   `json:"path"`
	Tool fsm.Tool `json:"tool"`
}

var programs = map[fsm.Distribution]string{fsm.Terraform: "terraform", fsm.OpenTofu: "tofu"}

// ParseDistribution reads a distribution's name, or that of its program.
func ParseDistribution(name string) (fsm.Distribution, error) {
	for d, program := range programs {
		if name == string(d) || name == program {
			return d, nil
		}
	}
	return "", fmt.Errorf("%q is neither %s nor %s", name, fsm.Terraform, fsm.OpenTofu)
}

// Binaries provides a node's terraform, tofu and conftest. It is safe for
// concurrent use.
type Binaries struct {
	// Env is the environment in which programs are asked for their version.
	Env []string
	// Dir holds downloads, under names such as tofu1.9.2. Steps have it on their PATH.
	Dir      string
	Download bool
	// DownloadURL is a mirror of Terraform and OpenTofu, and ConftestURL one of
	// conftest. Empty means the official site.
	DownloadURL, ConftestURL string
	Log                      *slog.Logger

	// publicKey is the key with which tests sign their releases.
	publicKey string

	probes probes
	lists  lists
}

// Choice holds the inputs that decide a plan's version, in order of precedence.
type Choice struct {
	Distribution fsm.Distribution
	// Version is the project's terraform_version.
	Version string
	// Dir is the project's absolute directory, which may have a required_version.
	Dir string
	// Checkout holds Dir. No link that leads out of it is followed. It defaults to Dir.
	Checkout string
	// Default is --default-tf-version.
	Default string
}

// Select returns the binary for a plan.
func (b *Binaries) Select(ctx context.Context, c Choice) (Binary, error) {
	want := fsm.Tool{Distribution: c.Distribution, Version: c.Version}
	if want.Version != "" {
		return b.Find(ctx, want)
	}
	required, exact := requiredVersion(cmp.Or(c.Checkout, c.Dir), c.Dir, c.Distribution)
	want.Version = cmp.Or(exact, c.Default)
	if required == nil || exact != "" {
		return b.Find(ctx, want)
	}

	// The default comes first, so that a project does not move to each new release on its day.
	if newestOf([]string{c.Default}, required) != "" {
		found, err := b.Find(ctx, want)
		if err == nil || ctx.Err() != nil || errors.Is(err, ErrUnreachable) {
			return found, err
		}
		b.log().Debug("cannot get the default release", "version", c.Default, "error", err)
	}
	fallback := b.installedVersion(ctx, want, required)
	if b.downloads() {
		found, err := b.newest(ctx, c.Distribution, required, fallback != "")
		switch {
		case err == nil:
			return found, nil
		case ctx.Err() != nil, fallback == "" && !errors.Is(err, errNoRelease):
			return Binary{}, err
		}
		b.log().Debug("cannot get the newest release that is allowed", "required", required.String(), "error", err)
	}
	want.Version = cmp.Or(fallback, want.Version)
	return b.Find(ctx, want)
}

// newest provides the newest release that is allowed.
func (b *Binaries) newest(ctx context.Context, d fsm.Distribution, required version.Constraints, haveFallback bool) (Binary, error) {
	releases, err := b.lists.get(ctx, b.product(programs[d]), haveFallback)
	if err != nil {
		return Binary{}, err
	}
	release := newestOf(releases, required)
	if release == "" {
		return Binary{}, errNoRelease
	}
	return b.Find(ctx, fsm.Tool{Distribution: d, Version: release})
}

// installedVersion returns an allowed version that is already on the node, or
// "". It prefers the one that a project without a required_version would get.
func (b *Binaries) installedVersion(ctx context.Context, usual fsm.Tool, required version.Constraints) string {
	program := programs[usual.Distribution]
	_, onPath, _ := b.onPath(ctx, program, program)
	installed := append(b.versioned(program), onPath)
	preferred := newestOf([]string{cmp.Or(usual.Version, onPath)}, required)
	if preferred != "" && slices.Contains(installed, preferred) {
		return preferred
	}
	return newestOf(installed, required)
}

func newestOf(versions []string, required version.Constraints) string {
	var newest *version.Version
	for _, text := range versions {
		if v, err := version.NewVersion(text); err == nil && required.Check(v) && (newest == nil || v.GreaterThan(newest)) {
			newest = v
		}
	}
	if newest == nil {
		return ""
	}
	return newest.String()
}

// Find returns the binary of one release. It downloads the release if it is not
// installed and downloads are on. An empty version means the one on PATH.
func (b *Binaries) Find(ctx context.Context, want fsm.Tool) (Binary, error) {
	program, known := programs[want.Distribution]
	if !known {
		return Binary{}, fmt.Errorf("no distribution is called %q", want.Distribution)
	}
	path, release, err := b.provide(ctx, program, want.Version)
	if errors.Is(err, ErrNoBinary) {
		hint := ""
		for d, other := range programs {
			if _, err := exec.LookPath(other); err == nil {
				hint = fmt.Sprintf(", or use %s with --default-tf-distribution=%s", other, d)
			}
		}
		err = fmt.Errorf("%w: install it, or name a version with --default-tf-version%s", err, hint)
	}
	if err != nil {
		return Binary{}, err
	}
	return Binary{path, fsm.Tool{Distribution: want.Distribution, Version: release}}, nil
}

// Conftest returns the path of a release of conftest. An empty version means
// $DEFAULT_CONFTEST_VERSION, or else the one on PATH.
func (b *Binaries) Conftest(ctx context.Context, version string) (string, error) {
	if version = cmp.Or(version, environment(b.Env).get("DEFAULT_CONFTEST_VERSION")); version != "" {
		path, _, err := b.provide(ctx, conftest, version)
		return path, err
	}
	path, err := exec.LookPath(conftest)
	if err != nil {
		return "", fmt.Errorf("conftest is %w: install it, or name a conftest_version", ErrNoBinary)
	}
	return path, nil
}

// provide returns a program's path and its full version. It also makes sure
// that steps can run it under a versioned name such as tofu1.9.2.
func (b *Binaries) provide(ctx context.Context, program, wanted string) (path, release string, err error) {
	if wanted != "" {
		// Normalizing the version also makes it safe in a file name and a URL.
		v, err := version.NewVersion(wanted)
		if err != nil {
			return "", "", fmt.Errorf("%q is not a version of %s", wanted, program)
		}
		wanted = v.String()
	}
	path, release, err = b.onPath(ctx, program, program)
	switch {
	case err == nil && (wanted == "" || wanted == release):
		return path, release, b.alias(ctx, program+release, path)
	case wanted == "":
		return "", "", err
	}
	name := program + wanted
	if path, named, err := b.onPath(ctx, program, name); err == nil && named == wanted {
		return path, wanted, nil
	}
	switch {
	case b.hasInstalled(name):
		return b.file(name), wanted, nil
	case b.downloads():
		return b.file(name), wanted, b.download(ctx, b.product(program), wanted)
	}
	state := "is not on the PATH of this node"
	if err == nil {
		state = "on this node is " + cmp.Or(release, "of no known version")
	}
	return "", "", fmt.Errorf("version %s is needed, %s %s, and downloads are off: install it as %s", wanted, program, state, name)
}

func (b *Binaries) downloads() bool { return b.Download && b.Dir != "" }

func (b *Binaries) log() *slog.Logger {
	if b.Log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return b.Log
}
