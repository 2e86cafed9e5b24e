package checkout

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/atoll/atoll/internal/sandbox"
)

// Confine adds the checkout and its mirrors to a policy, and returns the result. From then
// on this process opens the checkout's files, and runs git on them, with no more rights
// than that. So a link leads nowhere that the run could not go itself, even if a process
// that has outlived the run puts it there at the last moment.
func (c *Checkout) Confine(p sandbox.Policy) sandbox.Policy {
	p = p.With(sandbox.Read, append(c.Mirrors(), c.dir.dir())...).With(sandbox.Write, c.Path())
	c.box.Close()
	c.box = sandbox.NewBox(p.With(sandbox.None, "/proc")) // where "self" would be the server
	return p
}

// Mirrors lists the directories whose objects the checkout borrows.
func (c *Checkout) Mirrors() (dirs []string) {
	for _, cl := range c.clones {
		dirs = append(dirs, cl.Mirror)
	}
	return dirs
}

// KeepOutOfPool makes Release remove the checkout. It is for a run that may have left a
// process behind, whose right to write the directory would follow it to the next run.
func (c *Checkout) KeepOutOfPool() { c.area = nil }

const readFlags = os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK

// open opens a regular file. The checks matter if it has been swapped since the walk saw it.
func (f file) open() (*os.File, error) {
	r, err := f.box.Open(f.path, readFlags)
	if err != nil {
		return nil, err
	}
	if info, err := r.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, r.Close(), fmt.Errorf("%q changed while it was being read", f.name))
	}
	return r, nil
}

// pathOf returns a path that leads to r, which open has returned, whatever happens to f.path.
func (f file) pathOf(r *os.File) string {
	if f.box == nil {
		return f.path
	}
	return fmt.Sprint("/proc/self/fd/", r.Fd())
}

// readable reports whether the run could open the file or directory.
func (f file) readable() bool {
	r, err := f.box.Open(f.path, readFlags)
	return err == nil && r.Close() == nil
}
