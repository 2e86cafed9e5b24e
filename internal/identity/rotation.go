package identity

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"log/slog"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

// Overlap is how long a key is published before it signs, and after the next
// has taken over. It is far longer than a token lives, because verifiers cache
// the keys, and a node that is cut off goes on signing with the key that it knows.
const Overlap = 24 * time.Hour

// NewKey makes a key, stores its private part on a majority, and returns the op that publishes it.
func NewKey(ctx context.Context, s *store.Store) (op fsm.AddSigningKey, err error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return op, err
	}
	public := jose.JSONWebKey{Key: &key.PublicKey, Algorithm: string(jose.RS256), Use: "sig"}
	thumbprint, err := public.Thumbprint(crypto.SHA256)
	if err != nil {
		return op, err
	}
	public.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	encoded, err := public.MarshalJSON()
	if err != nil {
		return op, err
	}
	op.ID, op.Public = public.KeyID, string(encoded)
	if op.Private, err = s.Blobs().Put(ctx, bytes.NewReader(x509.MarshalPKCS1PrivateKey(key))); err != nil {
		return op, err
	}
	return op, s.Blobs().Replicate(ctx, []fsm.BlobID{op.Private})
}

// Current returns the index of the key that signs now. That is the first if
// none is due, as happens when this node's clock is behind the leader's.
func Current(keys []fsm.SigningKey, now time.Time) int {
	for i, k := range slices.Backward(keys) {
		if !k.SignsFrom.After(now) {
			return i
		}
	}
	return 0
}

// due says whether it is time for a new key, and which key to retire, if any.
func due(keys []fsm.SigningKey, every time.Duration, now time.Time) (add bool, retire string) {
	if len(keys) == 0 {
		return true, ""
	}
	if Current(keys, now.Add(-Overlap)) > 0 {
		return false, keys[0].ID
	}
	return every > 0 && now.Sub(keys[len(keys)-1].Published) >= every, ""
}

// Rotate is the leader's work, until ctx ends. It makes the first key, and
// retires old ones. Unless every is 0, it adds a key at that interval.
func Rotate(ctx context.Context, leader *store.Leader, every time.Duration, log *slog.Logger) {
	w := leader.Store().Watch(fsm.TopicNodes) // which fires when the format rises
	defer w.Close()
	for pause := time.Minute; ; {
		select {
		case <-w.Ready():
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		pause = time.Minute
		if err := rotateOnce(ctx, leader, every, log); err != nil && ctx.Err() == nil {
			log.Warn("cannot update the signing keys", "error", err)
			pause = 5 * time.Second
		}
	}
}

func rotateOnce(ctx context.Context, leader *store.Leader, every time.Duration, log *slog.Logger) error {
	s := leader.Store()
	var keys []fsm.SigningKey
	var format fsm.Format
	if err := s.View(func(v *fsm.View) { keys, format = v.SigningKeys(), v.Format() }); err != nil || format < fsm.Format2 {
		return err
	}
	add, retire := due(keys, every, s.Now())
	if retire != "" {
		log.Info("retiring a signing key", "key", retire)
		_, err := leader.Propose(ctx, fsm.RetireSigningKey{ID: retire})
		return err
	} else if !add {
		return nil
	}
	op, err := NewKey(ctx, s)
	if err != nil {
		return err
	}
	if len(keys) > 0 {
		op.Delay = Overlap
	}
	log.Info("publishing a signing key", "key", op.ID, "signs_in", op.Delay)
	_, err = leader.Propose(ctx, op)
	return err
}
