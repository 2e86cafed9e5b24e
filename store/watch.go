package store

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/atoll/atoll/fsm"
)

// signal wakes everyone who waits. Take wait's channel before looking at the
// thing that it announces.
type signal struct {
	mu sync.Mutex
	ch chan struct{}
}

func (s *signal) wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// Watch collects the changes to some topics of this node's state. It never blocks the
// state machine: until they are taken, equal changes are merged.
type Watch struct {
	owner  *watches
	topics []fsm.Topic
	ready  chan struct{}

	// Guarded by owner.mu.
	changes map[fsm.Change]struct{}
	all     bool
}

// Watch begins a watch, which is ready at once. Close it when done.
func (s *Store) Watch(topics ...fsm.Topic) *Watch {
	ws := &s.machine.watches
	w := &Watch{owner: ws, topics: topics, ready: make(chan struct{}, 1), changes: map[fsm.Change]struct{}{}, all: true}
	w.wake()
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.open = append(ws.open, w)
	return w
}

// Ready receives when something may have changed.
func (w *Watch) Ready() <-chan struct{} { return w.ready }

// Take returns the changes since the last Take. If all is set, as it is at
// first and after a snapshot is installed, anything may have changed.
func (w *Watch) Take() (changes []fsm.Change, all bool) {
	w.owner.mu.Lock()
	defer w.owner.mu.Unlock()
	changes, all = slices.Collect(maps.Keys(w.changes)), w.all
	w.changes, w.all = map[fsm.Change]struct{}{}, false
	return changes, all
}

// Close ends the watch.
func (w *Watch) Close() {
	w.owner.mu.Lock()
	defer w.owner.mu.Unlock()
	w.owner.open = slices.DeleteFunc(w.owner.open, func(other *Watch) bool { return other == w })
}

func (w *Watch) wake() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

// Follow calls visit with each change to a topic until ctx ends. At the start and after a
// snapshot is installed, anything may have changed, so it visits the changes that the
// function everything returns.
func (s *Store) Follow(ctx context.Context, topic fsm.Topic, everything func(*fsm.View) []fsm.Change, visit func(fsm.Change)) {
	w := s.Watch(topic)
	defer w.Close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.Ready():
		}
		changes, all := w.Take()
		if all && s.View(func(v *fsm.View) { changes = everything(v) }) != nil {
			return
		}
		for _, c := range changes {
			visit(c)
		}
	}
}

type watches struct {
	mu   sync.Mutex
	open []*Watch
}

func (ws *watches) publish(changes []fsm.Change) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.open {
		for _, c := range changes {
			if slices.Contains(w.topics, c.Topic) {
				w.changes[c] = struct{}{}
				w.wake()
			}
		}
	}
}

func (ws *watches) reset() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.open {
		w.all = true
		w.wake()
	}
}
