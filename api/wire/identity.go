package wire

import "time"

// Identity describes the cluster as an OpenID Connect issuer.
type Identity struct {
	Issuer string `json:"issuer"`
	// RotationSeconds is the interval at which a key is added, or 0 for never.
	RotationSeconds float64 `json:"rotation_seconds"`
	// Keys are the published keys, oldest first.
	Keys []SigningKey `json:"keys"`
}

// SigningKey is a key for the identity tokens of runs.
type SigningKey struct {
	ID        string    `json:"id"`
	State     string    `json:"state" enum:"next,signing,retiring"`
	Published time.Time `json:"published"`
	SignsFrom time.Time `json:"signs_from"`
}

// RotateKey asks for a new signing key.
type RotateKey struct {
	// AfterSeconds is how long the key is published before it signs. The default is a day.
	AfterSeconds *float64 `json:"after_seconds,omitempty" minimum:"0" maximum:"31536000"`
	// Revoke removes all other keys, and has the new one sign at once.
	Revoke bool `json:"revoke,omitempty"`
}
