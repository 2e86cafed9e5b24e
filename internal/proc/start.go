package proc

import (
	"math"
	"os/exec"
	"runtime/debug"
	"sync"
)

var starting sync.Mutex

// Start is cmd.Start for a thread that a sandbox.Watch may be watching. Until the child has
// executed its program, that thread cannot be stopped, and waits for the watch's goroutine. A
// garbage collection would stop the goroutine, and then wait for the thread for ever.
func Start(cmd *exec.Cmd) error {
	starting.Lock()
	defer starting.Unlock()
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	return cmd.Start()
}
