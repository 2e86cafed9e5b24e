package store

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

func wantRefusal(t *testing.T, err error, reason string) {
	t.Helper()
	if !Refused(err) || !strings.Contains(err.Error(), reason) {
		t.Errorf("got %v, want a refusal that says %q", err, reason)
	}
}

func TestStandbyReplacesADeadVoterWhichIsThenRemoved(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	standby := c.add()
	for _, n := range c.nodes {
		n.config.Autopilot = Autopilot{ReplaceAfter: 4 * time.Second, RemoveAfter: 6 * time.Second}
	}
	c.form()
	a, dead := c.nodes[0], c.nodes[2]
	id := a.refer("a plan")
	stop(dead)
	a.awaitMembers("a b d")
	if !standby.blobs.local.Has(id) {
		t.Error("the standby votes without the plan")
	}
	start(dead) // with its old disk
	dead.awaitMembers("a b (c) d")
	dead.enqueue(1, 1)
}

func TestAllNodesMayMoveAtOnce(t *testing.T) {
	c := startCluster(t, 3)
	c.nodes[0].enqueue(1, 1)
	stop(c.nodes...)
	for i, n := range c.nodes {
		n.config.Transport.Port = harness.FreePort(t)
		c.join[i] = n.addr() // as their names would now resolve
	}
	start(c.nodes...)
	c.nodes[1].enqueue(2, 2)
	c.nodes[2].wantQueue(2)
}

func TestRemovalIsRefusedWhereItWouldCostTheQuorum(t *testing.T) {
	c := startCluster(t, 3)
	a, b := c.nodes[0], c.nodes[1]
	stop(c.nodes[2]) // so recently that the leader has not noticed
	wantRefusal(t, a.RemoveNode(patient(t), "b", true), "would cost the quorum")
	wantRefusal(t, a.RemoveNode(patient(t), "x", false), "the nodes are a, b, c")
	wantRefusal(t, a.SetVoters(patient(t), 5), "there are 2: a, b")
	wantRefusal(t, a.SetVoters(patient(t), 2), "an even number")
	wantRefusal(t, a.TransferLeader(patient(t), "c"), "c is down")
	check(t, b.RemoveNode(patient(t), "c", false))
	a.awaitMembers("a b")

	removed := c.nodes[2]
	start(removed)
	c.await("the removed node to stop", func() bool { return errors.Is(removed.Err(), ErrRemoved) })
	_ = removed.Close()
	if _, err := Open(removed.config); !errors.Is(err, ErrRemoved) {
		t.Fatalf("the removed node's next start ended with %v, want ErrRemoved", err)
	}
	wipe(removed)
	start(removed)
	a.awaitMembers("a b c")
}

func TestRemovalWaitsForAVoterThatHasJustDied(t *testing.T) {
	c := startCluster(t, 3)
	leader, others := c.roles()
	dead, leaving := others[0], others[1]
	gone := dead.ID()
	stop(dead)
	c.awaitAtLeader("the expulsion to be committed", func(l *Leader) bool {
		_, err := l.Propose(patient(t), fsm.Expel{Node: leaving.ID()})
		return err == nil
	})
	c.awaitAtLeader("the dead voter to be missed", func(l *Leader) bool { return !l.InTouch(gone) })
	if got := leader.members(); got != "a b c" {
		t.Fatalf("the members are %s, and %s is down", got, dead.name)
	}
	leader.enqueue(1, 1)
	start(dead)
	c.await("the removal", func() bool { return !strings.Contains(leader.members(), leaving.name) })
}

func TestRemovalIsRefusedWhereItWouldCostTheLastCopy(t *testing.T) {
	c := startCluster(t, 3)
	a, away := c.nodes[0], c.nodes[2]
	id := a.refer("a plan")
	for _, n := range c.nodes {
		c.await("the blob to be pulled", func() bool { return n.blobs.local.Has(id) })
	}
	gone := away.ID()
	stop(away)
	for _, n := range c.nodes[:2] {
		n.blobs.local.Remove(id, time.Now().Add(time.Hour))
	}
	c.awaitAtLeader("c to be missed", func(l *Leader) bool { return !l.InTouch(gone) })
	wantRefusal(t, a.RemoveNode(patient(t), "c", false), "last copy of 1 file")
	check(t, a.RemoveNode(patient(t), "c", true))
	c.await("c's record to go", func() bool { return len(view(a, (*fsm.View).Nodes)) == 2 })
}
