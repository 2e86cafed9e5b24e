package proc

import (
	"math"
	"os/exec"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// starting keeps the collections of GuardStarts apart from the starts of programs.
var starting sync.Mutex

// Start is cmd.Start.
func Start(cmd *exec.Cmd) error {
	starting.Lock()
	defer starting.Unlock()
	return cmd.Start()
}

// GuardStarts makes Start safe on a thread whose system calls wait for a goroutine of this process. Until the
// child has executed its program, Go cannot stop the calling thread. A garbage collection would stop that
// goroutine, and then wait for the thread for ever. So from now on garbage is collected only between starts.
// No other goroutine may be at work during this call.
var GuardStarts = sync.OnceFunc(func() {
	debug.SetMemoryLimit(math.MaxInt64)
	debug.SetGCPercent(-1)
	awaitCollector()
	go func() {
		const leastGarbage = 16 << 20
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}
		for range time.Tick(100 * time.Millisecond) {
			if metrics.Read(heap); heap[0].Value.Uint64() > 2*heap[1].Value.Uint64()+leastGarbage {
				starting.Lock()
				runtime.GC()
				awaitCollector()
				starting.Unlock()
			}
		}
	}()
})

// awaitCollector waits for the very end of a collection, which stops the world once more.
func awaitCollector() { runtime.ReadMemStats(new(runtime.MemStats)) }
