package sandbox

import (
	"os"
	"syscall"
	"testing"
	"time"
)

// BenchmarkRun does all that the sandbox adds to a run that is its job's first on the node,
// around a program that does nothing. The paths are like those of the packaged install.
func BenchmarkRun(b *testing.B) {
	dir := tree(b, ".aws/config", ".aws/credentials", ".ssh/id", ".ssh/known_hosts", ".terraformrc", ".gitconfig", "bin/tofu", "work/a/repo/main.tf")
	n := NewNode(Settings{DataDir: dir, Home: dir, Hide: []string{"/etc/atoll/atoll.yaml", "/run/credentials/atoll.service", "/var/lib/atoll-backup"}})
	measure := func(name string, run func(*testing.B)) {
		b.Run(name, func(b *testing.B) {
			var cpu time.Duration
			for b.Loop() {
				before := cpuTime(b)
				run(b)
				cpu += cpuTime(b) - before
				b.StopTimer() // no run waits for this
				must(b, os.RemoveAll(n.HomesDir()))
				b.StartTimer()
			}
			b.ReportMetric(float64(cpu)/float64(b.N), "cpu-ns/op")
		})
	}
	// The server reads the run's files in a box of its own.
	contained := func(collected ...string) func(*testing.B) {
		return func(b *testing.B) {
			p := n.Policy()
			home, err := n.Home("job", p)
			must(b, err)
			p = p.With(Read, dir+"/bin").With(Write, dir+"/work/a/repo", home.Dir(), home.Tmp())
			succeeds(b, p, dir, ":")
			collector := NewBox(p)
			defer collector.Close()
			for _, path := range collected {
				f, err := collector.Open(path, os.O_RDONLY)
				must(b, err)
				must(b, f.Close())
			}
		}
	}
	measure("off", func(b *testing.B) { succeeds(b, nil, dir, ":") })
	measure("on", contained(dir+"/work/a/repo/main.tf"))
	// The server needs all the rules to run git, or to follow a link to a provider in a file system mirror.
	measure("on, with all rules twice", contained(dir+"/work/a/repo/main.tf", "/etc/passwd"))
}

// cpuTime is what this process and its children have used. A busy machine changes it less than the clock.
func cpuTime(b *testing.B) (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var used syscall.Rusage
		must(b, syscall.Getrusage(who, &used))
		total += time.Duration(used.Utime.Nano() + used.Stime.Nano())
	}
	return total
}
