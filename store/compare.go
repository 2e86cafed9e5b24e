package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atoll/atoll/fsm"
)

const (
	// compareTimeout is how long a node waits for its peers' digests.
	compareTimeout = 10 * time.Second
	// differenceRetention is how long a difference is shown after it was last seen.
	differenceRetention = 24 * time.Hour
)

// Difference records that a node's state was not the same as the others' at a checkpoint.
type Difference struct {
	Node  fsm.NodeID
	Index uint64
	Seen  time.Time
	// Outvoted is set if a majority of the voters agreed on another state. Without
	// it, the node only differs from this one, and nobody knows which is right.
	Outvoted bool
	// Mended is set once the node has agreed with the majority again.
	Mended bool
}

// comparisons is what this node has learned from checkpoints since it started.
type comparisons struct {
	// disputed is set if, at the latest checkpoint, this node differed from another and there was no majority.
	disputed atomic.Bool

	mu sync.Mutex
	// agreed and differed are Stats.Agreed and Stats.Differed.
	agreed, differed time.Time
	// differences has the latest for each node.
	differences map[fsm.NodeID]Difference
}

// compareReplicas compares this node's state with its peers' after each
// checkpoint, and rebuilds it if a majority of the voters has another.
func (s *Store) compareReplicas() {
	if s.Diverged() != nil {
		s.log.Error("this node's state differed from the majority's before the restart: it rebuilds the state from a peer's")
		if !s.rebuildOrStop(slices.DeleteFunc(s.voters(), func(id fsm.NodeID) bool { return id == s.ID() })) {
			return
		}
	}
	for next := uint64(0); ; {
		recent := s.machine.digests.awaitFrom(s.ctx, next)
		if recent == nil {
			return
		}
		own := recent[len(recent)-1]
		next = own.Index + 1
		all := s.collectDigests(own)
		majority := majorityOf(all, s.voters())
		differing := s.comparisons.record(s.ID(), all, majority, s.Now())
		switch {
		case majority != nil && own != all[majority[0]]:
			s.log.Error("this node's state differs from the majority's: it stops serving, and rebuilds the state from a peer's",
				"index", own.Index, "digest", own.Sum, "majority_digest", all[majority[0]].Sum, "damaged", own.Damaged)
			if !s.rebuildOrStop(majority) {
				return
			}
			next = s.machine.applied.Load() + 1 // earlier digests are those of the wrong state
		case own.Damaged:
			s.stop(errors.New("the state file is damaged: the next start rebuilds it from the snapshot and the log"))
			return
		case majority == nil && len(differing) > 0:
			s.log.Error("nodes have different states, and no majority says which is right", "index", own.Index, "differing", differing)
		}
	}
}

func (s *Store) rebuildOrStop(sources []fsm.NodeID) (rebuilt bool) {
	err := errors.New("there is no other voter")
	if len(sources) > 0 {
		err = s.rebuild(sources)
	}
	if err != nil {
		s.stop(fmt.Errorf("this node's state differs from the majority's, and cannot be rebuilt: %w", err))
	}
	return err == nil
}

// collectDigests returns the digests of the members that have one for the same checkpoint.
func (s *Store) collectDigests(own digest) map[fsm.NodeID]digest {
	ctx, cancel := context.WithTimeout(s.ctx, compareTimeout)
	defer cancel()
	all, voters := map[fsm.NodeID]digest{s.ID(): own}, s.voters()
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, server := range s.servers() {
		if id := fsm.NodeID(server.ID); id != s.ID() {
			calls.Go(func() {
				if theirs, err := call[digest](ctx, s, id, digestPath, strconv.AppendUint(nil, own.Index, 10)); err == nil && theirs.Index == own.Index {
					mu.Lock()
					defer mu.Unlock()
					all[id] = theirs
					if majority := majorityOf(all, voters); majority != nil && all[majority[0]] != own {
						cancel() // this node is outvoted, whatever the rest say
					}
				}
			})
		}
	}
	calls.Wait()
	return all
}

func (s *Store) serveDigest(ctx context.Context, body []byte) (digest, error) {
	index, err := strconv.ParseUint(string(body), 10, 64)
	if err != nil {
		return digest{}, err
	}
	return s.machine.digests.at(ctx, index), nil
}

// majorityOf returns the voters that have the same undamaged state, if they are a majority.
func majorityOf(all map[fsm.NodeID]digest, voters []fsm.NodeID) []fsm.NodeID {
	holders := map[digest][]fsm.NodeID{}
	for _, id := range voters {
		if d, answered := all[id]; answered && !d.Damaged {
			holders[d] = append(holders[d], id)
		}
	}
	for _, ids := range holders {
		if len(ids) > len(voters)/2 {
			return ids
		}
	}
	return nil
}

// record notes the result of one checkpoint. It returns the nodes that differ
// from the majority, or from this node if there is no majority.
func (c *comparisons) record(self fsm.NodeID, all map[fsm.NodeID]digest, majority []fsm.NodeID, now time.Time) (differing []fsm.NodeID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.differences == nil {
		c.differences = map[fsm.NodeID]Difference{}
	}
	maps.DeleteFunc(c.differences, func(_ fsm.NodeID, d Difference) bool { return now.Sub(d.Seen) > differenceRetention })
	reference := all[self]
	if majority != nil {
		reference = all[majority[0]]
	}
	for id, theirs := range all {
		switch earlier, known := c.differences[id]; {
		case theirs != reference:
			c.differences[id] = Difference{Node: id, Index: theirs.Index, Seen: now, Outvoted: majority != nil}
			differing = append(differing, id)
		case known && majority != nil && earlier.Outvoted:
			earlier.Mended = true
			c.differences[id] = earlier
		case known && !earlier.Outvoted:
			delete(c.differences, id)
		}
	}
	c.disputed.Store(majority == nil && len(differing) > 0)
	if slices.Contains(differing, self) || majority == nil && len(differing) > 0 {
		c.differed = now
	} else if majority != nil {
		c.agreed = now
	}
	return differing
}

func (c *comparisons) addTo(stats *Stats) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats.Agreed, stats.Differed = c.agreed, c.differed
	stats.Differences = slices.SortedFunc(maps.Values(c.differences), func(a, b Difference) int { return cmp.Compare(a.Node, b.Node) })
}
