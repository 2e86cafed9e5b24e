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
	return stampFrom(&st), nil
}

func stampFrom(st *unix.Stat_t) stamp {
	mode := fs.FileMode(st.Mode).Perm()
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	case unix.S_IFDIR:
		// A directory's entries have stamps of their own.
		return stamp{Mode: mode | fs.ModeDir}
	default:
		mode |= fs.ModeIrregular
	}
	return stamp{Mode: mode, Size: st.Size, Inode: st.Ino, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano()}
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
	return c.walkAll(ctx, nil, regularOnly(visit))
}

func regularOnly(visit func(file) error) func(file) error {
	return func(f file) error {
		if f.Mode&fs.ModeIrregular != 0 {
			return nil
		}
		return visit(f)
	}
}

// walkAll is walk with sockets and pipes. If only is set, it looks at no other names.
func (c *Checkout) walkAll(ctx context.Context, only map[string]bool, visit func(file) error) error {
	st, err := stampOf(c.Path())
	if err != nil {
		return err
	}
	if !st.Mode.IsDir() {
		return &fs.PathError{Op: "walk", Path: c.Path(), Err: unix.ENOTDIR}
	}
	w := walker{only: only, visit: visit}
	if lock, err := stampOf(c.dir.lockPath()); err == nil && c.record != nil {
		w.listings, w.past = c.record.listings, lock.Ctime
	}
	return w.walk(ctx, file{name: ".", path: c.Path(), stamp: st, box: c.box})
}

// walkBelow visits what dir holds, sorted, parents first, without following
// links. It goes on past errors and returns them all. A file can be reached
// during its visit, whatever the modes of the directories above it.
func walkBelow(ctx context.Context, dir file, visit func(file) error) error {
	return (&walker{visit: visit}).walk(ctx, dir)
}

// walker is one walk.
type walker struct {
	visit func(file) error
	only  map[string]bool
	// listings are those of earlier walks, by the directory's name. Reading a directory costs three times as much as its stamp.
	listings map[string]listing
	// past is a time that the file system's clock has reached. A directory that is older cannot change again and keep its time.
	past int64
	// Paths are looked up from top, which is the walk's first directory. topLength is the length of its path.
	top, topLength int
}

type listing struct {
	version dirVersion
	names   []string
}

// dirVersion changes with a directory's entries. Its zero value is unknown.
type dirVersion struct {
	inode uint64
	ctime int64
}

func (w *walker) walk(ctx context.Context, top file) error {
	return top.read(func() (err error) {
		if w.top, err = unix.Open(top.path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
			return &fs.PathError{Op: "open", Path: top.path, Err: err}
		}
		defer func() { _ = unix.Close(w.top) }()
		w.topLength = len(top.path)
		return w.below(ctx, top, dirVersion{})
	})
}

func (w *walker) below(ctx context.Context, dir file, version dirVersion) error {
	names, failed := w.list(dir, version)
	prefix := strings.TrimPrefix(dir.name+"/", "./")
	for _, name := range names {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		f := file{name: prefix + name, box: dir.box}
		if f.name == gitDirName || w.only != nil && !w.only[f.name] {
			continue
		}
		f.path = dir.path + "/" + name
		var st unix.Stat_t
		if err := unix.Fstatat(w.top, f.path[w.topLength+1:], &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			failed = errors.Join(failed, ignoreMissing(&fs.PathError{Op: "lstat", Path: f.path, Err: err}))
			continue
		}
		f.stamp = stampFrom(&st)
		err := w.visit(f)
		if errors.Is(err, fs.SkipDir) {
			continue
		} else if f.Mode.IsDir() {
			err = errors.Join(err, f.read(func() error { return w.below(ctx, f, dirVersion{st.Ino, st.Ctim.Nano()}) }))
		}
		if err != nil {
			failed = errors.Join(failed, err)
		}
	}
	return failed
}

func (w *walker) list(dir file, version dirVersion) (names []string, _ error) {
	if known, ok := w.listings[dir.name]; ok && known.version == version {
		return known.names, nil
	}
	entries, err := os.ReadDir(dir.path)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if err == nil && version.ctime != 0 && version.ctime < w.past {
		w.listings[dir.name] = listing{version, names}
	}
	return names, err
}
