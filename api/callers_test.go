package api

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/transport"
)

func openStore(t *testing.T) *store.Store {
	st, err := store.Open(store.Config{Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler), Transport: transport.Config{
		Keys: transport.Keyring{transport.GenerateKey()}, ListenAddr: "127.0.0.1", Meta: transport.Meta{Name: "node"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = st.Close() })
	return st
}

// Guarantee: One bad part stays one.
func TestCallersThatHangUpWriteNothingToTheLog(t *testing.T) {
	st := openStore(t)
	index := func() uint64 {
		if err := st.Sync(t.Context()); err != nil {
			t.Fatal(err)
		}
		stats, err := st.Stats()
		if err != nil {
			t.Fatal(err)
		}
		return stats.Committed
	}
	s, before := webNode(func(c *Config) { c.Store = st }), index()

	const callers = 200
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	for range callers {
		r, w := httptest.NewRequestWithContext(gone, http.MethodGet, "/v1/me", nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+tokenPrefix+"wrong")
		if s.ServeHTTP(w, r); w.Code != http.StatusServiceUnavailable {
			t.Fatalf("got %d %s", w.Code, w.Body)
		}
	}
	if grown := index() - before; grown > callers/10 { // a new leader writes a few entries of its own
		t.Errorf("the log has grown by %d entries", grown)
	}
}
