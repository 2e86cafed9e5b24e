package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ErrLocked means that a live process holds the lock.
var ErrLocked = errors.New("locked by a running process")

// TryLock opens path, creating it if need be, and takes its exclusive lock.
// The lock lasts until the file is closed here and in every process that
// inherited it, so it never outlives its holders. A holder may remove the file.
func TryLock(path string) (*os.File, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			_ = f.Close()
			if errors.Is(err, unix.EWOULDBLOCK) {
				err = ErrLocked
			}
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		if isAtPath(f, path) {
			return f, nil
		}
		_ = f.Close()
	}
}

// isAtPath reports whether path still refers to f. It does not if the lock's
// previous holder removed the file.
func isAtPath(f *os.File, path string) bool {
	held, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(held, named)
}

// Lock waits for TryLock to succeed. It polls, since a blocking flock cannot
// be cancelled.
func Lock(ctx context.Context, path string) (*os.File, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		f, err := TryLock(path)
		if !errors.Is(err, ErrLocked) {
			return f, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
