package harness

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/transport"
)

// ClusterConfig describes a cluster of real atoll processes.
type ClusterConfig struct {
	Binary string
	Gitea  *Gitea
	// Size is the number of nodes. One node gets no cluster flags at all.
	Size int
	// Args and Env come after the harness's own, and so override them.
	Args, Env []string
	// Dir holds the nodes' data and logs. It defaults to a temporary one.
	Dir string
	// Network, if set, gives each node a host of its own.
	Network *Network
}

// Cluster is a group of nodes that share a work directory, behind a Balancer,
// which reach Gitea through a ForgeProxy.
type Cluster struct {
	ClusterConfig
	Nodes     []*Node
	Balancer  *Balancer
	Forge     *ForgeProxy
	Backend   *Backend
	APISecret string
	WorkDir   string

	hookSecret string
}

// NewCluster prepares a cluster, and starts none of its nodes.
func NewCluster(t T, cfg ClusterConfig) *Cluster {
	t.Helper()
	if cfg.Dir == "" {
		cfg.Dir = t.TempDir()
	}
	c := &Cluster{ClusterConfig: cfg, APISecret: rand.Text(), hookSecret: rand.Text(), WorkDir: filepath.Join(cfg.Dir, "work")}
	ip := loopback
	if cfg.Network != nil {
		ip = cfg.Network.Gateway
	}
	c.Forge, c.Backend = startForgeProxy(t, ip, cfg.Gitea), startBackend(t, ip)

	Tool(t, "git-lfs") // it lies beside tofu
	env := append(os.Environ(),
		"PATH="+filepath.Dir(Tool(t, "tofu"))+string(os.PathListSeparator)+os.Getenv("PATH"),
		"TF_CLI_CONFIG_FILE="+TerraformRC(t), "GORACE=halt_on_error=1",
		"ATOLL_GITEA_TOKEN="+cfg.Gitea.Bot.Token, "ATOLL_GITEA_WEBHOOK_SECRET="+c.hookSecret, "ATOLL_API_SECRET="+c.APISecret)
	env = append(append(env, "HOME="+t.TempDir()), SandboxEnv()...)
	args := []string{
		"--gitea-base-url", c.Forge.URL, "--gitea-user", cfg.Gitea.Bot.Name, "--repo-allowlist", ip + "/*",
		"--default-tf-distribution", "opentofu", "--tf-download=false", "--work-dir", c.WorkDir,
	}
	var peers []string
	for i := range cfg.Size {
		n := &Node{Name: fmt.Sprintf("node%d", i+1), ip: loopback, port: FreePort(t), peerPort: FreePort(t), Binary: cfg.Binary, mark: "HARNESS_NODE=" + rand.Text()}
		if cfg.Network != nil {
			n.ip, n.Prefix = cfg.Network.IP(i), cfg.Network.Enter(i)
		}
		n.Dir, n.LogPath = filepath.Join(cfg.Dir, n.Name), filepath.Join(cfg.Dir, n.Name+".log")
		n.URL = "http://" + net.JoinHostPort(n.ip, strconv.Itoa(n.port))
		n.API = c.client(t, n.URL)
		t.Cleanup(n.endRuns)
		c.Nodes, peers = append(c.Nodes, n), append(peers, n.PeerAddr())
	}
	if cfg.Size > 1 {
		env = append(env, "ATOLL_CLUSTER_KEY="+transport.GenerateKey().Encode())
		args = append(args, "--join", strings.Join(peers, ","), "--bootstrap-expect", strconv.Itoa(cfg.Size))
	}
	for _, n := range c.Nodes {
		n.Args, n.Env = slices.Concat(args, cfg.Args), slices.Concat(env, cfg.Env)
	}
	c.Balancer = startBalancer(t, c.Nodes)
	return c
}

// SandboxEnv turns the sandbox off on a machine that has none. It is a variable because
// the released build does not know the flag.
func SandboxEnv() []string {
	if sandbox.Unavailable() != nil {
		return []string{"ATOLL_SANDBOX=off"}
	}
	return nil
}

// StartCluster starts a cluster, and waits until every node is ready.
func StartCluster(t T, cfg ClusterConfig) *Cluster {
	t.Helper()
	c := NewCluster(t, cfg)
	Start(t, c.Nodes...)
	return c
}

// Start starts nodes together, and waits until each is ready.
func Start(t T, nodes ...*Node) {
	t.Helper()
	for _, n := range nodes {
		n.Launch(t)
	}
	for _, n := range nodes {
		n.AwaitReady(t)
	}
}

func (c *Cluster) client(t T, urls ...string) *client.Client {
	t.Helper()
	api, err := client.New(urls, c.APISecret)
	check(t, err, "make a client")
	return api
}

// Up lists the nodes that are running and not paused.
func (c *Cluster) Up() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Up() })
}

// Others lists the nodes but the given ones.
func (c *Cluster) Others(but ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return slices.Contains(but, n) })
}

// Node returns the node of that name.
func (c *Cluster) Node(t T, name string) *Node {
	t.Helper()
	i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == name })
	if i < 0 {
		t.Fatalf("there is no node %q", name)
	}
	return c.Nodes[i]
}

// Leader waits for a running node that calls itself the leader.
func (c *Cluster) Leader(t T) (leader *Node) {
	t.Helper()
	Eventually(t, "a leader", func() bool {
		leader = c.LeaderNow()
		return leader != nil
	})
	return leader
}

// LeaderNow returns a running node that calls itself the leader, or nil.
func (c *Cluster) LeaderNow() *Node {
	for _, n := range c.Up() {
		if status, err := n.Status(); err == nil && status.Leader == n.Name {
			return n
		}
	}
	return nil
}

// Ask puts a question to the running nodes until one has the quorum to answer.
func Ask[V any](t T, c *Cluster, get func(*client.Client, context.Context) (V, error)) (value V) {
	t.Helper()
	Eventually(t, "a node to answer", func() bool {
		return slices.ContainsFunc(c.Up(), func(n *Node) bool {
			ctx, cancel := context.WithTimeout(context.Background(), Patience/6)
			defer cancel()
			var err error
			value, err = get(n.API, ctx)
			return err == nil
		})
	})
	return value
}

// All asks for a whole list.
func All[Query, Item any](t T, c *Cluster, list func(*client.Client, context.Context, Query) ([]Item, error)) []Item {
	t.Helper()
	var everything Query
	return Ask(t, c, func(api *client.Client, ctx context.Context) ([]Item, error) { return list(api, ctx, everything) })
}

// Locks lists the cluster's locks.
func (c *Cluster) Locks(t T) []wire.Lock { t.Helper(); return All(t, c, (*client.Client).Locks) }

// Runs lists the cluster's runs.
func (c *Cluster) Runs(t T) []wire.Run { t.Helper(); return All(t, c, (*client.Client).Runs) }

// Queue lists the cluster's waiting events.
func (c *Cluster) Queue(t T) []wire.Event { t.Helper(); return All(t, c, (*client.Client).Queue) }

// Workspaces lists the cluster's workspaces.
func (c *Cluster) Workspaces(t T) []wire.Workspace {
	t.Helper()
	return All(t, c, (*client.Client).Workspaces)
}

// Idle reports whether the cluster has nothing queued, spooled, running or in the outbox.
func (c *Cluster) Idle(t T) bool {
	t.Helper()
	if slices.ContainsFunc(c.Runs(t), func(r wire.Run) bool { return r.State == "queued" || r.State == "running" }) {
		return false
	}
	// Equal indexes mean that nothing happened while the nodes were asked.
	var index uint64
	return !slices.ContainsFunc(c.Up(), func(n *Node) bool {
		s, err := n.Status()
		index = cmp.Or(index, s.Index)
		return err != nil || s.Index != index || s.QueueDepth+s.OutboxDepth+s.Spooled > 0 ||
			slices.ContainsFunc(s.Nodes, func(n wire.Node) bool { return n.Running > 0 })
	})
}

// AwaitIdle waits until the cluster is Idle.
func (c *Cluster) AwaitIdle(t T) {
	t.Helper()
	Eventually(t, "the cluster to be idle", func() bool { return c.Idle(t) })
}

// NewRepo makes a repository whose webhooks go to the cluster.
func (c *Cluster) NewRepo(t T, files map[string]string) *Repo {
	t.Helper()
	return c.serve(t, c.Gitea.NewRepo(t, files))
}

// NewOrgRepo is NewRepo in a new organisation.
func (c *Cluster) NewOrgRepo(t T, files map[string]string) *Repo {
	t.Helper()
	return c.serve(t, c.Gitea.NewOrgRepo(t, files))
}

func (c *Cluster) serve(t T, repo *Repo) *Repo {
	t.Helper()
	repo.AddHook(t, c.Balancer.URL+"/events", c.hookSecret)
	return repo
}

// Command prepares the atoll command, pointed at the cluster's nodes.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	var urls []string
	for _, n := range c.Nodes {
		urls = append(urls, n.URL)
	}
	cmd := exec.Command(c.Binary, args...)
	cmd.Env = append(os.Environ(), "ATOLL_ADDR="+strings.Join(urls, ","), "ATOLL_API_SECRET="+c.APISecret)
	return cmd
}
