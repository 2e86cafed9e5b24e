package harness

import (
	"fmt"
	"io"
	"net/http"
	"sync"
)

// Backend is a server for Terraform's http backend, with state locks, that
// can hold a plan up and refuse a write.
type Backend struct {
	URL string

	mu     sync.Mutex
	states map[string]*remoteState
}

type remoteState struct {
	content, lock []byte
	refusing      bool
	gate          chan struct{}
	held          int
}

// StartBackend starts a Backend on loopback that lives as long as t.
func StartBackend(t T) *Backend {
	t.Helper()
	return startBackend(t, loopback)
}

func startBackend(t T, ip string) *Backend {
	t.Helper()
	b := &Backend{states: map[string]*remoteState{}}
	b.URL = serve(t, ip, b)
	return b
}

// Config is the block that keeps a project's state here under a name.
func (b *Backend) Config(name string) string {
	return fmt.Sprintf(`terraform {
  backend "http" {
    address        = %[1]q
    lock_address   = %[1]q
    unlock_address = %[1]q
    retry_max      = 0
  }
}
`, b.URL+"/"+name)
}

func (b *Backend) with(name string, fn func(*remoteState)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.states[name] == nil {
		b.states[name] = &remoteState{}
	}
	fn(b.states[name])
}

func (b *Backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Path[1:]
	body, _ := io.ReadAll(r.Body)
	if (r.Method == "LOCK" || r.Method == http.MethodGet) && !b.passGate(r, name) {
		return
	}
	b.with(name, func(s *remoteState) {
		switch {
		case s.refusing && (r.Method == http.MethodPost || r.Method == "UNLOCK"):
			w.WriteHeader(http.StatusForbidden)
		case r.Method == "LOCK" && s.lock != nil:
			w.WriteHeader(http.StatusLocked)
			_, _ = w.Write(s.lock)
		case r.Method == "LOCK":
			s.lock = body
		case r.Method == "UNLOCK":
			s.lock = nil
		case r.Method == http.MethodPost:
			s.content = body
		case s.content == nil:
			w.WriteHeader(http.StatusNotFound)
		default:
			_, _ = w.Write(s.content)
		}
	})
}

func (b *Backend) passGate(r *http.Request, name string) bool {
	var gate chan struct{}
	b.with(name, func(s *remoteState) { gate, s.held = s.gate, s.held+1 })
	defer b.with(name, func(s *remoteState) { s.held-- })
	if gate != nil {
		select {
		case <-gate:
		case <-r.Context().Done():
		}
	}
	return r.Context().Err() == nil
}

// Hold makes runs wait as they ask for the state or its lock, until release.
func (b *Backend) Hold(name string) (release func()) {
	gate := make(chan struct{})
	b.with(name, func(s *remoteState) { s.gate = gate })
	return sync.OnceFunc(func() { close(gate) })
}

// AwaitHeld waits until a run is held.
func (b *Backend) AwaitHeld(t T, name string) {
	t.Helper()
	Eventually(t, "a run to ask for the state of "+name, func() (held bool) {
		b.with(name, func(s *remoteState) { held = s.held > 0 })
		return held
	})
}

// Refuse makes writing and unlocking fail, or work again.
func (b *Backend) Refuse(name string, refusing bool) {
	b.with(name, func(s *remoteState) { s.refusing = refusing })
}

// State returns a state, and its lock's description if it is locked.
func (b *Backend) State(name string) (content, lock string) {
	b.with(name, func(s *remoteState) { content, lock = string(s.content), string(s.lock) })
	return content, lock
}

// Lock locks a state, as an apply that died would leave it.
func (b *Backend) Lock(name, id string) {
	b.with(name, func(s *remoteState) { s.lock = fmt.Appendf(nil, `{"ID":%q}`, id) })
}

// Write replaces a state.
func (b *Backend) Write(name, content string) {
	b.with(name, func(s *remoteState) { s.content = []byte(content) })
}
