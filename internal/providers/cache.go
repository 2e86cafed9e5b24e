// Package providers is a node's cache of Terraform providers.
//
// Terraform never writes to the cache. Each init gets a private plugin cache
// with links to the entries that Terraform will accept unchanged. Whatever the
// init downloads is moved here afterwards, unless it runs in a sandbox: then a Fetcher
// does the downloading for it. Runs share only the directory:
//
//	packages/ID/package     an unpacked provider, which never changes
//	packages/ID/entry.json  its address, checksums and size
//	packages/ID/pin         hard-linked by each run that uses it; its time is the last use
//	answers/KEY             the entries that last satisfied a requirement
//	flights/KEY             locked by the init that is downloading for a requirement
//	lock                    shared while entries are pinned, exclusive while they are added or removed
//	trash/                  what is being removed
package providers

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/atoll/atoll/internal/disk"
)

// Cache is the location and size limit of a cache. The zero value disables
// caching.
type Cache struct {
	// Dir must be on the file system of the runs' scratch directories.
	Dir string `json:"dir"`
	// Limit is in bytes. Only entries that live runs use may exceed it.
	Limit int64 `json:"limit"`
}

// recordRetention is how long the records in answers/ are kept. Losing one only
// makes one init wait.
const recordRetention = 30 * 24 * time.Hour

func (c Cache) path(names ...string) string { return filepath.Join(c.Dir, filepath.Join(names...)) }

// Packages is all that a run in a sandbox may read. With the rest it could take the cache's
// locks, and make every other run's init wait.
func (c Cache) Packages() string { return c.path("packages") }

func digest(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

func (c Cache) create() (err error) {
	for _, name := range []string{"packages", "answers", "flights", "trash"} {
		err = errors.Join(err, os.MkdirAll(c.path(name), 0o700))
	}
	return err
}

// locked does brief work under the cache's lock. how is unix.LOCK_SH or
// unix.LOCK_EX.
func (c Cache) locked(how int, work func() error) error {
	f, err := os.OpenFile(c.path("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	for {
		if err := unix.Flock(int(f.Fd()), how); err == nil {
			return work()
		} else if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}

// entries lists the cache, most recently used first. For an entry that cannot
// be read, only dir is set.
func (c Cache) entries() []entry {
	dirs, _ := os.ReadDir(c.path("packages"))
	entries := make([]entry, len(dirs))
	for i, dir := range dirs {
		entries[i] = readEntry(c.path("packages", dir.Name()))
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return b.used.Compare(a.used) })
	return entries
}

// discardLocked removes an entry atomically, by moving it to the trash.
func (c Cache) discardLocked(e entry) error {
	if err := os.Rename(e.dir, c.path("trash", rand.Text())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Trim removes damaged entries, and the least recently used ones while the
// cache is over its limit. It keeps the entries of any run whose scratch
// directory still exists.
func (c Cache) Trim() error {
	if _, err := os.Stat(c.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err := errors.Join(c.create(), c.locked(unix.LOCK_EX, c.evictLocked))
	trash, _ := os.ReadDir(c.path("trash"))
	for _, item := range trash {
		_ = disk.RemoveAll(c.path("trash", item.Name())) // another Trim may be at it too
	}
	records, _ := os.ReadDir(c.path("answers"))
	for _, record := range records {
		if info, err := record.Info(); err == nil && time.Since(info.ModTime()) > recordRetention {
			_ = os.Remove(c.path("answers", record.Name()))
		}
	}
	if err != nil {
		return fmt.Errorf("trim the provider cache: %w", err)
	}
	return nil
}

func (c Cache) evictLocked() (err error) {
	var total int64
	entries := c.entries()
	for _, e := range entries {
		total += e.Size
	}
	for _, e := range slices.Backward(entries) {
		if !e.pinned && (total > c.Limit || !e.intact()) {
			err = errors.Join(err, c.discardLocked(e))
			total -= e.Size
		}
	}
	return err
}
