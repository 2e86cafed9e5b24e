package workqueue

import "sync"

// FailureCount counts consecutive failures by key. Callers add only the
// failures that the key itself caused, not those caused by an outage. The zero
// value is ready to use.
type FailureCount[K comparable] struct {
	mu     sync.Mutex
	counts map[K]int
}

// Add records a failure, and returns the key's new count.
func (s *FailureCount[K]) Add(key K) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = map[K]int{}
	}
	s.counts[key]++
	return s.counts[key]
}

// Count returns how many failures a key has.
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
