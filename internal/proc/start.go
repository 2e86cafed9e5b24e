package proc

import (
	"math"
	"os/exec"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

var (
	guarded  atomic.Bool
	starting sync.Mutex
)

// GuardStarts makes Start safe on a thread whose system calls wait for a goroutine of this process.
func GuardStarts() { guarded.Store(true) }

// Start is cmd.Start. Until the child has executed its program, Go cannot stop the calling thread.
// If the child waits for a goroutine, a garbage collection would stop that, and then wait for the thread for ever.
func Start(cmd *exec.Cmd) error {
	if !guarded.Load() {
		return cmd.Start()
	}
	starting.Lock()
	defer starting.Unlock()
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	// The first call outlasts any collection that was about to begin, and the second waits for its very end.
	runtime.GC()
	runtime.ReadMemStats(new(runtime.MemStats))
	return cmd.Start()
}
