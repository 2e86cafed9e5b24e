package store

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store/backup"
	"github.com/atoll/atoll/store/blob"
	"github.com/atoll/atoll/transport"
)

func (n *node) backUp() []byte {
	n.t.Helper()
	var file bytes.Buffer
	check(n.t, n.Backup(patient(n.t), &file))
	return file.Bytes()
}

func restoreFile(dir string, file []byte, keys transport.Keyring) (Recovered, error) {
	r, err := backup.NewReader(bytes.NewReader(file))
	if err != nil {
		return Recovered{}, err
	}
	return Restore(dir, r, keys)
}

func agreed(Recovered) error { return nil }

// pausedWriter runs a function before its first write.
type pausedWriter struct {
	bytes.Buffer
	first func()
}

func (w *pausedWriter) Write(p []byte) (int, error) {
	if w.Len() == 0 {
		w.first()
	}
	return w.Buffer.Write(p)
}

func TestBackupIsOneMomentWithEveryBlob(t *testing.T) {
	c := startCluster(t, 3)
	leader, others := c.roles()
	n := others[0]
	leader.enqueue(1, 3)
	discarded, absent, corrupted := leader.refer("discarded"), leader.refer("absent"), leader.refer("corrupted")
	for _, id := range []fsm.BlobID{discarded, absent, corrupted} {
		c.awaitEverywhere(id)
	}
	check(t, os.Remove(n.path("blobs", string(absent))))
	n.corrupt(corrupted)
	lost := leader.put("lost") // removed before the state refers to it, so that no node can fetch it
	check(t, os.Remove(leader.path("blobs", string(lost))))
	leader.propose(fsm.Finish{Outcome: fsm.Outcome{StateFiles: []fsm.StateFile{{Path: "errored.tfstate", Blob: lost}}}})
	file := &pausedWriter{first: func() {
		leader.enqueue(4, 4)
		leader.propose(fsm.DiscardRescue{ID: 1})
		for _, each := range c.nodes {
			_, err := each.Blobs().Sweep(patient(t), time.Now().Add(time.Hour), -time.Hour)
			check(t, err)
		}
	}}
	check(t, n.Backup(patient(t), file))

	wipe(c.nodes...)
	recovered, err := restoreFile(n.config.Dir, file.Bytes(), c.keys)
	check(t, err)
	if recovered.Voters != 3 || recovered.LostBlobs != 1 || recovered.LostStates != 1 {
		t.Errorf("restored %+v", recovered)
	}
	start(n)
	n.wantQueue(3)
	start(leader, others[1])
	for _, each := range c.nodes {
		each.awaitMembers("a b c")
		each.wantQueue(3)
	}
	for id, content := range map[fsm.BlobID]string{discarded: "discarded", absent: "absent", corrupted: "corrupted"} {
		leader.wantBlob(id, content)
	}
}

func TestRestoreRefusesBadFiles(t *testing.T) {
	c := startCluster(t, 1)
	c.nodes[0].refer("a secret")
	file := c.nodes[0].backUp()
	altered := func(at int) []byte {
		other := bytes.Clone(file)
		other[at] ^= 1
		return other
	}
	// withNewChecksum is a file whose checksum was made to fit.
	withNewChecksum := func(file []byte) []byte {
		rest := bytes.Clone(file[:len(file)-2*sha256.Size-1])
		return fmt.Appendf(rest, "%x\n", sha256.Sum256(rest))
	}
	replaced := func(old, with string) []byte { return bytes.Replace(file, []byte(old), []byte(with), 1) }
	refuses := func(what string, file []byte, keys transport.Keyring, want error) {
		t.Helper()
		dir := t.TempDir()
		_, err := restoreFile(dir, file, keys)
		if left, _ := os.ReadDir(dir); !errors.Is(err, want) || len(left) > 0 {
			t.Errorf("%s: %v, leaving %v; want %v", what, err, left, want)
		}
	}
	refuses("empty", nil, c.keys, backup.ErrForeign)
	refuses("foreign", []byte(strings.Repeat("terraform {}\n", 100)), c.keys, backup.ErrForeign)
	refuses("newer", replaced("backup 1", "backup 2"), c.keys, fsm.ErrNewerFormat)
	refuses("wrong key", file, transport.Keyring{transport.GenerateKey()}, backup.ErrWrongKey)
	refuses("cut in half", file[:len(file)/2], c.keys, backup.ErrDamaged)
	refuses("cut by a byte", file[:len(file)-1], c.keys, backup.ErrDamaged)
	refuses("doubled", slices.Concat(file, file), c.keys, backup.ErrDamaged)
	refuses("altered", altered(len(file)-200), c.keys, backup.ErrDamaged)
	refuses("altered with its checksum", withNewChecksum(altered(len(file)-200)), c.keys, backup.ErrDamaged)
	refuses("another header", withNewChecksum(replaced(`"index":`, `"index":1`)), c.keys, backup.ErrDamaged)
	refuses("another end", withNewChecksum(replaced("lost=0000000000", "lost=0000000001")), c.keys, backup.ErrDamaged)

	verify := func(file []byte) error {
		r, err := backup.NewReader(bytes.NewReader(file))
		if err == nil {
			_, err = r.Verify()
		}
		return err
	}
	check(t, verify(file))
	for at := range file {
		if verify(file[:at]) == nil || verify(altered(at)) == nil {
			t.Fatalf("without the key, a cut or a change at byte %d goes unnoticed", at)
		}
	}
}

func TestInterruptedRestoreIsRunAgain(t *testing.T) {
	c := startCluster(t, 1)
	n := c.nodes[0]
	id := n.refer("content")
	file := n.backUp()
	if stop(n); CheckEmpty(n.config.Dir) == nil {
		t.Error("a node's directory counts as empty")
	}
	wipe(n)
	_, err := restoreFile(n.config.Dir, file, c.keys)
	check(t, err)
	check(t, os.Rename(n.path(raftName), n.path(restoringName))) // as before its last step
	if CheckNotInterrupted(n.config.Dir) == nil {
		t.Error("a node may start in half a restore")
	}
	check(t, CheckEmpty(n.config.Dir))
	_, err = restoreFile(n.config.Dir, file, c.keys)
	check(t, errors.Join(err, CheckNotInterrupted(n.config.Dir)))
	start(n)
	n.wantBlob(id, "content")
}

func TestRecoverKeepsTheLogAndShutsOutOldMembers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	for _, n := range c.nodes {
		n.config.SnapshotThreshold = 16
	}
	survivor, others := c.form().roles()
	id := survivor.refer("content")
	survivor.enqueue(1, 20)
	check(t, survivor.raft.Load().Snapshot().Error())
	survivor.enqueue(21, 22)
	survivor.wantQueue(22)
	self := survivor.ID()
	stop(c.nodes...)
	dir := survivor.config.Dir
	check(t, os.WriteFile(survivor.path(raftName, stateFile), []byte("torn by a power cut"), 0o600))

	if _, err := Recover(dir, transport.Keyring{transport.GenerateKey()}, agreed); !errors.Is(err, blob.ErrUnknownKey) {
		t.Errorf("with a wrong key: %v", err)
	}
	if _, err := Recover(dir, c.keys, func(Recovered) error { return io.EOF }); !errors.Is(err, io.EOF) || CheckNotInterrupted(dir) != nil {
		t.Errorf("without confirmation: %v, %v", err, CheckNotInterrupted(dir))
	}
	// As after a crash between the two renames.
	check(t, errors.Join(os.Rename(survivor.path(raftName), survivor.path(formerName)), os.Mkdir(survivor.path(recoveringName), 0o700)))
	if CheckNotInterrupted(dir) == nil {
		t.Error("a node may start in half a recovery")
	}
	check(t, CheckRecoverable(dir))
	_, err := Recover(dir, c.keys, agreed)
	check(t, errors.Join(err, CheckNotInterrupted(dir)))

	start(survivor, others[0])
	survivor.wantQueue(22)
	survivor.wantBlob(id, "content")
	others[0].awaitWhyNoLeader("belongs to another cluster")
	if got := survivor.members(); got != survivor.name || survivor.ID() != self {
		t.Errorf("the members are %s, and the survivor is %s, once %s", got, survivor.ID(), self)
	}
	wipe(others...)
	start(others...)
	survivor.awaitMembers("a b c")
	others[1].wantQueue(22)
}

func TestRestoreLocksAppliesAndSuspendsTokens(t *testing.T) {
	for _, format := range []fsm.Format{fsm.Format1, fsm.Format2} {
		c := newCluster(t, 1)
		n := c.nodes[0]
		n.config.MaxFormat = format
		c.form()
		n.register()
		c.awaitFormat(format)
		works := func(hash string) bool {
			check(t, n.Sync(patient(t)))
			return view(n, func(v *fsm.View) bool { _, ok := v.APIToken(hash); return ok })
		}
		for _, name := range []string{"kept", "leaked"} {
			n.propose(fsm.CreateAPIToken{Token: fsm.APIToken{Name: name, Role: fsm.RoleAdmin, Hash: name}})
		}
		for range 2 { // the second backup has tokens that are suspended already
			file := n.backUp()
			wipe(n)
			_, err := restoreFile(n.config.Dir, file, c.keys)
			check(t, err)
			start(n)
			if works("kept") || works("leaked") || !view(n, func(v *fsm.View) bool { _, locked := v.ApplyLock(); return locked }) {
				t.Errorf("format %d: a token works after a restore, or applies are not locked", format)
			}
		}

		stop(n)
		n.config.MaxFormat = fsm.Format2
		start(n)
		n.register()
		c.awaitFormat(fsm.Format2)
		n.propose(fsm.ConfirmAPIToken{Name: "kept"})
		if !works("kept") || works("leaked") {
			t.Errorf("format %d: the confirmed token must work, and only that one", format)
		}
	}
}
