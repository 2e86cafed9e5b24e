package providers

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/atoll/atoll/internal/disk"
)

// storeDownloads moves what the init downloaded into the cache, and unpins the
// entries that it did not use.
func (in *installation) storeDownloads(succeeded bool) (grown bool, err error) {
	var used []entry
	// If a provider was installed before this init, the init does not show what
	// has to be downloaded, so nothing is recorded.
	conclusive := succeeded
	for p, path := range in.installed() {
		private := p.in(in.plugins())
		// Terraform links a package only once it is whole and verified.
		if !sameFile(path, private) {
			conclusive = false
			continue
		}
		if info, statErr := os.Lstat(private); statErr == nil && info.IsDir() {
			grown, err = true, errors.Join(err, in.addEntry(p))
		}
		if e, ok := in.offered[p]; ok { // or else it is a link into a mirror
			delete(in.offered, p)
			used = append(used, e)
			_ = os.Chtimes(e.pinFile(), time.Time{}, time.Now())
		}
	}
	for _, e := range in.offered {
		err = errors.Join(err, os.Remove(in.pinOf(e)))
	}
	if conclusive {
		err = errors.Join(err, in.recordSatisfied(used))
	}
	return grown, err
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// addEntry moves a downloaded package into the cache, unless an identical entry
// exists, and leaves a link to the entry in its place.
func (in *installation) addEntry(p packagePath) error {
	private, duplicate := p.in(in.plugins()), filepath.Join(in.private, "spare")
	e, err := finalizePackage(p, private)
	if err != nil {
		return err
	}
	e.dir = in.path("packages", e.id())
	zips := in.zipsOf(e)
	defer func() { _ = disk.RemoveAll(duplicate) }()
	return in.locked(unix.LOCK_EX, func() error {
		destination := duplicate
		if known := readEntry(e.dir); known.intact() {
			e = known
		} else if destination = e.files(); in.discardLocked(known) != nil {
			return errors.New("a damaged entry is in the way: " + e.dir)
		} else if err := errors.Join(os.Mkdir(e.dir, 0o700), os.WriteFile(e.pinFile(), nil, 0o600)); err != nil {
			return err
		}
		if len(zips) > 0 && !e.archiveMatches(zips) {
			e.Zips = append(e.Zips[max(len(e.Zips)+1-maxZips, 0):], zips)
		}
		// The package is moved last, so that the run still has its provider
		// after a failure.
		if err := errors.Join(e.save(), in.pin(e)); err != nil {
			return err
		}
		if err := os.Rename(private, destination); err != nil {
			return err
		}
		return in.link(e)
	})
}

// zipsOf returns a set of checksums that must contain that of the archive just
// downloaded.
func (in *installation) zipsOf(e entry) []string {
	before, checked := in.lock.of(e.Place)
	switch {
	case in.fromModule, checked && slices.Contains(before.hashes, e.H1):
		return nil // Terraform may not have checked the zh checksums
	case checked:
		return before.zips()
	}
	lock, err := readLockFile(in.dir)
	if after, written := lock.of(e.Place); err == nil && written {
		return after.zips()
	}
	return nil
}
