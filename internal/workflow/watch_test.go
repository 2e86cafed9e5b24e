package workflow

import (
	"os/exec"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/sandbox"
)

var garbage []byte

// A failure hangs the whole process.
func TestWatchedThreadStartsProgramsWhileGarbageIsCollected(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	box, dir := sandbox.NewBox(sandbox.Policy{"/": sandbox.Read, "/dev": sandbox.Write}), t.TempDir()
	defer box.Close()
	if err := box.Do(func() error { _, err := startWatch(dir); return err }); err != nil {
		t.Skip(err)
	}
	done := make(chan struct{})
	var littering sync.WaitGroup
	defer littering.Wait()
	defer close(done)
	littering.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				garbage = make([]byte, 64)
			}
		}
	})
	for range 50 {
		cmd := exec.Command("true")
		if err := box.Do(func() error { return proc.Start(cmd) }); err != nil {
			t.Fatal(err)
		} else if err := cmd.Wait(); err != nil {
			t.Fatal(err)
		}
	}
}
