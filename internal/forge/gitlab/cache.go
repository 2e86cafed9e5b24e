package gitlab

import "sync"

// cacheSize is how many of its latest entries a cache is sure to have.
const cacheSize = 2048

// cache is a map that forgets old entries, and never holds more than twice
// cacheSize. The zero value is empty.
type cache[K comparable, V any] struct {
	mu           sync.Mutex
	newer, older map[K]V
}

func (m *cache[K, V]) get(key K) (value V, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value, ok = m.newer[key]; !ok {
		value, ok = m.older[key]
	}
	return value, ok
}

func (m *cache[K, V]) put(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newer == nil || len(m.newer) >= cacheSize {
		m.older, m.newer = m.newer, map[K]V{}
	}
	m.newer[key] = value
}

func (m *cache[K, V]) forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.newer, key)
	delete(m.older, key)
}
