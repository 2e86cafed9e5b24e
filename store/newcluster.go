package store

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/store/blob"
	"github.com/atoll/atoll/transport"
)

// Directories in the data directory. A restore or a recovery builds the next
// Raft directory under a name of its own, and ends by renaming it.
const (
	raftName       = "raft"
	blobsName      = "blobs"
	restoringName  = "restoring"
	recoveringName = "recovering"
	formerName     = "raft.former"
)

const recoveryLockReason = "The cluster was restored or recovered. An operator must check it, and then run `atoll apply-lock clear`."

// CheckNotInterrupted returns an error if a Restore or a Recover in dir was cut short.
// No node may start there.
func CheckNotInterrupted(dir string) error {
	for name, command := range map[string]string{restoringName: "restore", recoveringName: "recover"} {
		if exists(filepath.Join(dir, name)) {
			return fmt.Errorf("`atoll %s` was interrupted in it: run that again", command)
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Recovered describes the first state of a new cluster.
type Recovered struct {
	Cluster transport.ClusterID
	// Index is that of the last log entry that it has from the lost cluster.
	Index uint64
	// Format is the lost cluster's, which the new one keeps.
	Format fsm.Format
	// Voters is the number that the cluster should have.
	Voters int
	// Plans counts the plans, any of which may already have been applied. LostPlans counts
	// those of them that lack files.
	Plans, LostPlans int
	// InDoubt counts the applies that may still be running.
	InDoubt int
	// LostBlobs counts the blobs that are referred to but missing. LostStates counts the
	// rescued state files and the latest versions of Terraform's states among them.
	LostBlobs, LostStates int
	// Tokens counts the API tokens, which are all suspended.
	Tokens int
	// States counts the Terraform states, which all await confirmation.
	States int
}

// buildRaftDir turns the state that fill makes into a Raft directory at path, for the
// only voter of a new cluster. The node gets a new id if it is given none.
func buildRaftDir(path string, node fsm.NodeID, local *blob.Store, fill func(*fsm.Machine) error) (recovered Recovered, err error) {
	log, err := openLogStore(path, func(error) {})
	if err != nil {
		return recovered, err
	}
	defer func() { err = errors.Join(err, log.Close(), disk.SyncDir(path)) }()
	state, err := fsm.Open(filepath.Join(path, stateFile))
	if err != nil {
		return recovered, err
	}
	defer func() { err = errors.Join(err, state.Close()) }()
	if err := fill(state); err != nil {
		return recovered, err
	}
	if recovered, err = recoverState(state, local); err != nil {
		return recovered, err
	}
	if node == "" {
		node = log.Node()
	}
	// With a snapshot and no log, every node that joins is sent the snapshot.
	const term = 1
	err = errors.Join(log.Set(nodeKey, []byte(node)), log.Adopt(recovered.Cluster), log.SetUint64([]byte("CurrentTerm"), term))
	if err != nil {
		return recovered, err
	}
	return recovered, writeSnapshot(path, state, term, raft.Server{ID: raft.ServerID(node), Address: raft.ServerAddress(node)})
}

// recoverState applies fsm.Recover and the precautions as the state's next entries.
func recoverState(state *fsm.Machine, local *blob.Store) (Recovered, error) {
	id := make([]byte, 8)
	_, _ = rand.Read(id) // never fails
	recovered := Recovered{Cluster: transport.ClusterID(hex.EncodeToString(id))}
	var ids []fsm.BlobID
	var precautions []fsm.Op
	if err := state.Read(func(v *fsm.View) {
		recovered.Index, recovered.Format, ids = v.Position().Index, v.Format(), referredBlobs(v)
		precautions = precautionsFor(v)
	}); err != nil {
		return recovered, err
	}
	lost, err := lostBlobs(local, ids)
	if err != nil {
		return recovered, err
	}
	if err := applyOps(state, recovered, append([]fsm.Op{fsm.Recover{Lost: lost}}, precautions...)); err != nil {
		return recovered, err
	}
	recovered.LostBlobs = len(lost)
	err = state.Read(func(v *fsm.View) { recovered.count(v, local) })
	return recovered, err
}

// precautionsFor returns the ops that lock applies, suspend the tokens and doubt Terraform's states.
// After the copy was made, someone may have set that lock, revoked a token or written a state.
func precautionsFor(v *fsm.View) []fsm.Op {
	ops := v.OpsToSuspendAPITokens()
	if v.Format() >= fsm.Format2 {
		ops = append(ops, fsm.DoubtStates{})
	}
	if _, locked := v.ApplyLock(); !locked {
		ops = append(ops, fsm.SetApplyLock{Locked: true, User: "recovery", Reason: recoveryLockReason})
	}
	return ops
}

// applyOps applies one entry for each op, after the last entry of the lost cluster.
func applyOps(state *fsm.Machine, recovered Recovered, ops []fsm.Op) error {
	var entries []fsm.Entry
	for i, op := range ops {
		command, err := fsm.Command{Format: recovered.Format, Key: fmt.Sprint("recover-", recovered.Cluster, "-", i), Time: time.Now(), Op: op}.Encode()
		if err != nil {
			return err
		}
		entries = append(entries, fsm.Entry{Index: recovered.Index + 1 + uint64(i), Command: command})
	}
	results, _, err := state.Apply(entries)
	for _, r := range results {
		if r.Refusal != nil {
			return r.Refusal
		}
	}
	return err
}

// lostBlobs lists the blobs that are missing, corrupt, or under an unknown key. If a key
// is unknown and no blob at all can be read, it returns an error instead, since the given
// keys are probably wrong.
func lostBlobs(local *blob.Store, ids []fsm.BlobID) (lost []fsm.BlobID, err error) {
	var keyErr error
	for _, id := range ids {
		switch err := local.Verify(id); {
		case err == nil:
			continue
		case errors.Is(err, blob.ErrUnknownKey):
			keyErr = err
		case !errors.Is(err, blob.ErrNotFound) && !errors.Is(err, blob.ErrCorrupt):
			return nil, err
		}
		lost = append(lost, id)
	}
	if keyErr != nil && len(lost) == len(ids) {
		return nil, keyErr
	}
	return lost, nil
}

func (s *Recovered) count(v *fsm.View, local *blob.Store) {
	all := fsm.Page{Limit: math.MaxInt}
	_, s.States = v.StateCounts()
	s.Voters, s.InDoubt, s.Tokens = max(v.Voters(), 1), len(v.Guards()), len(v.APITokens(all).Items)
	for _, ws := range v.Workspaces(all).Items {
		if ws.Plan == nil {
			continue
		}
		if s.Plans++; ws.Plan.Lost {
			s.LostPlans++
		}
	}
	for _, state := range v.AllStates("") {
		if state.Exists() && !local.Has(state.Latest.Blob) {
			s.LostStates++
		}
	}
	for _, r := range v.Rescues(all).Items {
		if !local.Has(r.Blob) {
			s.LostStates++
		}
	}
}

func writeSnapshot(path string, state *fsm.Machine, term uint64, voter raft.Server) error {
	var index uint64
	if err := state.Read(func(v *fsm.View) { index = v.Position().Index }); err != nil {
		return err
	}
	snapshots, err := raft.NewFileSnapshotStore(path, 1, io.Discard)
	if err != nil {
		return err
	}
	snap, err := state.Snapshot()
	if err != nil {
		return err
	}
	defer snap.Release()
	_, addresses := raft.NewInmemTransport(voter.Address) // only to encode them
	sink, err := snapshots.Create(raft.SnapshotVersionMax, index, term, raft.Configuration{Servers: []raft.Server{voter}}, index, addresses)
	if err != nil {
		return err
	}
	return snapshot{snap}.Persist(sink)
}

// rename durably renames one entry of dir.
func rename(dir, from, to string) error {
	if err := os.Rename(filepath.Join(dir, from), filepath.Join(dir, to)); err != nil {
		return err
	}
	return disk.SyncDir(dir)
}

// makeEmpty durably makes an empty directory. One that exists stays in place throughout.
func makeEmpty(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(path)
	for _, e := range entries {
		err = errors.Join(err, disk.RemoveAll(filepath.Join(path, e.Name())))
	}
	return errors.Join(err, disk.SyncDir(filepath.Dir(path)))
}
