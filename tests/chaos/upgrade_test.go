package chaos

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

// upgrade is a cluster on its way from the released build to this one.
type upgrade struct {
	*world
	// side is the journal of the pull requests that the test follows itself.
	side *harness.Journal
	// applying is the node whose apply runs from before the first restart until after the raise.
	applying *harness.Node
}

// Three nodes are upgraded one at a time, under the load and the checkers of the fault suite.
func TestUpgradesLoseNothing(t *testing.T) {
	for name, leaderFirst := range map[string]bool{"leader last": false, "leader first": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 3, released, false, "--node-timeout", "30s", "--snapshot-threshold", "64")
			u := &upgrade{world: w, side: harness.NewJournal(t, filepath.Join(w.Dir, "side"))}
			kept, held := u.plan("kept"), u.plan("held")
			release := u.side.Hold(t, "held")
			held.Comment(t, "atoll apply")
			u.side.Await(t, "begin held 1")
			u.applying = u.lastRunOf(held)

			ctx, cancel := context.WithCancel(t.Context())
			load := w.startLoad(ctx)
			defer load.Wait()
			defer cancel()
			u.awaitProgress()

			order := append(w.Others(w.Leader(t)), w.Leader(t))
			if leaderFirst {
				slices.Reverse(order)
			}
			u.switchTo(binary, order[0])
			if leaderFirst { // so that a new leader has two old followers, as well as the reverse
				u.makeLeader(order[0])
			}
			u.passPlan("new-to-old", order[0], order[2])
			u.passPlan("old-to-new", order[2], order[0])
			u.switchTo(binary, order[1])
			u.wantHeldBackBy(order[0], order[2])
			u.switchTo(released, order[0])
			u.wantHeldBackBy(order[1], order[0], order[2])
			u.switchTo(binary, order[0])
			u.killLeaderAtTheRaise(order[2], leaderFirst)

			release()
			held.Answer(t, 2, "| applied, changes unknown |") // the released build executed it, and read no plan
			kept.Ask(t, "atoll apply", "| applied |")
			u.awaitProgress()
			cancel()
			load.Wait()
			want := []string{"held", "kept", "new-to-old", "old-to-new"}
			for _, word := range []string{"begin", "end"} {
				var got []string
				for _, line := range u.side.Lines() {
					if first, project, _ := journalFields(line); first == word {
						got = append(got, project)
					}
				}
				if slices.Sort(got); !slices.Equal(got, want) {
					t.Errorf("the journal says %q of %q, want %q", word, got, want)
				}
			}
			w.judge()
		})
	}
}

func (u *upgrade) plan(project string) *harness.Pull {
	pull := u.repo.OpenPull(u.t, project, u.side.Project(project, "1"))
	pull.Answer(u.t, 1, "| planned |")
	return pull
}

// lastRunOf returns the node of a pull request's latest run.
func (u *upgrade) lastRunOf(pull *harness.Pull) *harness.Node {
	runs := slices.DeleteFunc(u.Runs(u.t), func(r wire.Run) bool { return r.Pull != pull.Number })
	return u.Node(u.t, runs[len(runs)-1].Node)
}

// awaitProgress waits until the load has begun another apply.
func (u *upgrade) awaitProgress() {
	begun := func() int { return strings.Count(strings.Join(u.journal.Lines(), "\n"), "begin ") }
	before := begun()
	harness.Eventually(u.t, "work to go on", func() bool { return begun() > before })
}

// stop stops a node. SIGTERM would wait for the apply that is held, so that
// node's server is killed instead, and its next server adopts the apply.
func (u *upgrade) stop(n *harness.Node) {
	if n == u.applying {
		n.Kill()
	} else {
		n.Stop(u.t)
	}
}

func (u *upgrade) switchTo(build string, n *harness.Node) {
	u.faults["restart with another build"]++
	u.stop(n)
	n.Binary = build
	u.heal()
	u.awaitProgress()
}

func (u *upgrade) do(call func(*client.Client, context.Context) error) {
	harness.Ask(u.t, u.Cluster, func(api *client.Client, ctx context.Context) (bool, error) { return true, call(api, ctx) })
}

func (u *upgrade) makeLeader(n *harness.Node) {
	u.do(func(api *client.Client, ctx context.Context) error { return api.TransferLeader(ctx, n.Name) })
}

// passPlan plans on one node and applies on another, which reads the first one's spec and bundle.
func (u *upgrade) passPlan(project string, planner, applier *harness.Node) {
	var pull *harness.Pull
	onlyOn := func(only *harness.Node, work func()) {
		for _, n := range u.Others(only) {
			u.do(func(api *client.Client, ctx context.Context) error { return api.Cordon(ctx, n.Name, wire.Cordon{}) })
			defer u.do(func(api *client.Client, ctx context.Context) error { return api.Uncordon(ctx, n.Name) })
		}
		if work(); u.lastRunOf(pull) != only {
			u.t.Fatalf("%s did not run on %s", project, only.Name)
		}
	}
	onlyOn(planner, func() { pull = u.plan(project) })
	onlyOn(applier, func() { pull.Ask(u.t, "atoll apply", "| applied |") })
}

// wantHeldBackBy checks what an upgraded node says of those that are not.
func (u *upgrade) wantHeldBackBy(upgraded *harness.Node, old ...*harness.Node) {
	var reasons []string
	for _, name := range slices.Sorted(slices.Values(names(old))) {
		reasons = append(reasons, name+" offers only format 1")
	}
	want := "the upgrade to format 2 is held back: " + strings.Join(reasons, ", ")
	harness.Eventually(u.t, "the status to say: "+want, func() bool {
		status, err := upgraded.Status()
		if err == nil && status.Format != 1 {
			u.t.Fatalf("the cluster is at format %d, with %v not upgraded", status.Format, names(old))
		}
		return slices.Contains(status.Warnings, want)
	})
}

// killLeaderAtTheRaise upgrades the last node. It kills the leader as soon as
// that has appended the raise, or else as soon as it has applied it.
func (u *upgrade) killLeaderAtTheRaise(last *harness.Node, onceApplied bool) {
	u.faults["kill at the raise"]++
	u.stop(last)
	leader := u.Leader(u.t)
	log, err := os.Open(leader.LogPath)
	must(u.t, err)
	defer log.Close()
	sign := map[bool]string{false: "raising the cluster's format", true: "the cluster's format has risen"}[onceApplied]
	last.Binary = binary
	last.Launch(u.t)
	// The harness's own waits look too seldom to hit the moment.
	var seen string
	buf := make([]byte, 1<<16)
	for deadline := time.Now().Add(harness.Patience); !strings.Contains(seen, sign); {
		n, _ := log.Read(buf)
		if seen = seen[max(0, len(seen)-len(sign)):] + string(buf[:n]); n == 0 {
			pause(u.t.Context(), 200*time.Microsecond)
		}
		if time.Now().After(deadline) {
			u.t.Fatalf("%s never logged %q", leader.Name, sign)
		}
	}
	leader.Kill()
	u.heal()
	for _, n := range u.Nodes {
		harness.Eventually(u.t, n.Name+" to reach the new format", func() bool {
			status, _ := n.Status()
			return status.Format == int(fsm.MaxFormat)
		})
	}
}
