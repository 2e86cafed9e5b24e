package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/atoll/atoll/fsm"
)

// OIDC configures login through an OpenID Connect provider. It is enabled if Issuer is
// set, and needs Config.BaseURL.
type OIDC struct {
	Issuer, ClientID, ClientSecret string
	// Scopes are requested in addition to openid.
	Scopes []string
	// GroupsIfListed adds the scope groups if the provider lists it. Many refuse a scope that they do not know.
	GroupsIfListed            bool
	GroupsClaim               string
	AdminGroups, ReaderGroups []string
}

const (
	callbackPath = "/login/oidc/callback"
	// flowCookie is the prefix of a cookie's name. The rest is the OAuth state
	// parameter, so that each browser tab has its own cookie.
	flowCookie   = "atoll_login_"
	flowLifetime = 10 * time.Minute
)

// flow is a login in progress. It is kept in a cookie, because any node may get the callback.
type flow struct {
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
	// Page is the path and query below /ui/ to go back to.
	Page string `json:"page"`
}

var errNoGroup = errors.New("the user is in none of --oidc-admin-groups and --oidc-read-only-groups")

type provider struct {
	OIDC
	server *server
	// discovered caches the issuer's configuration. It is fetched at the first login,
	// so that the server can start while the issuer is down.
	discovered atomic.Pointer[oidc.Provider]
}

func providerContext(r *http.Request) context.Context {
	return oidc.ClientContext(r.Context(), &http.Client{Timeout: 10 * time.Second})
}

func (p *provider) discover(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	discovered := p.discovered.Load()
	if discovered == nil {
		var err error
		if discovered, err = oidc.NewProvider(ctx, p.Issuer); err != nil {
			return nil, nil, fmt.Errorf("ask --oidc-issuer for its configuration: %w", err)
		}
		p.discovered.Store(discovered)
	}
	scopes := append([]string{oidc.ScopeOpenID}, p.Scopes...)
	var listed struct {
		Scopes []string `json:"scopes_supported"`
	}
	if p.GroupsIfListed && discovered.Claims(&listed) == nil && slices.Contains(listed.Scopes, "groups") {
		scopes = append(scopes, "groups")
	}
	return discovered, &oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: discovered.Endpoint(),
		RedirectURL: p.server.BaseURL + callbackPath, Scopes: scopes,
	}, nil
}

func (p *provider) begin(w http.ResponseWriter, r *http.Request) error {
	if p.Issuer == "" {
		return problem(http.StatusNotFound, "this node has no --oidc-issuer")
	}
	f, state := flow{Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Page: safePage(r.URL.Query().Get("page"))}, rand.Text()
	_, client, err := p.discover(providerContext(r))
	if err != nil {
		p.server.quiet.Warn("OIDC login failed", "error", err)
		return p.redirectToUI(w, r, f.Page, "unreachable")
	}
	p.server.setCookie(w, r, flowCookie+state, sign(p.server, flowCookie+state, "", f, flowLifetime), flowLifetime)
	http.Redirect(w, r, client.AuthCodeURL(state, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier)), http.StatusFound)
	return nil
}

// safePage returns page if it stays below /ui/ and fits in a cookie, and otherwise "".
func safePage(page string) string {
	u, err := url.Parse("/ui/" + page)
	if err != nil || len(page) > 1024 || strings.ContainsAny(page, `\#`) || slices.Contains(strings.Split(u.Path, "/"), "..") {
		return ""
	}
	return page
}

func (p *provider) finish(w http.ResponseWriter, r *http.Request) error {
	cookie := flowCookie + r.URL.Query().Get("state")
	f, ok := readSigned(p.server, r, cookie, func(flow) string { return "" })
	if !ok {
		return p.redirectToUI(w, r, "", "expired")
	}
	p.server.setCookie(w, r, cookie, "", -time.Second)
	sess, err := p.identify(providerContext(r), r.URL.Query(), f)
	if err == nil {
		p.server.beginSession(w, r, sess)
		return p.redirectToUI(w, r, f.Page, "")
	}
	p.server.quiet.Warn("OIDC login failed", "user", sess.Name, "error", err)
	if errors.Is(err, errNoGroup) {
		return p.redirectToUI(w, r, f.Page, "no-group")
	}
	return p.redirectToUI(w, r, f.Page, "failed")
}

// redirectToUI sends the browser back to a page. A failure is passed as a keyword that
// the login page knows, so that a crafted link cannot put its own text there.
func (p *provider) redirectToUI(w http.ResponseWriter, r *http.Request, page, failure string) error {
	if failure != "" {
		page += "#login-" + failure
	}
	http.Redirect(w, r, p.server.prefix+"/ui/"+page, http.StatusFound)
	return nil
}

func (p *provider) identify(ctx context.Context, params url.Values, f flow) (session, error) {
	if params.Has("error") {
		return session{}, fmt.Errorf("the provider refused: %.100q %.300q", params.Get("error"), params.Get("error_description"))
	}
	discovered, client, err := p.discover(ctx)
	if err != nil {
		return session{}, err
	}
	token, err := client.Exchange(ctx, params.Get("code"), oauth2.VerifierOption(f.Verifier))
	if err != nil {
		return session{}, fmt.Errorf("redeem the code: %w", err)
	}
	raw, _ := token.Extra("id_token").(string)
	identity, err := discovered.Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, raw)
	if err != nil {
		return session{}, fmt.Errorf("check the ID token: %w", err)
	} else if identity.Nonce != f.Nonce {
		return session{}, errors.New("the ID token belongs to another login")
	}
	var claims map[string]any
	if err := identity.Claims(&claims); err != nil {
		return session{}, fmt.Errorf("read the ID token: %w", err)
	}
	if claims[p.GroupsClaim] == nil && discovered.UserInfoEndpoint() != "" { // GitLab and Okta leave the groups out of the ID token
		info, err := discovered.UserInfo(ctx, oauth2.StaticTokenSource(token))
		if err == nil && info.Subject == identity.Subject {
			err = info.Claims(&claims)
		}
		if err != nil {
			return session{}, fmt.Errorf("the ID token has no claim %s, and the user info cannot be read: %w", p.GroupsClaim, err)
		}
	}
	return p.sessionOf(claims)
}

func (o OIDC) sessionOf(claims map[string]any) (session, error) {
	text := func(claim string) string { value, _ := claims[claim].(string); return value }
	email := text("email")
	if verified := claims["email_verified"]; verified != true && verified != "true" { // Cognito sends a string
		email = ""
	}
	sess := session{Method: byOIDC, Name: fmt.Sprintf("web:%.100s", cmp.Or(email, text("preferred_username"), text("sub")))}
	groups, _ := claims[o.GroupsClaim].([]any)
	member := func(group string) bool { return text(o.GroupsClaim) == group || slices.Contains(groups, any(group)) }
	switch {
	case slices.ContainsFunc(o.AdminGroups, member):
		sess.Role = fsm.RoleAdmin
	case slices.ContainsFunc(o.ReaderGroups, member):
		sess.Role = fsm.RoleReader
	default:
		return sess, fmt.Errorf("%w: claim %s is %.300s", errNoGroup, o.GroupsClaim, fmt.Sprint(claims[o.GroupsClaim]))
	}
	return sess, nil
}
