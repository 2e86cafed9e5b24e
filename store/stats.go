package store

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
)

// Stats are this node's own numbers. Reading them needs no quorum.
type Stats struct {
	Term, Committed, Applied uint64
	// Stalled is how long a disk of this node has hung, or 0.
	Stalled time.Duration
	// LackingBlobs counts those that are referred to, and that this node has failed to fetch.
	LackingBlobs int
	// Agreed is when a checkpoint last showed that this node has the majority's state,
	// and Differed when one last showed that it has not, or may not have.
	Agreed, Differed time.Time
	// Differences are those that this node has seen at checkpoints in the last day.
	Differences []Difference
}

// Stats returns them as they are now.
func (s *Store) Stats() (Stats, error) {
	r := s.raft.Load()
	stats := Stats{Term: r.CurrentTerm(), Committed: r.CommitIndex(), Applied: r.AppliedIndex()}
	var err error
	if s.Stalled() == nil { // a read of the state can wait behind a write that hangs
		stats.LackingBlobs, err = s.Blobs().countLacking()
	}
	stats.Stalled = max(s.dataDisk.Stalled(), s.workDisk.Stalled())
	s.comparisons.addTo(&stats)
	return stats, err
}

// maxLacking bounds the memory, and the work of a count.
const maxLacking = 1000

type blobSet struct {
	mu  sync.Mutex
	ids map[fsm.BlobID]struct{}
}

func (s *blobSet) set(id fsm.BlobID, member bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ids == nil {
		s.ids = map[fsm.BlobID]struct{}{}
	}
	if !member {
		delete(s.ids, id)
	} else if len(s.ids) < maxLacking {
		s.ids[id] = struct{}{}
	}
}

func (s *blobSet) list() []fsm.BlobID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.ids))
}

func (b *Blobs) countLacking() (n int, err error) {
	voter := slices.Contains(b.store.voters(), b.store.ID())
	err = b.store.View(func(v *fsm.View) {
		for _, id := range b.unfetched.list() {
			if voter && v.RefersTo(id) && !b.local.Has(id) {
				n++
			} else {
				b.unfetched.set(id, false)
			}
		}
	})
	return n, err
}
