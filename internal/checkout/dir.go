package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/atoll/atoll/internal/disk"
)

const (
	treeName = "repo"
	lockName = "lock"
)

// checkoutDir is the directory that holds one checkout and the files about it. Only
// the holder of its lock may change it, and one rename moves it all.
type checkoutDir string

func (s checkoutDir) dir() string          { return string(s) }
func (s checkoutDir) treePath() string     { return filepath.Join(s.dir(), treeName) }
func (s checkoutDir) lockPath() string     { return filepath.Join(s.dir(), lockName) }
func (s checkoutDir) baselinePath() string { return filepath.Join(s.dir(), "baseline") }
func (s checkoutDir) pristinePath() string { return filepath.Join(s.dir(), "pristine") }
func (s checkoutDir) indexPath() string    { return filepath.Join(s.dir(), "index") }
func (s checkoutDir) protectPath() string  { return filepath.Join(s.dir(), "protected") }

func (s checkoutDir) variant(suffix string) checkoutDir { return s + checkoutDir("~"+suffix) }

// aside is where the slot is moved to when it is in the way. The name follows
// from the token, so that its owner can find it again.
func (s checkoutDir) aside(token string) checkoutDir { return s.variant("kept-" + digest(token)) }

func (s checkoutDir) protected() bool { return exists(s.protectPath()) }

// owner is the token of the last claim, or empty.
func (s checkoutDir) owner() (string, error) {
	token, err := os.ReadFile(s.lockPath())
	return string(token), ignoreMissing(err)
}

// tryLock creates the slot if need be and locks it, or fails with disk.ErrLocked.
func (s checkoutDir) tryLock() (*Checkout, error) {
	for {
		if err := os.MkdirAll(filepath.Dir(s.dir()), 0o700); err != nil {
			return nil, err
		}
		lock, err := s.openLock()
		if err == nil {
			return &Checkout{dir: s, lock: lock}, nil
		}
		// Otherwise its last holder removed the slot under us.
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
}

func (s checkoutDir) openLock() (*os.File, error) {
	if err := mend(s.dir(), fs.ModeDir|0o700); err != nil {
		return nil, err
	}
	if err := os.Mkdir(s.dir(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := mend(s.lockPath(), 0o600); err != nil {
		return nil, err
	}
	return disk.TryLock(s.lockPath())
}

// mend removes path if it is not of mode's type, and else grants mode's permissions.
func mend(path string, mode fs.FileMode) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return ignoreMissing(err)
	case info.Mode().Type() != mode.Type():
		return disk.RemoveAll(path)
	}
	return grant(path, mode.Perm())
}

// wipe removes all but the lock.
func (s checkoutDir) wipe() error {
	if err := grant(s.dir(), 0o700); err != nil {
		return err
	}
	// First, so that a crash cannot leave half a checkout protected for ever.
	if err := disk.RemoveAll(s.protectPath()); err != nil {
		return err
	}
	entries, err := os.ReadDir(s.dir())
	for _, entry := range entries {
		if entry.Name() != lockName {
			err = errors.Join(err, disk.RemoveAll(filepath.Join(s.dir(), entry.Name())))
		}
	}
	return err
}
