// Package store is one Raft node: its log, snapshots and state machine, the
// way that proposals reach the leader, consistent reads, watches, membership,
// and the copying of blobs to a majority.
//
// Ordering promises: a Propose that returns has been applied by the leader; a
// View after a Sync sees every Propose that returned before the Sync began; a
// Watch is woken after the change can be read.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/logs"
	"github.com/atoll/atoll/store/blob"
	"github.com/atoll/atoll/store/spool"
	"github.com/atoll/atoll/transport"
)

// DefaultSnapshotThreshold is Config.SnapshotThreshold's default.
const DefaultSnapshotThreshold = 8192

// Config configures a Store.
type Config struct {
	// Dir is the data directory, which the caller has to itself.
	Dir string
	// Transport configures the peer port, apart from its Identity, formats and
	// Log. With neither Join nor Meta.Expect, an empty node forms a cluster of one.
	Transport transport.Config
	// WorkDir, if set, is where runs have their checkouts. The store only watches its disk.
	WorkDir string
	// SnapshotThreshold is how many entries lie between snapshots, and how
	// many the log keeps behind one.
	SnapshotThreshold uint64
	Autopilot         Autopilot
	// MaxFormat is the newest format that the node offers. It defaults to fsm.MaxFormat.
	MaxFormat fsm.Format
	// CheckpointInterval is the time between comparisons of the nodes' states.
	CheckpointInterval time.Duration
	// LogPath is where this node writes a run's log, which peers may ask for.
	LogPath func(fsm.Assignment) string
	// Now stamps commands while this node leads. It defaults to time.Now.
	Now func() time.Time
	Log *slog.Logger
}

// Store is a running node.
type Store struct {
	cfg   Config
	log   *slog.Logger
	quiet *slog.Logger

	logStore *logStore
	machine  *machine
	net      *transport.Transport
	raftNet  *transport.Raft
	// raft is set once, before any peer is served. Its own goroutines may
	// look earlier, hence the atomic.
	raft  atomic.Pointer[raft.Raft]
	blobs *Blobs
	spool *spool.Spool

	// format is the fsm.Format in the data directory's FormatFile.
	format      atomic.Int64
	comparisons comparisons

	// session and proposals make idempotency keys. Keys of one process sort
	// together, so recording them touches few pages.
	session   string
	proposals atomic.Uint64

	submissions chan *submission
	leadership  signal
	// leading is set while this node is the leader. It is the Leader that manages the members.
	leading atomic.Pointer[Leader]
	// refusingLeader is the leader, while its port refuses connections. leaderRefused fires
	// when that begins.
	refusingLeader atomic.Pointer[fsm.NodeID]
	leaderRefused  signal
	// campaigned is when this node last called an election early.
	campaigned atomic.Pointer[time.Time]
	// lastKeepalive has the time of each node's last keepalive call.
	lastKeepalive sync.Map
	whyNoLeader   atomic.Pointer[string]
	spoolError    atomic.Pointer[error]

	ctx                context.Context
	stop               context.CancelCauseFunc
	dataDisk, workDisk disk.Monitor
	transfers          transfers

	tasks     sync.WaitGroup
	closeOnce sync.Once
	closers   []func() error
}

// errClosed is the cause of a Store's end when nothing went wrong.
var errClosed = errors.New("the node is shutting down")

// Open starts a node. It returns at once, also when there is no cluster yet.
func Open(cfg Config) (*Store, error) {
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	cfg.SnapshotThreshold = cmp.Or(cfg.SnapshotThreshold, DefaultSnapshotThreshold)
	cfg.CheckpointInterval = cmp.Or(cfg.CheckpointInterval, defaultCheckpointInterval)
	cfg.MaxFormat = cmp.Or(cfg.MaxFormat, fsm.MaxFormat)
	s := &Store{cfg: cfg, log: cfg.Log, quiet: logs.Quiet(cfg.Log), session: rand.Text()[:16], submissions: make(chan *submission)}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.dataDisk.OnChange, s.workDisk.OnChange = s.onDataStall, s.onWorkStall
	if err := s.open(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.serveCalls()
	s.net.Serve()
	for _, task := range []func(){
		s.observeRaft, s.findPeers, s.keepLeaderConnection, s.watchLeader, s.proposeBatches, s.forwardSpool,
		s.blobs.pullForever, s.compareReplicas, s.requestCheckpoint, s.probeDisks, s.keepRoom,
	} {
		s.tasks.Go(task)
	}
	s.tasks.Go(func() { s.Lead(s.ctx, manageMembers) })
	s.tasks.Go(func() { s.Lead(s.ctx, appendCheckpoints) })
	return s, nil
}

func (s *Store) open() (err error) {
	if exists(filepath.Join(s.cfg.Dir, removedName)) {
		return ErrRemoved
	}
	format, err := ReadFormat(s.cfg.Dir, s.cfg.MaxFormat)
	if err != nil {
		return fmt.Errorf("data directory %s: %w", s.cfg.Dir, err)
	}
	raftDir := filepath.Join(s.cfg.Dir, raftName)
	if err := os.MkdirAll(raftDir, 0o700); err != nil {
		return err
	}
	if s.logStore, err = openLogStore(raftDir, s.stop); err != nil {
		return err
	}
	s.logStore.disk, s.closers = &s.dataDisk, append(s.closers, s.logStore.Close)
	if s.logStore.Cluster() == "" { // the directory may have been another cluster's
		format = fsm.Format1
		if err := writeFormat(s.cfg.Dir, format); err != nil {
			return err
		}
	}
	s.format.Store(int64(format))
	raftLog := logs.HCLog(s.log.With("component", "raft"))
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(raftDir, 2, raftLog)
	if err != nil {
		return err
	}
	if err := s.logStore.checkNoGap(snapshots); err != nil {
		return fmt.Errorf("open the Raft log in %s: %w", raftDir, err)
	}
	s.machine = &machine{fail: s.stop, onFormat: s.noteFormat}
	if err := s.machine.open(filepath.Join(raftDir, stateFile), snapshots, s.log); err != nil {
		return err
	}
	s.closers = append(s.closers, s.machine.state.Close)
	s.machine.diverged.Store(exists(s.divergedMarker()))
	local, err := blob.Open(filepath.Join(s.cfg.Dir, "blobs"), s.cfg.Transport.Keys)
	if err != nil {
		return err
	}
	s.blobs = &Blobs{store: s, local: local}
	if s.spool, err = spool.Open(filepath.Join(s.cfg.Dir, "spool")); err != nil {
		return err
	}
	if err := errors.Join(disk.SyncDir(raftDir), disk.SyncDir(s.cfg.Dir)); err != nil {
		return err
	}

	netConfig := s.cfg.Transport
	netConfig.Identity, netConfig.Log = s.logStore, s.log
	netConfig.MaxFormat, netConfig.Format = s.cfg.MaxFormat, s.Format
	if s.net, err = transport.Listen(netConfig); err != nil {
		return err
	}
	s.closers = append(s.closers, s.net.Close)
	s.raftNet = s.net.Raft(transportNode{s})

	conf := raft.DefaultConfig()
	conf.LocalID, conf.Logger = raft.ServerID(s.ID()), raftLog
	conf.HeartbeatTimeout, conf.ElectionTimeout, conf.LeaderLeaseTimeout = electionTimeout, electionTimeout, silentAfter
	conf.BatchApplyCh, conf.MaxAppendEntries, conf.CommitTimeout = true, 256, commitTimeout
	conf.SnapshotInterval, conf.SnapshotThreshold, conf.TrailingLogs = time.Second, s.cfg.SnapshotThreshold, s.cfg.SnapshotThreshold
	conf.NoSnapshotRestoreOnStart = true // machine.open has restored it, if need be
	conf.ShutdownOnRemove, conf.NoLegacyTelemetry = false, true
	cache, err := raft.NewLogCache(512, s.logStore)
	if err != nil {
		return err
	}
	r, err := raft.NewRaft(conf, s.machine, cache, s.logStore, snapshots, s.raftNet)
	if err != nil {
		return errors.Join(fmt.Errorf("start Raft: %w", err), s.raftNet.Close())
	}
	s.raft.Store(r)
	s.closers = append(s.closers, func() error {
		done := r.Shutdown()
		return errors.Join(s.raftNet.Close(), done.Error()) // closing first ends calls in flight
	})
	return nil
}

// Close stops the node. Closing twice is harmless.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		s.stop(errClosed)
		s.tasks.Wait()
		for i := len(s.closers) - 1; i >= 0; i-- {
			err = errors.Join(err, s.closers[i]())
		}
	})
	return err
}

// Done is closed when the node stops: on Close, or by itself after a storage
// error or on meeting a newer format.
func (s *Store) Done() <-chan struct{} { return s.ctx.Done() }

// Err says why the node stopped, once it has.
func (s *Store) Err() error { return context.Cause(s.ctx) }

// ID is this node's id.
func (s *Store) ID() fsm.NodeID { return s.logStore.Node() }

// Now is this node's clock.
func (s *Store) Now() time.Time { return s.cfg.Now() }

// Blobs returns the cluster's blobs.
func (s *Store) Blobs() *Blobs { return s.blobs }

// View reads this node's state, which may lag behind the cluster's. A storage
// error also stops the node.
func (s *Store) View(fn func(*fsm.View)) error {
	err := s.machine.state.Read(fn)
	if err != nil {
		s.stop(fmt.Errorf("read the state: %w", err))
	}
	return err
}

// Read is a linearizable View.
func (s *Store) Read(ctx context.Context, fn func(*fsm.View)) error {
	if err := s.Sync(ctx); err != nil {
		return err
	}
	return s.View(fn)
}
