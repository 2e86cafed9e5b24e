package store

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

const shortLog = 8

// startCompacting is startCluster with a log that is soon cut.
func startCompacting(t *testing.T, n int) *cluster {
	t.Parallel()
	c := newCluster(t, n)
	for _, n := range c.nodes {
		n.config.SnapshotThreshold = shortLog
	}
	return c.form()
}

func (c *cluster) awaitCompaction(n *node, past uint64) {
	c.t.Helper()
	c.await(n.name+" to cut its log", func() bool {
		check(c.t, n.Sync(patient(c.t))) // a barrier lengthens the log
		first, err := n.logStore.FirstIndex()
		return err == nil && first > past+1
	})
}

func TestNoLostEventWhenAllRestart(t *testing.T) {
	c := startCluster(t, 3)
	c.nodes[0].enqueue(1, 5)
	stop(c.nodes...)
	start(c.nodes[2])
	c.nodes[2].awaitWhyNoLeader("a majority of the voters must be up")
	start(c.nodes[:2]...)
	c.nodes[1].enqueue(1, 6) // five of them again
	for _, n := range c.nodes {
		n.wantQueue(6)
	}
}

func TestCatchUpBySnapshot(t *testing.T) {
	c := startCompacting(t, 3)
	absent, s := c.nodes[2], c.nodes[2].Store
	stop(absent)
	c.nodes[0].enqueue(1, 20)
	id := c.nodes[0].refer("a plan")
	for _, n := range c.nodes[:2] {
		c.awaitCompaction(n, s.raft.Load().LastIndex())
	}
	start(absent)
	absent.wantQueue(20)
	c.await("the blob to be pulled", func() bool { return absent.blobs.local.Has(id) })
	check(t, c.nodes[0].Sync(patient(t)))
	if got, want := view(absent, (*fsm.View).Position), view(c.nodes[0], (*fsm.View).Position); got != want {
		t.Errorf("the state is at %v, and its peer's at %v", got, want)
	}
	stop(absent, c.nodes[1])
	start(absent)
	absent.enqueue(21, 21)
	absent.wantQueue(21)
}

func TestStateFileIsRebuilt(t *testing.T) {
	c := startCompacting(t, 1)
	a, path := c.nodes[0], c.nodes[0].path("raft", stateFile)
	stop(a)
	old := readStart(t, path)
	start(a)
	a.enqueue(1, 20)
	c.awaitCompaction(a, 20)
	last := 20
	for name, damage := range map[string]func(file []byte) []byte{
		"deleted":             nil,
		"empty":               func([]byte) []byte { return nil },
		"cut short":           func(file []byte) []byte { return file[:3*os.Getpagesize()] },
		"torn":                func(file []byte) []byte { clear(file[2*os.Getpagesize():]); return file },
		"altered":             func(file []byte) []byte { return bytes.ReplaceAll(file, []byte(`"comment":1`), []byte(`"comment":7`)) },
		"behind the snapshot": func([]byte) []byte { return old },
	} {
		t.Log(name)
		last++
		a.enqueue(last, last) // in the log, but in no snapshot
		stop(a)
		if damage == nil {
			check(t, os.Remove(path))
		} else {
			check(t, os.WriteFile(path, damage(readStart(t, path)), 0o600))
		}
		start(a)
		a.wantQueue(last)
	}
}

// readStart reads a bbolt file without the zeros that it has grown by.
func readStart(t *testing.T, path string) []byte {
	f, err := os.Open(path)
	check(t, err)
	defer f.Close()
	buf := make([]byte, 1<<20)
	n, err := f.Read(buf)
	check(t, err)
	return buf[:n]
}

func TestLostLogMakesANewNode(t *testing.T) {
	a := startCluster(t, 1).nodes[0]
	a.enqueue(1, 1)
	id := a.ID()
	stop(a)
	check(t, os.Remove(a.path("raft", logFile)))
	start(a)
	a.wantQueue(0)
	if a.ID() == id {
		t.Error("the node forgot its log but kept its id")
	}
}

func TestPlansOutliveNodesWipedInTurn(t *testing.T) {
	c := startCluster(t, 3)
	c.nodes[0].enqueue(1, 3)
	id := c.nodes[0].refer("a plan")
	for _, n := range c.nodes[:2] {
		former := n.ID()
		wipe(n)
		start(n)
		c.await(n.name+" to vote again", func() bool { return slices.Contains(n.voters(), n.ID()) })
		n.awaitMembers("a b c")
		if n.ID() == former || !n.blobs.local.Has(id) {
			t.Fatalf("%s votes as %s, formerly %s; it has the blob: %v", n.name, n.ID(), former, n.blobs.local.Has(id))
		}
		c.await("the former node to be forgotten", func() bool {
			return view(n, func(v *fsm.View) bool { _, known := v.Node(former); return !known })
		})
	}
	wipe(c.nodes[2])
	c.nodes[0].wantQueue(3)
	c.nodes[0].wantBlob(id, "a plan")
}

func TestNewerFormatStopsTheNode(t *testing.T) {
	a := startCluster(t, 1).nodes[0]
	a.enqueue(1, 1)
	check(t, a.raft.Load().Apply([]byte(`{"format":999,"op":"unheard_of"}`), 0).Error())
	for range 2 { // and again on each start
		receive(patient(t), t, a.Done())
		if err := a.Err(); !errors.Is(err, fsm.ErrNewerFormat) || !strings.Contains(err.Error(), "format 999") {
			t.Fatalf("stopped with %v, want the format named", err)
		}
		if _, err := a.Propose(patient(t), fsm.Enqueue{Events: []fsm.Event{comment(2)}}); !errors.Is(err, ErrUnavailable) {
			t.Errorf("a proposal ended with %v, want ErrUnavailable", err)
		}
		if got := view(a, (*fsm.View).QueueDepth); got != 1 {
			t.Errorf("%d events are queued, want only the one before the gap", got)
		}
		stop(a)
		start(a)
	}
}

func TestLostSnapshotsAreReported(t *testing.T) {
	c := startCompacting(t, 1)
	a := c.nodes[0]
	c.awaitCompaction(a, 1)
	stop(a)
	check(t, os.RemoveAll(a.path("raft", "snapshots")))
	if _, err := Open(a.config); err == nil || !strings.Contains(err.Error(), "snapshot") {
		t.Errorf("opening ended with %v, want the missing snapshot named", err)
	}
}

func TestStateFileIsTrustedOnlyAfterACleanStop(t *testing.T) {
	c := startCluster(t, 1)
	a, checksum := c.nodes[0], c.nodes[0].path("raft", stateFile+".sum")
	a.enqueue(1, 3)
	stop(a)
	start(a)
	if exists(checksum) {
		t.Error("a crash would leave a checksum behind")
	}
	stop(a)
	if strings.Contains(c.log.String(), "rebuilding") {
		t.Fatal("the state was rebuilt after a clean stop")
	}
	check(t, os.Remove(checksum))
	start(a)
	a.wantQueue(3)
	if !strings.Contains(c.log.String(), "left no checksum") {
		t.Error("the state was not rebuilt")
	}
}
