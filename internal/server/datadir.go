package server

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/transport"
)

var errInUse = errors.New("in use by another process")

// dataDir is a data directory that this process has to itself.
type dataDir struct {
	path string
	lock *os.File
}

// APISecretPath is where a node keeps the API secret that it made for itself.
func APISecretPath(dataDir string) string { return filepath.Join(dataDir, "api-secret") }

// openDataDir opens a directory for a node to run in.
func openDataDir(path string, maxFormat fsm.Format) (*dataDir, error) {
	d, err := lockDataDir(path)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(store.CheckNotInterrupted(path), d.checkFormat(maxFormat)); err != nil {
		d.close()
		return nil, fmt.Errorf("data directory %s: %w", path, err)
	}
	return d, nil
}

func lockDataDir(path string) (*dataDir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory (--data-dir): %w", err)
	}
	lock, err := disk.TryLock(filepath.Join(path, "lock"))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("the data directory %s is %w: each node needs a --data-dir of its own", path, errInUse)
	} else if err != nil {
		return nil, fmt.Errorf("open the data directory (--data-dir): %w", err)
	}
	return &dataDir{path, lock}, nil
}

func (d *dataDir) close() { _ = d.lock.Close() }

func (d *dataDir) checkFormat(limit fsm.Format) error {
	_, err := store.ReadFormat(d.path, limit)
	return err
}

func (d *dataDir) apiSecret() (string, error) { return readOrMake(APISecretPath(d.path), rand.Text()) }

func (d *dataDir) keyPath() string { return filepath.Join(d.path, "cluster-key") }

// keys returns the given keys, followed by the one that the node made while it
// had none, which its older blobs still need.
func (d *dataDir) keys(given transport.Keyring) (transport.Keyring, error) {
	path := d.keyPath()
	if _, err := os.Stat(path); len(given) > 0 && errors.Is(err, fs.ErrNotExist) {
		return given, nil
	}
	text, err := readOrMake(path, transport.GenerateKey().Encode())
	if err != nil {
		return nil, err
	}
	own, err := transport.ParseKeys(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return append(given, slices.DeleteFunc(own, func(k transport.Key) bool { return slices.Contains(given, k) })...), nil
}

func readOrMake(path, fresh string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fresh, disk.WriteFile(path, []byte(fresh+"\n"))
	}
	return strings.TrimSpace(string(data)), err
}
