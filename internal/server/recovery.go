package server

import (
	"errors"
	"fmt"
	"os"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/store/backup"
	"github.com/atoll/atoll/transport"
)

// Restore turns an empty directory into the data directory of a new cluster's only voter.
// After an error the directory is empty again.
func Restore(path string, from *backup.Reader, keys transport.Keyring) (store.Recovered, error) {
	checkEmpty := func() error { return store.CheckEmpty(path, "lock", store.FormatFile, "lost+found") }
	if err := errors.Join(from.Opens(keys), checkEmpty()); err != nil {
		return store.Recovered{}, err
	}
	dir, err := lockDataDir(path)
	if err != nil {
		return store.Recovered{}, err
	}
	defer dir.close()
	if err := checkEmpty(); err != nil { // a node may have run in it before the lock was taken
		return store.Recovered{}, err
	}
	recovered, err := store.Restore(path, from, keys)
	if err != nil {
		return recovered, errors.Join(err, disk.RemoveAll(dir.lock.Name()))
	}
	return recovered, nil
}

// Recover makes a stopped node the only voter of a new cluster, if confirm returns nil.
func Recover(path string, keys transport.Keyring, confirm func(store.Recovered) error) (store.Recovered, error) {
	if err := store.CheckRecoverable(path); err != nil {
		return store.Recovered{}, err
	}
	dir, err := lockDataDir(path)
	if errors.Is(err, errInUse) {
		return store.Recovered{}, fmt.Errorf("the node in %s is running: stop it first", path)
	} else if err != nil {
		return store.Recovered{}, err
	}
	defer dir.close()
	if err := dir.checkFormat(fsm.MaxFormat); err != nil {
		return store.Recovered{}, fmt.Errorf("data directory %s: %w", path, err)
	}
	if _, err := os.Stat(dir.keyPath()); err != nil && len(keys) == 0 {
		return store.Recovered{}, errors.New("give the node's --cluster-key, which is needed to tell which plans it has")
	}
	if keys, err = dir.keys(keys); err != nil {
		return store.Recovered{}, err
	}
	return store.Recover(path, keys, confirm)
}
