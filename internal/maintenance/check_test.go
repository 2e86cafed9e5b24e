package maintenance

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/atoll/atoll/fsm"
)

var slot = fsm.Slot{SlotRef: fsm.SlotRef{Machine: "db1"}, Group: "storage", Phase: fsm.SlotAfter, Outcome: fsm.SlotAborted}

func TestCommandGetsItsMachineAndKeepsTheEndOfItsOutput(t *testing.T) {
	script := "seq 100000; echo {node} $MAINTENANCE_NODE $MAINTENANCE_GROUP $MAINTENANCE_OUTCOME >&2; exit 3"
	output, err := tryStep(t.Context(), fsm.Check{Run: script}, slot, os.Environ())
	if err == nil || err.Error() != "exit status 3" || len(output) > maxOutput || !strings.HasSuffix(output, "100000\ndb1 db1 storage aborted") {
		t.Errorf("got %v after %q", err, output)
	}
}

func TestNothingOutlivesAStep(t *testing.T) {
	for ending, want := range map[string]error{"wait": errTimedOut, "true": nil} {
		fifo := filepath.Join(t.TempDir(), "fifo")
		if err := syscall.Mkfifo(fifo, 0o600); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error)
		go func() {
			_, err := tryStep(ctx, fsm.Check{Run: "exec 4>'" + fifo + "'; sleep 3600 & " + ending}, slot, os.Environ())
			result <- err
		}()
		held, err := os.Open(fifo)
		if err != nil {
			t.Fatal(err)
		}
		if want != nil {
			cancel()
		}
		_, _ = io.ReadAll(held) // it ends when the sleep has died
		if err := <-result; !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", ending, err, want)
		}
		cancel()
		_ = held.Close()
	}
}

func TestHTTPStepPassesOnlyOn2xx(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/db1":
		case "/login":
			w.Header().Set("Location", "/db1")
			w.WriteHeader(http.StatusFound)
		default:
			http.Error(w, "degraded", http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	for path, want := range map[string]string{"/{node}": "", "/login": "status 302", "/other": "degradedstatus 503"} {
		got, err := tryStep(t.Context(), fsm.Check{HTTP: server.URL + path}, slot, nil)
		if err != nil {
			got += err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestStepsAreNamedOnOneLineWithoutCredentials(t *testing.T) {
	for check, want := range map[fsm.Check]string{
		{HTTP: "https://me:secret@{node}:9283/a@b?token=secret"}: "`http: https://{node}:9283/a@b`",
		{Run: "first\nsecond\n"}:                                 "`run: first …`",
	} {
		if got := describe(check); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
