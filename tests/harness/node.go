package harness

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/disk"
)

// Node is one atoll server, which can be stopped and started again.
type Node struct {
	Name, URL, Dir, LogPath string
	// Binary, Prefix, Args and Env may be changed before a start. Prefix must
	// end by executing the rest of its arguments.
	Binary            string
	Prefix, Args, Env []string
	API               *client.Client

	ip             string
	port, peerPort int
	// mark is in the environment of every process that the node starts.
	mark    string
	process atomic.Pointer[Process]
	paused  atomic.Bool
}

// PeerAddr is the address of the node's peer port.
func (n *Node) PeerAddr() string { return net.JoinHostPort(n.ip, strconv.Itoa(n.peerPort)) }

// Command prepares the node's server, with extra arguments.
func (n *Node) Command(extra ...string) *exec.Cmd {
	argv := slices.Concat(n.Prefix, []string{
		n.Binary, "server", "--node-name", n.Name, "--data-dir", n.Dir,
		"--listen-addr", n.ip, "--port", strconv.Itoa(n.port), "--cluster-port", strconv.Itoa(n.peerPort),
	}, n.Args, extra)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(slices.Clone(n.Env), n.mark)
	return cmd
}

// Launch starts the server, and does not wait for it.
func (n *Node) Launch(t T, extra ...string) {
	t.Helper()
	n.paused.Store(false)
	n.process.Store(StartProcess(t, n.Command(extra...), n.LogPath))
}

// Process is the server that was started last.
func (n *Node) Process() *Process { return n.process.Load() }

// Running reports whether the server's process exists.
func (n *Node) Running() bool { return n.Process() != nil && n.Process().Running() }

// Up reports whether the server is running and not paused.
func (n *Node) Up() bool { return n.Running() && !n.paused.Load() }

// AwaitReady waits for /readyz.
func (n *Node) AwaitReady(t T) {
	t.Helper()
	Eventually(t, n.Name+" to be ready", func() bool {
		if !n.Running() {
			t.Fatalf("%s ended: %v\n%s", n.Name, n.Process().Wait(t), n.Process().Tail())
		}
		status, _ := n.Get("/readyz")
		return status == http.StatusOK
	})
}

var quick = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Get asks for a path without credentials. The status is 0 if there is no answer.
func (n *Node) Get(path string) (status int, body string) { return readReply(quick.Get(n.URL + path)) }

func readReply(resp *http.Response, err error) (int, string) {
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body)
}

// Status returns the node's view.
func (n *Node) Status() (wire.Status, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return n.API.Status(ctx)
}

// Log is all that the node's servers have logged.
func (n *Node) Log() string {
	data, _ := os.ReadFile(n.LogPath)
	return string(data)
}

// Stop shuts the server down, and fails t unless it ends cleanly.
func (n *Node) Stop(t T) {
	t.Helper()
	n.Process().Signal(syscall.SIGTERM)
	check(t, n.Process().Wait(t), "stop %s", n.Name)
}

// Kill kills the server. Its runs live on.
func (n *Node) Kill() { n.Process().Kill() }

// PowerOff kills the server and its runs.
func (n *Node) PowerOff() {
	n.Kill()
	n.endRuns()
}

// Wipe is PowerOff with the loss of the disk.
func (n *Node) Wipe(t T) {
	t.Helper()
	n.PowerOff()
	entries, err := os.ReadDir(n.Dir) // the directory itself may be a mount
	check(t, err, "wipe %s", n.Name)
	for _, e := range entries {
		check(t, disk.RemoveAll(filepath.Join(n.Dir, e.Name())), "wipe %s", n.Name)
	}
}

// Pause freezes the server.
func (n *Node) Pause() {
	n.paused.Store(true)
	n.Process().Signal(syscall.SIGSTOP)
}

// Resume thaws the server.
func (n *Node) Resume() {
	n.Process().Signal(syscall.SIGCONT)
	n.paused.Store(false)
}

// RunProcesses lists what the node's servers have started and is still alive.
// It needs /proc, and is empty without.
func (n *Node) RunProcesses() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil || n.Running() && pid == n.Process().Pid() {
			continue
		}
		// Only root can read the environment of a supervisor whose run is in a sandbox.
		env, _ := os.ReadFile("/proc/" + e.Name() + "/environ")
		args, _ := os.ReadFile("/proc/" + e.Name() + "/cmdline")
		if bytes.Contains(env, []byte(n.mark+"\x00")) || bytes.Contains(args, []byte("\x00supervise\x00"+n.Dir+"/")) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// endRuns freezes before it kills, so that no process sees another die.
func (n *Node) endRuns() {
	for pids := n.RunProcesses(); len(pids) > 0; pids = n.RunProcesses() {
		for _, sig := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for _, pid := range pids {
				_ = syscall.Kill(pid, sig)
			}
		}
	}
}
