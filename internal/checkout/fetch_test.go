package checkout

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const testPassword = "s3cret-t0ken"

var testBasic = base64.StdEncoding.EncodeToString([]byte("bot:" + testPassword))

// serve puts o behind git's own HTTP server, which wants the credential.
// A request goes to intercept first, which reports whether it answered.
func serve(t *testing.T, o *origin, intercept func(http.ResponseWriter, *http.Request) bool) *httptest.Server {
	t.Helper()
	git, err := exec.LookPath("git")
	check(t, err)
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Stderr: t.Output(),
		Env: []string{"GIT_PROJECT_ROOT=" + o.dir, "GIT_HTTP_EXPORT_ALL=1"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case intercept != nil && intercept(w, r):
		case r.Header.Get("Authorization") != "Basic "+testBasic:
			http.Error(w, "who are you?", http.StatusUnauthorized)
		default:
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	o.url = server.URL + "/.git"
	return server
}

func TestCredentialIsSentAndNotStored(t *testing.T) {
	o, m, a := newOrigin(t), newMirrors(t), newArea(t)
	serve(t, o, nil)
	check(t, claim(t, a, "run").Populate(t.Context(), m, o.source(o.commit("a.tf", "1"), "")))
	for _, dir := range []string{m.dir, a.dir} {
		check(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() && hasCredential(read(t, path, "")) {
				t.Errorf("%s holds the credential", path)
			}
			return err
		}))
	}
}

func hasCredential(text string) bool {
	return strings.Contains(text, testPassword) || strings.Contains(text, testBasic)
}

func TestFetchFailures(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/elsewhere"+r.URL.RequestURI())
			http.Error(w, testPassword+" "+r.Header.Get("Authorization"), code)
		}
	}
	for name, tc := range map[string]struct {
		answer http.HandlerFunc
		want   error
	}{
		"503":      {status(503), ErrUnreachable},
		"429":      {status(429), ErrUnreachable},
		"401":      {status(401), errDenied},
		"403":      {status(403), errDenied},
		"404":      {status(404), errNoRepository},
		"redirect": {status(302), errRefused},
		"dropped":  {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, ErrUnreachable},
		"cut short": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			_, _ = w.Write([]byte("00"))
		}, ErrUnreachable},
	} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			t.Run(name+"/"+method, func(t *testing.T) {
				var broken atomic.Bool
				o, m := newOrigin(t), newMirrors(t)
				serve(t, o, func(w http.ResponseWriter, r *http.Request) bool {
					if strings.HasPrefix(r.URL.Path, "/elsewhere") {
						t.Error("followed a redirect")
					}
					if !broken.Load() || r.Method != method {
						return false
					}
					tc.answer(w, r)
					return true
				})
				known := o.source(o.commit("a.tf", "1"), "")
				_, err := m.Diff(t.Context(), known)
				check(t, err)

				broken.Store(true)
				_, err = m.Diff(t.Context(), o.source(o.commit("a.tf", "2"), ""))
				if !errors.Is(err, tc.want) || hasCredential(err.Error()) {
					t.Errorf("error = %v\nwant %v, without the credential", err, tc.want)
				}
				if _, err = m.Diff(t.Context(), known); err != nil {
					t.Errorf("the mirror did not survive: %v", err)
				}
			})
		}
	}
}

func TestKnownCommitsNeedNoForge(t *testing.T) {
	o, m := newOrigin(t), newMirrors(t)
	server := serve(t, o, nil)
	base, head := o.commit("a.tf", "1"), o.commit("a.tf", "2")
	_, err := m.Diff(t.Context(), o.source(head, ""))
	check(t, err)
	server.Close()

	_, err = m.Diff(t.Context(), o.source(head, base))
	check(t, err)
	if _, err := m.Diff(t.Context(), o.source(o.commit(), base)); !errors.Is(err, ErrUnreachable) {
		t.Errorf("error = %v, want ErrUnreachable", err)
	}
}

func TestFetchByIDOrRef(t *testing.T) {
	// A server of version 0 hands out only the tips of its refs.
	for _, version := range []int{0, 2} {
		t.Run(fmt.Sprint("protocol ", version), func(t *testing.T) {
			o := newOrigin(t)
			serve(t, o, func(_ http.ResponseWriter, r *http.Request) bool {
				r.Header.Set("Git-Protocol", fmt.Sprint("version=", version))
				return false
			})
			base := o.commit("a.tf", "1")
			o.commit("b.tf", "1")
			o.git("checkout", "--detach", string(base))
			head := o.commit("a.tf", "2")
			o.git("update-ref", "refs/pull/7/head", string(o.commit("a.tf", "3")))

			m := newMirrors(t)
			_, err := m.Diff(t.Context(), o.source(head, base))
			check(t, err)

			missing := o.source("0123456789012345678901234567890123456789", base)
			for _, missing.HeadRef = range []string{"refs/pull/7/head", "refs/pull/8/head"} {
				if _, err := m.Diff(t.Context(), missing); !errors.Is(err, errNoCommit) {
					t.Errorf("error = %v, want errNoCommit", err)
				}
			}
		})
	}
}

func TestConcurrentCallsShareAFetch(t *testing.T) {
	var fetches atomic.Int32
	o, m := newOrigin(t), newMirrors(t)
	serve(t, o, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			fetches.Add(1)
		}
		return false
	})
	src := o.source(o.commit("a.tf", "1"), "")
	var calls errgroup.Group
	for range 8 {
		calls.Go(func() error {
			_, err := m.Diff(t.Context(), src)
			return err
		})
	}
	check(t, calls.Wait())
	if n := fetches.Load(); n != 1 {
		t.Errorf("%d fetches", n)
	}
}

func TestSilentForge(t *testing.T) {
	// The server can close only once git's transport has hung up.
	silent := func(t *testing.T, asked func()) Source {
		o := newOrigin(t)
		serve(t, o, func(_ http.ResponseWriter, r *http.Request) bool {
			asked()
			<-r.Context().Done()
			return true
		})
		return o.source(o.commit(), "")
	}
	t.Run("times out", func(t *testing.T) {
		m := newMirrors(t)
		m.stall = time.Second
		if _, err := m.Diff(t.Context(), silent(t, func() {})); !errors.Is(err, ErrUnreachable) {
			t.Errorf("error = %v, want ErrUnreachable", err)
		}
	})
	t.Run("is cancelled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		m := newMirrors(t)
		m.stall = time.Hour
		if _, err := m.Diff(ctx, silent(t, cancel)); !errors.Is(err, context.Canceled) {
			t.Errorf("error = %v, want context.Canceled", err)
		}
	})
}
