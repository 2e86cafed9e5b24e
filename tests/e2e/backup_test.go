package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// clusterKey is the one that the harness gave the nodes.
func (r *rig) clusterKey() (key string) {
	for _, entry := range r.Nodes[0].Env {
		if value, ok := strings.CutPrefix(entry, "ATOLL_CLUSTER_KEY="); ok {
			key = value
		}
	}
	return key
}

// cliFails runs the atoll command, which must fail and say a text.
func (r *rig) cliFails(t *testing.T, text string, args ...string) {
	t.Helper()
	out, err := r.Command(args...).CombinedOutput()
	if err == nil {
		t.Fatalf("atoll %v succeeded:\n%s", args, out)
	}
	contains(t, string(out), text)
}

func (r *rig) doubtful(t *testing.T) (dirs []string) {
	t.Helper()
	for _, ws := range r.Workspaces(t) {
		if ws.Doubtful {
			dirs = append(dirs, ws.Dir)
		}
	}
	return dirs
}

func (r *rig) newToken(t *testing.T, name string) string {
	t.Helper()
	return strings.TrimSpace(r.cli(t, "tokens", "create", "--role", "admin", name))
}

// clearRecoveryLock checks that the apply lock refuses the pull request's apply, and clears it.
func (r *rig) clearRecoveryLock(t *testing.T, pull *harness.Pull) {
	t.Helper()
	pull.Ask(t, "atoll apply", "global apply lock", "restored or recovered")
	r.cli(t, "apply-lock", "clear")
}

func resolveAndApply(t *testing.T, pull *harness.Pull) {
	t.Helper()
	pull.Ask(t, "atoll apply", "Nothing was applied", "The plan may already have been applied", "atoll resolve")
	pull.Ask(t, "atoll resolve", "counts as never applied")
	pull.Ask(t, "atoll apply", "| applied |")
}

func TestRestoreRepeatsNoApply(t *testing.T) {
	r := start(t, 3, "--identity-issuer", "https://atoll.test")
	applied, waiting := r.planned(t, "applied", "db"), r.planned(t, "waiting", "net")
	leaked, kept := r.newToken(t, "leaked"), r.newToken(t, "kept")
	r.AwaitIdle(t)
	signingKeys := r.cli(t, "identity", "show", "--json")
	contains(t, signingKeys, `"signing"`)
	file, key, first := filepath.Join(t.TempDir(), "atoll.backup"), r.clusterKey(), r.Nodes[0]
	contains(t, r.cli(t, "backup", file), "Backup of cluster")
	contains(t, r.cli(t, "restore", "--check", file), "The file is intact")
	contains(t, r.cli(t, "restore", "--check", "--cluster-key", key, file), "can be restored")
	piped, err := r.Command("backup", "-").Output()
	must(t, err)
	must(t, os.WriteFile(file+".piped", piped, 0o600))
	contains(t, r.cli(t, "restore", "--check", "--cluster-key", key, file+".piped"), "can be restored")
	applied.Ask(t, "atoll apply", "| applied |")
	r.cli(t, "tokens", "revoke", "--yes", "leaked")
	lease, err := first.API.AcquireLease(t.Context(), "deploy", wire.AcquireLease{Holder: "before", TTLSeconds: 60})
	must(t, err)

	r.cliFails(t, "is not empty", "restore", "--data-dir", first.Dir, "--cluster-key", key, file)
	for _, n := range r.Nodes {
		n.Wipe(t)
	}
	r.cliFails(t, "no backup was made", "backup", file)
	whole, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(file+".cut", whole[:len(whole)-500], 0o600))
	r.cliFails(t, "cut short", "restore", "--data-dir", first.Dir, "--cluster-key", key, file+".cut")
	left, err := os.ReadDir(first.Dir)
	must(t, err)
	equal(t, "files left by a refused restore", len(left), 0)
	contains(t, r.cli(t, "restore", "--data-dir", first.Dir, "--cluster-key", key, file), "may already have been applied: 2", "until 3 vote",
		"Applies are locked", "Tokens are suspended (2)")
	harness.Start(t, r.Nodes...)

	// Catch-up finds the apply comment again. If that is under two seconds older than the
	// restore, it may pass for a new one, and the apply lock refuses it.
	applied.Answer(t, 3, "recovered")
	r.cliFails(t, "suspended", "tokens", "confirm", "--api-secret", leaked, "leaked")
	r.cliFails(t, "suspended", "locks", "list", "--api-secret", kept)
	r.cliFails(t, "there is no token", "tokens", "confirm", "other")
	r.cli(t, "tokens", "confirm", "kept")
	contains(t, r.cli(t, "tokens", "list", "--api-secret", kept), "active", "suspended")
	r.cliFails(t, "suspended", "locks", "list", "--api-secret", leaked)
	r.clearRecoveryLock(t, waiting)
	applied.Ask(t, "atoll apply", "Nothing was applied", "The plan may already have been applied")
	equal(t, "doubtful plans", r.doubtful(t), []string{"db", "net"})
	resolveAndApply(t, waiting)
	equal(t, "journal", r.journal.Lines(), []string{"begin db 1", "end db 1", "begin net 1", "end net 1"})
	equal(t, "the signing keys", r.cli(t, "identity", "show", "--json"), signingKeys)
	later, err := first.API.AcquireLease(t.Context(), "deploy", wire.AcquireLease{Holder: "after", TTLSeconds: 60})
	must(t, err)
	if later.Token < lease.Token+1_000_000 {
		t.Errorf("token %d follows the lost cluster's %d", later.Token, lease.Token)
	}
	r.awaitThreeVoters(t, r.Nodes[0])
}

func TestRecoverRepeatsNoApply(t *testing.T) {
	long(t)
	r := start(t, 3)
	applied, running, waiting := r.planned(t, "applied", "db"), r.planned(t, "running", "dns"), r.planned(t, "waiting", "net")
	release := r.journal.Hold(t, "dns")
	running.Comment(t, "atoll apply")
	r.journal.Await(t, "begin dns 1")
	survivor := r.runner(t, "apply")
	r.cli(t, "backup", "--addr", survivor.URL, filepath.Join(t.TempDir(), "atoll.backup")) // so it has every plan
	recovery := []string{"recover", "--data-dir", survivor.Dir, "--cluster-key", r.clusterKey()}
	r.cliFails(t, "stop it first", recovery...)

	// The survivor misses an apply, and its own goes on.
	survivor.Kill()
	applied.Ask(t, "atoll apply", "| applied |")
	others := r.Others(survivor)
	others[0].Wipe(t)
	others[1].PowerOff()
	r.cliFails(t, "not confirmed", recovery...)
	contains(t, r.cli(t, append(recovery, "--yes")...), "may already have been applied: 2", "may still be running: 1")
	harness.Start(t, survivor, others[0])
	others[1].Launch(t)
	harness.Eventually(t, "the old member to be told why it stays out", func() bool {
		_, body := others[1].Get("/readyz")
		return strings.Contains(body, "belongs to another cluster")
	})
	others[1].Wipe(t)
	others[1].Launch(t)

	applied.Answer(t, 3, "recovered")
	running.Answer(t, 2, "was interrupted", "Atoll was recovered")
	release()
	running.Answer(t, 3, "true outcome", "applied")
	r.clearRecoveryLock(t, waiting)
	resolveAndApply(t, waiting)
	equal(t, "journal", r.journal.Lines(), []string{"begin dns 1", "begin db 1", "end db 1", "end dns 1", "begin net 1", "end net 1"})
	r.awaitThreeVoters(t, r.Nodes[0])
}

func TestClusterKeyIsRotatedByRollingRestart(t *testing.T) {
	long(t)
	r := start(t, 3, "--identity-issuer", "https://atoll.test") // so the apply also needs the signing key
	pull := r.planned(t, "feature", "db")
	old, next := r.clusterKey(), strings.TrimSpace(r.cli(t, "keygen"))
	roll := func(keys ...string) {
		for _, n := range r.Nodes {
			n.Stop(t)
			n.Env = append(n.Env, "ATOLL_CLUSTER_KEY="+strings.Join(keys, ","))
			harness.Start(t, n)
			// Ready proves TLS. A follower's word on who is alive is gossip's.
			for _, each := range r.Nodes {
				harness.Eventually(t, each.Name+" to see every node", func() bool {
					status, _ := each.Status()
					return len(status.Nodes) == 3 && !slices.ContainsFunc(status.Nodes, func(n wire.Node) bool { return !n.Alive })
				})
			}
		}
	}
	contains(t, r.cli(t, "keys"), "No key can be dropped")
	keys, err := r.Nodes[0].API.Keys(t.Context())
	must(t, err)
	roll(old, next)
	roll(next, old)
	harness.Eventually(t, "the old key to be unused", func() bool {
		return strings.Contains(r.cli(t, "keys"), "safe to drop from --cluster-key: "+keys.Nodes[0].Keys[0].ID)
	})
	roll(next)
	pull.Ask(t, "atoll apply", "| applied |")
	for _, n := range r.Nodes {
		if log := n.Log(); strings.Contains(log, "could decrypt") || strings.Contains(log, "another cluster key") {
			t.Errorf("%s met a key that it lacks:\n%s", n.Name, log)
		}
	}
}
