package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"

	"github.com/atoll/atoll/fsm"
)

const (
	bearerScheme      = "bearer"
	idempotencyHeader = "Idempotency-Key"
	// tokenPrefix begins every named token, so that scanners can find one that has leaked.
	tokenPrefix = "atoll_"
)

type caller struct {
	name string
	role fsm.Role
	// states are the patterns of a token for states.
	states []string
}

// call is an authorized request.
type call struct {
	caller
	// action and target are for the audit trail.
	action, target string
	// key is derived from the caller's idempotency key. It is empty if the caller sent none.
	key string
}

type callKey struct{}

func callOf(ctx context.Context) call { return ctx.Value(callKey{}).(call) }

func hash(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

func sameSecret(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(hash(given)), []byte(hash(secret))) == 1 && secret != ""
}

// authorize checks that the caller has the given role, and returns a context that carries the call.
func (s *server) authorize(w http.ResponseWriter, r *http.Request, action string, role fsm.Role) (context.Context, error) {
	who, err := s.identify(r, role)
	switch {
	case err != nil:
		return nil, err
	case who.role == "":
		w.Header().Set("WWW-Authenticate", `Bearer realm="atoll"`)
		return nil, problem(http.StatusUnauthorized, "the credential is missing, wrong or revoked, or a restore has suspended it: send a token, or the server's --api-secret, as `Authorization: Bearer …`")
	case who.role == fsm.RoleState && role != fsm.RoleState:
		return nil, problem(http.StatusForbidden, "%s may only read, write and lock its states, at /v1/states/NAME", who.name)
	case who.role == fsm.RoleReader && role != fsm.RoleReader:
		return nil, problem(http.StatusForbidden, "%s is read-only, and this needs an admin", who.name)
	}
	c := call{caller: who, action: action, target: r.PathValue("id") + r.PathValue("name")}
	if key := r.Header.Get(idempotencyHeader); key != "" {
		c.key = hash(fmt.Sprintf("%q %q %q %q", who.name, action, r.URL.Path, key))
	}
	return context.WithValue(r.Context(), callKey{}, c), nil
}

// identify authenticates a request. The caller has no role if there is no valid credential.
func (s *server) identify(r *http.Request, needed fsm.Role) (caller, error) {
	if _, password, ok := r.BasicAuth(); ok && needed == fsm.RoleState {
		// A browser that has been given a password sends it for other sites' requests too.
		if err := s.origins.Check(r); err != nil {
			return caller{}, problem(http.StatusForbidden, "%v", err)
		}
		return s.bearer(r, password)
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return s.sessionCaller(r)
	}
	return s.bearer(r, secret)
}

func (s *server) bearer(r *http.Request, secret string) (caller, error) {
	if sameSecret(secret, s.Secret) {
		return caller{name: "api-secret", role: fsm.RoleAdmin}, nil
	} else if !strings.HasPrefix(secret, tokenPrefix) {
		return caller{}, nil
	}
	return s.tokenHolder(r, hash(secret))
}

// tokenHolder looks up a named token.
func (s *server) tokenHolder(r *http.Request, hash string) (caller, error) {
	var t fsm.APIToken
	valid, err := s.checkCredential(r, func(v *fsm.View) (ok bool) {
		t, ok = v.APIToken(hash)
		return ok
	})
	if !valid || err != nil {
		return caller{}, err
	}
	return caller{"token:" + t.Name, t.Role, t.States}, nil
}

// checkCredential calls isValid after catching up with the leader, so that a revocation
// or a logout takes effect on every node at once. While there is no leader, a credential
// that is valid in this node's state is accepted for the few reads that still work.
func (s *server) checkCredential(r *http.Request, isValid func(*fsm.View) bool) (valid bool, err error) {
	look := func(v *fsm.View) { valid = isValid(v) }
	if err := s.Store.View(look); err != nil || valid && r.Method == http.MethodGet && s.Store.Leader() == "" {
		return valid, err
	}
	if err := s.limitedSync(r.Context()); err != nil {
		return false, err
	}
	err = s.Store.View(look)
	return valid, err
}

// limitedSync is Store.Sync with a limit on concurrent calls. Each Sync costs a log
// entry, so unauthenticated callers could otherwise fill the log.
func (s *server) limitedSync(ctx context.Context) error {
	// A caller that hangs up keeps its place until its entry is written.
	syncing, cancel := context.WithTimeout(context.WithoutCancel(ctx), quorumTimeout)
	defer cancel()
	select {
	case s.syncs <- struct{}{}:
		defer func() { <-s.syncs }()
	case <-syncing.Done():
	case <-ctx.Done():
	}
	if cmp.Or(ctx.Err(), syncing.Err()) != nil {
		return problem(http.StatusServiceUnavailable, "the token could not be checked in time: the cluster has no quorum, or too many tokens are being checked")
	}
	return s.Store.Sync(syncing)
}
