package providers

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

func TestColdInitsShareOneDownload(t *testing.T) {
	withBoth(t, func(n *node) {
		release, zh := n.registry.Hold(n), n.registry.ZipHash(n, "local")
		results, waiting := make(chan error, 3), make(chan string, 3)
		start := func(m *module) {
			go func() { results <- m.initialize(n.Context(), func(text string) { waiting <- text }) }()
		}
		start(n.module("local").locked(zh))
		harness.Eventually(n, "the download", func() bool { return n.registry.Downloads("local") == 1 })
		start(n.module("local").locked(zh))
		start(n.module("local"))
		harness.Eventually(n, "the others to wait", func() bool { return len(waiting) == 2 })

		ctx, cancel := context.WithCancel(n.Context())
		if err := n.module("local").initialize(ctx, func(string) { cancel() }); !errors.Is(err, context.Canceled) {
			n.Errorf("a stopped wait ended with %v", err)
		}
		release()
		must(n.T, errors.Join(<-results, <-results, <-results))
		n.downloaded(1)
		n.holds("local")
	})
}

func TestWarmInitsWaitForNothing(t *testing.T) {
	n := newNode(t, "terraform")
	n.module("local").succeeds()
	h1 := n.entries()[0].H1
	cold := &installation{Cache: n.Cache, requirements: []requirement{{kind: "local", version: "99.0.0"}}}
	must(t, cold.lockDownloads(t.Context()))
	defer cold.unlockDownloads()
	n.module("local").succeeds("-upgrade")
	n.module("local").locked(h1).succeeds("-lockfile=readonly")
	n.downloaded(1)
}

func TestLockFiles(t *testing.T) {
	withBoth(t, func(n *node) {
		mac := []string{otherPlatform, otherZip, n.registry.ZipHash(n, "local")}
		n.module("local").succeeds() // this shows nothing of the archive's checksum
		n.module("local").locked(mac...).succeeds()
		n.module("local").locked(mac...).succeeds("-upgrade").sh("$TF validate")
		n.module("local").locked(mac...).succeeds().succeeds().sh("$TF validate")
		n.downloaded(2)

		// This one shares a checksum with those, but not the one that matched.
		if err := n.module("local").locked(otherPlatform, otherZip).initQuietly(); err == nil || !strings.Contains(err.Error(), "checksums") {
			n.Errorf("wrong checksums: %v", err)
		}
		n.downloaded(3)

		readonly := n.module("local").locked(mac...)
		before := readonly.sh("cat .terraform.lock.hcl")
		readonly.env = append(readonly.env, "TF_CLI_ARGS_init=-lockfile=readonly")
		if after := readonly.succeeds().sh("cat .terraform.lock.hcl"); after != before {
			n.Errorf("a read-only lock file became:\n%s", after)
		}
		n.holds("local")
	})
}

func TestProvidersOnDiskAreLeftThere(t *testing.T) {
	withBoth(t, func(n *node) {
		n.module("local").succeeds("-plugin-dir", filepath.Join(harness.Root(), ".tools", "providers"))
		m := n.module("local")
		m.env = append(m.env, "TF_CLI_CONFIG_FILE="+harness.TerraformRC(n))
		m.succeeds()
		n.downloaded(0)
		n.holds()
	})
}

func TestEvictionKeepsEntriesOfLiveRuns(t *testing.T) {
	n := newNode(t, "tofu")
	first, second := n.module("local").succeeds(), n.module("archive").succeeds()
	n.Limit = 40 << 20 // room for one
	must(t, n.Trim())
	n.holds("archive", "local")
	first.end()
	n.module("local").succeeds().end()
	second.end()
	must(t, n.Trim())
	n.holds("local")
	n.downloaded(1)
}

func TestDamagedEntriesAreNotUsed(t *testing.T) {
	n := newNode(t, "terraform")
	n.module("local").succeeds().sh("f=$(echo .terraform/providers/*/*/*/*/*/*); chmod u+w $f; echo >$f")
	n.module("local").succeeds()
	n.downloaded(2)
	n.holds("local")
}

// Directories are not locks.
func TestKilledInitBlocksNothing(t *testing.T) {
	if given := os.Getenv("KILLED_RUN"); given != "" { // this is the process that will be killed
		var run Run
		must(t, json.Unmarshal([]byte(given), &run))
		cmd := exec.Command("terraform", "init")
		must(t, run.Init(t.Context(), cmd, func(string) {}, cmd.Run))
		return
	}
	n := newNode(t, "terraform")
	m := n.module("local")
	run, _ := json.Marshal(m.run)
	release, killed := n.registry.Hold(t), m.script(`exec "$SELF" -test.run=`+t.Name())
	self, err := os.Executable()
	must(t, err)
	killed.Env = append(killed.Env, "SELF="+self, "KILLED_RUN="+string(run))
	killed.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, killed.Start())
	func() {
		defer func() { _, _ = syscall.Kill(-killed.Process.Pid, syscall.SIGKILL), killed.Wait() }()
		harness.Eventually(t, "the download", func() bool { return n.registry.Downloads("local") == 1 })
	}()
	release()
	must(t, os.Mkdir(n.path("packages", "half made"), 0o700))
	must(t, n.module("local").initialize(t.Context(), func(string) {}))
	n.holds("local")
}
