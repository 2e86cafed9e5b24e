package bench

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

// tick is the unit of the times in /proc, whatever the kernel's own.
const tick = 10 * time.Millisecond

type processStat struct {
	parent int
	// own is the process's CPU time, and reaped that of its ended children.
	own, reaped time.Duration
}

func readStat(pid int) (processStat, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return processStat{}, err
	}
	// The second field is the name, in brackets, and may hold anything.
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	if len(fields) < 15 {
		return processStat{}, fmt.Errorf("process %d has the stat %q", pid, data)
	}
	field := func(number int) int {
		n, _ := strconv.Atoi(fields[number-3])
		return n
	}
	return processStat{field(4), time.Duration(field(14)+field(15)) * tick, time.Duration(field(16)+field(17)) * tick}, nil
}

// descendantsCPU is the CPU time of all that this process has started.
func descendantsCPU() (total time.Duration) {
	stats := map[int]processStat{}
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			stats[pid], _ = readStat(pid) // it may have ended
		}
	}
	for _, s := range stats {
		for above := s.parent; above != 0; above = stats[above].parent {
			if above == os.Getpid() {
				total += s.own + s.reaped
				break
			}
		}
	}
	return total
}

// settle waits until Gitea and the servers are at rest and the disk is written,
// so that no measurement pays for what came before it.
func settle() {
	awaitRest()
	syscall.Sync()
}

// awaitRest is settle for work that leaves nothing unsynced.
func awaitRest() {
	const window, patience = 300 * time.Millisecond, 30 * time.Second
	for start := time.Now(); time.Since(start) < patience; {
		before := descendantsCPU()
		time.Sleep(window)
		if (descendantsCPU() - before).Abs() <= window/10 {
			return
		}
	}
	note("the servers did not come to rest in %v: the next sample is disturbed", patience)
}

func anonymousBytes(pid int) int64 {
	var kibibytes int64
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10
}

// watchMemory samples each server's RssAnon, of which Linux keeps no peak,
// until report is called.
func watchMemory(b *testing.B, c *harness.Cluster) (report func(work string, mostMB float64)) {
	peaks := make([]int64, len(c.Nodes))
	done := make(chan struct{})
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for {
			for i, n := range c.Nodes {
				peaks[i] = max(peaks[i], anonymousBytes(n.Process().Pid()))
			}
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	stop := sync.OnceFunc(func() { close(done); sampler.Wait() })
	b.Cleanup(stop)
	return func(work string, mostMB float64) {
		stop()
		leader := c.Leader(b)
		for i, n := range c.Nodes {
			if peaks[i] == 0 {
				b.Fatalf("found no RssAnon for %s", n.Name)
			}
			limit(fmt.Sprintf("%s, peak RssAnon of %s", work, role(n, leader)), figure{float64(peaks[i]) / 1e6, "%.0f MB"}, under(mostMB))
		}
	}
}

func role(n, leader *harness.Node) string {
	if n == leader {
		return n.Name + " (leader)"
	}
	return n.Name
}
