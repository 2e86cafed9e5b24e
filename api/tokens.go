package api

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

func (s *server) tokenRoutes() {
	handleJSON(s, byMethod, route{"GET /v1/me", "show-caller", "Say who the caller is"}, func(ctx context.Context, _ *none) (wire.Caller, error) {
		return wire.Caller{Name: callOf(ctx).name, Role: string(callOf(ctx).role)}, nil
	})
	handleJSON(s, adminOnly, route{"GET /v1/tokens", "list-tokens", "List the named tokens"}, func(ctx context.Context, q *wire.Page) (wire.List[wire.Token], error) {
		return find(ctx, s, wire.Query{Page: *q}, func(v *fsm.View, q wire.Query) (wire.List[wire.Token], error) {
			return listOf(s, v, q, v.APITokens, nil, tokenToWire)
		})
	})
	handleJSON(s, byMethod, route{"POST /v1/tokens", "create-token", "Create a token, whose secret is shown this once"}, s.createToken)
	handleAction(s, route{"POST /v1/tokens/{name}/confirm", "confirm-token", "Let a token work again that a restore or a recovery has suspended"}, func(ctx context.Context, in *byName) error {
		if refusal := fsm.RequireFormat("confirming a token", fsm.Format2, s.Store.Format()); refusal != nil {
			return refusal
		}
		return s.perform(ctx, fsm.ConfirmAPIToken{Name: in.Name}, auditEntry(ctx))
	})
	handleAction(s, route{"DELETE /v1/tokens/{name}", "revoke-token", "Revoke a token"}, func(ctx context.Context, in *byName) error {
		return s.perform(ctx, fsm.RevokeAPIToken{Name: in.Name}, auditEntry(ctx))
	})
}

func tokenToWire(t fsm.APIToken) wire.Token {
	return wire.Token{Name: t.Name, Role: string(t.Role), Creator: t.Creator, Created: t.Created, States: t.States, Suspended: t.Suspended()}
}

func (s *server) createToken(ctx context.Context, in *body[wire.NewToken]) (wire.Token, error) {
	secret := tokenPrefix + rand.Text()
	t := fsm.APIToken{Name: in.Body.Name, Role: fsm.Role(in.Body.Role), Hash: hash(secret), Creator: callOf(ctx).name, States: in.Body.States}
	isMalformed := func(pattern string) bool {
		return pattern == "" || len(pattern) > maxStateName || strings.Contains(strings.TrimSuffix(pattern, "*"), "*")
	}
	switch {
	case slices.ContainsFunc(t.States, isMalformed):
		return wire.Token{}, problem(http.StatusBadRequest, "each of states is a state's name, or the start of names followed by *")
	case t.Role != fsm.RoleState && len(t.States) > 0:
		return wire.Token{}, problem(http.StatusBadRequest, "only a token of the role state can be limited to some states")
	case t.Role == fsm.RoleState && len(t.States) == 0:
		t.States = []string{"*"}
	}
	if err := s.perform(ctx, fsm.CreateAPIToken{Token: t}, auditEntryOn(ctx, fsm.PullID{}, t.Name+" ("+in.Body.Role+")")); err != nil {
		return wire.Token{}, err
	}
	return find(ctx, s, t.Hash, func(v *fsm.View, hash string) (wire.Token, error) {
		stored, ok := v.APIToken(hash)
		if !ok {
			return wire.Token{}, problem(http.StatusConflict, "an earlier request has created token %s, and its secret cannot be shown again: revoke it, and create it again", t.Name)
		}
		out := tokenToWire(stored)
		out.Secret = secret
		return out, nil
	})
}
