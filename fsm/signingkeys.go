package fsm

import (
	"slices"
	"time"
)

// maxSigningKeys is as many as Google Cloud takes in an upload.
const maxSigningKeys = 8

// SigningKey is a key that signs the identity tokens of runs. It is published for as long as it is in the state.
type SigningKey struct {
	// Seq orders the keys by when they were added.
	Seq uint64 `json:"seq"`
	ID  string `json:"id"`
	// Public is a JSON Web Key. Private is a blob, because blobs are encrypted and the state is not.
	Public    string    `json:"public"`
	Private   BlobID    `json:"private"`
	Published time.Time `json:"published"`
	// SignsFrom is when it takes over from the keys before it.
	SignsFrom time.Time `json:"signs_from"`
}

var signingKeys = newTable[SigningKey]("signing_keys")

const lastSigningKey counter = "signing_key"

// SigningKeys lists the keys, oldest first.
func (v *View) SigningKeys() []SigningKey { return signingKeys.list(v, nil) }

// AddSigningKey publishes a key.
type AddSigningKey struct {
	ID      string `json:"id"`
	Public  string `json:"public"`
	Private BlobID `json:"private"`
	// Delay is how long the key is published before it signs.
	Delay time.Duration `json:"delay,omitempty"`
	// RevokeOthers removes all other keys.
	RevokeOthers bool `json:"revoke_others,omitempty"`
}

func (AddSigningKey) name() string { return "add_signing_key" }

func (op AddSigningKey) apply(tx *txn) Result {
	keys := tx.SigningKeys()
	switch {
	case op.ID == "" || op.Public == "" || op.Private == "" || op.Delay < 0:
		return refused(Invalid, "a signing key needs an id and both of its parts, and cannot sign before it is published")
	case op.RevokeOthers:
		for _, k := range keys {
			tx.removeSigningKey(k)
		}
	case len(keys) >= maxSigningKeys:
		return refused(Conflict, "there are %d signing keys, which is the limit: wait until one has been retired, or revoke them", maxSigningKeys)
	}
	k := SigningKey{Seq: lastSigningKey.next(tx), ID: op.ID, Public: op.Public, Private: op.Private, Published: tx.now, SignsFrom: tx.now.Add(op.Delay)}
	signingKeys.put(tx, idKey(k.Seq), k)
	tx.refer([]BlobID{k.Private}, 1)
	return Result{}
}

// RetireSigningKey removes a key whose tokens have all expired.
type RetireSigningKey struct {
	leaderOnly
	ID string `json:"id"`
}

func (RetireSigningKey) name() string { return "retire_signing_key" }

func (op RetireSigningKey) apply(tx *txn) Result {
	keys := tx.SigningKeys()
	if i := slices.IndexFunc(keys, func(k SigningKey) bool { return k.ID == op.ID }); i >= 0 {
		tx.removeSigningKey(keys[i])
	}
	return Result{}
}

func (tx *txn) removeSigningKey(k SigningKey) {
	signingKeys.delete(tx, idKey(k.Seq))
	tx.refer([]BlobID{k.Private}, -1)
}
