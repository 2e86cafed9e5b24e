package cli

import (
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// defaultMaxRuns returns the default of --run-slots: twice the number of CPUs and at
// least 4, but at most one run for each GiB of memory that the process may use.
func defaultMaxRuns() int {
	runs := max(2*runtime.GOMAXPROCS(0), 4)
	if memory, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)(); err == nil {
		runs = min(runs, max(int(memory>>30), 1))
	}
	return runs
}
