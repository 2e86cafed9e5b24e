package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/atoll/atoll/internal/workqueue"
)

const (
	// joinWait is how long a start waits for the cluster before it tells systemd that the node
	// is ready. It cannot wait for ever: the first machine of three has no cluster until the
	// others are started.
	joinWait = 5 * time.Second
	// stopGrace is how long a stop may take after the drain timeout. An interrupted apply has
	// 30 minutes to end.
	stopGrace = 35 * time.Minute
)

// Systemd is the service manager that started the node. The zero value is none.
type Systemd struct {
	// Socket is NOTIFY_SOCKET, which is removed from the environment so that no child inherits it.
	Socket string
	// Watchdog, if set, is the silence after which the server is restarted.
	Watchdog time.Duration
}

func (n *node) notify(states ...string) {
	conn, err := net.Dial("unixgram", n.Systemd.Socket)
	if err == nil {
		defer func() { _ = conn.Close() }()
		_ = conn.SetDeadline(time.Now().Add(shutdownStep))
		_, err = conn.Write([]byte(strings.Join(states, "\n")))
	}
	if err != nil {
		n.Log.Warn("could not notify systemd", "error", err)
	}
}

// informSystemd reports the node's start, its state and its stop, until work ends.
func (n *node) informSystemd(running, work context.Context) {
	if n.Systemd.Socket == "" {
		return
	}
	select {
	case <-n.runner.Ready():
	case <-time.After(joinWait):
	case <-running.Done():
	case <-work.Done():
		return
	}
	said := n.statusLine(running)
	n.notify(daemon.SdNotifyReady, "STATUS="+said)
	for running.Err() == nil {
		if now := n.statusLine(running); now != said {
			said = now
			n.notify("STATUS=" + said)
		}
		select {
		case <-time.After(time.Second):
		case <-running.Done():
		case <-work.Done():
			return
		}
	}
	n.notify(daemon.SdNotifyStopping, "STATUS=draining: applies may finish",
		fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d", (n.DrainTimeout+n.ShutdownDelay+stopGrace).Microseconds()))
}

// statusLine is one line for systemctl status.
func (n *node) statusLine(running context.Context) string {
	text := "ready"
	if err := n.ready(running); err != nil {
		text = err.Error()
	} else if why := n.store.WhyNoLeader(); why != "" {
		text = "no leader: " + why
	} else if n.store.Leader() == n.store.ID() {
		text = "ready, and the leader"
	}
	return strings.Join(strings.Fields(text), " ")
}

// feedWatchdog pings systemd's watchdog as long as the HTTP port answers and the state can
// be read. A lost quorum or a full disk does not stop the pings, since a restart would not
// fix those.
func (n *node) feedWatchdog(work context.Context, addr net.Addr) {
	if n.Systemd.Socket == "" || n.Systemd.Watchdog == 0 {
		return
	}
	interval := n.Systemd.Watchdog / 4
	for workqueue.Sleep(work, interval) {
		err := n.probeSelf(work, addr, interval)
		if err == nil {
			_, err = n.store.Members()
		}
		if err == nil {
			n.notify(daemon.SdNotifyWatchdog)
		} else if !n.closing.Load() {
			n.Log.Warn("the node does not answer itself; if that lasts, systemd restarts it", "error", err)
		}
	}
}

func (n *node) probeSelf(ctx context.Context, addr net.Addr, timeout time.Duration) error {
	scheme := "http"
	if n.TLS != nil {
		scheme = "https"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://localhost/healthz", nil)
	if err != nil {
		return err
	}
	self := http.Client{Timeout: timeout, Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, addr.Network(), addr.String())
		},
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // it is this process's own port, and any answer will do
		DisableKeepAlives: true,
	}}
	resp, err := self.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}
