package store

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/transport"
)

func TestMain(m *testing.M) {
	// The tests wait for timers, not for processors. A flag overrides this.
	_ = flag.Set("test.parallel", "6")
	os.Exit(m.Run())
}

// cluster is some real nodes on loopback, which need not form a cluster.
type cluster struct {
	t     *testing.T
	nodes []*node
	keys  transport.Keyring
	join  []string
	log   journal
}

// node is one machine. Its Store is nil while it is down.
type node struct {
	*Store
	t      *testing.T
	name   string
	config Config
}

// newCluster prepares n founders that join each other, and starts none.
func newCluster(t *testing.T, n int) *cluster {
	c := &cluster{t: t, keys: transport.Keyring{transport.GenerateKey()}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.log.String())
		}
	})
	for range n {
		c.join = append(c.join, c.add().addr())
	}
	for _, founder := range c.nodes {
		if n > 1 {
			founder.config.Transport.Join, founder.config.Transport.Meta.Expect = c.join, n
		}
	}
	return c
}

// startCluster returns n founders that have a leader and each other's names.
func startCluster(t *testing.T, n int) *cluster {
	t.Parallel()
	return newCluster(t, n).form()
}

func (c *cluster) form() *cluster {
	c.t.Helper()
	start(c.nodes...)
	for _, n := range c.nodes {
		c.await(n.name+" to have every node on record", func() bool { return len(view(n, (*fsm.View).Nodes)) == len(c.nodes) })
	}
	return c
}

// add prepares a node that only joins.
func (c *cluster) add() *node {
	name := string(rune('a' + len(c.nodes)))
	n := &node{t: c.t, name: name, config: Config{
		Dir: c.t.TempDir(),
		Log: slog.New(slog.NewTextHandler(&c.log, nil)).With("node", name),
		Transport: transport.Config{
			Keys: c.keys, ListenAddr: "127.0.0.1", Port: harness.FreePort(c.t), Join: c.join, Meta: transport.Meta{Name: name},
		},
	}}
	c.nodes = append(c.nodes, n)
	c.t.Cleanup(func() { stop(c.nodes...) })
	return n
}

func (c *cluster) await(what string, cond func() bool) {
	c.t.Helper()
	harness.Eventually(c.t, what, cond)
}

func (c *cluster) awaitAtLeader(what string, cond func(*Leader) bool) {
	c.t.Helper()
	c.await(what, func() bool {
		leader, _ := c.roles()
		l := leader.leading.Load()
		return l != nil && cond(l)
	})
}

// roles waits for a leader, and returns it and the other running nodes. A
// busy machine may depose it at any moment.
func (c *cluster) roles() (leader *node, others []*node) {
	c.t.Helper()
	c.await("a leader", func() bool {
		leader, others = nil, nil
		for _, n := range c.nodes {
			if n.Store != nil && leader == nil && n.Leader() == n.ID() {
				leader = n
			} else if n.Store != nil {
				others = append(others, n)
			}
		}
		return leader != nil
	})
	return leader, others
}

func start(nodes ...*node) {
	for _, n := range nodes {
		n.t.Helper()
		s, err := Open(n.config)
		check(n.t, err)
		n.Store = s
	}
}

func stop(nodes ...*node) {
	var stops sync.WaitGroup
	for _, n := range nodes {
		if s := n.Store; s != nil {
			n.Store = nil
			stops.Go(func() {
				if err := s.Close(); err != nil {
					n.t.Errorf("close %s: %v", n.name, err)
				}
			})
		}
	}
	stops.Wait()
}

func wipe(nodes ...*node) {
	stop(nodes...)
	for _, n := range nodes {
		check(n.t, os.RemoveAll(n.config.Dir))
	}
}

func (n *node) addr() string { return fmt.Sprint("127.0.0.1:", n.config.Transport.Port) }

func (n *node) path(parts ...string) string {
	return filepath.Join(n.config.Dir, filepath.Join(parts...))
}

func (n *node) propose(op fsm.Op) fsm.Result {
	n.t.Helper()
	result, err := n.Propose(patient(n.t), op)
	check(n.t, err)
	return result
}

// enqueue commits the comments numbered from first to last, one at a time.
func (n *node) enqueue(first, last int) {
	n.t.Helper()
	for i := first; i <= last; i++ {
		n.propose(fsm.Enqueue{Events: []fsm.Event{comment(i)}})
	}
}

// wantQueue checks that a linearizable read finds comments 1 to last, in order.
func (n *node) wantQueue(last int) {
	n.t.Helper()
	check(n.t, n.Sync(patient(n.t)))
	var got, want []int
	for _, e := range view(n, func(v *fsm.View) []fsm.QueuedEvent { return v.Queue(fsm.Page{Limit: 1000}).Items }) {
		got = append(got, int(e.Comment))
	}
	for i := range last {
		want = append(want, i+1)
	}
	if !slices.Equal(got, want) {
		n.t.Fatalf("%s has comments %v, want 1 to %d", n.name, got, last)
	}
}

// awaitWhyNoLeader waits until the node gives a reason for being in no cluster.
func (n *node) awaitWhyNoLeader(reason string) {
	n.t.Helper()
	harness.Eventually(n.t, fmt.Sprintf("%s to say %q", n.name, reason), func() bool { return strings.Contains(n.WhyNoLeader(), reason) })
}

// awaitMembers waits for a list such as "a b (c)", where c does not vote.
func (n *node) awaitMembers(want string) {
	n.t.Helper()
	harness.Eventually(n.t, n.name+" to list the members "+want, func() bool { return n.members() == want })
}

func (n *node) members() string {
	members, err := n.Members()
	check(n.t, err)
	var names []string
	for _, m := range members {
		if !m.Voter {
			m.Name = "(" + m.Name + ")"
		}
		names = append(names, m.Name)
	}
	return strings.Join(names, " ")
}

func view[V any](n *node, read func(*fsm.View) V) (value V) {
	n.t.Helper()
	check(n.t, n.View(func(v *fsm.View) { value = read(v) }))
	return value
}

var pull = fsm.PullID{Repo: fsm.Repo{Host: "forge.test", Name: "ops/infra"}, Number: 1}

func comment(i int) fsm.Event {
	return fsm.Event{Kind: fsm.EventComment, Pull: pull, Key: fmt.Sprint(i), Comment: fsm.CommentID(i)}
}

// patient is the context for what should succeed, and brief for what should time out.
func patient(t *testing.T) context.Context { return within(t, harness.Patience) }
func brief(t *testing.T) context.Context   { return within(t, 300*time.Millisecond) }

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// journal collects the nodes' logs, which are shown on failure.
type journal struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.buf.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.buf.String()
}
