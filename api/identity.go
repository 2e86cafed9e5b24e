package api

import (
	"context"
	"net/http"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/identity"
)

// Issuer configures the cluster as an OpenID Connect issuer. It is enabled if URL is set.
type Issuer struct {
	URL string
	// Rotation is the interval at which the leader adds a signing key, or 0 for never.
	Rotation time.Duration
}

func (s *server) identityRoutes() {
	s.handleRaw(open, route{"GET " + identity.DiscoveryPath, "show-discovery", "The discovery document of --identity-issuer"},
		s.publish(func([]fsm.SigningKey) map[string]any { return identity.Discovery(s.Issuer.URL) }))
	s.handleRaw(open, route{"GET " + identity.KeySetPath, "show-key-set", "The public keys that verify the tokens of runs"}, s.publish(identity.KeySet))
	handleRead(s, route{"GET /v1/identity", "show-identity", "Show the issuer and its signing keys"}, s.identityToWire)
	handleJSON(s, byMethod, route{"POST /v1/identity/keys", "rotate-signing-key", "Publish a new signing key"}, s.rotateKey)
}

func (s *server) requireIssuer() error {
	if s.Issuer.URL == "" {
		return problem(http.StatusNotFound, "this node has no --identity-issuer")
	}
	return nil
}

// publish serves a document from this node's own state, so that it needs no quorum.
func (s *server) publish(document func([]fsm.SigningKey) map[string]any) handler {
	return func(w http.ResponseWriter, _ *http.Request) error {
		if err := s.requireIssuer(); err != nil {
			return err
		}
		var keys []fsm.SigningKey
		if err := s.Store.View(func(v *fsm.View) { keys = v.SigningKeys() }); err != nil {
			return err
		} else if len(keys) == 0 {
			return problem(http.StatusServiceUnavailable, "this node knows no signing key yet: the leader makes one once the cluster has format 2")
		}
		w.Header().Set("Cache-Control", "public, max-age=300") // AWS fails if it has to fetch the keys too often
		return reply(w, http.StatusOK, document(keys))
	}
}

func (s *server) identityToWire(v *fsm.View, _ *none) (wire.Identity, error) {
	out := wire.Identity{Issuer: s.Issuer.URL, RotationSeconds: s.Issuer.Rotation.Seconds(), Keys: []wire.SigningKey{}}
	keys := v.SigningKeys()
	current := identity.Current(keys, s.Store.Now())
	for i, k := range keys {
		state := "signing"
		if i < current {
			state = "retiring"
		} else if i > current {
			state = "next"
		}
		out.Keys = append(out.Keys, wire.SigningKey{ID: k.ID, State: state, Published: k.Published, SignsFrom: k.SignsFrom})
	}
	return out, nil
}

func (s *server) rotateKey(ctx context.Context, in *body[wire.RotateKey]) (out wire.Identity, err error) {
	if err := s.requireIssuer(); err != nil {
		return out, err
	} else if refusal := fsm.RequireFormat("a signing key", fsm.Format2, s.Store.Format()); refusal != nil {
		return out, refusal
	}
	storing, cancel := context.WithTimeout(ctx, 2*quorumTimeout)
	defer cancel()
	op, err := identity.NewKey(storing, s.Store)
	if err != nil {
		return out, err
	}
	switch {
	case in.Body.Revoke:
		op.RevokeOthers = true
	case in.Body.AfterSeconds != nil:
		op.Delay = time.Duration(*in.Body.AfterSeconds * float64(time.Second))
	default:
		op.Delay = identity.Overlap
	}
	if err := s.perform(ctx, op, auditEntryOn(ctx, fsm.PullID{}, op.ID)); err != nil {
		return out, err
	}
	return find(ctx, s, nil, s.identityToWire)
}
