package sandbox

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
)

// Settings are what the operator has said about a node's sandbox. Paths that are not absolute are ignored.
type Settings struct {
	DataDir string
	// Home is the home directory of Atoll's user, if it has one.
	Home string
	// Hide has the work directory, the config file and the files of secrets.
	Hide        []string
	Read, Write []string
	// Agent is the socket of the operator's ssh agent, if there is one.
	Agent string
}

// nameServices have the sockets through which the C library looks up hosts and users.
// They are directories where possible, because a service that restarts makes a new socket.
var nameServices = []string{
	"/run/nscd", "/run/nslcd", "/run/avahi-daemon", "/run/samba/winbindd", "/var/lib/sss/pipes/nss",
	"/run/systemd/resolve", "/run/systemd/userdb",
}

// Node makes the policies of one node. A nil Node means that the sandbox is off.
type Node struct {
	settings Settings
	// base is resolved once, before a run can have replaced any of its paths with a link.
	base Policy
}

// NewNode does not check that the machine has a sandbox: see Unavailable.
func NewNode(s Settings) *Node {
	p := Policy{"/": Read}.
		With(None, "/dev").With(Read, "/dev/random", "/dev/urandom").
		With(Write, "/dev/null", "/dev/zero", "/dev/full", "/dev/shm", "/tmp")
	if s.Home != "" {
		if s.Home = resolve(s.Home); s.Home != resolve("/tmp") {
			p = p.With(Read, s.Home)
		}
	}
	p = p.atLeast(Connect, nameServices...)
	s.Hide = append([]string{s.DataDir}, s.Hide...)
	p = p.With(None, s.Hide...).atLeast(Read, s.Read...).atLeast(Connect, s.Agent)
	return &Node{settings: s, base: p.With(Write, s.Write...)}
}

// operatorsFile matches what belongs to the operator in a data directory that is also the
// home directory. Of Atoll's own names, only those of half-written files begin with a dot,
// and they end in a random number.
var operatorsFile = regexp.MustCompile(`^\..*\D\d{0,4}$`)

// Policy returns what every run on the node may do.
func (n *Node) Policy() Policy {
	if n == nil {
		return nil
	}
	// Kubernetes renews a secret by pointing its link at another file.
	p := Policy{}.With(None, n.settings.Hide...)
	maps.Copy(p, n.base)
	if home := n.settings.Home; home != "" && p.at(home) == None {
		entries, _ := os.ReadDir(home)
		for _, e := range entries {
			path := filepath.Join(home, e.Name())
			if _, decided := p[path]; !decided && operatorsFile.MatchString(e.Name()) {
				p[path] = Read
			}
		}
	}
	p.hideSecondMounts(readMounts())
	return p
}

// SharesTmp reports whether runs can create files directly in /tmp. They cannot if
// something that they must not write lies below it.
func (n *Node) SharesTmp() bool { return n.Policy().throughout(resolve("/tmp")) == Write }
