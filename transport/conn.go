package transport

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
)

// ErrOtherCluster means that a peer has the key, but belongs to another cluster.
var ErrOtherCluster = errors.New("it belongs to another cluster; a node joins only with an empty data directory")

// channel is what a connection carries.
type channel string

const (
	raftChannel   channel = "raft/1"
	callChannel   channel = "call/1"
	gossipChannel channel = "gossip/1"
	// probeChannel carries nothing but the hellos.
	probeChannel channel = "probe/1"
)

const handshakeTimeout = 3 * time.Second

// hello is what each end says first: a 16-bit length, then JSON.
type hello struct {
	Channel channel        `json:"channel"`
	Cluster ClusterID      `json:"cluster,omitempty"`
	Addr    netip.AddrPort `json:"addr"`
	// MaxFormat is absent from the hello of a build that knows only format 1.
	MaxFormat fsm.Format `json:"max_format,omitempty"`
	// To is the node that the caller wants, if it wants one.
	To    fsm.NodeID `json:"to,omitempty"`
	Error string     `json:"error,omitempty"`
}

func (h hello) write(w io.Writer) error {
	body, err := json.Marshal(h)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body...))
	return err
}

func readHello(r io.Reader) (h hello, err error) {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return h, err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return h, err
	}
	err = json.Unmarshal(body, &h)
	return h, err
}

func (t *Transport) hello(c channel) hello {
	return hello{Channel: c, Cluster: t.cfg.Identity.Cluster(), Addr: t.addr, MaxFormat: t.cfg.MaxFormat}
}

// Peer is the other end of a connection.
type Peer struct {
	ID      fsm.NodeID
	Cluster ClusterID
	// Addr is the address that it advertises.
	Addr netip.AddrPort
	// MaxFormat is the newest format that it offers.
	MaxFormat fsm.Format
}

// identifyPeer checks that a peer is of this cluster or of none, and notes its address.
func (t *Transport) identifyPeer(conn *tls.Conn, h hello) (Peer, error) {
	peer := Peer{fsm.NodeID(conn.ConnectionState().PeerCertificates[0].Subject.CommonName), h.Cluster, h.Addr, max(h.MaxFormat, fsm.Format1)}
	if own := t.cfg.Identity.Cluster(); own != "" && peer.Cluster != "" && own != peer.Cluster {
		return peer, ErrOtherCluster
	}
	t.book.learn(peer.ID, h.Addr, fromPeer)
	return peer, nil
}

// peerConn closes without TLS's close_notify, which can block on a silent peer.
// Every protocol on it frames its own messages.
type peerConn struct{ *tls.Conn }

func (c peerConn) Close() error { return c.NetConn().Close() }

// accept takes an incoming connection to its channel's listener.
func (t *Transport) accept(raw net.Conn) {
	defer context.AfterFunc(t.ctx, func() { _ = raw.Close() })()
	conn := tls.Server(raw, t.tls)
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	h, err := readHello(conn)
	if err != nil {
		if errors.Is(err, ErrWrongKey) || refusedOurCertificate(err) {
			t.log.Warn("a peer has another cluster key", "from", raw.RemoteAddr().String(), "error", err)
		}
		_ = raw.Close()
		return
	}
	err = t.checkHello(conn, h)
	reply := t.hello(h.Channel)
	if err != nil {
		reply.Error = err.Error()
	}
	if reply.write(conn) != nil || err != nil || h.Channel == probeChannel {
		_ = raw.Close()
		return
	}
	_ = conn.SetDeadline(time.Time{})
	t.listeners[h.Channel].offer(peerConn{conn})
}

func (t *Transport) checkHello(conn *tls.Conn, h hello) error {
	peer, err := t.identifyPeer(conn, h)
	if err != nil {
		return err
	}
	if err := t.checkFormat(peer); err != nil {
		return err
	}
	switch self := t.cfg.Identity.Node(); {
	case h.To != "" && h.To != self:
		return fmt.Errorf("this is node %s, not %s", self, h.To)
	case h.Channel == raftChannel && h.Cluster != "":
		// Raft connects only to members, so that cluster has added this node.
		return t.cfg.Identity.Adopt(h.Cluster)
	case h.Channel != probeChannel && t.listeners[h.Channel] == nil:
		return fmt.Errorf("this node does not speak %q: upgrade it", h.Channel)
	}
	return nil
}

// refusedOurCertificate recognises the alert, for which crypto/tls exports no type.
func refusedOurCertificate(err error) bool {
	return strings.Contains(err.Error(), "remote error: tls: bad certificate")
}

// dial connects to addr. If to is set, the node that answers must have that id.
func (t *Transport) dial(ctx context.Context, addr string, to fsm.NodeID, c channel) (net.Conn, Peer, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, Peer{}, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn := tls.Client(raw, t.tls)
	peer, err := t.exchangeHellos(conn, to, c)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = raw.Close()
		if refusedOurCertificate(err) {
			err = fmt.Errorf("the peer does not have this node's key %v: %w", t.cfg.Keys[0], ErrWrongKey)
		}
		return nil, peer, fmt.Errorf("connect to %s: %w", addr, err)
	}
	return peerConn{conn}, peer, nil
}

func (t *Transport) exchangeHellos(conn *tls.Conn, to fsm.NodeID, c channel) (Peer, error) {
	h := t.hello(c)
	h.To = to
	if err := h.write(conn); err != nil {
		return Peer{}, err
	}
	reply, err := readHello(conn)
	if err != nil {
		return Peer{}, err
	}
	peer, err := t.identifyPeer(conn, reply)
	switch {
	case err != nil:
	case to != "" && peer.ID != to:
		err = fmt.Errorf("node %s is there now, not %s", peer.ID, to)
	case reply.Error != "":
		err = errors.New(reply.Error)
	}
	return peer, err
}

func (t *Transport) dialNode(ctx context.Context, id fsm.NodeID, c channel) (net.Conn, error) {
	conn, _, err := t.dialKnownAddresses(ctx, id, c)
	return conn, err
}

func (t *Transport) dialKnownAddresses(ctx context.Context, id fsm.NodeID, c channel) (conn net.Conn, peer Peer, err error) {
	err = fmt.Errorf("no address is known for node %s", id)
	for _, addr := range t.book.lookUp(id) {
		if conn, peer, err = t.dial(ctx, addr.String(), id, c); err == nil {
			break
		}
	}
	return conn, peer, err
}

// ProbeNode asks a node about itself, over a new connection.
func (t *Transport) ProbeNode(ctx context.Context, id fsm.NodeID) (Peer, error) {
	conn, peer, err := t.dialKnownAddresses(ctx, id, probeChannel)
	if err != nil {
		return peer, err
	}
	return peer, conn.Close()
}

// Probe asks who is at an address. Its error may wrap ErrWrongKey or ErrOtherCluster.
func (t *Transport) Probe(ctx context.Context, addr netip.AddrPort) (Peer, error) {
	conn, peer, err := t.dial(ctx, addr.String(), "", probeChannel)
	if err != nil {
		return peer, err
	}
	return peer, conn.Close()
}

// listener hands one channel's connections to its library.
type listener struct {
	ctx    context.Context
	cancel context.CancelFunc
	conns  chan net.Conn
	self   nodeAddr
}

func newListener(ctx context.Context, self fsm.NodeID) *listener {
	ctx, cancel := context.WithCancel(ctx)
	return &listener{ctx, cancel, make(chan net.Conn), nodeAddr(self)}
}

func (l *listener) offer(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.ctx.Done():
		_ = conn.Close()
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error   { l.cancel(); return nil }
func (l *listener) Addr() net.Addr { return l.self }

// nodeAddr is a node id in the role of an address.
type nodeAddr fsm.NodeID

func (nodeAddr) Network() string  { return "atoll" }
func (a nodeAddr) String() string { return string(a) }
