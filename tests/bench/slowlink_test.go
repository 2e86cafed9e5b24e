package bench

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

func BenchmarkSlowLink(b *testing.B) {
	begin(b)
	files := sized(100, 5)
	r, _ := prepareRelayedRig(b, 50*time.Millisecond)
	harness.Start(b, r.Nodes...)
	repo, opened := r.NewRepo(b, nil), 0
	leave := func(mibEach int) time.Duration {
		opened++
		pull, hook := r.open(b, repo, fmt.Sprint("change-", opened), commandProjects(1, fmt.Sprintf("head -c %dM /dev/urandom | split -b %dM", files, mibEach)))
		defer r.close(b, pull)
		return r.plan(b, pull, hook, 1)
	}
	var many, one samples
	for round := range rounds(3) {
		inTurn(round, func() { one = append(one, leave(files)) }, func() { many = append(many, leave(1)) })
	}
	compare(fmt.Sprintf("%d files of 1 MiB over a round trip of 100 ms", files), seconds(many.median()), seconds(one.median()), atMost(1.3))
}

// prepareRelayedRig prepares nodes that reach each other through relays. sent counts the bytes over TCP.
func prepareRelayedRig(b *testing.B, delay time.Duration, env ...string) (r *rig, sent *atomic.Int64) {
	r, sent = prepareRig(b, clusterSize, env...), new(atomic.Int64)
	var relays []string
	for _, n := range r.Nodes {
		relays = append(relays, startRelay(b, n.PeerAddr(), delay, sent))
	}
	for i, n := range r.Nodes {
		n.Args = append(n.Args, "--advertise-addr", relays[i], "--join", strings.Join(relays, ","))
	}
	return r, sent
}

// startRelay passes TCP on to an address with a delay each way, and UDP without one.
func startRelay(b *testing.B, to string, delay time.Duration, sent *atomic.Int64) (address string) {
	address = fmt.Sprint("127.0.0.1:", harness.FreePort(b))
	listener, err := net.Listen("tcp", address)
	must(b, err)
	packets, err := net.ListenPacket("udp", address)
	must(b, err)
	target, err := net.ResolveUDPAddr("udp", to)
	must(b, err)
	b.Cleanup(func() { _, _ = listener.Close(), packets.Close() })
	go func() {
		for buffer := make([]byte, 64<<10); ; {
			n, _, err := packets.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = packets.WriteTo(buffer[:n], target)
		}
	}()
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			go copyLate(far, near, delay, sent)
			go copyLate(near, far, delay, sent)
		}
	}()
	return address
}

// copyLate reads ahead, so that the delay does not limit the rate.
func copyLate(to io.WriteCloser, from io.Reader, delay time.Duration, sent *atomic.Int64) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 4096)
	go func() {
		defer func() { _ = to.Close() }()
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data) // the other direction's read fails too
		}
	}()
	defer close(chunks)
	for buffer := make([]byte, 256<<10); ; {
		n, err := from.Read(buffer)
		sent.Add(int64(n))
		if chunks <- (chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}); err != nil {
			return
		}
	}
}
