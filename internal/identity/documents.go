package identity

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
)

// The paths of the two public documents, below the issuer's URL.
const (
	DiscoveryPath = "/.well-known/openid-configuration"
	KeySetPath    = "/.well-known/jwks.json"
)

// Discovery returns the issuer's discovery document.
func Discovery(issuer string) map[string]any {
	return map[string]any{
		"issuer": issuer, "jwks_uri": issuer + KeySetPath,
		"id_token_signing_alg_values_supported": []string{"RS256"},
		"response_types_supported":              []string{"id_token"},
		"subject_types_supported":               []string{"public"},
		"scopes_supported":                      []string{"openid"},
		"claims_supported":                      slices.Sorted(maps.Keys(Run{}.claims("", "", "", time.Time{}))),
	}
}

// KeySet returns the document with the public keys.
func KeySet(keys []fsm.SigningKey) map[string]any {
	public := make([]json.RawMessage, len(keys))
	for i, k := range keys {
		public[i] = json.RawMessage(k.Public)
	}
	return map[string]any{"keys": public}
}
