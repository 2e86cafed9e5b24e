package store

import (
	"cmp"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

// register does what a server does when it has started.
func (n *node) register() {
	n.t.Helper()
	n.propose(fsm.Register{Node: fsm.Node{ID: n.ID(), Name: n.name, MaxFormat: cmp.Or(n.config.MaxFormat, fsm.MaxFormat)}})
}

// startAtMaxFormat is startCluster for a cluster that has raised its format.
func startAtMaxFormat(t *testing.T, n int) *cluster {
	c := startCluster(t, n)
	for _, n := range c.nodes {
		n.register()
	}
	c.awaitFormat(fsm.MaxFormat)
	return c
}

func (c *cluster) awaitFormat(want fsm.Format) {
	c.t.Helper()
	for _, n := range c.nodes {
		c.await(n.name+" to reach the format", func() bool { return n.Store == nil || n.Format() == want })
	}
}

// wantHeldBack waits until the leader names these blockers, and checks that it does not raise the format.
func (c *cluster) wantHeldBack(want string) {
	c.t.Helper()
	c.awaitAtLeader("the leader to be held back by "+want, func(l *Leader) bool {
		blockers, err := l.store.FormatBlockers()
		check(c.t, err)
		var got []string
		for _, b := range blockers {
			got = append(got, b.Name+" "+b.Why)
		}
		if strings.Join(got, ", ") != want {
			return false
		}
		check(c.t, l.raiseFormat(patient(c.t)))
		if l.store.Format() != fsm.Format1 {
			c.t.Fatalf("the format has risen, though %s", want)
		}
		return true
	})
}

func TestFormatRisesOnlyWhenEveryMemberOffersIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3).form()
	a, b, worker := c.nodes[0], c.nodes[1], c.add()
	worker.config.MaxFormat, worker.config.Transport.Meta.NeverVotes = fsm.Format1, true
	start(worker)
	a.awaitMembers("a b c (d)")
	for _, n := range c.nodes[1:] {
		n.register()
	}
	c.wantHeldBack("a is joining, d offers only format 1")
	a.register()
	c.wantHeldBack("d offers only format 1")
	if _, err := b.Propose(patient(t), fsm.RaiseFormat{}); !Refused(err) || !strings.Contains(err.Error(), "needs format 2") {
		t.Errorf("an op of format 2 ended with %v", err)
	}

	// Its record says that it offers the next format, but it has been rolled back since.
	a.propose(fsm.Register{Node: fsm.Node{ID: worker.ID(), Name: worker.name, MaxFormat: fsm.MaxFormat}})
	c.wantHeldBack("")

	stop(b)
	c.wantHeldBack("b is down")
	stop(worker)
	worker.config.MaxFormat = fsm.MaxFormat
	start(worker)
	c.wantHeldBack("b is down")
	start(b)
	c.awaitFormat(fsm.MaxFormat)
}

func TestNodeThatOffersTooLittleIsKeptOut(t *testing.T) {
	c := startAtMaxFormat(t, 3)
	a, old := c.nodes[0], c.add()
	old.config.MaxFormat = fsm.Format1
	start(old)
	old.awaitWhyNoLeader("the cluster has format 2, and this node offers only format 1")
	c.await("the refusal to be on record", func() bool { return len(a.TooOld()) == 1 && a.TooOld()[0].ID == old.ID() })
	c.awaitAtLeader("a round of the leader's", func(l *Leader) bool {
		_ = l.store.net.Join(old.net.Addr()) // as if gossip had found it
		return l.addNeighbours(patient(t)) == nil
	})
	a.enqueue(1, 1)
	a.awaitMembers("a b c")

	stop(old, a)
	a.config.MaxFormat = fsm.Format1
	if _, err := Open(a.config); err == nil || !strings.Contains(err.Error(), "a format never falls") {
		t.Errorf("going back ended with %v", err)
	}
	old.config.MaxFormat = fsm.MaxFormat
	start(old)
	old.wantQueue(1)
}

func TestRestoreKeepsTheFormat(t *testing.T) {
	c := startAtMaxFormat(t, 1)
	a := c.nodes[0]
	file := a.backUp()
	wipe(a)
	_, err := restoreFile(a.config.Dir, file, c.keys)
	check(t, err)
	if format, err := ReadFormat(a.config.Dir, fsm.MaxFormat); err != nil || format != fsm.MaxFormat {
		t.Errorf("the restored directory has format %d: %v", format, err)
	}
	start(a)
	check(t, a.Sync(patient(t)))
	if got := view(a, (*fsm.View).Format); got != fsm.MaxFormat {
		t.Errorf("the restored state has format %d", got)
	}
}
