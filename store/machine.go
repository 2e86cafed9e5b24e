package store

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"github.com/klauspost/compress/zstd"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
)

// machine adapts the state machine to the Raft library.
type machine struct {
	state *fsm.Machine
	fail  func(error)
	// onFormat is told the state's format after each change. Its error stops the node.
	onFormat func(fsm.Format) error

	// mu is held while the state changes, and guards the next two fields.
	mu sync.Mutex
	// broken is the error that stopped Apply. Later entries must not be applied over the gap.
	broken error
	// delivered is the index of the last entry that Raft has passed to ApplyBatch.
	delivered uint64

	// diverged is set while the state is known to be wrong. Entries are not applied meanwhile.
	diverged atomic.Bool
	applied  atomic.Uint64
	advanced signal
	watches  watches
	digests  digests
}

// open opens the state file. If that cannot be trusted or is behind the newest
// snapshot, it restores the snapshot. The log then brings the state up to date.
func (m *machine) open(path string, snapshots raft.SnapshotStore, log *slog.Logger) (err error) {
	if m.state, err = fsm.Open(path); errors.Is(err, fsm.ErrCorrupt) {
		log.Warn("rebuilding the state from the snapshot and the log", "reason", err)
		if err = disk.RemoveAll(path); err == nil {
			m.state, err = fsm.Open(path)
		}
	}
	if err != nil {
		return err
	}
	if err := m.catchUpWith(snapshots); err != nil {
		return errors.Join(err, m.state.Close())
	}
	return nil
}

func (m *machine) catchUpWith(snapshots raft.SnapshotStore) error {
	if err := m.notePosition(); err != nil {
		return err
	}
	list, err := snapshots.List()
	if err != nil || len(list) == 0 || list[0].Index <= m.applied.Load() {
		return err
	}
	read := func(fn func(io.Reader) error) error {
		_, r, err := snapshots.Open(list[0].ID)
		if err == nil {
			err = unpackSnapshot(r, fn)
		}
		if err != nil {
			return fmt.Errorf("snapshot %s: %w", list[0].ID, err)
		}
		return nil
	}
	// Raft's index also counts entries that never reach the state machine.
	var at fsm.Position
	if err := read(func(r io.Reader) (err error) { at, err = fsm.SnapshotPosition(r); return err }); err != nil {
		return err
	}
	if at.Index <= m.applied.Load() {
		return nil
	}
	return read(m.restore)
}

func unpackSnapshot(packed io.ReadCloser, fn func(io.Reader) error) error {
	defer func() { _ = packed.Close() }()
	r, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer r.Close()
	return fn(r)
}

func (m *machine) restore(r io.Reader) error {
	if err := m.state.Restore(r); err != nil {
		return err
	}
	defer m.watches.reset()
	return m.notePosition()
}

func (m *machine) notePosition() error {
	defer m.advanced.fire()
	var index uint64
	var format fsm.Format
	if err := m.state.Read(func(v *fsm.View) { index, format = v.Position().Index, v.Format() }); err != nil {
		return err
	}
	if err := m.onFormat(format); err != nil {
		return err
	}
	m.applied.Store(index)
	return nil
}

func entryOf(e *raft.Log) fsm.Entry {
	entry := fsm.Entry{Index: e.Index, Term: e.Term}
	if e.Type == raft.LogCommand && !isCheckpoint(e) {
		entry.Command = e.Data
	}
	return entry
}

// unusable says why the state may be neither changed nor saved, if that is so.
func (m *machine) unusable() error {
	if m.broken == nil && m.diverged.Load() {
		return errDiverged
	}
	return m.broken
}

// Apply implements raft.FSM.
func (m *machine) Apply(entry *raft.Log) any { return m.ApplyBatch([]*raft.Log{entry})[0] }

// ApplyBatch implements raft.BatchingFSM. Each response is an fsm.Result or an error.
func (m *machine) ApplyBatch(batch []*raft.Log) (responses []any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.delivered = batch[len(batch)-1].Index
	// The batch is split after its last checkpoint, so that the state can be pinned there.
	split := 0
	for i, e := range batch {
		if isCheckpoint(e) {
			split = i + 1
		}
	}
	for _, part := range [][]*raft.Log{batch[:split], batch[split:]} {
		if len(part) == 0 {
			continue
		}
		var results []fsm.Result
		err := m.unusable()
		if err == nil {
			if results, err = m.apply(part); err != nil {
				m.broken = err
				m.fail(fmt.Errorf("apply the log: %w", err))
			}
		}
		for i := range part {
			if err != nil {
				responses = append(responses, err)
			} else {
				responses = append(responses, results[i])
			}
		}
	}
	return responses
}

func (m *machine) apply(batch []*raft.Log) ([]fsm.Result, error) {
	entries := make([]fsm.Entry, len(batch))
	for i, e := range batch {
		entries[i] = entryOf(e)
	}
	last := batch[len(batch)-1]
	isNew := last.Index > m.applied.Load()
	results, changes, err := m.state.Apply(entries)
	if err == nil {
		err = m.notePosition()
	}
	if err != nil {
		return nil, err
	}
	m.watches.publish(changes)
	if isNew && isCheckpoint(last) {
		snap, err := m.state.Snapshot()
		if err != nil {
			return nil, err
		}
		m.digests.scan(snap)
	}
	return results, nil
}

// Snapshot implements raft.FSM.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.unusable(); err != nil {
		return nil, err
	}
	snap, err := m.state.Snapshot()
	return snapshot{snap}, err
}

// Restore implements raft.FSM.
func (m *machine) Restore(packed io.ReadCloser) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := unpackSnapshot(packed, m.restore); err != nil {
		m.broken = err
		m.fail(fmt.Errorf("restore the leader's snapshot: %w", err))
		return err
	}
	m.delivered = m.applied.Load()
	return nil
}

type snapshot struct{ *fsm.Snapshot }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	w, err := zstd.NewWriter(sink, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err == nil {
		err = errors.Join(s.Encode(w), w.Close())
	}
	if err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}
