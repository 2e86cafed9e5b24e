package store

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

func (n *node) submit(e fsm.Event, want Receipt) {
	n.t.Helper()
	if got, err := n.Submit(patient(n.t), e); got != want || err != nil {
		n.t.Fatalf("submitting comment %d gave receipt %d, %v, want %d", e.Comment, got, err, want)
	}
}

func TestNoLostEventWithAQuorum(t *testing.T) {
	a := startCluster(t, 1).nodes[0]
	a.submit(comment(1), Queued)
	a.submit(comment(1), Duplicate)
	if _, err := a.Submit(patient(t), fsm.Event{Kind: fsm.EventLockGranted, Pull: pull}); err == nil {
		t.Error("an event that only the state machine may queue was accepted")
	}
	a.wantQueue(1)
}

func TestNoLostEventWithoutAQuorum(t *testing.T) {
	c := startCluster(t, 3)
	a := c.nodes[0]
	stop(c.nodes[1:]...)
	for _, i := range []int{1, 2, 99, 2, 3} {
		a.submit(comment(i), Spooled)
	}
	stop(a)
	files, err := os.ReadDir(a.path("spool"))
	check(t, err)
	check(t, os.Truncate(a.path("spool", files[2].Name()), 10))
	start(a)
	a.submit(comment(4), Spooled)
	check(t, a.Accepting())
	start(c.nodes[1])
	c.await("the spool to empty", func() bool { return a.Spooled() == 0 })
	c.nodes[1].wantQueue(4)
}

func TestNoFalseReceiptWhenNothingCanBeStored(t *testing.T) {
	t.Parallel()
	a := newCluster(t, 3).nodes[0]
	start(a)
	check(t, os.Remove(a.path("spool")))
	if _, err := a.Submit(brief(t), comment(1)); !errors.Is(err, ErrUnavailable) || a.Accepting() == nil {
		t.Fatalf("Submit ended with %v and Accepting says %v, want both to fail", err, a.Accepting())
	}
	check(t, os.Mkdir(a.path("spool"), 0o700))
	check(t, a.Accepting())
}

func TestNoLostEventBehindOneThatIsTooLarge(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	a := c.nodes[0]
	start(a)
	sized := func(i, size int) fsm.Event {
		e := comment(i)
		e.Request.Selector.Dir = strings.Repeat("x", size)
		return e
	}
	if _, err := a.Submit(brief(t), sized(9, maxEntry)); err == nil || errors.Is(err, ErrUnavailable) {
		t.Fatalf("an event that no log entry can hold ended with %v, want a refusal", err)
	}
	for i := range 5 { // too much for one entry
		a.submit(sized(i+1, maxEntry/4-1000), Spooled)
	}
	start(c.nodes[1:]...)
	c.await("the spool to empty", func() bool { return a.Spooled() == 0 })
	a.wantQueue(5)
}

func TestEachEventOfABurstGetsItsOwnReceipt(t *testing.T) {
	a := startCluster(t, 1).nodes[0]
	const events = 50
	for i := 2; i <= events; i += 2 {
		a.enqueue(i, i)
	}
	var burst sync.WaitGroup
	for i := 1; i <= events; i++ {
		burst.Go(func() {
			want := []Receipt{Duplicate, Queued}[i%2]
			if got, err := a.Submit(patient(t), comment(i)); got != want && got != Spooled || err != nil {
				t.Errorf("comment %d got receipt %d, %v, want %d", i, got, err, want)
			}
		})
	}
	burst.Wait()
	harness.Eventually(t, "every event to be queued", func() bool { return view(a, (*fsm.View).QueueDepth) == events })
}
