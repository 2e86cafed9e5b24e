package checkout

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
)

// ErrLost means that a checkout is gone, or has been claimed with another
// token.
var ErrLost = errors.New("the checkout no longer belongs to this run")

// errOccupied means that the files left in a checkout's directory must not, or
// cannot, be removed.
var errOccupied = errors.New("an earlier run's files are in the way")

// Area hands out the checkouts below one work dir. It keeps all its claims in
// file locks, so several processes on a host may share the directory.
type Area struct {
	dir  string
	pool pool
}

// OpenArea creates workDir if need be. Up to poolSize checkouts are kept for
// reuse.
func OpenArea(workDir string, poolSize int) (*Area, error) {
	dir, err := ensureDir(workDir)
	if err != nil {
		return nil, fmt.Errorf("open work dir: %w", err)
	}
	return &Area{dir: dir, pool: pool{limit: poolSize, minIndex: minIndex}}, nil
}

// Claim returns an empty checkout at a path that depends only on pull and p. If
// that checkout is held or protected, Claim adds a suffix to the path instead
// of waiting.
func (a *Area) Claim(ctx context.Context, pull fsm.PullID, p fsm.Project, token string) (*Checkout, error) {
	first := checkoutDir(filepath.Join(a.dir, dirName(pull, p)))
	for s, next := first, 2; ctx.Err() == nil; s, next = first.variant(strconv.Itoa(next)), next+1 {
		c, err := s.tryLock()
		if err == nil {
			if err = c.take(token); err == nil {
				c.area = a
				return c, nil
			}
			c.Detach()
		}
		if !errors.Is(err, disk.ErrLocked) && !errors.Is(err, errOccupied) {
			return nil, fmt.Errorf("claim %s: %w", s.treePath(), err)
		}
	}
	return nil, context.Cause(ctx)
}

// ClaimPath returns an empty checkout at exactly path, which must have been
// chosen by a Claim in a work dir of the same name. It waits for a live holder.
// If a protected checkout was left there, it moves that to another name, where
// Reclaim still finds it.
func (a *Area) ClaimPath(ctx context.Context, path, token string) (*Checkout, error) {
	s, err := a.dirOf(path)
	if err != nil {
		return nil, err
	}
	c, err := whileLocked(ctx, func() (*Checkout, error) { return s.claimExact(token) })
	if err != nil {
		return nil, fmt.Errorf("claim %s: %w", path, err)
	}
	c.area = a
	return c, nil
}

func (s checkoutDir) claimExact(token string) (*Checkout, error) {
	for {
		c, err := s.tryLock()
		if err != nil {
			return nil, err
		}
		if err = c.take(token); err == nil {
			return c, nil
		}
		if errors.Is(err, errOccupied) {
			err = s.relocate()
		}
		c.Detach()
		if err != nil {
			return nil, err
		}
	}
}

func (s checkoutDir) relocate() error {
	owner, err := s.owner()
	if err != nil {
		return err
	}
	to := s.relocated(owner)
	if exists(to.dir()) {
		to = s.relocated(rand.Text())
	}
	if err := os.Rename(s.dir(), to.dir()); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(s.dir()))
}

// Reclaim returns the checkout that token claimed at path, as its run left it.
// It waits for the run's processes to end. If the checkout was moved meanwhile,
// its Path is the new one. If it was wiped, the error is ErrLost.
func (a *Area) Reclaim(ctx context.Context, path, token string) (*Checkout, error) {
	s, err := a.dirOf(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	c, err := whileLocked(ctx, func() (*Checkout, error) {
		c, err := s.reclaim(token)
		if errors.Is(err, ErrLost) {
			return s.relocated(token).reclaim(token)
		}
		return c, err
	})
	if err != nil {
		return nil, fmt.Errorf("reclaim %s: %w", path, err)
	}
	return c, nil
}

func (s checkoutDir) reclaim(token string) (*Checkout, error) {
	// Checking the owner before locking avoids waiting for another token's run.
	if err := s.checkOwner(token); err != nil {
		return nil, err
	}
	c, err := s.tryLock()
	if err != nil {
		return nil, err
	}
	if err := s.checkOwner(token); err != nil {
		c.Detach()
		return nil, err
	}
	return c, nil
}

func (s checkoutDir) checkOwner(token string) error {
	owner, err := s.owner()
	if err == nil && (owner != token || owner == "") {
		return ErrLost
	}
	return err
}

// whileLocked repeats try for as long as another process holds the lock. Unlike
// disk.Lock, it copes with the directory being removed or moved during the
// wait.
func whileLocked(ctx context.Context, try func() (*Checkout, error)) (*Checkout, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if c, err := try(); !errors.Is(err, disk.ErrLocked) {
			return c, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

func (a *Area) dirOf(path string) (checkoutDir, error) {
	name := filepath.Base(filepath.Dir(path))
	s := checkoutDir(filepath.Join(a.dir, name))
	if !dirPattern.MatchString(name) || s.treePath() != path {
		return "", fmt.Errorf("%s is not a checkout of the work dir %s", path, a.dir)
	}
	return s, nil
}

// Sweep removes the checkouts that nobody holds, that are not protected, and
// that were claimed more than olderThan ago.
func (a *Area) Sweep(olderThan time.Duration) error {
	entries, err := os.ReadDir(a.dir)
	errs := []error{ignoreMissing(err)}
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && dirPattern.MatchString(entry.Name()) && time.Since(info.ModTime()) >= olderThan {
			errs = append(errs, checkoutDir(filepath.Join(a.dir, entry.Name())).sweep())
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("sweep work dir: %w", err)
	}
	return nil
}

func (s checkoutDir) sweep() error {
	c, err := s.tryLock()
	switch {
	case errors.Is(err, disk.ErrLocked):
		return nil
	case err != nil:
		return err
	case s.protected():
		c.Detach()
		return nil
	}
	return c.Release()
}
