package harness

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
)

var (
	// sandboxed is set by EnterSandbox, before any test runs.
	sandboxed    bool
	errNoSandbox = errors.New("it needs namespaces, and so Linux, root and iproute2")
	networks     atomic.Int32
)

// Network is a set of hosts, each a network namespace, on one bridge in the sandbox.
type Network struct {
	// Gateway is the sandbox's own address on the bridge.
	Gateway string

	name, subnet string
	hosts        int
}

// NewNetwork makes a network that lasts as long as the sandbox, or says why it cannot.
func NewNetwork(hosts int) (*Network, error) {
	if !sandboxed {
		return nil, errNoSandbox
	}
	id := networks.Add(1)
	// 198.18.0.0/15 is set aside for tests of networks.
	n := &Network{name: fmt.Sprintf("net%d", id), subnet: fmt.Sprintf("198.18.%d", id), hosts: hosts}
	n.Gateway = n.IP(-1)
	steps := []string{
		"ip link add " + n.name + " type bridge",
		"ip addr add " + n.Gateway + "/24 dev " + n.name,
		"ip link set " + n.name + " up",
	}
	for i := range hosts {
		host := n.host(i)
		steps = append(steps,
			"ip netns add "+host,
			"ip link add "+host+" type veth peer name eth0 netns "+host,
			"ip link set "+host+" master "+n.name+" up",
			"ip -n "+host+" addr add "+n.IP(i)+"/24 dev eth0",
			"ip -n "+host+" link set eth0 up",
			"ip -n "+host+" link set lo up",
			"ip netns exec "+host+" nft add table ip faults ; add chain ip faults in { type filter hook input priority 0 ; }")
	}
	for _, step := range steps {
		if err := try(step); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func try(command string) error {
	argv := strings.Fields(command)
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command, err, out)
	}
	return nil
}

func (n *Network) host(i int) string { return fmt.Sprintf("%s-%d", n.name, i) }

// IP is a host's address.
func (n *Network) IP(i int) string { return fmt.Sprintf("%s.%d", n.subnet, 2+i) }

// Enter is the prefix that runs a command on a host, with mounts of its own.
func (n *Network) Enter(i int) []string {
	return []string{"nsenter", "--net=/run/netns/" + n.host(i), "unshare", "--mount", "--propagation=slave"}
}

// Block silently drops what one host sends to another.
func (n *Network) Block(t T, from, to int) {
	t.Helper()
	n.nft(t, to, "add rule ip faults in ip saddr "+n.IP(from)+" drop")
}

// BlockDials drops one host's datagrams and new connections to another, which
// can still call it and be answered.
func (n *Network) BlockDials(t T, from, to int) {
	t.Helper()
	n.nft(t, to, "add rule ip faults in ip saddr "+n.IP(from)+fmt.Sprintf(" th dport %d-%d drop", firstPort, firstPort+portCount-1))
}

// Isolate cuts a group of hosts off from the rest, both ways. All still reach the Gateway.
func (n *Network) Isolate(t T, group ...int) {
	t.Helper()
	for _, inside := range group {
		for outside := range n.hosts {
			if !slices.Contains(group, outside) {
				n.Block(t, inside, outside)
				n.Block(t, outside, inside)
			}
		}
	}
}

// Heal lets everything through again.
func (n *Network) Heal(t T) {
	t.Helper()
	for i := range n.hosts {
		n.nft(t, i, "flush chain ip faults in")
	}
}

func (n *Network) nft(t T, host int, command string) {
	t.Helper()
	check(t, try("ip netns exec "+n.host(host)+" nft "+command), "change the network")
}
