package providers

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// accepts reports whether Terraform will use an entry unchanged. Terraform
// would refuse any other entry, or overwrite it through the link.
func (in *installation) accepts(e entry) bool {
	selected, checked := in.lock.of(e.Place)
	return !checked || slices.Contains(selected.hashes, e.H1) || !in.readonly && e.archiveMatches(selected.hashes)
}

// linkEntries links the entries that the init may ask for into its plugin cache.
func (in *installation) linkEntries() error {
	if err := in.locked(unix.LOCK_SH, in.pinEntriesLocked); err != nil {
		return err
	}
	return in.linkOffered()
}

// pinEntriesLocked chooses the entries to offer.
func (in *installation) pinEntriesLocked() error {
	var total int64
	for _, e := range in.entries() {
		total += e.Size
		if _, taken := in.offered[e.Place]; taken || !in.mayAskFor(e.Place, total <= in.Limit) || !in.accepts(e) || !e.intact() {
			continue
		}
		if err := in.pin(e); err != nil {
			return err
		}
		in.offered[e.Place] = e
	}
	return nil
}

func (in *installation) linkOffered() error {
	var unlisted []entry
	for _, e := range in.offered {
		if err := in.link(e); err != nil {
			return err
		}
		if selected, checked := in.lock.of(e.Place); checked && !slices.Contains(selected.hashes, e.H1) {
			unlisted = append(unlisted, e)
		}
	}
	if err := in.lock.addChecksums(unlisted); err != nil {
		return err
	}
	in.preinstall()
	return nil
}

// preinstall makes the links that Terraform would make for locked providers.
// Terraform hashes a package twice if it is already installed, and four times
// if it comes from a cache. OpenTofu is faster without these links.
func (in *installation) preinstall() {
	if in.program != "terraform" || in.upgrade {
		return
	}
	for p := range in.offered {
		link := p.in(filepath.Join(in.dataDir, "providers"))
		if _, checked := in.lock.of(p); checked && os.MkdirAll(filepath.Dir(link), 0o755) == nil {
			_ = os.Symlink(p.in(in.plugins()), link) // what is there already stays
		}
	}
}

// mayAskFor reports whether the init may need a package. Without a locked
// version, any package within the cache's limit counts, because remote modules
// or the state may require it. One that is due for eviction counts only if the
// configuration names it; otherwise overlapping inits would keep it pinned
// forever.
func (in *installation) mayAskFor(p packagePath, withinLimit bool) bool {
	if selected, ok := in.lock.selections[p.provider()]; ok && !in.upgrade {
		return selected.version == p.version()
	}
	return withinLimit || slices.ContainsFunc(in.requirements, func(n requirement) bool { return n.kind == p.kind() })
}

func (in *installation) pinOf(e entry) string { return filepath.Join(in.private, e.id()) }

// pin keeps an entry from eviction. The caller holds the cache's lock.
func (in *installation) pin(e entry) error { return os.Link(e.pinFile(), in.pinOf(e)) }

func (in *installation) link(e entry) error {
	link := e.Place.in(in.plugins())
	if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
		return err
	}
	in.offered[e.Place] = e
	return os.Symlink(e.files(), link)
}
