package transport

import (
	"context"

	"github.com/atoll/atoll/fsm"
)

// Probe checks, from outside any cluster, that a node with one of these keys
// answers at a host:port. Its error may wrap ErrWrongKey.
func Probe(ctx context.Context, keys Keyring, hostPort string) (err error) {
	t := &Transport{cfg: Config{Identity: anonymous{}, Keys: keys, MaxFormat: fsm.MaxFormat}, ctx: ctx}
	if t.tls, err = peerTLS(anonymous{}.Node(), keys); err != nil {
		return err
	}
	conn, _, err := t.dial(ctx, hostPort, "", probeChannel)
	if err != nil {
		return err
	}
	return conn.Close()
}

// anonymous is the Identity of a caller that is not a node, and never joins a cluster.
type anonymous struct{}

func (anonymous) Node() fsm.NodeID      { return "visitor" }
func (anonymous) Cluster() ClusterID    { return "" }
func (anonymous) Adopt(ClusterID) error { return ErrOtherCluster }
