package api

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
)

const (
	sessionCookie   = "atoll_session"
	sessionLifetime = fsm.SessionLifetime
	// uiHeader protects against cross-site requests, because another site cannot make a
	// browser send it.
	uiHeader = "Atoll-UI"
)

// loginMethod is how a user logged in.
type loginMethod string

const (
	byPassword loginMethod = "password"
	bySecret   loginMethod = "secret"
	byToken    loginMethod = "token"
	byOIDC     loginMethod = "oidc"
)

// session is a browser's login. It is stored in the cookie, so every node can check it.
type session struct {
	ID     string      `json:"id,omitempty"`
	Method loginMethod `json:"proof"`
	Name   string      `json:"name"`
	Role   fsm.Role    `json:"role"`
	// Token is a named token's hash.
	Token string `json:"token,omitempty"`
}

// loginSettings returns the settings that a login method depends on. They are part of a
// session's signature, so the session ends when they change.
func (s *server) loginSettings(method loginMethod) string {
	var settings []any
	switch o := s.Login.OIDC; method {
	case byPassword:
		settings = []any{s.Login.User, s.Login.Password}
	case bySecret:
		settings = []any{s.Secret}
	case byOIDC:
		settings = []any{o.Issuer, o.ClientID, o.GroupsClaim, o.AdminGroups, o.ReaderGroups}
	}
	return fmt.Sprintf("%q %q", method, settings)
}

// sessionCaller identifies a browser by its cookie. The caller has no role if there is
// no valid cookie.
func (s *server) sessionCaller(r *http.Request) (caller, error) {
	sess, ok := s.readSession(r)
	if !ok {
		return caller{}, nil
	}
	if err := s.sameOrigin(r); err != nil {
		return caller{}, err
	}
	if ended, err := s.logouts.has(r, sess.id()); ended || err != nil {
		return caller{}, err
	}
	if sess.Method == byToken {
		return s.tokenHolder(r, sess.Token)
	}
	return caller{name: sess.Name, role: sess.Role}, nil
}

func (s *server) readSession(r *http.Request) (session, bool) {
	return readSigned(s, r, sessionCookie, func(sess session) string { return s.loginSettings(sess.Method) })
}

func (s *server) beginSession(w http.ResponseWriter, r *http.Request, sess session) {
	sess.ID = rand.Text()
	s.Log.Info("logged in", "user", sess.Name, "role", sess.Role, "by", sess.Method, "from", r.RemoteAddr)
	s.setCookie(w, r, sessionCookie, sign(s, sessionCookie, s.loginSettings(sess.Method), sess, sessionLifetime), sessionLifetime)
}

// sameOrigin refuses a write that another site may have caused.
func (s *server) sameOrigin(r *http.Request) error {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return nil
	} else if s.origins.Check(r) != nil || r.Header.Get(uiHeader) == "" {
		return problem(http.StatusForbidden, "a session allows writes only from Atoll's own pages; programs send a token as `Authorization: Bearer …`")
	}
	return nil
}

// signedValue is a cookie's content, which its holder can read but not change.
type signedValue[V any] struct {
	Value   V     `json:"value"`
	Expires int64 `json:"expires"`
}

func signature(key []byte, cookie, settings, content string) string {
	mac := hmac.New(sha256.New, key)
	_, _ = fmt.Fprintf(mac, "%q %q %q", cookie, settings, content) // writing to a hash never fails
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func sign[V any](s *server, cookie, settings string, value V, lifetime time.Duration) string {
	data, _ := json.Marshal(signedValue[V]{value, time.Now().Add(lifetime).Unix()}) // only strings and a number
	content := base64.RawURLEncoding.EncodeToString(data)
	return content + "." + signature(s.SessionKeys[0], cookie, settings, content)
}

// readSigned returns the value of a signed cookie that has not expired. It tries every
// cookie with that name, because a cluster under another path may have set one too.
func readSigned[V any](s *server, r *http.Request, cookie string, settings func(V) string) (value V, ok bool) {
	for _, c := range r.CookiesNamed(cookie) {
		content, given, _ := strings.Cut(c.Value, ".")
		var box signedValue[V]
		if data, err := base64.RawURLEncoding.DecodeString(content); err != nil || json.Unmarshal(data, &box) != nil {
			continue
		}
		signed := func(key []byte) bool {
			return hmac.Equal([]byte(given), []byte(signature(key, cookie, settings(box.Value), content)))
		}
		if slices.ContainsFunc(s.SessionKeys, signed) && time.Now().Unix() < box.Expires {
			return box.Value, true
		}
	}
	return value, false
}

// setCookie deletes the cookie if life is negative.
func (s *server) setCookie(w http.ResponseWriter, r *http.Request, name, value string, lifetime time.Duration) {
	// Behind a proxy, the browser's scheme is known only from the page's origin or from
	// the base URL.
	page := r.Header.Get("Origin")
	if !strings.HasPrefix(page, "http") {
		page = s.BaseURL
	}
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: s.prefix + "/", MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil || strings.HasPrefix(page, "https:"),
	})
}
