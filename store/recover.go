package store

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/store/blob"
	"github.com/atoll/atoll/transport"
)

// CheckRecoverable returns an error unless a node has had its log in dir.
func CheckRecoverable(dir string) error {
	if !exists(filepath.Join(dir, raftName, logFile)) && !exists(filepath.Join(dir, formerName, logFile)) {
		return fmt.Errorf("%s holds no Raft log: give --data-dir a surviving node's, or use `atoll restore`", dir)
	}
	return nil
}

// Recover makes a stopped node, whose directory the caller has locked, the
// only voter of a new cluster. Until confirm returns nil, the node stays as it
// was. It keeps its id, so that it can still report on the runs that it has.
func Recover(dir string, keys transport.Keyring, confirm func(Recovered) error) (Recovered, error) {
	current, next, former := filepath.Join(dir, raftName), filepath.Join(dir, recoveringName), filepath.Join(dir, formerName)
	if !exists(current) { // an earlier call ended between its renames
		if err := rename(dir, formerName, raftName); err != nil {
			return Recovered{}, err
		}
	}
	if err := errors.Join(disk.RemoveAll(former), makeEmpty(next)); err != nil {
		return Recovered{}, err
	}
	recovered, err := buildRaftDirFromLog(dir, keys)
	if err == nil {
		err = confirm(recovered)
	}
	if err == nil { // it was the lost cluster that removed the node
		err = disk.RemoveAll(filepath.Join(dir, removedName))
	}
	if err != nil {
		return recovered, errors.Join(err, disk.RemoveAll(next))
	}
	if err := rename(dir, raftName, formerName); err != nil {
		return recovered, err
	}
	if err := rename(dir, recoveringName, raftName); err != nil {
		return recovered, err
	}
	return recovered, disk.RemoveAll(former)
}

// buildRaftDirFromLog leaves the node's state file alone: after a crash it cannot be
// trusted, and it must not see entries that the old cluster never committed.
func buildRaftDirFromLog(dir string, keys transport.Keyring) (recovered Recovered, err error) {
	current := filepath.Join(dir, raftName)
	log, err := openLogStore(current, func(error) {})
	if err != nil {
		return recovered, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	snapshots, err := raft.NewFileSnapshotStore(current, 2, io.Discard)
	if err != nil {
		return recovered, err
	}
	if member, err := raft.HasExistingState(log, log, snapshots); err != nil {
		return recovered, err
	} else if !member {
		return recovered, fmt.Errorf("the node in %s has never been part of a cluster: recover another, or use `atoll restore`", dir)
	}
	local, err := blob.Open(filepath.Join(dir, blobsName), keys)
	if err != nil {
		return recovered, err
	}
	return buildRaftDir(filepath.Join(dir, recoveringName), log.Node(), local, func(state *fsm.Machine) error { return replay(state, snapshots, log) })
}

// replay applies the newest snapshot and the whole log. The node cannot tell
// which of the last entries were committed, and any may have been acknowledged.
func replay(state *fsm.Machine, snapshots raft.SnapshotStore, log raft.LogStore) error {
	list, err := snapshots.List()
	if err != nil {
		return err
	}
	var index, term uint64
	if len(list) > 0 {
		index, term = list[0].Index, list[0].Term
		_, packed, err := snapshots.Open(list[0].ID)
		if err == nil {
			err = unpackSnapshot(packed, state.Restore)
		}
		if err != nil {
			return fmt.Errorf("snapshot %s: %w", list[0].ID, err)
		}
	}
	last, err := log.LastIndex()
	if err != nil {
		return err
	}
	for index++; index <= last; index++ {
		var e raft.Log
		if err := log.GetLog(index, &e); err != nil {
			return fmt.Errorf("read entry %d of the Raft log: %w", index, err)
		}
		if e.Term < term { // a deposed leader's entry, which a later leader's snapshot has superseded
			break
		}
		term = e.Term
		if _, _, err := state.Apply([]fsm.Entry{entryOf(&e)}); err != nil {
			return err
		}
	}
	return nil
}
