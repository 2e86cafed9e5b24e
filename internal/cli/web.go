package cli

import (
	"crypto/tls"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/atoll/atoll/api"
	"github.com/atoll/atoll/internal/server"
)

// web reads the flags for authentication and TLS on the HTTP port.
func (s *settings) web(cfg *server.Config) {
	cfg.NoApplyLock = s.Bool("disable-global-apply-lock")
	if password := s.secret("web-password"); s.Bool("web-basic-auth") {
		cfg.Login = api.Login{User: s.String("web-username"), Password: password}
		s.require(password == "" || cfg.Login.User != "", "web-username", "must not be empty")
		if password == "" && s.IsSet("web-basic-auth") {
			s.warn("--web-basic-auth has no default password: until --web-password is set, log in with a token or the API secret")
		}
	}
	cfg.Login.OIDC = s.oidc()
	c := &certificate{certFile: s.String("ssl-cert-file"), keyFile: s.String("ssl-key-file")}
	if s.require((c.certFile == "") == (c.keyFile == ""), "ssl-cert-file", "and --ssl-key-file go together"); c.certFile != "" && c.keyFile != "" {
		_, err := c.current(nil)
		s.check("ssl-cert-file", err)
		cfg.TLS = &tls.Config{GetCertificate: c.current, MinVersion: tls.VersionTLS12}
	}
}

func (s *settings) oidc() api.OIDC {
	o := api.OIDC{
		Issuer:   s.String("oidc-issuer"), // not trimmed, because a trailing slash is part of an issuer's name
		ClientID: s.String("oidc-client-id"), ClientSecret: s.secret("oidc-client-secret"),
		Scopes:         slices.DeleteFunc(splitList(s.String("oidc-scopes")), func(scope string) bool { return scope == "openid" }),
		GroupsIfListed: !s.IsSet("oidc-scopes"), GroupsClaim: s.String("oidc-groups-claim"),
		AdminGroups: commaList(s.String("oidc-admin-groups")), ReaderGroups: commaList(s.String("oidc-read-only-groups")),
	}
	groups := len(o.AdminGroups)+len(o.ReaderGroups) > 0
	if o.Issuer == "" {
		s.require(o.ClientID == "" && !groups, "oidc-issuer", "must be set for the other --oidc flags to have an effect")
		return api.OIDC{}
	}
	s.require(isWebURL(o.Issuer), "oidc-issuer", "must look like https://example.com")
	s.require(o.ClientID != "", "oidc-issuer", "needs --oidc-client-id")
	s.require(s.String("atoll-url") != "", "oidc-issuer", "needs --atoll-url, to which the provider sends people back")
	s.require(groups, "oidc-issuer", "needs --oidc-admin-groups or --oidc-read-only-groups, or nobody could log in")
	return o
}

// certificate is a TLS certificate that is reloaded when its files change.
type certificate struct {
	certFile, keyFile string

	mu       sync.Mutex
	loaded   *tls.Certificate
	modTimes [2]time.Time
}

// current returns the certificate. If the two files do not match, as happens briefly
// during a renewal, it returns the last good pair.
func (c *certificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	var modTimes [2]time.Time
	for i, path := range []string{c.certFile, c.keyFile} {
		if info, err := os.Stat(path); err == nil {
			modTimes[i] = info.ModTime()
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loaded == nil || modTimes != c.modTimes {
		if pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile); err == nil {
			c.loaded, c.modTimes = &pair, modTimes
		} else if c.loaded == nil {
			return nil, err
		}
	}
	return c.loaded, nil
}
