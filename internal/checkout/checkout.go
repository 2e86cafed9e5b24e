package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/sandbox"
)

// Checkout is a directory that one run has to itself until Release or Detach.
// It is not safe for concurrent use.
type Checkout struct {
	dir checkoutDir
	// lock is nil once the checkout has been released or detached.
	lock *os.File
	// area and code are set on a checkout that may be recycled.
	area *Area
	code code
	// clones are the superproject and its submodules, as Populate made them.
	clones []*clone
	// leaveMirrors release the mirrors whose objects the checkout borrows.
	leaveMirrors []func()
	// record is set on a checkout that may be reused.
	record *treeRecord
	// marked is the baseline that MarkPopulated has made from that.
	marked *baseline
	// box is set by Confine.
	box *sandbox.Box
}

// Path is the absolute path of the checkout.
func (c *Checkout) Path() string { return c.dir.treePath() }

// LockFile is the checkout's file lock. A process that inherits it holds the
// checkout for as long as it lives. The caller must not close it.
func (c *Checkout) LockFile() *os.File { return c.lock }

// take empties a newly locked checkout and records token as its owner.
func (c *Checkout) take(token string) error {
	if c.dir.protected() {
		return errOccupied
	}
	// The old token is removed first, so that its owner cannot reclaim a partly
	// wiped checkout.
	if err := c.lock.Truncate(0); err != nil {
		return err
	}
	if err := c.dir.wipe(); err != nil {
		return fmt.Errorf("%w: %w", errOccupied, err)
	}
	if err := os.Mkdir(c.Path(), 0o777); err != nil {
		return err
	}
	_, err := c.lock.WriteAt([]byte(token), 0)
	return err
}

// Populate makes the checkout what git clone --recurse-submodules gives at src's
// head or merge, with the forge as its origin. It fetches what the mirrors lack,
// and borrows their objects instead of copying them.
func (c *Checkout) Populate(ctx context.Context, m *Mirrors, src Source) error {
	c.clones, c.marked = nil, nil
	from := upstream{remote: src.Remote, mirror: mirrorName(src.Pull.Repo), repo: src.Pull.Repo, trusted: true}
	r := c.borrow(m, from.mirror)
	cl := newClone(".", gitDirName, r, src)
	err := r.read(ctx, src, func() error { return c.checkOut(ctx, cl, r, src) })
	if err == nil {
		// This comes after recordPristine, so the pool treats what it adds like
		// the files that a run left.
		err = filler{c, m, src}.fill(ctx, cl, from)
	}
	if err != nil {
		return fmt.Errorf("check out %s: %w", src.Pull, err)
	}
	return nil
}

// borrow returns a mirror, which stays until the checkout is released or detached.
func (c *Checkout) borrow(m *Mirrors, name string) *mirror {
	r, done := m.use(name)
	c.leaveMirrors = append(c.leaveMirrors, done)
	return r
}

func (c *Checkout) checkOut(ctx context.Context, cl *clone, r *mirror, src Source) error {
	c.code = code{}
	if c.adoptPooled(ctx, src.code()) && c.update(ctx, cl, r, src, c.record.pristine.Commit) == nil && c.recordPristine(src) == nil {
		return nil
	}
	c.record = nil
	if err := disk.RemoveAll(c.Path()); err != nil {
		return err
	}
	if err := c.update(ctx, cl, r, src, ""); err != nil {
		return err
	}
	return c.recordPristine(src)
}

// Protect records, durably, that an apply is about to run here and may leave
// the only copy of a state file. From then on only Release removes the checkout.
func (c *Checkout) Protect() error {
	err := errors.Join(
		c.lock.Sync(),
		ignoreMissing(syncFile(c.dir.baselinePath())),
		ignoreMissing(syncFile(c.dir.pristinePath())),
		disk.WriteFile(c.dir.protectPath(), nil),
		disk.SyncDir(filepath.Dir(c.dir.dir())),
	)
	if err != nil {
		return fmt.Errorf("protect %s: %w", c.Path(), err)
	}
	return nil
}

// Release removes the checkout, protected or not, and unlocks it even if that
// fails. After Release or Detach it does nothing.
func (c *Checkout) Release() error {
	if c.lock == nil {
		return nil
	}
	defer c.Detach()
	if !c.stillLocked() {
		return nil
	}
	truncateErr := c.lock.Truncate(0) // first, so that no one reclaims a partly wiped checkout
	c.returnToPool()
	if err := errors.Join(truncateErr, c.dir.wipe(), os.Remove(c.dir.lockPath())); err != nil {
		return fmt.Errorf("release %s: %w", c.Path(), err)
	}
	_ = os.Remove(c.dir.dir()) // fails if another run has already claimed it
	return nil
}

// stillLocked is false if someone deleted the checkout's directory, which may
// belong to another run by now.
func (c *Checkout) stillLocked() bool {
	held, err := c.lock.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(c.dir.lockPath())
	return err == nil && os.SameFile(held, named)
}

// Detach closes this process's handle and leaves the files. Processes that
// inherited LockFile go on holding the checkout.
func (c *Checkout) Detach() {
	c.box.Close()
	for _, leave := range c.leaveMirrors {
		leave()
	}
	c.leaveMirrors = nil
	if c.lock != nil {
		_ = c.lock.Close()
		c.lock = nil
	}
}
