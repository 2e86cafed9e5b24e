package providers

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/atoll/atoll/internal/disk"
)

const (
	// downloadWait is how long an init waits for other inits' downloads before
	// it starts its own.
	downloadWait = 5 * time.Minute
	// recheckAfter is how long Atoll assumes that a provider has had no new
	// release. After that, one init checks for one while the others wait.
	recheckAfter = time.Hour
)

// lockName names the download lock of a requirement. Requirements that one
// package is likely to satisfy share a lock. The name is short, which limits
// the number of lock files.
func (n requirement) lockName() string { return digest(cmp.Or(n.kind, n.source))[:3] }

func (in *installation) recordFile(n requirement) string {
	return in.path("answers", digest(in.origin, n.kind, n.source, n.version, strings.Join(in.lock.selections[n.source].hashes, " ")))
}

// lockDownloads waits until no other init is downloading what this one lacks.
// It returns holding the locks for whatever is still missing then. The locks
// are taken in sorted order, to avoid deadlock.
func (in *installation) lockDownloads(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, downloadWait)
	defer cancel()
	missingDownloads := in.missingDownloads()
	for _, name := range slices.Sorted(maps.Keys(missingDownloads)) {
		if !missingDownloads[name] {
			continue
		}
		lock, err := disk.TryLock(in.path("flights", name))
		if errors.Is(err, disk.ErrLocked) {
			in.logLine("Waiting for another run's download of providers.")
			lock, err = disk.Lock(ctx, in.path("flights", name))
		}
		if err != nil && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if missingDownloads = in.missingDownloads(); missingDownloads[name] {
			in.downloadLocks = append(in.downloadLocks, lock)
		} else {
			_ = lock.Close()
		}
	}
	return nil
}

// unlockDownloads releases the download locks, so that waiting inits can
// continue.
func (in *installation) unlockDownloads() {
	for _, lock := range in.downloadLocks {
		_ = lock.Close()
	}
	in.downloadLocks = nil
}

// missingDownloads returns the lock names of the requirements for which waiting
// may save a download.
func (in *installation) missingDownloads() map[string]bool {
	downloadLocks := map[string]bool{}
	entries, installed := in.entries(), slices.Collect(maps.Keys(in.installed()))
	for _, n := range in.requirements {
		exact := func(p packagePath) bool { return n.locked && p.provider() == n.source && p.version() == n.version }
		cached := func(e entry) bool { return exact(e.Place) && in.accepts(e) && e.intact() }
		if !slices.ContainsFunc(installed, exact) && !slices.ContainsFunc(entries, cached) && !in.satisfiedBefore(n) {
			downloadLocks[n.lockName()] = true
		}
	}
	return downloadLocks
}

// satisfiedBefore reports whether the cache still has all the entries that last
// satisfied the requirement. There may be none, since a package from a
// filesystem mirror is never cached.
func (in *installation) satisfiedBefore(n requirement) bool {
	info, err := os.Stat(in.recordFile(n))
	if err != nil || n.isUnpinned() && time.Since(info.ModTime()) > recheckAfter {
		return false
	}
	ids, err := os.ReadFile(in.recordFile(n))
	return err == nil && !slices.ContainsFunc(strings.Fields(string(ids)), func(id string) bool {
		return !readEntry(in.path("packages", id)).intact()
	})
}

// recordSatisfied records which entries satisfied each requirement.
func (in *installation) recordSatisfied(used []entry) (err error) {
	for _, n := range in.requirements {
		var ids []string
		for _, e := range used {
			if n.kind == "" || n.kind == e.Place.kind() {
				ids = append(ids, e.id())
			}
		}
		slices.Sort(ids)
		file, text := in.recordFile(n), strings.Join(ids, "\n")
		if old, readErr := os.ReadFile(file); readErr == nil && string(old) == text {
			_ = os.Chtimes(file, time.Time{}, time.Now())
		} else {
			err = errors.Join(err, renameio.WriteFile(file, []byte(text), 0o600, renameio.WithTempDir(in.path("answers"))))
		}
	}
	return err
}
