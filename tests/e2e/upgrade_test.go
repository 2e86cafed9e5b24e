package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

var released = sync.OnceValue(func() string { return harness.BuildReleased(&scope) })

func (r *rig) awaitNewestFormat(t *testing.T) {
	t.Helper()
	for _, n := range r.Up() {
		harness.Eventually(t, n.Name+" to be at the newest format", func() bool {
			status, _ := n.Status()
			return status.Format == int(fsm.MaxFormat)
		})
	}
}

// rollOut runs `atoll rollout`, whose command gives each node another build.
func (r *rig) rollOut(t *testing.T, change func(*harness.Node)) (output string) {
	t.Helper()
	rollout := r.background(t, "rollout", "--exec", r.expand(restartCommand))
	harness.Eventually(t, "the rollout to end", func() bool {
		r.serveRestarts(t, func(n *harness.Node) {
			n.Stop(t)
			change(n)
			n.Launch(t)
		})
		return !rollout.Running()
	})
	must(t, rollout.Wait(t))
	return rollout.Tail()
}

// This follows docs/upgrading.md: a first rollout with the format held, a way back, and a second that lets it rise.
func TestRolloutUpgradesTheRelease(t *testing.T) {
	long(t)
	r := withGroups(t, 3, "groups: [{name: default, settle: 0s, after: [{run: 'while [ -e JOURNAL/unhealthy ]; do sleep 0.05; done'}]}]")
	for _, n := range r.Nodes {
		n.Binary = released()
	}
	harness.Start(t, r.Nodes...)
	pull := r.planned(t, "feature", "db")

	contains(t, r.rollOut(t, func(n *harness.Node) { n.Binary, n.Env = binary(), append(n.Env, "ATOLL_MAX_FORMAT=1") }), "the cluster is at format 1")
	contains(t, r.rollOut(t, func(n *harness.Node) { n.Binary = released() }), "is complete: 3 of 3")

	// Until the last node has passed its check, it can still go back.
	rollout, restarted := r.background(t, "rollout", "--exec", r.expand(restartCommand)), 0
	var last *harness.Node
	harness.Eventually(t, "every node to be restarted", func() bool {
		r.serveRestarts(t, func(n *harness.Node) {
			if last, restarted = n, restarted+1; restarted == len(r.Nodes) {
				must(t, os.WriteFile(r.journal.Path("unhealthy"), nil, 0o644))
			}
			n.Binary, n.Env = binary(), n.Env[:len(n.Env)-1]
			bounce(t, n)
		})
		return restarted == len(r.Nodes)
	})
	r.awaitSlot(t, last.Name, wire.PhaseAfter, "")
	r.awaitStatus(t, "the upgrade to format 2 is held back: "+last.Name+" is in maintenance")
	must(t, os.Remove(r.journal.Path("unhealthy")))
	must(t, rollout.Wait(t))
	contains(t, rollout.Tail(), "the cluster is at format 2")
	pull.Ask(t, "atoll apply", "| applied |")
}

func TestReleasedBuildIsKeptOutAfterTheRaise(t *testing.T) {
	long(t)
	r := prepare(t, harness.ClusterConfig{Size: 3})
	late := r.Nodes[2]
	late.Env = append(late.Env, "ATOLL_MAX_FORMAT=1")
	harness.Start(t, r.Nodes...)
	r.awaitStatus(t, "held back: node3 offers only format 1")
	late.Stop(t)
	before := filepath.Join(t.TempDir(), "before")
	must(t, os.CopyFS(before, os.DirFS(late.Dir)))
	late.Env = late.Env[:len(late.Env)-1]
	harness.Start(t, late)
	r.awaitNewestFormat(t)
	late.Stop(t)

	// With the directory of the new build.
	out, err := late.Command("--max-format", "1").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "it has format 2, and a format never falls: remove --max-format 1") {
		t.Errorf("--max-format 1 ended with %v: %s", err, out)
	}
	late.Binary = released()
	if out, err = late.Command().CombinedOutput(); err == nil || !strings.Contains(string(out), "newer version of Atoll: upgrade this node") {
		t.Errorf("the released build ended with %v: %s", err, out)
	}

	// As a member that has missed the raise. The leader's log reaches it, and stops it.
	r.cli(t, "cluster", "transfer-leader", "--to", r.Others(r.Leader(t), late)[0].Name) // a new leader finds out anew how far each log goes
	leader := r.Leader(t)
	elections := strings.Count(leader.Log(), "leader changed")
	late.Dir = before
	late.Launch(t)
	if late.Process().Wait(t) == nil {
		t.Error("the released build ended cleanly")
	}
	contains(t, late.Process().Tail(), "has format 2 and this build reads up to 1", "upgrade this node")

	// As a new node.
	late.Dir = t.TempDir()
	late.Launch(t)
	harness.Eventually(t, "the node to say why it is not ready", func() bool {
		status, why := late.Get("/readyz")
		return status != http.StatusOK && strings.Contains(why, "the cluster has format 2, and this node offers only format 1: upgrade it")
	})
	r.awaitStatus(t, "the node at "+late.PeerAddr()+" is kept out")
	contains(t, r.cli(t, "lock", "run", "deploy", "--", "echo", "held"), "held")
	equal(t, "members", len(harness.Ask(t, r.Cluster, (*client.Client).Cluster).Nodes), 3)
	equal(t, "elections", strings.Count(leader.Log(), "leader changed"), elections)

	late.Kill()
	late.Binary = binary()
	harness.Start(t, late)
	r.planned(t, "feature", "db").Ask(t, "atoll apply", "| applied |")
}

func TestReleasedCLIWorksAgainstThisServer(t *testing.T) {
	long(t)
	r := start(t, 3)
	r.awaitNewestFormat(t)
	r.planned(t, "applied", "db").Ask(t, "atoll apply", "| applied |")
	pull := r.planned(t, "planned", "net")
	r.Binary = released()
	subject, backup := fmt.Sprintf("%s#%d", r.repo.FullName(), pull.Number), filepath.Join(t.TempDir(), "backup")
	for _, step := range []struct{ command, want string }{
		{"version", harness.Released},
		{"status", "node3"},
		{"locks list", "net"},
		{"workspaces list", "planned"},
		{"jobs list", "apply"},
		{"runs list", "succeeded"},
		{"runs log " + r.runs(t, "apply")[0].ID, "Apply complete"},
		{"why " + subject, "net"},
		{"apply-lock set --reason freeze", ""},
		{"apply-lock show", "freeze"},
		{"apply-lock clear", ""},
		{"nodes cordon node2", ""},
		{"nodes uncordon node2", ""},
		{"lock run deploy -- echo held", "held"},
		{"tokens create --role read-only dashboard", ""},
		{"audit", "freeze"},
		{"maintenance status", "default"},
		{"backup " + backup, ""},
	} {
		contains(t, r.cli(t, strings.Fields(step.command)...), step.want)
	}
	pull.Ask(t, "atoll apply", "| applied |")
}

func TestReplicasAgreeAfterADifferenceIsPlanted(t *testing.T) {
	r := start(t, 3)
	r.awaitNewestFormat(t)
	pull := r.planned(t, "feature", "db")
	victim := r.Others(r.Leader(t))[0]
	victim.Stop(t)

	// The node executes a command that no other has. Its file is sound in every other way.
	state, err := fsm.Open(filepath.Join(victim.Dir, "raft", "state.db"))
	must(t, err)
	var at fsm.Position
	must(t, state.Read(func(v *fsm.View) { at = v.Position() }))
	command, err := fsm.Command{Key: "planted", Time: time.Now(), Op: fsm.SetApplyLock{Locked: true, User: "nobody"}}.Encode()
	must(t, err)
	_, _, err = state.Apply([]fsm.Entry{{Index: at.Index + 1, Command: command}})
	must(t, err)
	must(t, state.Close())

	harness.Start(t, victim)
	for _, n := range r.Nodes {
		harness.Eventually(t, n.Name+" to tell of the rebuild", func() bool {
			status, _ := n.Status()
			warnings := strings.Join(status.Warnings, "\n")
			return strings.Contains(warnings, "the state of node "+victim.Name+" differed") && strings.Contains(warnings, "has been rebuilt")
		})
		_, metrics := n.Get("/metrics")
		equal(t, "whether "+n.Name+" has the metric at 0", strings.Contains(metrics, "\natoll_state_differed_timestamp_seconds 0\n"), n != victim)
	}
	contains(t, victim.Log(), "this node's state differs from the majority's", "this node's state has been rebuilt")
	lock, err := victim.API.ApplyLock(t.Context())
	must(t, err)
	equal(t, "the planted apply lock", lock.Locked, false)
	r.cli(t, "cluster", "transfer-leader", "--to", victim.Name)
	pull.Ask(t, "atoll apply", "| applied |")
}
