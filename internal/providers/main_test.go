package providers

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a cache, a registry and one of the two programs.
type node struct {
	*testing.T
	Cache
	registry *harness.Registry
	program  string
}

func newNode(t *testing.T, program string) *node {
	t.Parallel()
	return &node{T: t, Cache: Cache{Dir: filepath.Join(t.TempDir(), "it's cached"), Limit: 1 << 30}, registry: harness.StartRegistry(t), program: program}
}

func withBoth(t *testing.T, test func(*node)) {
	t.Parallel()
	for _, program := range []string{"terraform", "tofu"} {
		t.Run(program, func(t *testing.T) { test(newNode(t, program)) })
	}
}

func (n *node) downloaded(want int) {
	n.Helper()
	if got := n.registry.Downloads("local"); got != want {
		n.Fatalf("%d downloads, want %d", got, want)
	}
}

func (n *node) holds(kinds ...string) {
	n.Helper()
	var got []string
	for _, e := range n.entries() {
		if got = append(got, e.Place.kind()); !e.intact() {
			n.Errorf("%s is damaged", e.Place)
		}
	}
	if !slices.Equal(got, kinds) {
		n.Fatalf("the cache holds %q, want %q", got, kinds)
	}
}

// module is a root module, and the run that works in it.
type module struct {
	*node
	run Run
	dir string
	env []string
}

func (n *node) module(provider string) *module {
	m := &module{node: n, run: Run{n.Cache, filepath.Join(n.TempDir(), "it's *")}, dir: n.TempDir()}
	m.env = append([]string{"HOME=" + n.TempDir(), "CHECKPOINT_DISABLE=1"}, n.registry.Env...)
	m.write("main.tf", fmt.Sprintf("provider %q {}\n", provider))
	return m
}

func (m *module) write(name, text string) {
	must(m.T, os.WriteFile(filepath.Join(m.dir, name), []byte(text), 0o755))
}

const otherPlatform = "h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="

var otherZip = "zh:" + strings.Repeat("0", 64)

func (m *module) locked(hashes ...string) *module {
	host := map[string]string{"terraform": "registry.terraform.io", "tofu": "registry.opentofu.org"}[m.program]
	m.write(".terraform.lock.hcl", fmt.Sprintf("provider \"%s/hashicorp/local\" {\n  version = %q\n  hashes = [\"%s\"]\n}\n",
		host, m.registry.Version("local"), strings.Join(hashes, `", "`)))
	return m
}

// initialize is what the built-in step does.
func (m *module) initialize(ctx context.Context, logLine func(string), args ...string) error {
	var output bytes.Buffer
	cmd := exec.Command(harness.Tool(m.T, m.program), append([]string{"init", "-no-color"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = m.dir, m.env, &output, &output
	if err := m.run.Init(ctx, cmd, logLine, cmd.Run); err != nil {
		return fmt.Errorf("%w: %s", err, &output)
	}
	return nil
}

// initQuietly runs an init that is expected neither to wait nor to print a
// warning.
func (m *module) initQuietly(args ...string) error {
	return m.initialize(m.Context(), func(text string) { m.Error(text) }, args...)
}

func (m *module) succeeds(args ...string) *module {
	m.Helper()
	must(m.T, m.initQuietly(args...))
	return m
}

// script is what a run step does. $TF is the program's name.
func (m *module) script(line string) *exec.Cmd {
	path := filepath.Dir(harness.Tool(m.T, m.program)) + ":/usr/bin:/bin"
	cmd := exec.Command("/bin/sh", "-ec", line)
	cmd.Dir, cmd.Env = m.dir, append(slices.Clip(m.env), "PATH="+path, "TF="+m.program)
	return cmd
}

func (m *module) sh(line string) string {
	m.Helper()
	output, err := m.script(line).CombinedOutput()
	if err != nil {
		m.Fatalf("%s: %v\n%s", line, err, output)
	}
	return string(output)
}

func (m *module) end() { must(m.T, os.RemoveAll(m.run.Scratch)) }
