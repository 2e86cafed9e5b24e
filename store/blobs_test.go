package store

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store/blob"
	"github.com/atoll/atoll/transport"
)

func (n *node) put(content string) fsm.BlobID {
	n.t.Helper()
	id, err := n.Blobs().Put(n.t.Context(), strings.NewReader(content))
	check(n.t, err)
	return id
}

// refer stores a blob on a majority, and refers to it as rescued state.
func (n *node) refer(content string) fsm.BlobID {
	n.t.Helper()
	id := n.put(content)
	check(n.t, n.Blobs().Replicate(patient(n.t), []fsm.BlobID{id}))
	n.propose(fsm.Finish{Outcome: fsm.Outcome{StateFiles: []fsm.StateFile{{Path: "errored.tfstate", Blob: id}}}})
	return id
}

func (n *node) wantBlob(id fsm.BlobID, want string) {
	n.t.Helper()
	r, err := n.Blobs().OpenVerified(patient(n.t), id)
	check(n.t, err)
	defer r.Close()
	if got, err := io.ReadAll(r); err != nil || string(got) != want {
		n.t.Fatalf("%s read %q, %v, want %q", n.name, got, err, want)
	}
}

func (n *node) corrupt(id fsm.BlobID) {
	data, err := os.ReadFile(n.path("blobs", string(id)))
	check(n.t, err)
	data[len(data)-1]++
	check(n.t, os.WriteFile(n.path("blobs", string(id)), data, 0o600))
}

func (c *cluster) awaitEverywhere(id fsm.BlobID) {
	c.t.Helper()
	for _, n := range c.nodes {
		c.await(n.name+" to pull the blob", func() bool { return n.blobs.local.Has(id) })
	}
}

func TestPlansOutliveTheirWriter(t *testing.T) {
	c := startCluster(t, 3)
	writer, holder, absent := c.nodes[0], c.nodes[1], c.nodes[2]
	stop(holder, absent)
	id := writer.put("a plan")
	if err := writer.Blobs().Replicate(patient(t), []fsm.BlobID{id}); !errors.Is(err, ErrUnavailable) {
		t.Fatalf("copying to a minority ended with %v, want ErrUnavailable", err)
	}
	start(holder)
	holder.enqueue(1, 1)
	check(t, writer.Blobs().Replicate(patient(t), []fsm.BlobID{id}))
	stop(writer, holder)
	wipe(writer)

	start(absent)
	if _, err := absent.Blobs().Open(patient(t), id); !errors.Is(err, ErrUnavailable) || errors.Is(err, blob.ErrNotFound) {
		t.Errorf("while its holder is away, opening ended with %v, want only ErrUnavailable", err)
	}
	start(holder)
	absent.wantQueue(1)
	absent.wantBlob(id, "a plan")
	if _, err := absent.Blobs().Open(patient(t), fsm.BlobID(strings.Repeat("0", 64))); !errors.Is(err, blob.ErrNotFound) {
		t.Errorf("opening what a majority lacks ended with %v, want ErrNotFound", err)
	}
}

func TestCorruptBlobIsFetchedAgain(t *testing.T) {
	c := startCluster(t, 3)
	a, b := c.nodes[0], c.nodes[1]
	id := a.refer("a plan")
	c.awaitEverywhere(id)
	a.corrupt(id)
	b.corrupt(id)
	a.wantBlob(id, "a plan") // whichever peer answers first

	check(t, b.Blobs().Scrub(patient(t)))
	_, err := b.Blobs().Sweep(patient(t), time.Now(), time.Hour)
	check(t, errors.Join(err, b.blobs.local.Verify(id)))
}

func TestSweepKeepsWhatIsOrMayBeReferredTo(t *testing.T) {
	a := startCluster(t, 1).nodes[0]
	aged := func(id fsm.BlobID, age time.Duration) fsm.BlobID {
		check(t, os.Chtimes(a.path("blobs", string(id)), time.Time{}, time.Now().Add(-age)))
		return id
	}
	kept := map[string]fsm.BlobID{
		"referred to":   aged(a.refer("referred to"), 9*time.Hour),
		"reused":        aged(a.put("reused"), 9*time.Hour),
		"in the margin": aged(a.put("in the margin"), 30*time.Minute),
		"of a run":      aged(a.put("of a run"), time.Hour+ReplicaGrace/2),
	}
	garbage := aged(a.put("garbage"), 3*time.Hour) // although a run is older
	check(t, a.Blobs().Replicate(patient(t), []fsm.BlobID{kept["reused"]}))

	stop(a)
	a.config.Now = func() time.Time { return time.Now().Add(-4 * time.Hour) }
	start(a)
	a.startRun()
	stop(a)
	a.config.Now = nil
	start(a)

	removed, err := a.Blobs().Sweep(patient(t), time.Now(), time.Hour)
	if err != nil || removed != 1 || a.blobs.local.Has(garbage) {
		t.Errorf("removed %d with error %v, want only the garbage", removed, err)
	}
	for content, id := range kept {
		a.wantBlob(id, content)
	}
}

// startRun takes a single node's first event as far as a running run.
func (n *node) startRun() {
	n.propose(fsm.Enqueue{Events: []fsm.Event{{Kind: fsm.EventPullChanged, Pull: pull}}})
	l, _ := awaitTerm(n.t, n)
	for _, op := range []fsm.Op{
		fsm.Admit{Pull: pull, Event: 1, State: fsm.PullState{Open: true, Head: "abc"}},
		fsm.Assign{Placements: []fsm.Placement{{Run: 1, Node: n.ID()}}},
		fsm.Start{Assignment: fsm.Assignment{Run: 1, Token: 1}},
	} {
		_, err := l.Propose(patient(n.t), op)
		check(n.t, err)
	}
}

func TestSweepNeedsAQuorum(t *testing.T) {
	c := startCluster(t, 3)
	a := c.nodes[0]
	id := a.put("perhaps referred to")
	stop(c.nodes[1:]...)
	if _, err := a.Blobs().Sweep(brief(t), time.Now().Add(time.Hour), -time.Hour); !errors.Is(err, ErrUnavailable) || !a.blobs.local.Has(id) {
		t.Errorf("the sweep ended with %v, want ErrUnavailable and nothing removed", err)
	}
}

func TestKeysRotateOneNodeAtATime(t *testing.T) {
	c := startCluster(t, 3)
	a, b := c.nodes[0], c.nodes[1]
	stop(c.nodes[2]) // so that each write proves that a and b understand each other
	old, next := c.keys[0], transport.GenerateKey()
	id, step := a.refer("a plan"), 0
	for _, keys := range []transport.Keyring{{old, next}, {next, old}} {
		for _, n := range []*node{a, b} {
			stop(n)
			n.config.Transport.Keys = keys
			start(n)
			step++
			n.enqueue(step, step)
			n.wantBlob(id, "a plan")
		}
	}
	check(t, b.Blobs().Scrub(patient(t)))
	stop(a, b) // no peer is left to read it under the old key
	b.config.Transport.Keys = transport.Keyring{next}
	start(b)
	b.wantBlob(id, "a plan")
}

func TestStatsCountAMissingBlobUntilItIsFetched(t *testing.T) {
	c := startCluster(t, 1)
	n := c.nodes[0]
	lacking := func() int {
		stats, err := n.Stats()
		check(t, err)
		return stats.LackingBlobs
	}
	check(t, os.Remove(n.path("blobs", string(n.refer("a plan")))))
	_, err := n.Blobs().Sweep(patient(t), time.Now(), time.Hour)
	check(t, err)
	before := lacking()
	n.put("a plan")
	if after := lacking(); before != 1 || after != 0 {
		t.Errorf("%d are lacking, and then %d; want 1, and then 0", before, after)
	}
}

// After a crash, a node's state is that of its snapshot until it has replayed the log.
func TestBlobThatNothingRefersToAnyMoreIsNotLost(t *testing.T) {
	a := startCluster(t, 1).nodes[0]
	deleted, lost := a.put("deleted"), a.refer("lost")
	for _, id := range []fsm.BlobID{deleted, lost} {
		check(t, os.Remove(a.path("blobs", string(id))))
	}
	check(t, a.blobs.fetchIfReferredTo(patient(t), deleted))
	if err := a.blobs.fetchIfReferredTo(patient(t), lost); !errors.Is(err, blob.ErrNotFound) {
		t.Errorf("a blob that is referred to: %v", err)
	}
}
