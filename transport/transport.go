// Package transport is the peer port. One TCP port carries Raft, peer calls
// and gossip streams, all under mutual TLS; the same UDP port carries
// encrypted gossip. Every key comes from the cluster key.
//
// Peers are named by node id, never by address. Each connection proves the
// ids of both ends and compares their clusters, so an address that has passed
// to another node, or to another cluster, is refused.
package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/logs"
)

// ClusterID names a cluster. It is empty on a node that belongs to none yet.
type ClusterID string

// Identity is a node's id and its cluster's, which it keeps on disk.
type Identity interface {
	Node() fsm.NodeID
	Cluster() ClusterID
	// Adopt durably makes the node part of a cluster, and fails if it is part of another.
	Adopt(ClusterID) error
}

// Config configures a Transport.
type Config struct {
	Identity Identity
	Keys     Keyring
	// ListenAddr is an IP or a host name; empty means every interface.
	ListenAddr string
	// Port 0 takes any free port.
	Port int
	// Advertise is the host, or host:port, that peers use. Empty detects it.
	Advertise string
	// Join lists host:port addresses at which to look for peers.
	Join []string
	Meta Meta
	// MaxFormat is the newest format that this node offers.
	MaxFormat fsm.Format
	// Format, if set, returns the cluster's format. Peers that offer less cannot connect.
	Format func() fsm.Format
	Log    *slog.Logger
}

// Transport is one node's end of the peer network.
type Transport struct {
	stalled atomic.Bool

	cfg  Config
	log  *slog.Logger
	tls  *tls.Config
	addr netip.AddrPort

	tcp        net.Listener
	udp        net.PacketConn
	listeners  map[channel]*listener
	book       addressBook
	gossip     *memberlist.Memberlist
	neighbours *neighbours
	tooOld     refusedPeers
	mux        *http.ServeMux
	server     *http.Server
	client     *http.Client

	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
}

// Listen binds the peer port. Nothing is served before Serve.
func Listen(cfg Config) (*Transport, error) {
	t := &Transport{cfg: cfg, log: logs.Quiet(cfg.Log), mux: http.NewServeMux(), listeners: map[channel]*listener{}}
	var err error
	if t.tls, err = peerTLS(cfg.Identity.Node(), cfg.Keys); err != nil {
		return nil, fmt.Errorf("make the peer certificate: %w", err)
	}
	if t.tcp, t.udp, err = bind(cfg.ListenAddr, cfg.Port); err != nil {
		return nil, fmt.Errorf("open the peer port (--cluster-port): %w", err)
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	for _, c := range []channel{raftChannel, callChannel, gossipChannel} {
		t.listeners[c] = newListener(t.ctx, cfg.Identity.Node())
	}
	t.setUpCalls()
	if t.addr, err = advertised(cfg, t.tcp.Addr().(*net.TCPAddr).AddrPort()); err == nil {
		err = t.startGossip()
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// bind takes the same port for TCP and UDP.
func bind(host string, port int) (net.Listener, net.PacketConn, error) {
	for tries := 1; ; tries++ {
		tcp, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
		if err != nil {
			return nil, nil, err
		}
		udp, err := net.ListenPacket("udp", net.JoinHostPort(host, strconv.Itoa(tcp.Addr().(*net.TCPAddr).Port)))
		if err == nil {
			return tcp, udp, nil
		}
		_ = tcp.Close()
		if port != 0 || tries == 10 {
			return nil, nil, err
		}
	}
}

// Serve starts to accept peers. Call Handle before it.
func (t *Transport) Serve() {
	t.tasks.Go(func() { _ = t.server.Serve(t.listeners[callChannel]) })
	t.tasks.Go(func() {
		for t.ctx.Err() == nil {
			conn, err := t.tcp.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				t.log.Warn("cannot accept a peer", "error", err)
				time.Sleep(100 * time.Millisecond) // out of descriptors
				continue
			}
			t.tasks.Go(func() { t.accept(conn) })
		}
	})
}

// Addr is where peers reach this node.
func (t *Transport) Addr() netip.AddrPort { return t.addr }

// Close leaves the gossip and closes the port.
func (t *Transport) Close() error {
	if t.ctx.Err() != nil {
		return nil
	}
	if t.gossip != nil {
		_ = t.gossip.Leave(500 * time.Millisecond) // best effort: the others notice anyway
		_ = t.gossip.Shutdown()
	}
	t.cancel()
	err := errors.Join(t.tcp.Close(), t.udp.Close(), t.server.Close())
	t.client.CloseIdleConnections()
	t.tasks.Wait()
	return err
}
