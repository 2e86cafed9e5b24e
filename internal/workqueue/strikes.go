package workqueue

import "sync"

// FailureCount counts, by key, the failures in a row that were the key's own fault
// and not an outage's. The zero value is ready.
type FailureCount[K comparable] struct {
	mu     sync.Mutex
	counts map[K]int
}

// Add counts a strike, and returns how many the key has.
func (s *FailureCount[K]) Add(key K) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = map[K]int{}
	}
	s.counts[key]++
	return s.counts[key]
}

// Count returns how many strikes a key has.
func (s *FailureCount[K]) Count(key K) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[key]
}

// Clear forgets a key.
func (s *FailureCount[K]) Clear(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.counts, key)
}
