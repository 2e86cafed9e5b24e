package store

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/transport"
)

func wantEmpty(t *testing.T, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		if id := n.logStore.Cluster(); id != "" || len(n.servers()) > 0 {
			t.Errorf("%s is in cluster %q with %v, want it in none", n.name, id, n.servers())
		}
	}
}

func TestSingleNodeIsAClusterOfOne(t *testing.T) {
	a := startCluster(t, 1).nodes[0]
	a.enqueue(1, 3)
	id := a.ID()
	stop(a)
	start(a)
	a.wantQueue(3)
	if a.ID() != id || a.members() != "a" || a.WhyNoLeader() != "" {
		t.Errorf("restarted as %s among %q with no leader because %q, want %s alone", a.ID(), a.members(), a.WhyNoLeader(), id)
	}
}

func TestFoundersWaitForEveryJoinAddress(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	standby := c.add()
	for _, i := range []int{2, 0, 1} {
		n := c.nodes[i]
		n.config.Transport.Join = []string{c.join[0], c.join[1], c.join[2], standby.addr()}
		start(n)
		n.awaitWhyNoLeader(standby.addr())
	}
	for _, n := range c.nodes[:3] {
		c.await("the founders to meet", func() bool { return len(n.net.Neighbours()) == 3 })
		n.awaitWhyNoLeader(standby.addr())
	}
	wantEmpty(t, c.nodes[:3]...)
	start(standby)
	standby.awaitMembers("a b c (d)")
}

func TestFoundersNeedOnlyOneAddress(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	for _, n := range c.nodes {
		n.config.Transport.Join = c.join[1:2]
	}
	c.form().nodes[0].awaitMembers("a b c")
}

func TestNoClusterOfTheWrongFounders(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		expect []int
		want   string
	}{
		"too few":   {[]int{3, 3, 0}, "2 nodes carry --bootstrap-expect, and exactly 3 must"},
		"too many":  {[]int{3, 3, 3, 3}, "4 nodes carry --bootstrap-expect, and exactly 3 must"},
		"differing": {[]int{3, 3, 5}, "expects 5 founders and this node 3"},
		"none":      {[]int{0, 0}, "need --bootstrap-expect"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, len(tt.expect))
			for i, n := range c.nodes {
				n.config.Transport.Meta.Expect = tt.expect[i]
			}
			start(c.nodes...)
			c.nodes[0].awaitWhyNoLeader(tt.want)
			c.nodes[1].awaitWhyNoLeader(tt.want)
			wantEmpty(t, c.nodes...)
		})
	}
}

func TestWipedNodesFormNoClusterBesideASurvivor(t *testing.T) {
	c := startCluster(t, 3)
	survivor, wiped := c.nodes[0], c.nodes[1:]
	stop(c.nodes...)
	wipe(wiped...)
	start(wiped...)
	for _, n := range wiped {
		n.awaitWhyNoLeader(survivor.addr())
	}
	start(survivor)
	for _, n := range wiped {
		c.await("three founders to meet", func() bool { return len(n.bootstrapView().Founders) == 3 })
		if err := n.bootstrap(nil); err == nil {
			t.Errorf("%s founded a cluster", n.name)
		}
		n.awaitWhyNoLeader("is part of a cluster already")
	}
	wantEmpty(t, wiped...)
	if _, err := survivor.Propose(brief(t), fsm.SetVoters{Voters: 1}); !errors.Is(err, ErrUnavailable) {
		t.Errorf("the survivor's proposal ended with %v, want ErrUnavailable", err)
	}
}

func TestWrongKeyIsToldWhy(t *testing.T) {
	c := startCluster(t, 1)
	a, stranger := c.nodes[0], c.add()
	stranger.config.Transport.Keys = transport.Keyring{transport.GenerateKey()}
	start(stranger)
	stranger.awaitWhyNoLeader("give every node the same --cluster-key")
	c.await("the member's warning", func() bool { return strings.Contains(c.log.String(), "a peer has another cluster key") })
	wantEmpty(t, stranger)
	if a.members() != "a" || len(a.net.Neighbours()) != 1 {
		t.Errorf("the stranger got in: members %q, neighbours %v", a.members(), a.net.Neighbours())
	}
}

func TestClustersWithOneKeyStayApart(t *testing.T) {
	c := startCluster(t, 1)
	a, other := c.nodes[0], c.add()
	other.config.Transport.Join = nil
	start(other)
	a.enqueue(1, 1)
	other.enqueue(1, 2)
	stop(other)
	other.config.Transport.Join = c.join
	start(other)
	c.await("the refusal", func() bool { return strings.Contains(c.log.String(), "belongs to another cluster") })
	a.wantQueue(1)
	other.wantQueue(2)
	if a.members() != "a" || other.members() != "b" || len(a.net.Neighbours()) != 1 {
		t.Errorf("the clusters met: %q, %q, neighbours %v", a.members(), other.members(), a.net.Neighbours())
	}
}

func TestStandbyDoesNotVote(t *testing.T) {
	c := startCluster(t, 1)
	a, standby := c.nodes[0], c.add()
	start(standby)
	standby.enqueue(1, 2)
	standby.awaitMembers("a (b)")
	l, _ := awaitTerm(t, a)
	c.await("contact with the standby", func() bool {
		g, err := l.membership()
		return err == nil && len(g.standbys()) == 1
	})
	check(t, l.reconcileMembers(patient(t)))
	if got := a.members(); got != "a (b)" {
		t.Errorf("members are %q, though there were enough voters", got)
	}
	a.propose(fsm.SetVoters{Voters: 2})
	standby.awaitMembers("a b")
}

func TestNodeMayChangeItsAddress(t *testing.T) {
	c := startCluster(t, 3)
	moved := c.nodes[2]
	stop(moved, c.nodes[1])
	moved.config.Transport.Port = harness.FreePort(t)
	start(moved)
	moved.enqueue(1, 1)
	c.nodes[0].wantQueue(1)
}

func TestFounderThatHasVotedWaitsQuietly(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	a := c.nodes[0]
	// A term but no log is what a vote for a quicker founder leaves.
	check(t, os.Mkdir(a.path("raft"), 0o700))
	log, err := openLogStore(a.path("raft"), nil)
	check(t, err)
	check(t, errors.Join(log.SetUint64([]byte("CurrentTerm"), 2), log.Close()))
	start(a)
	if err := a.bootstrap(nil); err == nil || strings.Contains(c.log.String(), "cluster formed") {
		t.Errorf("founding ended with %v, want a reason to wait and no claim to have formed a cluster", err)
	}
}
