package checkout

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/atoll/atoll/internal/disk"
)

// mirror is one bare repository. Readers take no lock, since git lets them work
// alongside a writer. A reader that fails because of a repair tries again.
type mirror struct {
	dir   string
	log   *slog.Logger
	stall time.Duration
	// users is guarded by Mirrors.mu.
	users int
	// repairs counts finished repairs, so that callers who fail together share one.
	repairs atomic.Uint64

	// writer is a mutex whose wait can be cancelled. Only its holder changes
	// the mirror, so any git lock file that the holder finds is stale.
	writer chan struct{}
	// outage is the latest ErrUnreachable. Callers that waited for that fetch
	// get the same error.
	outage   error
	outageAt time.Time
}

func (r *mirror) git() git { return git{dir: r.dir} }

func (r *mirror) lock(ctx context.Context) error {
	select {
	case r.writer <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (r *mirror) unlock() { <-r.writer }

// read calls use once the mirror has src's commits. After a failure that is
// not known to be the forge's, it repairs the mirror and tries once more.
func (r *mirror) read(ctx context.Context, src Source, use func() error) error {
	if err := src.validate(); err != nil {
		return err
	}
	attempt := func() error {
		if err := r.ensure(ctx, src); err != nil {
			return err
		}
		if err := r.ensureMerge(ctx, src); err != nil {
			return err
		}
		return use()
	}
	seen := r.repairs.Load()
	err := attempt()
	if _, notMirrorsFault := errors.AsType[forgeError](err); err == nil || notMirrorsFault || ctx.Err() != nil {
		return err
	}
	if err := r.lock(ctx); err != nil {
		return err
	}
	if r.repairs.Load() == seen {
		r.repairLocked(ctx, err)
	}
	r.unlock()
	return attempt()
}

// repairLocked discards the mirror if git finds it damaged. It returns no
// error, since the next use shows whether it helped.
func (r *mirror) repairLocked(ctx context.Context, cause error) {
	defer r.repairs.Add(1)
	damage := r.tidyLocked()
	if damage == nil {
		_, err := r.git().run(ctx, "fsck", "--no-dangling", "--no-progress")
		if _, found := errors.AsType[*gitError](err); !found {
			return
		}
		damage = err
	}
	r.log.Warn("replacing damaged mirror", "dir", r.dir, "cause", cause, "damage", damage)
	trash, err := r.discard()
	if err == nil {
		err = disk.RemoveAll(trash)
	}
	if ignoreMissing(err) != nil {
		r.log.Warn("damaged mirror not removed", "dir", r.dir, "error", err)
	}
}

// discard renames the mirror, and returns the path that the caller must remove.
func (r *mirror) discard() (trash string, err error) {
	trash = r.dir + "." + rand.Text() + trashSuffix
	return trash, os.Rename(r.dir, trash)
}

// tidyLocked removes the files that a killed git leaves, and fixes anything
// else that would stop the next git from writing.
func (r *mirror) tidyLocked() error {
	err := filepath.WalkDir(r.dir, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir():
			return addPermissions(path, 0o700)
		case isLeftover(d.Name()):
			return os.Remove(path)
		}
		return nil
	})
	return errors.Join(ignoreMissing(err), r.prunePinsLocked())
}

func isLeftover(name string) bool {
	ext := filepath.Ext(name)
	return ext == ".lock" || ext == ".keep" || name == "gc.pid" || name == "gc.log" ||
		strings.HasPrefix(name, "tmp_") || strings.HasPrefix(name, ".tmp-")
}

// gcConfig keeps pins as loose files, and keeps garbage collection quick even
// in a large repository.
var gcConfig = []setting{
	{"gc.packRefs", "false"},
	{"gc.writeCommitGraph", "false"},
	{"gc.bigPackThreshold", "64m"},
	{"gc.autoPackLimit", "20"},
	{"repack.writeBitmaps", "false"},
}

func (r *mirror) collectGarbage(ctx context.Context, unusedFor time.Duration) error {
	if err := r.lock(ctx); err != nil {
		return err
	}
	defer r.unlock()
	err := errors.Join(r.tidyLocked(), r.trimLFSLocked(time.Now().Add(-unusedFor)))
	if err == nil {
		_, err = git{dir: r.dir, config: gcConfig}.run(ctx, "gc", "--auto", "--quiet")
	}
	if err != nil {
		r.repairLocked(ctx, err)
		if !exists(r.dir) {
			return nil
		}
	}
	return err
}
