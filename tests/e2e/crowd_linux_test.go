package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

// Guarantee: One bad part stays one.
func TestCrowdOfLargeWebhooks(t *testing.T) {
	r := start(t, 1)
	r.planned(t, "feature", "db")
	n, good := r.Nodes[0], r.Balancer.Await(t, `"opened"`)
	large := append([]byte("payload=+"), bytes.Repeat([]byte("x"), 20<<20)...)

	for _, contentType := range []string{"application/json", "application/x-www-form-urlencoded"} {
		var senders sync.WaitGroup
		for range 50 {
			conn := beginWebhook(t, n, contentType, len(large))
			senders.Go(func() {
				_, _ = conn.Write(large) // fails if the sender is dropped
				_, _ = conn.Read(make([]byte, 1))
			})
		}
		for range 20 {
			expectTaken(t, n, good)
		}
		senders.Wait()
	}
	expectPeakMemory(t, n, 200)
	expectTaken(t, n, r.Sign(good, append(bytes.Repeat([]byte(" "), 25<<20-len(good.Body)), good.Body...)))
}

// Guarantee: One bad part stays one.
func TestCrowdOfStalledWebhooks(t *testing.T) {
	r := start(t, 1)
	r.planned(t, "feature", "db")
	n, good := r.Nodes[0], r.Balancer.Await(t, `"opened"`)

	for _, crowd := range []struct{ senders, size int }{{50, 20 << 20}, {100, 1 << 20}, {600, 64 << 10}} {
		allButTheEnd := make([]byte, crowd.size-1)
		for range crowd.senders {
			_, _ = beginWebhook(t, n, "application/json", crowd.size).Write(allButTheEnd)
		}
		expectTaken(t, n, good)
		// While the crowd's bytes still arrive, this one may well be the costliest.
		harness.Eventually(t, "the crowd to stall", func() bool { return !hasBytesUnderWay(t, n) })
		expectTaken(t, n, r.Sign(good, append(bytes.Repeat([]byte(" "), 2<<20), good.Body...)))
	}
	expectPeakMemory(t, n, 200)
}

// Guarantee: One bad part stays one.
func TestCrowdOfLogReadersThatNeverRead(t *testing.T) {
	r := startConfigured(t, 1, "workflows: {default: {plan: {steps: [{run: {command: head -c 9000000 /dev/urandom | base64 && echo the end, output: hide}}]}}}")
	r.open(t, "feature", "db").Answer(t, 1, "Ran Plan for")
	n, id := r.Nodes[0], r.runs(t, "plan")[0].ID

	var readers []net.Conn
	for range 100 {
		readers = append(readers, beginRequest(t, n, "GET /v1/runs/"+id+"/log", "Authorization: Bearer "+r.APISecret))
	}
	var bodies []io.Reader
	for _, conn := range readers {
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the connection is closed
		must(t, err)
		equal(t, "status", resp.StatusCode, http.StatusOK)
		bodies = append(bodies, resp.Body)
	}
	if log := r.cli(t, "runs", "log", id); !strings.Contains(log, "\nthe end\n") {
		t.Errorf("a reader that reads got only %d bytes", len(log))
	}
	expectPeakMemory(t, n, 200)
	for _, body := range bodies {
		if _, err := io.Copy(io.Discard, body); err != nil {
			return
		}
	}
	t.Error("no reader was dropped")
}

// hasBytesUnderWay reports whether the kernel holds bytes of any open connection to the node's HTTP port.
func hasBytesUnderWay(t *testing.T, n *harness.Node) bool {
	t.Helper()
	sockets, err := os.ReadFile("/proc/net/tcp")
	must(t, err)
	port := fmt.Sprintf(":%04X ", netip.MustParseAddrPort(strings.TrimPrefix(n.URL, "http://")).Port())
	for line := range strings.Lines(string(sockets)) {
		const established, emptyQueues = "01", "00000000:00000000"
		if fields := strings.Fields(line); strings.Contains(line, port) && fields[3] == established && fields[4] != emptyQueues {
			return true
		}
	}
	return false
}

// beginRequest sends a request's header on a connection of its own.
func beginRequest(t *testing.T, n *harness.Node, request string, headers ...string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(n.URL, "http://"))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: atoll\r\n%s\r\n\r\n", request, strings.Join(headers, "\r\n"))
	must(t, err)
	return conn
}

func beginWebhook(t *testing.T, n *harness.Node, contentType string, size int) net.Conn {
	t.Helper()
	return beginRequest(t, n, "POST /events", "X-Gitea-Event: pull_request", "X-Gitea-Event-Type: pull_request",
		"Content-Type: "+contentType, fmt.Sprint("Content-Length: ", size))
}

func expectTaken(t *testing.T, n *harness.Node, hook harness.Webhook) {
	t.Helper()
	if status, body := hook.Send(n); status != http.StatusOK || strings.Contains(body, "ignored") {
		t.Errorf("a signed webhook of %d bytes got %d %s", len(hook.Body), status, body)
	}
}

// expectPeakMemory checks the most memory that the server has ever had resident.
func expectPeakMemory(t *testing.T, n *harness.Node, limitMiB int) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.Process().Pid()))
	must(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	must(t, err)
	t.Logf("the server's peak memory is %d MiB", kibibytes>>10)
	if kibibytes>>10 >= limitMiB && os.Getenv("ATOLL_TEST_RACE") == "" { // the race detector multiplies it
		t.Errorf("the server took %d MiB, want under %d", kibibytes>>10, limitMiB)
	}
}
