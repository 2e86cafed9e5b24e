package store

import (
	"context"
	"sync"

	"github.com/atoll/atoll/fsm"
)

// CommandWithBlob copies a blob of this node's to a majority, and proposes a command that refers to it.
func (s *Store) CommandWithBlob(ctx context.Context, id fsm.BlobID, c fsm.Command) error {
	defer s.blobs.committing.add(id)()
	if err := s.blobs.Replicate(ctx, []fsm.BlobID{id}); err != nil {
		return err
	}
	if _, err := s.Command(ctx, c); err != nil {
		return err
	}
	// A peer may have swept its copy while nothing referred to it. None will from now on.
	return s.blobs.Replicate(ctx, []fsm.BlobID{id})
}

// pins counts the users of the blobs that a sweep must leave.
type pins struct {
	mu    sync.Mutex
	users map[fsm.BlobID]int
}

func (p *pins) add(id fsm.BlobID) (remove func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users == nil {
		p.users = map[fsm.BlobID]int{}
	}
	p.users[id]++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.users[id]--; p.users[id] == 0 {
			delete(p.users, id)
		}
	}
}

func (p *pins) has(id fsm.BlobID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.users[id] > 0
}
