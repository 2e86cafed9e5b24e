package api

import (
	"encoding/json"
	"hash/maphash"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/atoll/atoll/api/ui"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

// Login configures the ways to log in to the web UI other than with a token.
type Login struct {
	// User and Password log in as an admin. If Password is empty, that login is disabled.
	User, Password string
	OIDC           OIDC
}

func (s *server) webRoutes() {
	if base, err := url.Parse(s.BaseURL); err == nil && base.Host != "" {
		_ = s.origins.AddTrustedOrigin(base.Scheme + "://" + base.Host) // for a proxy that rewrites Host
	}
	s.handleRaw(open, route{"GET /login", "show-login", "Say how a browser can log in, and who it is if it has"}, s.showLogin)
	s.handleRaw(open, route{"POST /login", "login", "Exchange a password or a token for a session cookie"}, s.login)
	s.handleRaw(open, route{"DELETE /login", "logout", "End the session, also for copies of its cookie"}, s.logout)
	provider := &provider{OIDC: s.Login.OIDC, server: s}
	s.handleRaw(open, route{"GET /login/oidc", "login-oidc", "Send a browser to the OIDC provider"}, provider.begin)
	s.handleRaw(open, route{"GET " + callbackPath, "login-oidc-callback", "Receive a browser back from the OIDC provider"}, provider.finish)

	// The pages are the same for all, and fetch what they show from /v1.
	s.mux.Handle("GET /ui/", ui.Handler(s.prefix))
	for _, pattern := range []string{"GET /{$}", "GET /ui"} {
		s.mux.Handle(pattern, http.RedirectHandler(s.prefix+"/ui/", http.StatusFound))
	}
}

func (s *server) showLogin(w http.ResponseWriter, r *http.Request) error {
	who, err := s.sessionCaller(r)
	if err != nil {
		return err
	}
	out := wire.Login{Caller: wire.Caller{Name: who.name, Role: string(who.role)}, Password: s.Login.Password != ""}
	if s.Login.OIDC.Issuer != "" {
		out.OIDC = s.BaseURL + "/login/oidc" // the host that the provider sends the browser back to
	}
	return reply(w, http.StatusOK, out)
}

func (s *server) login(w http.ResponseWriter, r *http.Request) error {
	if err := s.sameOrigin(r); err != nil {
		return err
	}
	var given wire.Credentials
	if body, err := s.readBody(w, r, 8<<10); err != nil || json.Unmarshal(body, &given) != nil {
		return problem(http.StatusBadRequest, "send JSON with user and password, or with token")
	}
	// Password and token logins are limited separately, so that wrong passwords from
	// behind a shared proxy do not lock out users who have a token.
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	client := host + " " + strconv.FormatBool(given.Token == "")
	if !s.loginLimiter.take(client, time.Now()) {
		w.Header().Set("Retry-After", strconv.Itoa(int(loginInterval.Seconds())))
		return problem(http.StatusTooManyRequests, "too many logins have failed: try again in %v", loginInterval)
	}
	sess, err := s.verify(r, given)
	if err == nil && sess.Role == "" {
		s.quiet.Warn("login refused", "from", host)
		if given.Token != "" {
			return problem(http.StatusUnauthorized, "the token is wrong or revoked, or a restore has suspended it")
		}
		return problem(http.StatusUnauthorized, "the name or the password is wrong")
	}
	if s.loginLimiter.refund(client); err != nil {
		return err
	}
	s.beginSession(w, r, sess)
	return reply(w, http.StatusOK, wire.Caller{Name: sess.Name, Role: string(sess.Role)})
}

// verify checks a login's credentials. The session has no role if they are wrong.
func (s *server) verify(r *http.Request, given wire.Credentials) (session, error) {
	if samePasted(given.Token, s.Secret) {
		return session{Method: bySecret, Name: "web:api-secret", Role: fsm.RoleAdmin}, nil
	} else if given.Token != "" {
		token := strings.TrimSpace(given.Token)
		who, err := s.bearer(r, token)
		if who.role == fsm.RoleState {
			return session{}, problem(http.StatusForbidden, "%s is only for Terraform's state, and cannot log in", who.name)
		}
		return session{Method: byToken, Name: who.name, Role: who.role, Token: hash(token)}, err
	}
	if user, password := samePasted(given.User, s.Login.User), samePasted(given.Password, s.Login.Password); user && password {
		return session{Method: byPassword, Name: "web:" + s.Login.User, Role: fsm.RoleAdmin}, nil
	}
	return session{}, nil
}

// samePasted also accepts a secret with the white space that comes along when it is copied.
func samePasted(given, secret string) bool {
	return sameSecret(given, secret) || sameSecret(strings.TrimSpace(given), secret)
}

// A client may fail loginBurst logins in a row, and after that one more per loginInterval.
const (
	loginBurst    = 5
	loginInterval = 5 * time.Second
)

var bucketSeed = maphash.MakeSeed()

// loginLimiter limits the rate of failed logins. Clients are hashed into a fixed number
// of token buckets, so its memory cannot grow.
type loginLimiter struct {
	mu sync.Mutex
	// fullAt is when each bucket will be full again.
	fullAt [1024]time.Time
}

func (l *loginLimiter) bucketLocked(client string) *time.Time {
	return &l.fullAt[maphash.String(bucketSeed, client)%uint64(len(l.fullAt))]
}

// take reports whether a client may try a login, and counts the try. It is called
// before the credentials are checked, so that concurrent tries count too.
func (l *loginLimiter) take(client string, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	fullAt := l.bucketLocked(client)
	untilFull := max(fullAt.Sub(now), 0) + loginInterval
	if untilFull > loginBurst*loginInterval {
		return false
	}
	*fullAt = now.Add(untilFull)
	return true
}

// refund undoes take for a login that was not rejected.
func (l *loginLimiter) refund(client string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fullAt := l.bucketLocked(client)
	*fullAt = fullAt.Add(-loginInterval)
}
