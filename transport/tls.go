package transport

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/atoll/atoll/fsm"
)

// ErrWrongKey means that a peer and this node share no cluster key.
var ErrWrongKey = errors.New("the cluster keys differ: give every node the same --cluster-key")

// authority is the signing key that every holder of k can derive.
func (k Key) authority() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(k.Derive("peer tls")) }

// peerTLS makes a fresh certificate for the node, and a configuration for both
// ends of a connection. Trust is a signature by a cluster key's authority and
// nothing else: no host name, which may change, and no dates, since clocks can be wrong.
func peerTLS(id fsm.NodeID, ring Keyring) (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: string(id)},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
	issuer := &x509.Certificate{Subject: pkix.Name{CommonName: ring[0].String()}}
	der, err := x509.CreateCertificate(rand.Reader, leaf, issuer, public, ring[0].authority())
	if err != nil {
		return nil, err
	}
	var trusted []ed25519.PublicKey
	for _, k := range ring {
		trusted = append(trusted, k.authority().Public().(ed25519.PublicKey))
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true, // VerifyConnection does the verifying
		SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			cert := state.PeerCertificates[0]
			for _, authority := range trusted {
				if ed25519.Verify(authority, cert.RawTBSCertificate, cert.Signature) {
					return nil
				}
			}
			return fmt.Errorf("the peer uses key %.16q and this node has %v: %w", cert.Issuer.CommonName, ring, ErrWrongKey)
		},
	}, nil
}
