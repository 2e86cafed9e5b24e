package store

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

// awaitTerm returns the first term that one of the nodes begins, and its context.
func awaitTerm(t *testing.T, nodes ...*node) (*Leader, context.Context) {
	t.Helper()
	type term struct {
		leader *Leader
		ctx    context.Context
	}
	first, ctx := make(chan term, 1), patient(t)
	var leads sync.WaitGroup
	t.Cleanup(leads.Wait)
	for _, n := range nodes {
		s := n.Store
		leads.Go(func() {
			s.Lead(t.Context(), func(ctx context.Context, l *Leader) {
				select {
				case first <- term{l, ctx}:
				default:
				}
			})
		})
	}
	got := receive(ctx, t, first)
	return got.leader, got.ctx
}

func receive[V any](ctx context.Context, t *testing.T, ch <-chan V) (value V) {
	t.Helper()
	select {
	case value = <-ch:
	case <-ctx.Done():
		t.Fatal("gave up waiting on a channel")
	}
	return value
}

func TestReadSeesEveryEarlierProposal(t *testing.T) {
	c := startCluster(t, 3)
	for i := range 18 { // every pair of writer and reader, twice
		c.nodes[i%3].enqueue(i+1, i+1)
		c.nodes[i/3%3].wantQueue(i + 1)
	}
}

func TestRefusalReachesAFollower(t *testing.T) {
	_, followers := startCluster(t, 3).roles()
	for _, tt := range []struct {
		op   fsm.Op
		want fsm.RefusalCode
	}{
		{fsm.DiscardRescue{ID: 1}, fsm.NotFound},
		{fsm.Expire{}, fsm.Fenced}, // only a Leader may
		{fsm.ResolveRun{User: strings.Repeat("x", maxEntry)}, fsm.Invalid},
	} {
		result, err := followers[0].Propose(patient(t), tt.op)
		if !Refused(err) || result.Refusal.Code != tt.want {
			t.Errorf("%T ended with %v, want a refusal as %s", tt.op, err, tt.want)
		}
	}
}

// Sync events have no key of their own, so only the command's keeps a retry
// from counting twice.
func TestNoLostEventAndNoneTwiceWhenTheLeaderDies(t *testing.T) {
	c := startCluster(t, 3)
	leader, followers := c.roles()
	const writers, each = 8, 25
	var writing sync.WaitGroup
	for i := range writers {
		writing.Go(func() {
			for range each {
				if _, err := followers[i%2].Propose(patient(t), fsm.Enqueue{Events: []fsm.Event{{Kind: fsm.EventPullChanged, Pull: pull}}}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	c.await("the first writes", func() bool { return view(leader, (*fsm.View).QueueDepth) > 0 })
	stop(leader)
	writing.Wait()
	start(leader)
	check(t, leader.Sync(patient(t)))
	if got := view(leader, (*fsm.View).QueueDepth); got != writers*each {
		t.Errorf("%d events are queued, want %d", got, writers*each)
	}
}

func TestStandbyDoesNotCountTowardsAQuorum(t *testing.T) {
	c := startCluster(t, 3)
	standby := c.add()
	start(standby)
	standby.enqueue(1, 1)
	leader, others := c.roles()
	stop(others[:2]...)
	for _, n := range []*node{leader, standby} {
		if err := n.Read(brief(t), func(*fsm.View) { t.Error("read without a quorum") }); !errors.Is(err, ErrUnavailable) {
			t.Errorf("a read on %s ended with %v, want ErrUnavailable", n.name, err)
		}
	}
	leader.awaitWhyNoLeader("a majority of the voters must be up")
}

func TestLeaderDispatchesOnlyInItsTerm(t *testing.T) {
	c := startCluster(t, 3)
	old, term := awaitTerm(t, c.nodes...)
	n := c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n.Store == old.Store() })]
	handOver := func(to string, done func(leader *node) bool) {
		c.await("leadership to move", func() bool {
			leader, _ := c.roles()
			if done(leader) {
				return true
			}
			_ = leader.TransferLeader(patient(t), to) // an election may get in its way
			return false
		})
	}
	handOver("", func(leader *node) bool { return leader != n })
	receive(patient(t), t, term.Done())
	if _, err := old.Propose(patient(t), fsm.SetVoters{Voters: 9}); !errors.Is(err, ErrUnavailable) && !Refused(err) {
		t.Errorf("a deposed leader's proposal ended with %v", err)
	}
	c.await("a refusal in the same node's next term", func() bool {
		handOver(n.name, func(leader *node) bool { return leader == n })
		result, err := old.Propose(patient(t), fsm.SetVoters{Voters: 9})
		check(t, n.Sync(patient(t)))
		return err == nil || Refused(err) && result.Refusal.Code == fsm.Fenced
	})
	if got := view(n, (*fsm.View).Voters); got != 3 {
		t.Errorf("a decision of an old term took effect: %d voters", got)
	}
}

func TestStepDownPassesOverADeadVoter(t *testing.T) {
	c := startCluster(t, 3)
	_, followers := c.roles()
	stop(followers[0])
	c.await("a handover", func() bool {
		leader, others := c.roles()
		return leader.StepDown(patient(t)) == nil && others[0].Sync(patient(t)) == nil && others[0].Leader() == others[0].ID()
	})
}

func TestWatchMergesItsTopicsChanges(t *testing.T) {
	a := startCluster(t, 1).nodes[0]
	w := a.Watch(fsm.TopicQueue)
	defer w.Close()
	receive(patient(t), t, w.Ready())
	if _, all := w.Take(); !all {
		t.Error("a new watch does not ask for a look at everything")
	}
	a.propose(fsm.AcquireLease{Lease: "deploy", Holder: "tool", TTL: time.Minute})
	if len(w.Ready()) > 0 {
		t.Error("woken by another topic")
	}
	a.enqueue(1, 3)
	receive(patient(t), t, w.Ready())
	if changes, all := w.Take(); all || !slices.Equal(changes, []fsm.Change{{Topic: fsm.TopicQueue, Pull: pull}}) {
		t.Errorf("took %v, %v, want the one pull request", changes, all)
	}
}

func TestFollowVisitsWhatWasThereAndWhatChanges(t *testing.T) {
	leader, followers := startCluster(t, 3).roles()
	acquire := func(lease string) { leader.propose(fsm.AcquireLease{Lease: lease, Holder: "tool", TTL: time.Minute}) }
	acquire("0")
	f, visits := followers[0], make(chan string, 10)
	check(t, f.Sync(patient(t)))
	var following sync.WaitGroup
	t.Cleanup(following.Wait)
	following.Go(func() {
		f.Follow(t.Context(), fsm.TopicLeases, func(v *fsm.View) []fsm.Change {
			return []fsm.Change{{Lease: v.Leases(fsm.Page{Limit: 1}).Items[0].Resource.Lease}}
		}, func(c fsm.Change) {
			_ = f.View(func(v *fsm.View) { // the change can be read by now
				lock, _ := v.Lease(c.Lease)
				visits <- lock.Resource.Lease
			})
		})
	})
	for i := range 4 {
		if got := receive(patient(t), t, visits); got != fmt.Sprint(i) {
			t.Fatalf("visit %d found lease %q", i, got)
		}
		acquire(fmt.Sprint(i + 1))
	}
}

// It is not parallel, so that every goroutine is its own.
func TestCloseLeavesNoGoroutines(t *testing.T) {
	before := runtime.NumGoroutine()
	t.Run("cluster", func(t *testing.T) {
		c := newCluster(t, 3).form()
		for _, n := range c.nodes {
			n.refer(n.name)
		}
		s := c.nodes[0].Store
		stop(c.nodes...)
		check(t, s.Close())
		for range 20 { // as a peer's calls would, that were under way
			_, _ = s.barrier(t.Context())
			_, _ = s.append(t.Context(), fsm.Command{Key: "k", Op: fsm.Expire{}})
		}
		if _, err := s.Propose(patient(t), fsm.SetVoters{Voters: 1}); !errors.Is(err, ErrUnavailable) {
			t.Errorf("a proposal after Close ended with %v, want ErrUnavailable", err)
		}
	})
	defer func() {
		if t.Failed() {
			_ = pprof.Lookup("goroutine").WriteTo(t.Output(), 1)
		}
	}()
	harness.Eventually(t, "the goroutines to end", func() bool { return runtime.NumGoroutine() <= before })
}

// The library announces that the leader is gone a moment before it changes its
// own state. A leader that is cut off gets no second announcement.
func TestLeaderWorkEndsWithTheLastAnnouncement(t *testing.T) {
	c := startCluster(t, 3)
	l, term := awaitTerm(t, c.nodes...)
	s, ctx, ended := l.Store(), within(t, 20*time.Second), make(chan bool, 1)
	hold := sync.OnceFunc(func() {
		s.leadership.fire()
		select {
		case <-term.Done():
		case <-ctx.Done():
		}
		ended <- term.Err() != nil
	})
	s.raft.Load().RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, ok := o.Data.(raft.LeaderObservation); ok {
			hold()
		}
		return false
	}))
	deposed := term.Err() != nil // by a busy machine
	stop(slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.Store == s })...)
	if !deposed && !receive(patient(t), t, ended) {
		t.Error("the term's work outlived the leadership")
	}
}
