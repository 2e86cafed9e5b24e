package checkout

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/atoll/atoll/internal/sandbox"
)

const gitDirName = ".git"

// stamp is what lstat says of a file. No program can set Ctime back, so equal
// stamps mean an untouched file; see awaitTick.
type stamp struct {
	Mode         fs.FileMode
	Size         int64
	Inode        uint64
	Mtime, Ctime int64
}

func stampOf(path string) (stamp, error) {
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil {
		return stamp{}, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	mode := fs.FileMode(st.Mode).Perm()
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	case unix.S_IFDIR:
		// A directory's entries have stamps of their own.
		return stamp{Mode: mode | fs.ModeDir}, nil
	default:
		mode |= fs.ModeIrregular
	}
	return stamp{Mode: mode, Size: st.Size, Inode: st.Ino, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano()}, nil
}

// file is a regular file, directory or symbolic link that a walk found.
type file struct {
	// name is relative to the checkout, and path is where the content is.
	name, path string
	stamp
	// box is the checkout's, in which the file is opened.
	box *sandbox.Box
}

func (f file) isLink() bool { return f.Mode&fs.ModeSymlink != 0 }

// read runs use with the file readable, whatever its mode.
func (f file) read(use func() error) error {
	if f.Mode.IsDir() {
		return withPermissions(f.path, f.Mode, 0o500, use)
	}
	return withPermissions(f.path, f.Mode, 0o400, use)
}

// walk visits everything in the checkout but its own .git, sockets and pipes.
func (c *Checkout) walk(ctx context.Context, visit func(file) error) error {
	return c.walkAll(ctx, regularOnly(visit))
}

func regularOnly(visit func(file) error) func(file) error {
	return func(f file) error {
		if f.Mode&fs.ModeIrregular != 0 {
			return nil
		}
		return visit(f)
	}
}

func (c *Checkout) walkAll(ctx context.Context, visit func(file) error) error {
	st, err := stampOf(c.Path())
	if err != nil {
		return err
	}
	if !st.Mode.IsDir() {
		return &fs.PathError{Op: "walk", Path: c.Path(), Err: unix.ENOTDIR}
	}
	return walkBelow(ctx, file{name: ".", path: c.Path(), stamp: st, box: c.box}, visit)
}

// walkBelow visits what dir holds, sorted, parents first, without following
// links. It goes on past errors and returns them all. A file can be reached
// during its visit, whatever the modes of the directories above it.
func walkBelow(ctx context.Context, dir file, visit func(file) error) error {
	return dir.read(func() error {
		entries, err := os.ReadDir(dir.path)
		errs, prefix := []error{err}, strings.TrimPrefix(dir.name+"/", "./")
		for _, entry := range entries {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			f := file{name: prefix + entry.Name(), path: dir.path + "/" + entry.Name(), box: dir.box}
			if f.stamp, err = stampOf(f.path); err != nil {
				errs = append(errs, ignoreMissing(err))
				continue
			}
			if f.name == gitDirName {
				continue
			}
			if err = visit(f); errors.Is(err, fs.SkipDir) {
				continue
			}
			if errs = append(errs, err); f.Mode.IsDir() {
				errs = append(errs, walkBelow(ctx, f, visit))
			}
		}
		return errors.Join(errs...)
	})
}
