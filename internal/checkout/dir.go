package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/atoll/atoll/internal/disk"
)

const (
	treeName = "repo"
	lockName = "lock"
)

// checkoutDir is the directory that holds one checkout and its metadata. Only
// the holder of its lock may change it, and one rename moves it all.
type checkoutDir string

func (s checkoutDir) dir() string          { return string(s) }
func (s checkoutDir) treePath() string     { return filepath.Join(s.dir(), treeName) }
func (s checkoutDir) lockPath() string     { return filepath.Join(s.dir(), lockName) }
func (s checkoutDir) baselinePath() string { return filepath.Join(s.dir(), "baseline") }
func (s checkoutDir) pristinePath() string { return filepath.Join(s.dir(), "pristine") }
func (s checkoutDir) indexPath() string    { return filepath.Join(s.dir(), "index") }
func (s checkoutDir) protectPath() string  { return filepath.Join(s.dir(), "protected") }

func (s checkoutDir) markedIndexPath(clone int) string {
	return filepath.Join(s.dir(), "index."+strconv.Itoa(clone))
}

func (s checkoutDir) variant(suffix string) checkoutDir { return s + checkoutDir("~"+suffix) }

// relocated is where a protected checkout is moved when its path is needed. The
// name is derived from the token, so that its owner can find it again.
func (s checkoutDir) relocated(token string) checkoutDir { return s.variant("kept-" + digest(token)) }

func (s checkoutDir) protected() bool { return exists(s.protectPath()) }

// owner is the token of the last claim, or empty.
func (s checkoutDir) owner() (string, error) {
	token, err := os.ReadFile(s.lockPath())
	return string(token), ignoreMissing(err)
}

// tryLock creates the directory if need be and locks it, or fails with
// disk.ErrLocked.
func (s checkoutDir) tryLock() (*Checkout, error) {
	for {
		if err := os.MkdirAll(filepath.Dir(s.dir()), 0o700); err != nil {
			return nil, err
		}
		lock, err := s.openLock()
		if err == nil {
			return &Checkout{dir: s, lock: lock}, nil
		}
		// ErrNotExist means that the last holder has just removed the
		// directory, so try again.
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
}

func (s checkoutDir) openLock() (*os.File, error) {
	if err := repairPath(s.dir(), fs.ModeDir|0o700); err != nil {
		return nil, err
	}
	if err := os.Mkdir(s.dir(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := repairPath(s.lockPath(), 0o600); err != nil {
		return nil, err
	}
	return disk.TryLock(s.lockPath())
}

// repairPath removes path if it is not of mode's type, and otherwise adds
// mode's permissions to it.
func repairPath(path string, mode fs.FileMode) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return ignoreMissing(err)
	case info.Mode().Type() != mode.Type():
		return disk.RemoveAll(path)
	}
	return addPermissions(path, mode.Perm())
}

// wipe removes all but the lock.
func (s checkoutDir) wipe() error {
	if err := addPermissions(s.dir(), 0o700); err != nil {
		return err
	}
	// The protection is removed first, so that a crash cannot leave a partly
	// wiped checkout protected forever.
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
