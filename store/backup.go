package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/store/backup"
	"github.com/atoll/atoll/store/blob"
)

// statePart is the name of a backup's first part. The others are named by their blobs' ids.
const statePart = "state"

// backupQuorumTimeout is how long a backup waits for a leader.
const backupQuorumTimeout = 5 * time.Second

// Backup writes a state that has everything committed before the call, and the blobs that
// it refers to, except any that are lost. It does not block writes to the cluster. If it
// fails, the partial output does not verify as a backup.
func (s *Store) Backup(ctx context.Context, to io.Writer) error {
	s.blobs.backups.Add(1)
	defer s.blobs.backups.Add(-1)
	quorum, cancel := context.WithTimeout(ctx, backupQuorumTimeout)
	defer cancel()
	if err := s.Sync(quorum); err != nil {
		return err
	}
	// A slow reader must not keep the state file from growing or being replaced.
	state, err := disk.Scratch(s.cfg.Dir, 0)
	if err != nil {
		return err
	}
	defer func() { _ = state.Close() }()
	index, ids, err := s.copyState(state)
	if err != nil {
		return fmt.Errorf("copy the state: %w", err)
	}
	header := backup.Header{Cluster: s.logStore.Cluster(), Index: index, Time: s.Now().UTC(), Blobs: len(ids)}
	if err := s.blobs.gather(ctx, ids); err != nil {
		return err
	}
	w, err := backup.NewWriter(to, header, s.cfg.Transport.Keys)
	if err != nil {
		return err
	}
	if err := w.Add(statePart, io.NewSectionReader(state, 0, math.MaxInt64)); err != nil {
		return err
	}
	lost := 0
	for _, id := range ids {
		if err := s.blobs.backUp(ctx, w, id); errors.Is(err, blob.ErrNotFound) {
			s.log.Warn("the backup lacks a blob", "blob", id, "error", err)
			lost++
		} else if err != nil {
			return err
		}
	}
	return w.Finish(lost)
}

func (s *Store) copyState(to io.Writer) (index uint64, ids []fsm.BlobID, err error) {
	snap, err := s.machine.state.Snapshot()
	if err != nil {
		return 0, nil, err
	}
	defer snap.Release()
	w, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return 0, nil, err
	}
	err = snap.Read(func(v *fsm.View) { index, ids = v.Position().Index, referredBlobs(v) })
	return index, ids, errors.Join(err, snap.Encode(w), w.Close())
}

func referredBlobs(v *fsm.View) (ids []fsm.BlobID) {
	for _, ref := range v.BlobsAfter(0, math.MaxInt) {
		ids = append(ids, ref.ID)
	}
	return ids
}

// gather fetches the blobs that this node lacks, and skips lost ones. It first asks every
// node about all of them, which stops those nodes' next sweeps from deleting them.
func (b *Blobs) gather(ctx context.Context, ids []fsm.BlobID) error {
	missing := slices.DeleteFunc(slices.Clone(ids), b.local.Has)
	if len(missing) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()
	for _, m := range b.store.servers() {
		if node := fsm.NodeID(m.ID); node != b.store.ID() {
			calls.Go(func() { _, _ = b.lacking(ctx, node, missing) })
		}
	}
	for _, id := range missing {
		if err := b.fetch(ctx, id); err != nil && !errors.Is(err, blob.ErrNotFound) {
			return err
		}
	}
	return nil
}

// backUp verifies a blob first, since a part cannot be removed once it is written.
func (b *Blobs) backUp(ctx context.Context, w *backup.Writer, id fsm.BlobID) error {
	if b.local.Verify(id) != nil {
		if err := b.fetch(ctx, id); err != nil {
			return err
		}
	}
	packed, err := b.local.Export(id)
	if err != nil {
		return err
	}
	return errors.Join(w.Add(string(id), packed), packed.Close())
}
