package api

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

// webNode returns a node without a store. Only a login with a named token needs one.
func webNode(change func(*Config)) *server {
	cfg := Config{
		Secret: "api-s3cret", Login: Login{User: "ada", Password: "hunter2"}, SessionKeys: [][]byte{[]byte("old")},
		BaseURL: "https://example.com/atoll", Log: slog.New(slog.DiscardHandler),
	}
	if change != nil {
		change(&cfg)
	}
	s := newServer(cfg)
	if cfg.Store == nil {
		s.logouts = localLogouts{}
	}
	return s
}

type localLogouts map[string]bool

func (l localLogouts) add(_ context.Context, id string) error       { l[id] = true; return nil }
func (l localLogouts) has(_ *http.Request, id string) (bool, error) { return l[id], nil }

// tab is a browser on one of Atoll's pages.
type tab struct {
	cookies map[string]*http.Cookie
	header  http.Header
}

func newTab() *tab {
	return &tab{map[string]*http.Cookie{}, http.Header{"Atoll-Ui": {"1"}, "Origin": {"https://example.com"}}}
}

func (b *tab) send(s *server, method, target, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	r.Host, r.Header = "behind-a-proxy", b.header.Clone()
	for _, c := range b.cookies {
		r.AddCookie(c)
	}
	s.ServeHTTP(w, r)
	for _, line := range w.Header().Values("Set-Cookie") {
		c, _ := http.ParseSetCookie(line)
		if b.cookies[c.Name] = c; c.MaxAge < 0 {
			delete(b.cookies, c.Name)
		}
	}
	return w
}

func (b *tab) logIn(s *server, password string) int {
	return b.send(s, http.MethodPost, "/login", `{"user": "ada", "password": "`+password+`"}`).Code
}

func (b *tab) expect(t *testing.T, when string, s *server, name, role string) {
	t.Helper()
	var who wire.Caller
	_ = json.NewDecoder(b.send(s, http.MethodGet, "/v1/me", "").Body).Decode(&who)
	if who != (wire.Caller{Name: name, Role: role}) {
		t.Errorf("%s: the caller is %+v, want %q with role %q", when, who, name, role)
	}
}

func TestSessionEndsWhenLoginSettingsChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, s := newTab(), webNode(nil)
		b.logIn(s, "hunter2")
		c := b.cookies[sessionCookie]
		if !c.HttpOnly || !c.Secure || c.SameSite != http.SameSiteLaxMode || c.Path != "/atoll/" {
			t.Errorf("the cookie is %s", c)
		}
		b.expect(t, "on another node", webNode(nil), "web:ada", "admin")
		b.expect(t, "with a new first key", webNode(func(c *Config) { c.SessionKeys = [][]byte{[]byte("new"), []byte("old")} }), "web:ada", "admin")
		b.expect(t, "without its key", webNode(func(c *Config) { c.SessionKeys = [][]byte{[]byte("new")} }), "", "")
		b.expect(t, "with a new password", webNode(func(c *Config) { c.Login.Password = "hunter3" }), "", "")

		content, mac, _ := strings.Cut(c.Value, ".")
		data, _ := base64.RawURLEncoding.DecodeString(content)
		c.Value = base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(string(data), "ada", "eve", 1))) + "." + mac
		b.expect(t, "with an altered cookie", s, "", "")

		b.send(s, http.MethodPost, "/login", `{"token": "api-s3cret"}`)
		b.expect(t, "by the API secret", s, "web:api-secret", "admin")
		b.expect(t, "with a new API secret", webNode(func(c *Config) { c.Secret = "other" }), "", "")
		time.Sleep(sessionLifetime)
		b.expect(t, "after its time", s, "", "")

		b.logIn(s, "hunter2")
		b.send(s, http.MethodDelete, "/login", "")
		b.expect(t, "after a logout", s, "", "")
		if got := b.logIn(webNode(func(c *Config) { c.Login.Password = "" }), ""); got != http.StatusUnauthorized {
			t.Errorf("an account without a password answers %d", got)
		}
	})
}

func TestLogoutEndsCopiesOfTheCookie(t *testing.T) {
	st := openStore(t)
	if _, err := st.Propose(t.Context(), fsm.Register{Node: fsm.Node{ID: st.ID(), Name: "node", MaxFormat: fsm.MaxFormat}}); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "format 2", func() bool { return st.Format() >= fsm.Format2 })
	node := func() *server { return webNode(func(c *Config) { c.Store = st }) }
	b, copied, other := newTab(), newTab(), newTab()
	b.logIn(node(), "hunter2")
	other.logIn(node(), "hunter2")
	copied.cookies = maps.Clone(b.cookies)
	copied.expect(t, "before the logout", node(), "web:ada", "admin")
	if got := b.send(node(), http.MethodDelete, "/login", "").Code; got != http.StatusNoContent {
		t.Errorf("the logout answers %d", got)
	}
	copied.expect(t, "after the logout", node(), "", "")
	other.expect(t, "in another browser", node(), "web:ada", "admin")
}

func TestSessionWritesOnlyFromOwnPages(t *testing.T) {
	b, s := newTab(), webNode(nil)
	b.logIn(s, "hunter2")
	for _, header := range []http.Header{
		{},
		{"Origin": {"https://example.com"}},
		{"Atoll-Ui": {"1"}, "Origin": {"https://other.example"}},
		{"Atoll-Ui": {"1"}, "Origin": {"https://git.example.com"}, "Sec-Fetch-Site": {"same-site"}},
	} {
		b.header = header
		for _, path := range []string{"/v1/apply-lock", "/login"} {
			for _, method := range []string{http.MethodPost, http.MethodDelete} {
				if got := b.send(s, method, path, "{}").Code; got != http.StatusForbidden {
					t.Errorf("%s %s with %v answers %d", method, path, header, got)
				}
			}
		}
	}
}

func TestFailedLoginsAreSlowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, s := newTab(), webNode(nil)
		try := func(times int, password string, want int) {
			t.Helper()
			for range times {
				if got := b.logIn(s, password); got != want {
					t.Fatalf("%s answers %d, want %d", password, got, want)
				}
			}
		}
		try(2*loginBurst, "hunter2", http.StatusOK)
		try(loginBurst, "guess", http.StatusUnauthorized)
		try(1, "hunter2", http.StatusTooManyRequests)
		time.Sleep(loginInterval)
		try(1, "guess", http.StatusUnauthorized)
		try(1, "guess", http.StatusTooManyRequests)
	})
}

// issuer is a fake OIDC provider. Each authorization code is its own grant, encoded as JSON.
type issuer struct {
	*httptest.Server
	down atomic.Bool
	// scopes are those that it lists.
	scopes atomic.Pointer[[]string]
}

type grant struct {
	Challenge string
	Claims    jwt.MapClaims
}

func startIssuer(t *testing.T) *issuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	type object = map[string]any
	i := &issuer{}
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var g grant
		_ = json.Unmarshal([]byte(r.FormValue("code")), &g)
		switch _, secret, _ := r.BasicAuth(); {
		case i.down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/.well-known/openid-configuration":
			_ = reply(w, http.StatusOK, object{
				"issuer": i.URL, "authorization_endpoint": i.URL + "/auth", "token_endpoint": i.URL + "/token",
				"jwks_uri": i.URL + "/keys", "userinfo_endpoint": i.URL + "/userinfo", "scopes_supported": i.scopes.Load(),
			})
		case r.URL.Path == "/keys":
			_ = reply(w, http.StatusOK, object{"keys": []object{{"kty": "RSA", "e": "AQAB", "n": base64.RawURLEncoding.EncodeToString(key.N.Bytes())}}})
		case r.URL.Path == "/userinfo":
			_ = reply(w, http.StatusOK, object{"sub": "thin", "groups": []string{"dev"}})
		case secret == "client-s3cret" && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == g.Challenge:
			signed, _ := jwt.NewWithClaims(jwt.SigningMethodRS256, g.Claims).SignedString(key)
			_ = reply(w, http.StatusOK, object{"access_token": "a", "token_type": "Bearer", "id_token": signed})
		default:
			_ = reply(w, http.StatusBadRequest, object{"error": "invalid_grant"})
		}
	}))
	t.Cleanup(i.Close)
	return i
}

// approve is a user's visit to the provider. It returns where the browser goes next.
func (i *issuer) approve(location string, claims jwt.MapClaims) string {
	u, _ := url.Parse(location)
	q := u.Query()
	g := grant{q.Get("code_challenge"), jwt.MapClaims{"iss": i.URL, "aud": q.Get("client_id"), "sub": "u1", "nonce": q.Get("nonce"), "exp": time.Now().Add(time.Minute).Unix()}}
	maps.Copy(g.Claims, claims)
	code, _ := json.Marshal(g)
	return q.Get("redirect_uri") + "?" + url.Values{"code": {string(code)}, "state": {q.Get("state")}}.Encode()
}

func TestOIDCLogin(t *testing.T) {
	i := startIssuer(t)
	node := func() *server {
		return webNode(func(c *Config) {
			c.Login.OIDC = OIDC{Issuer: i.URL, ClientID: "atoll", ClientSecret: "client-s3cret", GroupsClaim: "groups", AdminGroups: []string{"ops"}, ReaderGroups: []string{"dev"}}
		})
	}
	first, second := node(), node()
	follow := func(b *tab, s *server, target string) string {
		return b.send(s, http.MethodGet, target, "").Header().Get("Location")
	}
	const begin, page = "/login/oidc?page=runs%3Fstate%3Dfailed", "/atoll/ui/runs?state=failed"

	i.down.Store(true)
	if got := follow(newTab(), first, begin); got != page+"#login-unreachable" {
		t.Errorf("with the issuer down, the browser goes to %s", got)
	}
	i.down.Store(false)

	for when, tt := range map[string]struct {
		claims              jwt.MapClaims
		name, role, failure string
	}{
		"in both groups":       {jwt.MapClaims{"groups": []string{"dev", "ops"}, "email": "ada@example.com", "email_verified": true}, "web:ada@example.com", "admin", ""},
		"no word on the email": {jwt.MapClaims{"groups": "dev", "email": "ada@example.com"}, "web:u1", "read-only", ""},
		"an unverified email":  {jwt.MapClaims{"groups": "dev", "email": "ada@example.com", "email_verified": false}, "web:u1", "read-only", ""},
		"groups in user info":  {jwt.MapClaims{"sub": "thin"}, "web:thin", "read-only", ""},
		"another's user info":  {jwt.MapClaims{}, "", "", "#login-no-group"},
		"in neither group":     {jwt.MapClaims{"groups": []any{"sales", map[string]int{}}}, "", "", "#login-no-group"},
		"another nonce":        {jwt.MapClaims{"groups": "ops", "nonce": "other"}, "", "", "#login-failed"},
		"another client":       {jwt.MapClaims{"groups": "ops", "aud": "other"}, "", "", "#login-failed"},
		"an expired token":     {jwt.MapClaims{"groups": "ops", "exp": 1}, "", "", "#login-failed"},
	} {
		b := newTab()
		callback := i.approve(follow(b, first, begin), tt.claims)
		if got := follow(newTab(), second, callback); got != "/atoll/ui/#login-expired" {
			t.Errorf("%s: another browser goes to %s", when, got)
		}
		if got := follow(b, second, callback); got != page+tt.failure {
			t.Errorf("%s: the browser goes to %s", when, got)
		}
		b.expect(t, when, first, tt.name, tt.role)
	}

	for _, elsewhere := range []string{`../../\other.example`, "../../other", "%2e%2e/%2e%2e/other"} {
		b := newTab()
		callback := i.approve(follow(b, first, "/login/oidc?page="+url.QueryEscape(elsewhere)), jwt.MapClaims{"groups": "ops"})
		if got := follow(b, first, callback); got != "/atoll/ui/" {
			t.Errorf("the page %s leads to %s", elsewhere, got)
		}
	}
}

func TestGroupsScopeIsAskedForOnlyIfListed(t *testing.T) {
	i := startIssuer(t)
	for want, listed := range map[string][]string{"openid email": {"openid", "email"}, "openid email groups": {"groups"}} {
		i.scopes.Store(&listed)
		s := webNode(func(c *Config) { c.Login.OIDC = OIDC{Issuer: i.URL, Scopes: []string{"email"}, GroupsIfListed: true} })
		to, _ := url.Parse(newTab().send(s, http.MethodGet, "/login/oidc", "").Header().Get("Location"))
		if got := to.Query().Get("scope"); got != want {
			t.Errorf("a provider that lists %q is asked for %q", listed, got)
		}
	}
}

func TestPagesHaveAContentSecurityPolicy(t *testing.T) {
	for _, path := range []string{"/ui/runs/4", "/atoll/ui/runs/4"} {
		w := newTab().send(webNode(nil), http.MethodGet, path, "")
		page, _ := io.ReadAll(w.Body)
		policy := w.Header().Get("Content-Security-Policy")
		if !strings.Contains(string(page), `src="/atoll/ui/assets/app.js"`) || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q, and is:\n%s", path, policy, page)
		}
	}
}
