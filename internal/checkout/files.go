package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// ensureDir creates a private directory if need be and returns its absolute path.
func ensureDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// exists returns true unless path is known not to exist.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func touch(path string) error {
	now := time.Now()
	return os.Chtimes(path, now, now)
}

func syncFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// addPermissions adds permission bits to a file that lacks them.
func addPermissions(path string, need fs.FileMode) error {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&need == need {
		return err
	}
	return os.Chmod(path, info.Mode()|need)
}

// withPermissions adds the permission bits in need to a file while use runs,
// and then restores mode.
func withPermissions(path string, mode, need fs.FileMode, use func() error) error {
	if mode&need == need {
		return use()
	}
	if err := os.Chmod(path, mode|need); err != nil {
		return err
	}
	return errors.Join(use(), os.Chmod(path, mode))
}
