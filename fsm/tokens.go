package fsm

import (
	"strings"
	"time"
)

const maxAPITokens = 1000

// Role is what a caller of the admin API may do.
type Role string

// The roles.
const (
	RoleReader Role = "read-only"
	RoleAdmin  Role = "admin"
	// RoleState may only use some Terraform states. It needs Format2.
	RoleState Role = "state"
)

// APIToken is a named credential of the admin API.
type APIToken struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Hash is the SHA-256 of the secret, which is random, and is stored nowhere. It
	// begins with suspendedPrefix while the token is suspended.
	Hash    string    `json:"hash"`
	Creator string    `json:"creator"`
	Created time.Time `json:"created"`
	// States is set only for RoleState. Each is a name, or the start of names followed by "*".
	States []string `json:"states,omitempty" format:"2"`
}

func (t APIToken) hasValidRole() bool {
	if len(t.States) > 0 {
		return t.Role == RoleState
	}
	return t.Role == RoleReader || t.Role == RoleAdmin
}

// suspendedPrefix keeps every secret from matching a hash, even in a build that does
// not know of suspension.
const suspendedPrefix = "suspended:"

// Suspended reports whether the token is refused until a person confirms it.
func (t APIToken) Suspended() bool { return strings.HasPrefix(t.Hash, suspendedPrefix) }

var (
	apiTokens = newTable[APIToken]("api_tokens")
	// apiTokenNames is keyed by hash.
	apiTokenNames = newTable[string]("api_token_names")
)

const apiTokenCount counter = "api_tokens"

// APITokens lists the tokens by name.
func (v *View) APITokens(p Page) Listing[APIToken] { return apiTokens.page(v, nil, p) }

// APIToken returns the token whose secret has that hash.
func (v *View) APIToken(hash string) (APIToken, bool) {
	name, _ := apiTokenNames.get(v, strKey(hash))
	return apiTokens.get(v, strKey(name))
}

// CreateAPIToken adds a token.
type CreateAPIToken struct {
	Token APIToken `json:"token"`
}

func (CreateAPIToken) name() string { return "create_api_token" }

func (op CreateAPIToken) apply(tx *txn) Result {
	t := op.Token
	switch _, taken := apiTokens.get(&tx.View, strKey(t.Name)); {
	case t.Name == "" || t.Hash == "" || !t.hasValidRole():
		return refused(Invalid, "a token needs a name, a secret and a role")
	case taken:
		return refused(Conflict, "there is a token %s already: revoke it first, or choose another name", t.Name)
	case apiTokenCount.add(tx, 1) > maxAPITokens:
		return refused(Conflict, "there are %d tokens, which is the limit: revoke some", maxAPITokens)
	}
	t.Created = tx.now
	apiTokens.put(tx, strKey(t.Name), t)
	apiTokenNames.put(tx, strKey(t.Hash), t.Name)
	return Result{}
}

// RevokeAPIToken removes a token.
type RevokeAPIToken struct {
	Name string `json:"name"`
}

func (RevokeAPIToken) name() string { return "revoke_api_token" }

func (op RevokeAPIToken) apply(tx *txn) Result {
	t, ok := apiTokens.get(&tx.View, strKey(op.Name))
	if !ok {
		return refused(NotFound, "there is no token %.100q", op.Name)
	}
	apiTokens.delete(tx, strKey(t.Name))
	apiTokenNames.delete(tx, strKey(t.Hash))
	apiTokenCount.add(tx, -1)
	return Result{}
}

// SuspendAPITokens suspends every token.
type SuspendAPITokens struct{}

func (SuspendAPITokens) name() string { return "suspend_api_tokens" }

func (SuspendAPITokens) apply(tx *txn) Result {
	for _, t := range apiTokens.list(&tx.View, nil) {
		if !t.Suspended() {
			tx.setTokenHash(t, suspendedPrefix+t.Hash)
		}
	}
	return Result{}
}

// OpsToSuspendAPITokens returns the ops that suspend every token, in this state's format.
func (v *View) OpsToSuspendAPITokens() []Op {
	if v.Format() < Format2 {
		return v.suspendAPITokensInFormat1()
	}
	return []Op{SuspendAPITokens{}}
}

// ConfirmAPIToken ends a token's suspension, if it has one.
type ConfirmAPIToken struct {
	Name string `json:"name"`
}

func (ConfirmAPIToken) name() string { return "confirm_api_token" }

func (op ConfirmAPIToken) apply(tx *txn) Result {
	t, ok := apiTokens.get(&tx.View, strKey(op.Name))
	if !ok {
		return refused(NotFound, "there is no token %.100q", op.Name)
	}
	tx.setTokenHash(t, strings.TrimPrefix(t.Hash, suspendedPrefix))
	return Result{}
}

func (tx *txn) setTokenHash(t APIToken, hash string) {
	apiTokenNames.delete(tx, strKey(t.Hash))
	t.Hash = hash
	apiTokens.put(tx, strKey(t.Name), t)
	apiTokenNames.put(tx, strKey(t.Hash), t.Name)
}
