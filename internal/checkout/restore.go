package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
)

// Restore applies a bundle's changes to the checkout, replacing whatever is in
// their way. The zero Bundle has no changes. After an error the checkout must
// not be used.
func (c *Checkout) Restore(ctx context.Context, blobs Blobs, b fsm.Bundle) error {
	if b.Manifest == "" {
		return nil
	}
	if err := c.restore(ctx, blobs, b.Manifest); err != nil {
		return fmt.Errorf("restore bundle: %w", err)
	}
	return nil
}

func (c *Checkout) restore(ctx context.Context, blobs Blobs, id fsm.BlobID) error {
	manifest, err := blobs.Open(ctx, id)
	if err != nil {
		return err
	}
	defer manifest.Close()
	root, err := os.OpenRoot(c.Path())
	if err != nil {
		return err
	}
	defer root.Close()

	e := editor{root: root, opened: map[string]fs.FileMode{}}
	restored := map[string]bool{}
	open := func(id fsm.BlobID) (io.ReadCloser, error) { return blobs.Open(ctx, id) }
	err = readManifest(manifest, open, func(ch change, content io.Reader) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if ch.kind == putPack {
			return errors.New("a pack is not allowed here")
		} else if ch.part != "" {
			part, err := blobs.Open(ctx, ch.part)
			if err != nil {
				return err
			}
			defer part.Close()
			content = part
		}
		restored[ch.name] = true
		return e.apply(ch, content)
	})
	if err != nil {
		return err
	}
	c.refreshIndexes(ctx, restored)
	return e.finish()
}

// editor changes a tree. It never writes through a symbolic link: Capture
// follows none, so every parent of an entry was a real directory.
type editor struct {
	root *os.Root
	// opened has the directories known to be real and writable, with the
	// permissions that each is to end up with.
	opened map[string]fs.FileMode
}

func (e editor) apply(c change, content io.Reader) error {
	if c.kind == putDir {
		err := e.openDir(c.name)
		e.opened[c.name] = c.perm
		return err
	}
	if err := e.openDir(path.Dir(c.name)); err != nil {
		return err
	}
	if err := e.clear(c.name); err != nil || c.kind == remove {
		return err
	}
	if c.kind == putLink {
		return e.root.Symlink(c.target, c.name)
	}
	return e.write(c, content)
}

func (e editor) openDir(name string) error {
	if _, ok := e.opened[name]; ok {
		return nil
	}
	if name != "." {
		if err := e.openDir(path.Dir(name)); err != nil {
			return err
		}
	}
	if info, err := e.root.Lstat(name); err == nil && info.IsDir() {
		e.opened[name] = info.Mode().Perm()
		return e.setPerm(name, info.Mode().Perm()|0o700)
	}
	if err := e.clear(name); err != nil {
		return err
	}
	e.opened[name] = 0o755
	return e.root.Mkdir(name, 0o700)
}

// clear removes name, whose parent is open.
func (e editor) clear(name string) error {
	if _, ok := e.opened[name]; ok {
		maps.DeleteFunc(e.opened, func(dir string, _ fs.FileMode) bool { return strings.HasPrefix(dir+"/", name+"/") })
	}
	err := e.root.RemoveAll(name)
	if errors.Is(err, fs.ErrPermission) {
		return disk.RemoveAll(filepath.Join(e.root.Name(), name))
	}
	return err
}

func (e editor) setPerm(name string, perm fs.FileMode) error {
	info, err := e.root.Lstat(name)
	if err != nil || info.Mode().Perm() == perm {
		return err
	}
	return e.root.Chmod(name, perm)
}

// finish gives directories their permissions, each before its parent.
func (e editor) finish() error {
	depth := func(name string) int {
		if name == "." {
			return 0
		}
		return 1 + strings.Count(name, "/")
	}
	for _, name := range slices.SortedFunc(maps.Keys(e.opened), func(a, b string) int { return depth(b) - depth(a) }) {
		if err := e.setPerm(name, e.opened[name]); err != nil {
			return err
		}
	}
	return nil
}

func (e editor) write(c change, content io.Reader) error {
	w, err := e.root.OpenFile(c.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Asking for one byte more reads a blob to its end, where it is verified.
	n, err := io.Copy(w, io.LimitReader(content, c.size+1))
	if err == nil && n != c.size {
		err = fmt.Errorf("its content is not the %d bytes that the manifest gives", c.size)
	}
	if err != nil || c.perm&0o111 == 0 {
		return errors.Join(err, w.Chmod(c.perm), w.Close())
	}
	return e.closeExecutable(w, c)
}

// closeExecutable returns once no process has the file open for writing. A
// child that another goroutine forked meanwhile holds a copy of w until it
// execs, and until then running the file fails with ETXTBSY. The copy shares
// w's file lock, so it is gone when that lock can be taken again.
func (e editor) closeExecutable(w *os.File, c change) error {
	r, err := e.root.Open(c.name)
	if err != nil {
		return errors.Join(err, w.Close())
	}
	defer r.Close()
	if err := errors.Join(flock(w, unix.LOCK_EX), w.Chmod(c.perm), w.Close()); err != nil {
		return err
	}
	return flock(r, unix.LOCK_SH)
}

func flock(f *os.File, how int) error {
	for {
		if err := unix.Flock(int(f.Fd()), how); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}
