package workflow

// TrustKey replaces the vendors' signing keys with an armored public key.
func (b *Binaries) TrustKey(key string) { b.publicKey = key }
