package store

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
)

// plant makes the node execute a command that is not in the log, in place of a
// barrier. Its state then differs from the others', and matches its own digest.
func (n *node) plant() {
	n.t.Helper()
	data, err := fsm.Command{Key: "planted", Time: time.Now(), Op: fsm.Enqueue{Events: []fsm.Event{comment(999)}}}.Encode()
	check(n.t, err)
	for planted := false; !planted; {
		check(n.t, n.Sync(patient(n.t)))
		n.machine.mu.Lock()
		var next raft.Log
		if n.logStore.GetLog(n.machine.applied.Load()+1, &next) == nil && next.Type != raft.LogCommand {
			_, _, err = n.machine.state.Apply([]fsm.Entry{{Index: next.Index, Command: data}})
			planted = true
		}
		n.machine.mu.Unlock()
	}
	check(n.t, err)
}

func (n *node) differences() []Difference {
	stats, err := n.Stats()
	check(n.t, err)
	return stats.Differences
}

func TestReplicasAgreeAfterOneHasDiffered(t *testing.T) {
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			c := startAtMaxFormat(t, 3)
			victim, others := c.roles()
			if role == "follower" {
				victim, others[0] = others[0], victim
			}
			others[0].enqueue(1, 3)
			victim.plant()
			check(t, victim.await(patient(t), victim.raft.Load().Snapshot())) // which now holds the difference

			var writes sync.WaitGroup
			writes.Go(func() { others[0].enqueue(4, 60) })
			others[1].requestCheckpoint()
			writes.Wait()
			for _, n := range c.nodes {
				c.await(n.name+" to know that the difference is mended", func() bool {
					return slices.EqualFunc(n.differences(), []*node{victim}, func(d Difference, n *node) bool { return d.Node == n.ID() && d.Mended })
				})
				n.wantQueue(60)
			}

			// A crash must not bring the difference back.
			stop(victim)
			check(t, os.Remove(victim.path("raft", stateFile)))
			start(victim)
			victim.wantQueue(60)
			if n := strings.Count(c.log.String(), "state has been rebuilt"); n != 1 {
				t.Errorf("%d rebuilds, want 1", n)
			}
		})
	}
}

func TestDivergedNodeServesNothing(t *testing.T) {
	c := startAtMaxFormat(t, 3)
	leader, others := c.roles()
	victim := others[0]
	leader.enqueue(1, 1)
	victim.wantQueue(1)
	var stale strings.Builder
	_, _, err := leader.copyState(&stale)
	check(t, err)

	victim.machine.diverged.Store(true)
	leader.enqueue(2, 3)
	_, proposeErr := victim.Propose(brief(t), fsm.Enqueue{Events: []fsm.Event{comment(4)}})
	for what, err := range map[string]error{"a proposal": proposeErr, "a read": victim.Sync(brief(t))} {
		if !errors.Is(err, errDiverged) || !errors.Is(err, ErrUnavailable) {
			t.Errorf("%s ended with %v", what, err)
		}
	}
	if _, err := victim.machine.Snapshot(); !errors.Is(err, errDiverged) {
		t.Errorf("a snapshot ended with %v", err)
	}

	// The peer's state is older than the entries that this node has passed over.
	last := view(leader, (*fsm.View).Position).Index
	c.await("the entries to be delivered", func() bool {
		victim.machine.mu.Lock()
		defer victim.machine.mu.Unlock()
		return victim.machine.delivered >= last
	})
	check(t, victim.machine.replaceDiverged(strings.NewReader(stale.String()), victim.logStore))
	victim.wantQueue(3)
}

func TestNobodyRebuildsWithoutAMajority(t *testing.T) {
	c := startAtMaxFormat(t, 3)
	leader, others := c.roles()
	stop(others[1])
	others[0].plant()
	leader.requestCheckpoint()
	c.await("the leader to see the difference", func() bool { return len(leader.differences()) == 1 })
	if d := leader.differences()[0]; d.Node != others[0].ID() || d.Outvoted || strings.Contains(c.log.String(), "rebuilds the state") {
		t.Errorf("with one against one, the leader has %+v", d)
	}

	start(others[1]) // which asks for a checkpoint
	c.await("the difference to be mended", func() bool { return leader.differences()[0].Mended })
	others[0].wantQueue(0)
}

func TestMajorityNeedsMoreThanHalfOfAllVoters(t *testing.T) {
	good, other, damaged := digest{Index: 1, Sum: 1}, digest{Index: 1, Sum: 2}, digest{Index: 1, Sum: 1, Damaged: true}
	voters := []fsm.NodeID{"a", "b", "c"}
	for name, c := range map[string]struct {
		all  map[fsm.NodeID]digest
		want []fsm.NodeID
	}{
		"two against one":         {map[fsm.NodeID]digest{"a": other, "b": good, "c": good}, voters[1:]},
		"only one answers":        {map[fsm.NodeID]digest{"a": good}, nil},
		"non-voters do not count": {map[fsm.NodeID]digest{"a": good, "b": other, "x": good, "y": good}, nil},
		"nor do damaged states":   {map[fsm.NodeID]digest{"a": damaged, "b": damaged, "c": good}, nil},
	} {
		if got := majorityOf(c.all, voters); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestOutvotedNodeStaysOutOfServiceAcrossARestart(t *testing.T) {
	c := startAtMaxFormat(t, 3)
	_, others := c.roles()
	victim := others[0]
	victim.plant()
	check(t, os.WriteFile(victim.divergedMarker(), nil, 0o600)) // as a rebuild that is cut short leaves it
	stop(victim)
	start(victim)
	check(t, victim.Read(patient(t), func(v *fsm.View) {
		if v.Succeeded("planted") {
			t.Error("a consistent read saw the wrong state")
		}
	}))
	c.await("the marker to be removed", func() bool { return !exists(victim.divergedMarker()) })
}

// Otherwise the voter that returns would get the leader's wrong state, and the two would outvote the right one.
func TestDisputedStateIsNotSentToAVoterThatIsBehind(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	for _, n := range c.nodes {
		n.config.SnapshotThreshold = 16
	}
	c.form()
	for _, n := range c.nodes {
		n.register()
	}
	c.awaitFormat(fsm.MaxFormat)
	leader, others := c.roles()
	stop(others[1])
	leader.plant()
	leader.requestCheckpoint()
	c.await("the leader to see the difference", func() bool { return len(leader.differences()) == 1 })
	leader.enqueue(1, 60)
	check(t, leader.await(patient(t), leader.raft.Load().Snapshot()))
	start(others[1])
	c.await("the snapshot to be withheld", func() bool {
		return strings.Contains(c.log.String(), "differs from another's, and no majority")
	})
	for _, n := range others {
		if view(n, func(v *fsm.View) bool { return v.Succeeded("planted") }) {
			t.Errorf("the wrong state has reached %s", n.ID())
		}
	}
}
