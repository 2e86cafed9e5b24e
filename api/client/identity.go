package client

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/atoll/atoll/api/wire"
)

// Identity returns the issuer and its signing keys.
func (c *Client) Identity(ctx context.Context) (wire.Identity, error) {
	return get[wire.Identity](ctx, c, "/v1/identity")
}

// RotateKey publishes a new signing key.
func (c *Client) RotateKey(ctx context.Context, req wire.RotateKey) (wire.Identity, error) {
	body, err := json.Marshal(req)
	if err != nil {
		return wire.Identity{}, err
	}
	return fetch[wire.Identity](ctx, c, http.MethodPost, "/v1/identity/keys", body)
}

// IdentityDocuments returns the issuer's public documents, by their paths below its URL.
func (c *Client) IdentityDocuments(ctx context.Context) (map[string]json.RawMessage, error) {
	documents := map[string]json.RawMessage{}
	for _, path := range []string{"/.well-known/openid-configuration", "/.well-known/jwks.json"} {
		document, err := get[json.RawMessage](ctx, c, path)
		if err != nil {
			return nil, err
		}
		documents[path] = document
	}
	return documents, nil
}
