package checkout

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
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

// code is a commit of a pull request.
type code struct {
	fsm.PullID
	commit fsm.Commit
}

func (s Source) code() code { return code{s.Pull, s.commit()} }

type pooledCheckout struct {
	*Checkout
	// lastFor is the code whose run has used it.
	lastFor code
	since   time.Time
	// skipCleaning keeps the cleaning from beginning, and cleaned is closed when it has ended or been skipped.
	skipCleaning context.CancelFunc
	cleaned      chan struct{}
}

// cleanAfter is how long a checkout waits for a run that takes it together with its treeRecord. After
// that it is cleaned, and its record is forgotten, since anything may happen to a directory that lies around.
const cleanAfter = time.Second

func (s *pooledCheckout) discard() {
	s.skipCleaning()
	<-s.cleaned
	_ = s.Release() // Sweep removes anything that is left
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
	if c.area == nil || c.code == (code{}) {
		return
	}
	pool := &c.area.pool
	held, err := checkoutDir(filepath.Join(c.area.dir, "spare_"+digest(rand.Text()))).tryLock()
	if err != nil {
		return
	}
	waiting, skip := context.WithTimeout(context.Background(), cleanAfter)
	held.record = c.record
	s := &pooledCheckout{held, c.code, time.Now(), skip, make(chan struct{})}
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
			_ = s.clean(context.Background(), false) // its next user tries again
			s.record = nil
		}
	})
	if pool.kept = append(pool.kept, s); len(pool.kept) > pool.limit {
		pool.cleaning.Go(pool.kept[0].discard)
		pool.kept = pool.kept[1:]
	}
}

// adoptPooled fills the checkout with a pooled checkout of the same repository, if there is
// one. It leaves only git's index and the files that are unchanged since git
// wrote them.
func (c *Checkout) adoptPooled(ctx context.Context, next code) bool {
	if c.area == nil {
		return false
	}
	s := c.area.pool.take(next.Repo)
	if s == nil {
		return false
	}
	s.skipCleaning()
	<-s.cleaned
	err := moveTree(s.dir, c.dir)
	c.record = s.record
	if s.discard(); err != nil || c.clean(ctx, s.lastFor != next) != nil {
		return false
	}
	gitDir := filepath.Join(c.Path(), gitDirName)
	return os.Mkdir(gitDir, 0o777) == nil && os.Rename(c.dir.indexPath(), filepath.Join(gitDir, "index")) == nil
}

// take removes a checkout of repo from the pool. It prefers the newest, which
// is most likely to be close to the wanted commit.
func (p *pool) take(repo fsm.Repo) *pooledCheckout {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, s := range slices.Backward(p.kept) {
		if s.lastFor.Repo == repo {
			p.kept = slices.Delete(p.kept, i, i+1)
			return s
		}
	}
	return nil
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
