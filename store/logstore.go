package store

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	bolt "go.etcd.io/bbolt"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/transport"
)

const (
	logFile   = "log.db"
	stateFile = "state.db"
)

var (
	nodeKey    = []byte("atoll/node")
	clusterKey = []byte("atoll/cluster")
)

// logStore is the Raft log and the node's identity. They share a file so that
// they are lost together: a voter that forgot its log but kept its id could
// lose an acknowledged write.
type logStore struct {
	*raftboltdb.BoltStore
	node fsm.NodeID
	fail func(error)
	// disk watches the writes of entries.
	disk *disk.Monitor
	// appended fires after entries are stored.
	appended signal

	mu      sync.Mutex
	cluster transport.ClusterID
}

func openLogStore(dir string, fail func(error)) (*logStore, error) {
	path := filepath.Join(dir, logFile)
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		BoltOptions:             &bolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bolt.FreelistMapType, InitialMmapSize: 1 << 30},
		MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return nil, fmt.Errorf("open the Raft log %s: %w", path, err)
	}
	l := &logStore{BoltStore: db, fail: fail, disk: &disk.Monitor{OnChange: func(bool) {}}}
	if err := l.identify(dir); err != nil {
		return nil, errors.Join(fmt.Errorf("open the Raft log %s: %w", path, err), db.Close())
	}
	return l, nil
}

func (l *logStore) identify(dir string) error {
	node, err := l.Get(nodeKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		// Whatever an earlier node of this directory left is not ours.
		if err := errors.Join(disk.RemoveAll(filepath.Join(dir, stateFile)), disk.RemoveAll(filepath.Join(dir, "snapshots"))); err != nil {
			return err
		}
		raw := make([]byte, 8)
		_, _ = rand.Read(raw) // never fails
		node = []byte(hex.EncodeToString(raw))
		err = l.Set(nodeKey, node)
	}
	if err != nil {
		return err
	}
	cluster, err := l.Get(clusterKey)
	if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return err
	}
	l.node, l.cluster = fsm.NodeID(node), transport.ClusterID(cluster)
	return nil
}

// checkNoGap checks that no entry is missing between the newest snapshot and the log. The
// library would panic.
func (l *logStore) checkNoGap(snapshots raft.SnapshotStore) error {
	first, err := l.FirstIndex()
	if err != nil || first <= 1 {
		return err
	}
	list, err := snapshots.List()
	if err == nil && (len(list) == 0 || list[0].Index < first-1) {
		err = fmt.Errorf("it begins at entry %d, and the snapshot of those before is gone: restore it, or empty the data directory to rejoin the cluster", first)
	}
	return err
}

func (l *logStore) Node() fsm.NodeID { return l.node }

func (l *logStore) Cluster() transport.ClusterID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cluster
}

func (l *logStore) Adopt(id transport.ClusterID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cluster == id {
		return nil
	}
	if l.cluster != "" {
		return transport.ErrOtherCluster
	}
	if err := l.Set(clusterKey, []byte(id)); err != nil {
		return err
	}
	l.cluster = id
	return nil
}

// StoreLogs stops the node on failure. The library would carry on, answering
// heartbeats as a member that can store nothing.
func (l *logStore) StoreLogs(entries []*raft.Log) error {
	defer l.appended.fire()
	err := l.disk.Watch(func() error { return l.BoltStore.StoreLogs(entries) })
	if err != nil {
		l.fail(fmt.Errorf("write to the Raft log: %w", err))
	}
	return err
}
