package checkout

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
)

// minIndex is the size of git's index, about twenty files, above which cleaning
// a checkout is quicker than making a new one.
const minIndex = 2 << 10

// pool holds the checkouts of finished runs. A later run reuses one and updates
// only the files that have changed. A pooled checkout is trusted only by the
// process that made it, since a power cut can leave a file's stamp right and
// its content wrong.
type pool struct {
	limit    int
	minIndex int64
	cleaning sync.WaitGroup

	mu sync.Mutex
	// kept are oldest first.
	kept []*pooledCheckout
}

type pooledCheckout struct {
	*Checkout
	repo  fsm.Repo
	since time.Time
	// skipCleaning keeps the cleaning from beginning, and cleaned is closed when it has ended or been skipped.
	skipCleaning context.CancelFunc
	cleaned      chan struct{}
}

// cleanAfter spares a busy node a walk: whoever takes a checkout before then cleans it anyway.
const cleanAfter = 500 * time.Millisecond

func (s *pooledCheckout) discard() {
	s.skipCleaning()
	<-s.cleaned
	_ = s.Release() // Sweep removes anything that is left
}

var errAttributes = errors.New("the attributes have changed")

// recordPristine records the checkout as git has just left it. For a reused
// checkout, before is the record of its previous commit. It fails if any
// .gitattributes differs between the two, because git does not rewrite a file
// when only its attributes change.
func (c *Checkout) recordPristine(src Source, before *baseline) error {
	index := filepath.Join(c.Path(), gitDirName, "index")
	info, statErr := os.Stat(index)
	if before == nil && (statErr != nil || c.area == nil || c.area.pool.limit == 0 || info.Size() < c.area.pool.minIndex) {
		return nil
	}
	if c.pristine = before; before == nil || before.Commit != src.commit() {
		now, err := c.mark(c.dir.pristinePath(), baseline{Commit: src.commit()})
		if c.pristine = &now; err != nil {
			return err
		}
		if before != nil && (now.changesAttributesOf(*before) || before.changesAttributesOf(now)) {
			return errAttributes
		}
	}
	// Through a hard link, this run could write the index from which the next one starts.
	if statErr == nil && ignoreMissing(os.Remove(c.dir.indexPath())) == nil && copyIndex(index, c.dir.indexPath(), info) == nil {
		c.repo = src.Pull.Repo
	}
	return nil
}

func (b baseline) changesAttributesOf(other baseline) bool {
	for name, stamp := range b.Files {
		if path.Base(name) == ".gitattributes" && other.Files[name] != stamp {
			return true
		}
	}
	return false
}

// moveTree moves a checkout's files and their records to an empty checkoutDir.
func moveTree(from, to checkoutDir) error {
	return errors.Join(
		disk.RemoveAll(to.treePath()), os.Rename(from.treePath(), to.treePath()),
		os.Rename(from.pristinePath(), to.pristinePath()), os.Rename(from.indexPath(), to.indexPath()))
}

// returnToPool moves the files of a checkout that is being released into the
// pool, if they are worth reusing. The files that the run left are removed
// soon, in the background.
func (c *Checkout) returnToPool() {
	if c.area == nil || c.repo == (fsm.Repo{}) {
		return
	}
	pool := &c.area.pool
	held, err := checkoutDir(filepath.Join(c.area.dir, "spare_"+digest(rand.Text()))).tryLock()
	if err != nil {
		return
	}
	waiting, skip := context.WithTimeout(context.Background(), cleanAfter)
	s := &pooledCheckout{held, c.repo, time.Now(), skip, make(chan struct{})}
	if moveTree(c.dir, s.dir) != nil {
		skip()
		_ = s.Release()
		return
	}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.cleaning.Go(func() {
		defer close(s.cleaned)
		if <-waiting.Done(); errors.Is(waiting.Err(), context.DeadlineExceeded) {
			_, _ = s.clean(context.Background()) // its next user tries again
		}
	})
	if pool.kept = append(pool.kept, s); len(pool.kept) > pool.limit {
		pool.cleaning.Go(pool.kept[0].discard)
		pool.kept = pool.kept[1:]
	}
}

// adoptPooled fills the checkout with a pooled checkout of repo, if there is
// one. It leaves only git's index and the files that are unchanged since git
// wrote them.
func (c *Checkout) adoptPooled(ctx context.Context, repo fsm.Repo) (pristine baseline, ok bool) {
	if c.area == nil {
		return pristine, false
	}
	s := c.area.pool.take(repo)
	if s == nil {
		return pristine, false
	}
	s.skipCleaning()
	<-s.cleaned
	err := moveTree(s.dir, c.dir)
	if s.discard(); err != nil {
		return pristine, false
	}
	// Even if it has been cleaned, its files may have changed while it was in the pool.
	if pristine, err = c.clean(ctx); err != nil {
		return pristine, false
	}
	gitDir := filepath.Join(c.Path(), gitDirName)
	return pristine, os.Mkdir(gitDir, 0o777) == nil && os.Rename(c.dir.indexPath(), filepath.Join(gitDir, "index")) == nil
}

// take removes a checkout of repo from the pool. It prefers the newest, which
// is most likely to be close to the wanted commit.
func (p *pool) take(repo fsm.Repo) *pooledCheckout {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, s := range slices.Backward(p.kept) {
		if s.repo == repo {
			p.kept = slices.Delete(p.kept, i, i+1)
			return s
		}
	}
	return nil
}

// clean removes .git, and every file that has changed since recordPristine. It
// walks the file system, since git clean skips nested clones. The record that it returns
// has its Commit only if all the files of that are still there.
func (c *Checkout) clean(ctx context.Context) (pristine baseline, err error) {
	pristine, err = readBaseline(c.dir.pristinePath())
	if err != nil {
		return pristine, err
	}
	if root, err := stampOf(c.Path()); err != nil || root != pristine.Root {
		return pristine, errors.Join(err, fs.ErrInvalid)
	}
	var failed error
	intact := 0
	defer func() {
		if intact < len(pristine.Files) {
			pristine.Commit = ""
		}
	}()
	err = c.walkAll(ctx, func(f file) error {
		if before, ok := pristine.Files[f.name]; ok && before == f.stamp {
			intact++
			return nil
		}
		failed = errors.Join(failed, disk.RemoveAll(f.path))
		return fs.SkipDir
	})
	return pristine, errors.Join(err, failed, disk.RemoveAll(filepath.Join(c.Path(), gitDirName)))
}

// DropPooled removes the pooled checkouts that have been unused for longer than
// idle.
func (a *Area) DropPooled(idle time.Duration) {
	p := &a.pool
	p.mu.Lock()
	n := 0
	for n < len(p.kept) && time.Since(p.kept[n].since) >= idle {
		n++
	}
	dropped := slices.Clone(p.kept[:n])
	p.kept = p.kept[n:]
	p.mu.Unlock()
	for _, s := range dropped {
		s.discard()
	}
}

// Close detaches the pooled checkouts, which the next Sweep removes. No
// checkout may be released afterwards.
func (a *Area) Close() {
	a.pool.cleaning.Wait()
	for _, s := range a.pool.kept {
		s.Detach()
	}
}

// copyIndex keeps the time of git's index too, by which git decides which entries to trust.
func copyIndex(from, to string, info fs.FileInfo) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, data, 0o666), os.Chtimes(to, info.ModTime(), info.ModTime()))
}
