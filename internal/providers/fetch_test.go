package providers

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/tests/harness"
)

// contained runs an init that can only read the cache, beside its Fetcher. It returns Atoll's messages.
func (m *module) contained(operatorsEnv []string) (string, error) {
	f := Fetcher{Cache: m.Cache, Private: m.TempDir(), Env: operatorsEnv, Programs: map[string]string{m.program: harness.Tool(m.T, m.program)}}
	if err := errors.Join(os.MkdirAll(m.Packages(), 0o700), os.MkdirAll(m.run.Scratch, 0o700)); err != nil {
		return "", err
	}
	box := sandbox.NewBox(sandbox.Policy{"/": sandbox.Read}.With(sandbox.None, m.Dir).With(sandbox.Read, m.Packages()).
		With(sandbox.Write, "/dev/null", m.dir, m.run.Scratch))
	defer box.Close()
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, cancel := context.WithCancel(m.Context())
	defer cancel()
	var said strings.Builder
	m.env = append(m.env, "TMPDIR="+m.dir)
	err := box.Do(func() error {
		listener, err := Listen(m.run.Scratch)
		if err != nil {
			return err
		}
		serving.Go(func() { f.Serve(ctx, listener) })
		return m.initialize(ctx, func(line string) { said.WriteString(line + "\n") })
	})
	return said.String(), err
}

func withSandbox(t *testing.T, test func(*node)) {
	if err := sandbox.Unavailable(); err != nil {
		t.Skip(err)
	}
	withBoth(t, test)
}

func TestContainedInitsShareOneDownload(t *testing.T) {
	withSandbox(t, func(n *node) {
		zh, results := n.registry.ZipHash(n, "local"), make(chan error)
		for range 2 {
			m := n.module("local").locked(zh)
			go func() { _, err := m.contained(m.env); results <- err }()
		}
		must(n.T, errors.Join(<-results, <-results))
		m := n.module("local")
		if said, err := m.contained(m.env); said != "" || err != nil {
			n.Errorf("a warm init said %q: %v", said, err)
		}
		n.downloaded(1)
		n.holds("local")
	})
}

// Runs are contained.
func TestWhatOnlyTheRunCanGetStaysOutOfTheCache(t *testing.T) {
	withSandbox(t, func(n *node) {
		m, empty := n.module("local"), filepath.Join(n.TempDir(), "empty.tfrc")
		must(n.T, os.WriteFile(empty, []byte("provider_installation {\n  filesystem_mirror { path = \""+n.TempDir()+"\" }\n}\n"), 0o600))
		said, err := m.contained([]string{"TF_CLI_CONFIG_FILE=" + empty})
		if err != nil || strings.Count(said, "cannot get") != 1 {
			n.Errorf("the init said %q: %v", said, err)
		}
		n.downloaded(1)
		n.holds()
	})
}

func TestProviderThatTheGuessMissesIsCachedForLaterRuns(t *testing.T) {
	withSandbox(t, func(n *node) {
		remote := n.module("local").dir // an absolute path counts as a remote source
		for range 2 {
			m := n.module("local")
			m.write("main.tf", "module \"it\" { source = \""+remote+"\" }\n")
			_, err := m.contained(m.env)
			must(n.T, err)
			n.downloaded(2)
		}
		n.holds("local")
	})
}

func TestNeedCannotAddToTheFetchersModule(t *testing.T) {
	for _, n := range []need{
		{Source: `a/b" }`}, {Source: "../../a/b"}, {Source: "a/b", Version: `${file("x")}`}, {Source: "a/b", Hashes: []string{`"]`}},
	} {
		if err := (Fetcher{}).fetch(t.Context(), "tofu", n, nil); err == nil || !strings.Contains(err.Error(), "not valid") {
			t.Errorf("%+v: %v", n, err)
		}
	}
}
