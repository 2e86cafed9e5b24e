package transport

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/logs"
)

// Meta is what a node gossips about itself.
type Meta struct {
	Name       string `json:"name"`
	Version    string `json:"version"`
	NeverVotes bool   `json:"never_votes,omitempty"`
	// Expect is the node's --bootstrap-expect.
	Expect int `json:"expect,omitempty"`
	// Stalled is set while the node's disk hangs.
	Stalled bool `json:"stalled,omitempty"`
}

// Neighbour is a node that gossip reports as alive. It need not be a member.
type Neighbour struct {
	ID   fsm.NodeID
	Addr netip.AddrPort
	Meta
}

// Neighbours lists the live nodes by id, this one included.
func (t *Transport) Neighbours() []Neighbour { return t.neighbours.list() }

// Join exchanges gossip with the node at addr.
func (t *Transport) Join(addr netip.AddrPort) error {
	_, err := t.gossip.Join([]string{addr.String()})
	return err
}

// SetStalled tells the other nodes whether this node's disk hangs.
func (t *Transport) SetStalled(stalled bool) {
	t.stalled.Store(stalled)
	_ = t.gossip.UpdateNode(time.Nanosecond) // the error only says that the news is still on its way
}

func (t *Transport) startGossip() error {
	longest := t.cfg.Meta
	longest.Stalled = true
	meta, err := json.Marshal(longest)
	if err != nil {
		return err
	}
	if len(meta) > memberlist.MetaMaxSize {
		return errors.New("the node's name is too long (--node-name)")
	}
	var keys [][]byte
	for _, k := range t.cfg.Keys {
		keys = append(keys, k.Derive("gossip"))
	}
	cfg := memberlist.DefaultLANConfig()
	if cfg.Keyring, err = memberlist.NewKeyring(keys, keys[0]); err != nil {
		return err
	}
	t.neighbours = &neighbours{book: &t.book, alive: map[fsm.NodeID]Neighbour{}}
	carrier := gossipCarrier{t, make(chan *memberlist.Packet)}
	cfg.Name = string(t.cfg.Identity.Node())
	cfg.Transport, cfg.Delegate, cfg.Events = carrier, metaDelegate{t}, t.neighbours
	cfg.Logger = logs.Std(t.cfg.Log.With("component", "gossip"))
	cfg.TCPTimeout, cfg.GossipInterval = handshakeTimeout, 500*time.Millisecond
	// Packets are small, and each would cost a compressor's tables at both ends.
	cfg.EnableCompression = false
	// A node that is dead at one address may come back at another at once.
	cfg.DeadNodeReclaimTime = time.Millisecond
	t.tasks.Go(carrier.receive)
	if t.gossip, err = memberlist.Create(cfg); err != nil {
		return fmt.Errorf("start gossip: %w", err)
	}
	return nil
}

// neighbours keeps a copy of the live nodes, built from memberlist's events, because
// memberlist's own records are not safe to read concurrently.
type neighbours struct {
	book *addressBook

	mu    sync.Mutex
	alive map[fsm.NodeID]Neighbour
}

func (n *neighbours) NotifyJoin(node *memberlist.Node) {
	ip, _ := netip.AddrFromSlice(node.Addr)
	nb := Neighbour{ID: fsm.NodeID(node.Name), Addr: netip.AddrPortFrom(ip.Unmap(), node.Port)}
	if json.Unmarshal(node.Meta, &nb.Meta) != nil {
		return
	}
	n.book.learn(nb.ID, nb.Addr, fromGossip)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.alive[nb.ID] = nb
}

func (n *neighbours) NotifyUpdate(node *memberlist.Node) { n.NotifyJoin(node) }

func (n *neighbours) NotifyLeave(node *memberlist.Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.alive, fsm.NodeID(node.Name))
}

func (n *neighbours) list() (list []Neighbour) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, nb := range n.alive {
		list = append(list, nb)
	}
	slices.SortFunc(list, func(a, b Neighbour) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// metaDelegate gossips the node's Meta and nothing else.
type metaDelegate struct{ t *Transport }

func (d metaDelegate) NodeMeta(int) []byte {
	meta := d.t.cfg.Meta
	meta.Stalled = d.t.stalled.Load()
	data, _ := json.Marshal(meta) // plain data
	return data
}

func (metaDelegate) NotifyMsg([]byte)                {}
func (metaDelegate) GetBroadcasts(int, int) [][]byte { return nil }
func (metaDelegate) LocalState(bool) []byte          { return nil }
func (metaDelegate) MergeRemoteState([]byte, bool)   {}

// gossipCarrier is memberlist's view of the peer port.
type gossipCarrier struct {
	t       *Transport
	packets chan *memberlist.Packet
}

func (g gossipCarrier) receive() {
	buf := make([]byte, 64<<10)
	for {
		n, from, err := g.t.udp.ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil || n == 0 {
			continue
		}
		select {
		case g.packets <- &memberlist.Packet{Buf: slices.Clone(buf[:n]), From: from, Timestamp: time.Now()}:
		case <-g.t.ctx.Done():
			return
		}
	}
}

func (g gossipCarrier) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return g.t.addr.Addr().AsSlice(), int(g.t.addr.Port()), nil
}

func (g gossipCarrier) WriteTo(packet []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err == nil {
		_, err = g.t.udp.WriteTo(packet, net.UDPAddrFromAddrPort(to))
	}
	return time.Now(), err
}

func (g gossipCarrier) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(g.t.ctx, timeout)
	defer cancel()
	conn, _, err := g.t.dial(ctx, addr, "", gossipChannel)
	return conn, err
}

func (g gossipCarrier) PacketCh() <-chan *memberlist.Packet { return g.packets }
func (g gossipCarrier) StreamCh() <-chan net.Conn           { return g.t.listeners[gossipChannel].conns }
func (gossipCarrier) Shutdown() error                       { return nil }
