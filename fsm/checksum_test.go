package fsm

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"
)

// A crash can leave any page unwritten.
func TestOnlyAFileThatWasClosedCleanlyOpens(t *testing.T) {
	t.Parallel()
	w := busyWorld(t)
	want := snapshotOf(t, w.machine)
	inUse := read(w, func(v *View) int { return int(v.tx.Size()) })
	check(t, w.machine.Close())
	file, err := os.ReadFile(w.machine.path)
	check(t, err)
	good, path := file[:inUse], filepath.Join(t.TempDir(), "state.db")
	check(t, os.WriteFile(path, good, 0o600))
	if _, err := Open(path); !errors.Is(err, ErrCorrupt) {
		t.Errorf("without a checksum: %v", err)
	}

	check(t, writeChecksum(path))
	for at, size := 0, os.Getpagesize(); at < len(good); at += size {
		if torn := slices.Concat(good[:at], make([]byte, size), good[at+size:]); !bytes.Equal(torn, good) {
			check(t, os.WriteFile(path, torn, 0o600))
			if _, err := Open(path); !errors.Is(err, ErrCorrupt) {
				t.Fatalf("without page %d: %v", at/size, err)
			}
		}
	}

	check(t, os.WriteFile(path, good, 0o600))
	m, err := Open(path)
	check(t, err)
	if !bytes.Equal(snapshotOf(t, m), want) {
		t.Error("the state has changed")
	}
	check(t, m.Close())
}

func TestRecordThatWasDamagedWhileTheFileWasOpenIsNoticed(t *testing.T) {
	m := busyWorld(t).machine
	check(t, m.db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(counters.name)).Put(strKey(wantedVoters), []byte("7"))
	}))
	check(t, m.Close())
	if _, err := Open(m.path); !errors.Is(err, ErrCorrupt) {
		t.Errorf("Open ended with %v", err)
	}
}
