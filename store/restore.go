package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/store/backup"
	"github.com/atoll/atoll/store/blob"
	"github.com/atoll/atoll/transport"
)

// CheckEmpty returns an error if dir holds anything but the named entries, and what
// an interrupted Restore left.
func CheckEmpty(dir string, except ...string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if exists(filepath.Join(dir, restoringName)) {
		except = append(slices.Clip(except), restoringName, blobsName, FormatFile)
	}
	for _, e := range entries {
		if !slices.Contains(except, e.Name()) {
			return fmt.Errorf("the data directory %s is not empty: it holds %q. Give --data-dir a new one", dir, e.Name())
		}
	}
	return nil
}

// Restore turns dir into the data directory of a new cluster's only voter. The caller must
// have locked dir, and it must pass CheckEmpty. After an error nothing of the backup is
// left in it.
func Restore(dir string, from *backup.Reader, keys transport.Keyring) (Recovered, error) {
	next, blobs := filepath.Join(dir, restoringName), filepath.Join(dir, blobsName)
	recovered, err := unpackBackup(next, blobs, from, keys)
	if err == nil {
		err = writeFormat(dir, recovered.Format)
	}
	if err == nil {
		return recovered, rename(dir, restoringName, raftName)
	}
	if cleanup := disk.RemoveAll(blobs); cleanup != nil {
		return recovered, errors.Join(err, cleanup)
	}
	return recovered, errors.Join(err, disk.RemoveAll(next))
}

func unpackBackup(next, blobs string, from *backup.Reader, keys transport.Keyring) (Recovered, error) {
	for _, path := range []string{next, blobs} {
		if err := makeEmpty(path); err != nil {
			return Recovered{}, err
		}
	}
	local, err := blob.Open(blobs, keys)
	if err != nil {
		return Recovered{}, err
	}
	return buildRaftDir(next, "", local, func(state *fsm.Machine) error {
		_, err := readBackup(from, keys, state, local.Import)
		return err
	})
}

// CheckBackup reads a backup as Restore does, and keeps nothing.
func CheckBackup(from *backup.Reader, keys transport.Keyring) (backup.Summary, error) {
	dir, err := os.MkdirTemp("", "atoll-check-")
	if err != nil {
		return backup.Summary{}, err
	}
	defer func() { _ = disk.RemoveAll(dir) }()
	state, err := fsm.Open(filepath.Join(dir, stateFile))
	if err != nil {
		return backup.Summary{}, err
	}
	summary, err := readBackup(from, keys, state, blob.Check)
	return summary, errors.Join(err, state.Close())
}

func readBackup(from *backup.Reader, keys transport.Keyring, state *fsm.Machine, take func(fsm.BlobID, io.Reader) error) (backup.Summary, error) {
	states, blobs := 0, 0
	summary, err := from.Parts(keys, func(name string, content io.Reader) error {
		if name == statePart {
			states++
			return unpackSnapshot(io.NopCloser(content), state.Restore)
		}
		blobs++
		return take(fsm.BlobID(name), content)
	})
	if err == nil && (states != 1 || blobs+summary.Lost != summary.Blobs) {
		err = fmt.Errorf("%w: its parts are not those that it lists", backup.ErrDamaged)
	}
	return summary, err
}
