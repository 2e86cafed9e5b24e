package bench

import (
	"context"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

const (
	// A write starts at each pulse, whatever became of the earlier ones. A
	// client that waited for those would measure its own timeout.
	pulse        = 10 * time.Millisecond
	writeTimeout = 2 * time.Second
	// beforeFault warms up, and afterFault is how many writes begun after the
	// fault must succeed for the outage to count as over.
	beforeFault = time.Second
	afterFault  = 30
)

// replicas is a cluster of Atoll or of etcd.
type replicas interface {
	// leader waits until all members agree on the leader and have applied the same log.
	leader(b *testing.B) int
	write(ctx context.Context, member int, hook harness.Webhook) error
	process(member int) *harness.Process
	launch(b *testing.B, member int)
}

// A fault takes a member away, and returns the function that brings it back.
type fault func(b *testing.B, cluster replicas, member int) (mend func())

// kill closes the member's ports, so that its peers are told.
func kill(b *testing.B, cluster replicas, member int) func() {
	cluster.process(member).Kill()
	return func() { cluster.launch(b, member) }
}

// freeze leaves the member's connections open and silent, as the loss of a host does.
func freeze(_ *testing.B, cluster replicas, member int) func() {
	cluster.process(member).Signal(syscall.SIGSTOP)
	return func() { cluster.process(member).Signal(syscall.SIGCONT) }
}

func BenchmarkOutage(b *testing.B) {
	begin(b)
	atoll, etcd := startIntake(b), startEtcd(b)
	measure := func(what string, f fault, goal target) {
		var ours, theirs samples
		for round := range rounds(7) {
			inTurn(round,
				func() { ours = append(ours, outage(b, atoll, f, atoll.webhook)) },
				func() { theirs = append(theirs, outage(b, etcd, f, atoll.webhook)) })
		}
		note("Atoll: %v", ours)
		note("etcd:  %v", theirs)
		compare("write outage when the leader "+what, seconds(ours.median()), seconds(theirs.median()), goal)
	}
	measure("is killed", kill, atMost(0.4))
	measure("falls silent", freeze, noTarget)
}

// outage takes the leader away while its followers are written to, and returns the
// longest gap between acknowledgements that ends after that.
func outage(b *testing.B, cluster replicas, takeAway fault, webhook func() harness.Webhook) time.Duration {
	settle()
	leader := cluster.leader(b)
	var (
		writes       sync.WaitGroup
		mu           sync.Mutex
		last, struck time.Time
		longest      time.Duration
		recovered    int
		mend         func()
	)
	acknowledged := func(begun time.Time) {
		mu.Lock()
		defer mu.Unlock()
		now := time.Now()
		if !struck.IsZero() {
			longest = max(longest, now.Sub(last))
			if begun.After(struck) {
				recovered++
			}
		}
		last = now
	}

	start, pulses := time.Now(), time.NewTicker(pulse)
	defer pulses.Stop()
	for i, over := 0, false; !over; i++ {
		if <-pulses.C; time.Since(start) > harness.Patience {
			b.Fatalf("writes did not succeed before and after the fault in %v", harness.Patience)
		}
		hook, begun := webhook(), time.Now()
		writes.Go(func() {
			ctx, cancel := context.WithTimeout(b.Context(), writeTimeout)
			defer cancel()
			if cluster.write(ctx, (leader+1+i%(clusterSize-1))%clusterSize, hook) == nil {
				acknowledged(begun)
			}
		})
		mu.Lock()
		if over = recovered >= afterFault; struck.IsZero() && !last.IsZero() && time.Since(start) > beforeFault {
			struck = time.Now()
			writes.Go(func() { mend = takeAway(b, cluster, leader) })
		}
		mu.Unlock()
	}
	mu.Lock()
	gap := longest // stragglers that end after the last pulse would add gaps of the client's making
	mu.Unlock()
	writes.Wait()
	mend()
	cluster.leader(b)
	return gap
}
