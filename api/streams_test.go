package api

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atoll/atoll/api/wire"
)

// pipeResponse is a response on a connection without buffers.
type pipeResponse struct{ net.Conn }

func (pipeResponse) Header() http.Header { return http.Header{} }
func (pipeResponse) WriteHeader(int)     {}
func (pipeResponse) Flush()              {}

// Guarantee: One bad part stays one.
func TestStreamEndsOnlyWhenItsClientStopsReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		go func() { _, _ = io.CopyN(io.Discard, client, 2) }()
		_ = newStreams().serve(t.Context(), pipeResponse{server}, func(ctx context.Context) {
			for range 2 {
				if _, err := streamOf(ctx).Write([]byte("x")); err != nil {
					t.Errorf("while the client reads: %v", err)
				}
				time.Sleep(2 * stallTimeout) // a quiet log is not a stalled client
			}
			if _, err := streamOf(ctx).Write([]byte("x")); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("after the client has stopped: %v", err)
			}
		})
	})
}

func TestStreamsAreLimited(t *testing.T) {
	all, opened := newStreams(), 0
	var open func(context.Context)
	open = func(ctx context.Context) {
		err := all.serve(ctx, httptest.NewRecorder(), func(ctx context.Context) { opened++; open(ctx) })
		if p, ok := errors.AsType[*wire.Problem](err); err != nil && (!ok || p.Status != http.StatusServiceUnavailable) {
			t.Error(err)
		}
	}
	open(t.Context())
	if opened != maxStreams || len(all.open) != 0 {
		t.Errorf("%d streams were opened, and %d are left", opened, len(all.open))
	}
}
