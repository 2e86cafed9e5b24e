// Package standin plays forges that cannot run in a test. It serves a
// model.World over HTTP: git itself, and the API through a Front, of which each
// subpackage has one. Tests act on it as people would, through Repo and Pull,
// which are shaped like the harness's. Its clock is the real one.
package standin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin/model"
)

// Front is what makes a Site one kind of forge. The site's lock is held during
// every call, so a Front uses the World freely, and no method of Site, Repo or
// Pull but Site.Spend.
type Front interface {
	// ServeHTTP answers every request that is not git's.
	http.Handler
	// HeadRef names the ref of a pull request's head.
	HeadRef(number int64) string
	// PullURL is the address of a pull request's page.
	PullURL(p *model.Pull) string
	// GitAccess says whose password git has sent, or nil, and what they may do.
	GitAccess(repo *model.Repo, user, password string) (*model.Account, model.Right)
	// Webhook renders and signs an event. With a nil header nothing is sent.
	Webhook(hook model.Hook, e model.Event) (http.Header, []byte)
}

// Site is a running stand-in. It is cheap, so each test has its own.
type Site struct {
	// URL is its front page, without a trailing slash, and Host that URL's host and port.
	URL, Host string
	// Author owns the repositories and writes the pull requests; Bot is Atoll's account.
	Author, Bot harness.User
	// LoseWebhooks keeps deliveries from being sent. They are still recorded.
	LoseWebhooks atomic.Bool

	fault   atomic.Pointer[harness.Fault]
	courier *courier
	prefix  string

	mu sync.Mutex
	// World is for the Front, and for functions given to Do.
	World *model.World
	front Front
	calls []Call
	meter meter
}

// Start starts a site that lives as long as t. It lies below prefix, which is
// empty or like "/forge", and which the Front does not see in requests.
func Start(t harness.T, prefix string, newFront func(*Site) Front) *Site {
	t.Helper()
	s := &Site{prefix: prefix}
	s.World = &model.World{Dir: t.TempDir(), Notify: s.notify}
	s.Author, s.Bot = s.NewUser(t, "author"), s.NewUser(t, "atoll-bot")
	s.Fail(nil)
	s.courier = startCourier(t)

	server := httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.Host = server.Listener.Addr().String()
	s.URL = "http://" + s.Host + prefix
	s.front = newFront(s)
	s.World.HeadRef = s.front.HeadRef
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return s
}

func (s *Site) serve(w http.ResponseWriter, r *http.Request) {
	next := http.StripPrefix(s.prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, rest, ok := strings.Cut(r.URL.Path, ".git/"); ok && (rest == "info/refs" || strings.HasPrefix(rest, "git-")) {
			s.serveGit(w, r, strings.TrimPrefix(name, "/"), rest)
		} else {
			s.serveAPI(w, r)
		}
	}))
	if fault := *s.fault.Load(); fault != nil {
		fault(w, r, next)
	} else {
		next.ServeHTTP(w, r)
	}
}

// Do calls f under the site's lock.
func (s *Site) Do(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// try is Do for what can fail.
func (s *Site) try(t harness.T, what string, f func() error) {
	t.Helper()
	var err error
	if s.Do(func() { err = f() }); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

// Fail puts f before every request, git's too, to delay or break it; nil mends it.
func (s *Site) Fail(f harness.Fault) { s.fault.Store(&f) }

// SetDelays sets how far the site lags behind itself.
func (s *Site) SetDelays(d model.Delays) { s.Do(func() { s.World.SetDelays(d) }) }

// NewUser makes an account called name, or name-2 and so on if that is taken.
func (s *Site) NewUser(_ harness.T, name string) (user harness.User) {
	s.Do(func() {
		a := s.World.NewAccount(name, model.Person)
		user = harness.User{Name: a.Name, Token: a.Token}
	})
	return user
}

// Revoke revokes a user's token.
func (s *Site) Revoke(user harness.User) { s.Do(func() { s.World.Account(user.Name).Token = "" }) }
