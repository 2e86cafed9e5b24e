package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
)

// A checkpoint is a log entry that changes nothing. Every node computes the
// digest of its state at that entry's index, and compares it with its peers'.
// Checkpoints exist from format 2 on.
const checkpointMark = "checkpoint"

// defaultCheckpointInterval is Config.CheckpointInterval's default.
const defaultCheckpointInterval = time.Minute

func isCheckpoint(e *raft.Log) bool { return string(e.Extensions) == checkpointMark }

// appendCheckpoints is the leader's loop. Its first checkpoint comes at the
// start of the term, or when the format is raised.
func appendCheckpoints(ctx context.Context, l *Leader) {
	s := l.store
	for advanced := s.machine.advanced.wait(); s.Format() < fsm.Format2; advanced = s.machine.advanced.wait() {
		select {
		case <-advanced:
		case <-ctx.Done():
			return
		}
	}
	for ok := true; ok; ok = workqueue.Sleep(ctx, s.cfg.CheckpointInterval) {
		_ = s.appendCheckpoint(ctx) // it fails only when the term ends
	}
}

func (s *Store) appendCheckpoint(ctx context.Context) error {
	return s.await(ctx, s.raft.Load().ApplyLog(raft.Log{Extensions: []byte(checkpointMark)}, enqueueTimeout))
}

// requestCheckpoint has this node's state compared now. A node calls it when it
// starts and after a rebuild. If it fails, the leader's next checkpoint serves.
func (s *Store) requestCheckpoint() {
	if s.Sync(s.ctx) != nil || s.Format() < fsm.Format2 {
		return
	}
	_ = s.atLeader(s.ctx, func(ctx context.Context, leader fsm.NodeID) error {
		if leader == s.ID() {
			return s.appendCheckpoint(ctx)
		}
		_, err := call[struct{}](ctx, s, leader, checkpointPath, nil)
		return err
	})
}

// digest is what one node computed at a checkpoint. The zero value means that it has none.
type digest struct {
	Index uint64 `json:"index"`
	// Sum is computed from the records themselves.
	Sum uint64 `json:"sum"`
	// Damaged is set if Sum is not the digest that the state machine kept while it wrote them.
	Damaged bool `json:"damaged,omitempty"`
}

// keptDigests is enough for peers that are a few checkpoints behind.
const keptDigests = 16

// digests computes a node's digests in the background, and keeps the latest.
type digests struct {
	// added fires after each new digest.
	added signal

	mu sync.Mutex
	// next is the state that waits to be scanned. A later checkpoint replaces it.
	next     *fsm.Snapshot
	scanning bool
	recent   []digest
}

// scan takes over a snapshot, and releases it when it is done.
func (d *digests) scan(snap *fsm.Snapshot) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.next != nil {
		d.next.Release()
	}
	d.next = snap
	if !d.scanning {
		d.scanning = true
		go d.scanAll()
	}
}

func (d *digests) scanAll() {
	for snap := d.takeNext(); snap != nil; snap = d.takeNext() {
		var kept fsm.Position
		err := snap.Read(func(v *fsm.View) { kept = v.Position() })
		sum := snap.ScanDigest()
		snap.Release()
		d.mu.Lock()
		d.recent = append(d.recent[max(0, len(d.recent)+1-keptDigests):], digest{kept.Index, sum, err != nil || sum != kept.Digest})
		d.mu.Unlock()
		d.added.fire()
	}
}

func (d *digests) takeNext() (snap *fsm.Snapshot) {
	d.mu.Lock()
	defer d.mu.Unlock()
	snap, d.next = d.next, nil
	d.scanning = snap != nil
	return snap
}

// awaitFrom returns the kept digests, oldest first, once the newest is at index
// or later. It returns none if ctx ends first.
func (d *digests) awaitFrom(ctx context.Context, index uint64) []digest {
	for {
		added := d.added.wait()
		d.mu.Lock()
		recent := slices.Clone(d.recent)
		d.mu.Unlock()
		if len(recent) > 0 && recent[len(recent)-1].Index >= index {
			return recent
		}
		select {
		case <-added:
		case <-ctx.Done():
			return nil
		}
	}
}

// at waits for the digest at a checkpoint. There is none if this node has skipped or forgotten it.
func (d *digests) at(ctx context.Context, index uint64) digest {
	for _, kept := range d.awaitFrom(ctx, index) {
		if kept.Index == index {
			return kept
		}
	}
	return digest{}
}
