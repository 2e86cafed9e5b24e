package identity

import (
	"context"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

// fetchTimeout limits the wait for a key that this node has to fetch from its peers.
const fetchTimeout = 10 * time.Second

// ErrNoKey means that the leader has not made the first key yet.
var ErrNoKey = errors.New("the cluster has no signing key: every node needs the same --identity-issuer")

// Signer signs tokens on one node. It needs no quorum.
type Signer struct {
	Store *store.Store

	last atomic.Pointer[privateKey]
}

type privateKey struct {
	fsm.SigningKey
	key *rsa.PrivateKey
}

// Prepare makes sure that this node can sign for the grant, and writes nothing.
func (s *Signer) Prepare(ctx context.Context, g *Grant) error {
	k, err := s.choose(ctx, fsm.SigningKey{})
	if err == nil {
		g.Key = k.SigningKey
	}
	return err
}

// Issue gives the run new tokens.
func (s *Signer) Issue(ctx context.Context, g Grant) error {
	k, err := s.choose(ctx, g.Key)
	if err != nil {
		return err
	}
	return g.Write(k.ID, k.key, time.Now())
}

// choose returns the key that signs now or, if this node cannot get that, an
// earlier one that is still published. It uses known if the node's state is
// older than that key, as it can be after a crash.
func (s *Signer) choose(ctx context.Context, known fsm.SigningKey) (*privateKey, error) {
	var keys []fsm.SigningKey
	if err := s.Store.View(func(v *fsm.View) { keys = v.SigningKeys() }); err != nil {
		return nil, err
	}
	if known.ID != "" && !slices.ContainsFunc(keys, func(k fsm.SigningKey) bool { return k.Seq >= known.Seq }) {
		keys = []fsm.SigningKey{known}
	} else if len(keys) == 0 {
		return nil, ErrNoKey
	}
	var failures error
	for _, k := range slices.Backward(keys[:Current(keys, s.Store.Now())+1]) {
		private, err := s.load(ctx, k)
		if err == nil {
			return private, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, fmt.Errorf("read the signing key (if it is lost, `atoll identity rotate --revoke` replaces it): %w", failures)
}

func (s *Signer) load(ctx context.Context, k fsm.SigningKey) (*privateKey, error) {
	if last := s.last.Load(); last != nil && last.ID == k.ID {
		return last, nil
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	blob, err := s.Store.Blobs().OpenVerified(ctx, k.Private)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%w: %w", store.ErrUnavailable, err)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = blob.Close() }()
	der, err := io.ReadAll(blob)
	if err != nil {
		return nil, err
	}
	key, err := x509.ParsePKCS1PrivateKey(der)
	if err != nil {
		return nil, err
	}
	private := &privateKey{k, key}
	s.last.Store(private)
	return private, nil
}
