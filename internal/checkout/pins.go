package checkout

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
)

// A pin is a ref named after the commit that it points to. Git writes a ref
// only after all its objects have arrived, so a pin proves that the commit is
// complete. The modification time of a pin's file is the time of its last use.
const (
	pinPrefix = "refs/pins/"
	maxPins   = 256
)

func (r *mirror) pinPath(commit fsm.Commit) string {
	return filepath.Join(r.dir, pinPrefix, string(commit))
}

func (r *mirror) pinned(commit fsm.Commit) bool {
	target, err := os.ReadFile(r.pinPath(commit))
	return err == nil && string(target) == string(commit)+"\n"
}

// lacks returns the commits that must be fetched, and marks the others as used.
func (r *mirror) lacks(wants []want) (lacking []want) {
	for _, w := range wants {
		if r.pinned(w.commit) {
			_ = touch(r.pinPath(w.commit)) // at worst it is fetched again
		} else {
			lacking = append(lacking, w)
		}
	}
	return lacking
}

type pin struct {
	commit fsm.Commit
	used   time.Time
}

// pins lists the pins that can be read, the last used first.
func (r *mirror) pins() []pin {
	entries, _ := os.ReadDir(filepath.Join(r.dir, pinPrefix))
	var pins []pin
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			pins = append(pins, pin{fsm.Commit(entry.Name()), info.ModTime()})
		}
	}
	slices.SortFunc(pins, func(a, b pin) int { return b.used.Compare(a.used) })
	return pins
}

func (r *mirror) lastUsed() time.Time {
	if pins := r.pins(); len(pins) > 0 {
		return pins[0].used
	}
	return time.Time{}
}

// prunePinsLocked removes corrupt pins, and the least recently used ones beyond
// maxPins.
func (r *mirror) prunePinsLocked() error {
	var errs []error
	for i, p := range r.pins() {
		if i >= maxPins || !r.pinned(p.commit) {
			errs = append(errs, disk.RemoveAll(r.pinPath(p.commit)))
		}
	}
	return errors.Join(errs...)
}
