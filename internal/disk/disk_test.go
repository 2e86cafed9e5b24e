package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWriteFileReplacesAndIsPrivate(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "secret")
	check(t, os.WriteFile(path, []byte("older and longer"), 0o644))
	check(t, WriteFile(path, []byte("new")))
	data, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	info, err := os.Stat(path)
	check(t, err)
	if string(data) != "new" || info.Mode() != 0o600 || len(entries) != 1 {
		t.Errorf("the file has %q and mode %v, among %v", data, info.Mode(), entries)
	}
}

func TestRemoveAllGetsThroughReadOnlyDirectories(t *testing.T) {
	root := filepath.Join(t.TempDir(), "checkout")
	check(t, os.MkdirAll(filepath.Join(root, "a/b/c"), 0o700))
	check(t, errors.Join(os.Chmod(filepath.Join(root, "a/b"), 0o500), os.Chmod(filepath.Join(root, "a"), 0)))
	check(t, RemoveAll(root))
	if _, err := os.Stat(root); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("still there: %v", err)
	}
}

func TestFree(t *testing.T) {
	dir := t.TempDir()
	if free, err := Free(dir); free == 0 {
		t.Errorf("no room: %v", err)
	}
	if _, err := Free(filepath.Join(dir, "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent path ended with %v", err)
	}
}

func TestLockLastsAsLongAsItsLastHolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	f, err := TryLock(path)
	check(t, err)
	child := exec.CommandContext(t.Context(), "cat")
	child.ExtraFiles = []*os.File{f}
	input, err := child.StdinPipe()
	check(t, err)
	check(t, errors.Join(child.Start(), f.Close()))
	if _, err := TryLock(path); !errors.Is(err, ErrLocked) {
		t.Errorf("while the child lives, locking ended with %v", err)
	}
	check(t, errors.Join(input.Close(), child.Wait()))
	f, err = TryLock(path)
	check(t, err)
	f.Close()
}

func TestLockWaitsUntilFreeOrCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "lock")
		holder, err := TryLock(path)
		check(t, err)
		time.AfterFunc(2*time.Second, func() { _, _ = os.Remove(path), holder.Close() })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := Lock(ctx, path); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the call with a deadline ended with %v", err)
		}
		f, err := Lock(t.Context(), path)
		check(t, err)
		defer f.Close()
		if !isAtPath(f, path) {
			t.Error("the lock is on a file that was removed")
		}
	})
}
