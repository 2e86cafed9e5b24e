package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/workqueue"
)

// errDiverged means that this node's state is known to be wrong, and is being rebuilt.
var errDiverged = errors.New("this node's state differs from the majority's, and is being rebuilt")

const (
	// rebuildTimeout is how long a node tries to rebuild before it stops.
	rebuildTimeout = 10 * time.Minute
	// stateCopyTimeout bounds one copy of a peer's state.
	stateCopyTimeout = 2 * time.Minute
)

// divergedMarker is a file that exists from the moment that a node is outvoted
// until it has rebuilt its state, so that a restart does not make it serve again.
func (s *Store) divergedMarker() string { return filepath.Join(s.cfg.Dir, raftName, "diverged") }

// Diverged returns errDiverged while the state is being rebuilt. Meanwhile the
// node does no leader's work, and its proposals and consistent reads wait. It
// still votes and stores entries, because its log is not in doubt.
func (s *Store) Diverged() error {
	if s.machine.diverged.Load() {
		return errDiverged
	}
	return nil
}

// rebuild replaces this node's state with that of one of the voters in majority, preferably the leader.
func (s *Store) rebuild(majority []fsm.NodeID) error {
	s.machine.diverged.Store(true)
	if err := disk.WriteFile(s.divergedMarker(), nil); err != nil {
		return err
	}
	s.leadership.fire()
	defer s.leadership.fire()
	ctx, cancel := context.WithTimeout(s.ctx, rebuildTimeout)
	defer cancel()
	for failures := 0; ; failures++ {
		source := majority[(max(0, slices.Index(majority, s.Leader()))+failures)%len(majority)]
		if s.Leader() == s.ID() { // if this fails, the rebuild still ends the outage
			_ = s.transferLeadership(ctx, source)
		}
		err := s.copyStateFrom(ctx, source)
		if err == nil {
			s.log.Warn("this node's state has been rebuilt", "from", source, "index", s.machine.applied.Load())
			break
		}
		s.quiet.Error("cannot rebuild this node's state", "from", source, "error", err)
		if !workqueue.Sleep(ctx, workqueue.Backoff(failures)) {
			return err
		}
	}
	// The newest snapshot may hold the wrong state, and a crash would bring that back.
	if err := s.await(ctx, s.raft.Load().Snapshot()); err != nil {
		s.log.Warn("cannot take a snapshot of the rebuilt state", "error", err)
	}
	s.tasks.Go(s.requestCheckpoint)
	return os.Remove(s.divergedMarker())
}

// copyStateFrom downloads first, so that a slow peer does not hold up Raft.
func (s *Store) copyStateFrom(ctx context.Context, peer fsm.NodeID) error {
	ctx, cancel := context.WithTimeout(ctx, stateCopyTimeout)
	defer cancel()
	file, err := disk.Scratch(s.cfg.Dir, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	body, err := s.net.Call(ctx, peer, http.MethodGet, statePath, nil)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, body)
	if err := errors.Join(err, body.Close()); err != nil {
		return err
	}
	return s.machine.replaceDiverged(io.NewSectionReader(file, 0, math.MaxInt64), s.logStore)
}

func (s *Store) serveState(w http.ResponseWriter, _ *http.Request) {
	if err := s.Diverged(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	// The state is pinned while it is sent, so a stalled reader must not keep it for ever.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stateCopyTimeout))
	if _, _, err := s.copyState(w); err != nil { // the reader refuses a snapshot that is cut short
		s.log.Warn("cannot send the state to a peer", "error", err)
	}
}

// replaceDiverged restores a peer's snapshot, and applies the entries that Raft
// has delivered since that snapshot's index. A snapshot that is ahead needs
// nothing more, since the state machine skips the entries that it already has.
func (m *machine) replaceDiverged(packed io.Reader, log raft.LogStore) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := unpackSnapshot(io.NopCloser(packed), m.restore); err != nil {
		return err
	}
	for index := m.applied.Load() + 1; index <= m.delivered; index++ {
		var e raft.Log
		if err := log.GetLog(index, &e); err != nil {
			return fmt.Errorf("read entry %d of the Raft log: %w", index, err)
		}
		if _, _, err := m.state.Apply([]fsm.Entry{entryOf(&e)}); err != nil {
			return err
		}
	}
	if err := m.notePosition(); err != nil {
		return err
	}
	m.diverged.Store(false)
	m.watches.reset()
	return nil
}
