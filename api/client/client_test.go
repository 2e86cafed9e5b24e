package client_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
}

func connect(t *testing.T, addrs ...string) *client.Client {
	t.Helper()
	c, err := client.New(addrs, "s3cret")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestNewRefusesInvalidAddresses(t *testing.T) {
	for _, addrs := range [][]string{nil, {""}, {"tcp://atoll:4141"}, {"atoll:4141", "atoll:port"}} {
		if _, err := client.New(addrs, ""); err == nil {
			t.Errorf("%q was accepted", addrs)
		}
	}
}

func TestRequests(t *testing.T) {
	seen := make(chan string, 4)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen <- fmt.Sprintf("%s %s %s %s", r.Header.Get("Authorization"), r.Method, r.RequestURI, body)
		if r.FormValue("cursor") == "" {
			fmt.Fprint(w, `{"items": [{"dir": "db"}], "next": "a&b", "token": 8}`)
		} else {
			fmt.Fprint(w, `{"items": [{"dir": "net"}]}`)
		}
	})
	c := connect(t, strings.TrimPrefix(url, "http://")+"/atoll/")
	if locks, err := c.Locks(t.Context(), wire.Query{Scope: wire.Scope{Repo: "a/b"}}); err != nil || len(locks) != 2 || locks[1].Dir != "net" {
		t.Fatalf("got %+v and %v", locks, err)
	}
	if lease, err := c.RenewLease(t.Context(), "a/b?", 8); err != nil || lease.Token != 8 {
		t.Fatalf("got %+v and %v", lease, err)
	}
	for _, want := range []string{"GET /atoll/v1/locks?limit=1000&repo=a%2Fb ", "GET /atoll/v1/locks?cursor=a%26b&limit=1000&repo=a%2Fb ", `POST /atoll/v1/leases/a%2Fb%3F/renew {"token":8}`} {
		if got := <-seen; got != "Bearer s3cret "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFailuresAreProblems(t *testing.T) {
	redirect := func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			http.Redirect(w, r, "/login", http.StatusFound)
		}
	}
	for want, handler := range map[string]http.HandlerFunc{
		"409 not in doubt":    answer(409, `{"detail": "not in doubt"}`),
		"502 is it Atoll?":    answer(502, "<html>"),
		"302 redirects to ht": redirect,
	} {
		err := connect(t, serve(t, handler)).ResolveRun(t.Context(), "1")
		if p, ok := errors.AsType[*wire.Problem](err); !ok || fmt.Sprint(p.Status) != want[:3] || !strings.Contains(p.Detail, want[4:]) {
			t.Errorf("got %#v, want %s", err, want)
		}
	}
}

func TestAWriteIsRetriedOnOtherNodesWithOneKey(t *testing.T) {
	keys := make(chan string, 2)
	noting := func(next http.HandlerFunc) string {
		return serve(t, func(w http.ResponseWriter, r *http.Request) { keys <- r.Header.Get("Idempotency-Key"); next(w, r) })
	}
	healthy, down := noting(answer(200, "{}")), httptest.NewServer(nil)
	for name, c := range map[string]struct {
		first    string
		arrivals int
		succeeds bool
	}{
		"down":      {down.URL, 1, true},
		"hangs up":  {noting(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), 2, true},
		"no quorum": {noting(answer(503, `{"detail": "no leader"}`)), 2, true},
		"says no":   {noting(answer(401, `{"detail": "wrong secret"}`)), 1, false},
	} {
		down.Close() // only now, so that no other server gets its port
		if err := connect(t, c.first, healthy).DiscardState(t.Context(), "1"); (err == nil) != c.succeeds || len(keys) != c.arrivals {
			t.Fatalf("%s: got %v after %d requests", name, err, len(keys))
		}
		if first := <-keys; first == "" || c.arrivals == 2 && <-keys != first {
			t.Errorf("%s: the key is missing, or changed", name)
		}
	}
}

func TestFollowingALogResumes(t *testing.T) {
	answers := []struct{ offset, attempt, complete, text string }{
		{"0", "7", "false", "one "}, {"4", "7", "false", "two"}, {"7", "9", "false", "skipped"}, {"0", "9", "true", "anew"},
	}
	var calls atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		a := answers[calls.Add(1)-1]
		if r.FormValue("offset") != a.offset {
			t.Errorf("asked for offset %s, want %s", r.FormValue("offset"), a.offset)
		}
		w.Header().Set(wire.HeaderAttempt, a.attempt)
		w.Header().Set(wire.HeaderComplete, a.complete)
		fmt.Fprint(w, a.text)
		if w.(http.Flusher).Flush(); a.complete == "false" {
			panic(http.ErrAbortHandler)
		}
	})
	var log strings.Builder
	err := connect(t, url).FollowLog(t.Context(), "1", &log)
	if want := "one two\n--- the run has left its node, and its log starts again ---\nanew"; err != nil || log.String() != want {
		t.Errorf("got %q and %v", log.String(), err)
	}
}
