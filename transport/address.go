package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/go-sockaddr"

	"github.com/atoll/atoll/fsm"
)

// advertised works out the address that peers should use.
func advertised(cfg Config, bound netip.AddrPort) (netip.AddrPort, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if hostPort := cfg.Advertise; hostPort != "" {
		if _, _, err := net.SplitHostPort(hostPort); err != nil {
			hostPort = net.JoinHostPort(hostPort, strconv.Itoa(int(bound.Port())))
		}
		addrs, err := Resolve(ctx, hostPort)
		if err != nil {
			return netip.AddrPort{}, fmt.Errorf("--advertise-addr: %w", err)
		}
		return addrs[0], nil
	}
	if ip := bound.Addr().Unmap(); !ip.IsUnspecified() {
		return netip.AddrPortFrom(ip, bound.Port()), nil
	}
	if ip, ok := routeTo(ctx, cfg.Join); ok {
		return netip.AddrPortFrom(ip, bound.Port()), nil
	}
	private, _ := sockaddr.GetPrivateIP()
	ip, err := netip.ParseAddr(private)
	if err != nil {
		return netip.AddrPort{}, errors.New("cannot tell which address peers should use: set --advertise-addr")
	}
	return netip.AddrPortFrom(ip, bound.Port()), nil
}

// routeTo returns the local address from which peers would be reached. It returns a
// loopback address only if every peer is on loopback, because a host's own name often
// resolves to loopback.
func routeTo(ctx context.Context, peers []string) (netip.Addr, bool) {
	var local netip.Addr
	allLoopback := len(peers) > 0
	for _, peer := range peers {
		conn, err := new(net.Dialer).DialContext(ctx, "udp", peer) // sends nothing
		if err != nil {
			allLoopback = false
			continue
		}
		local = conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
		_ = conn.Close()
		if !local.IsLoopback() {
			return local, true
		}
	}
	return local, allLoopback
}

// Resolve returns every address of a host:port, IPv4 ones alone if it has any.
func Resolve(ctx context.Context, hostPort string) ([]netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("address %s: %q is not a port", hostPort, portText)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	has4 := slices.ContainsFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() })
	var addrs []netip.AddrPort
	for _, ip := range ips {
		if ip = ip.Unmap(); ip.Is4() || !has4 {
			addrs = append(addrs, netip.AddrPortFrom(ip, uint16(port)))
		}
	}
	return addrs, nil
}

// addressBook remembers the last known addresses of nodes. The address that a node gave in
// its own hello is tried first, since gossip takes seconds to learn that a node has moved.
type addressBook struct {
	mu      sync.Mutex
	entries map[fsm.NodeID][2]netip.AddrPort
}

type source int

const (
	fromPeer source = iota
	fromGossip
)

func (b *addressBook) learn(id fsm.NodeID, addr netip.AddrPort, from source) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.entries == nil {
		b.entries = map[fsm.NodeID][2]netip.AddrPort{}
	}
	entry := b.entries[id]
	entry[from] = addr
	b.entries[id] = entry
}

func (b *addressBook) lookUp(id fsm.NodeID) []netip.AddrPort {
	b.mu.Lock()
	defer b.mu.Unlock()
	entry := b.entries[id]
	return slices.DeleteFunc(slices.Compact(entry[:]), func(a netip.AddrPort) bool { return !a.IsValid() })
}
