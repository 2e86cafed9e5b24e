package sandbox

import (
	"fmt"
	"os"
	"runtime"
	"sync"
)

// Box is a thread that has only the rights of a Policy. It starts with its first use.
// A nil Box has all the rights of the process.
type Box struct {
	policy Policy
	// narrow has only the policy's whole trees, and so takes few rules to enter.
	narrow *Box
	// opensOnly is set on that box, which starts no process.
	opensOnly bool

	mu    sync.Mutex
	calls chan func()
}

// NewBox returns nil for a nil Policy.
func NewBox(p Policy) *Box {
	if p == nil {
		return nil
	}
	return &Box{policy: p, narrow: &Box{policy: p.wholeTrees(), opensOnly: true}}
}

// Open opens a file with the rights of the policy. For one in a tree that is allowed as a
// whole, such as a checkout, that is much cheaper than a first call of Do.
func (b *Box) Open(path string, flag int) (f *os.File, err error) {
	open := func() (err error) {
		f, err = os.OpenFile(path, flag, 0)
		return err
	}
	if b != nil && b.narrow.Do(open) == nil {
		return f, nil
	}
	err = b.Do(open)
	return f, err
}

// Do calls work on the thread, one call at a time. The files that work opens and the
// processes that it starts are subject to the policy. The goroutines that it starts are not.
func (b *Box) Do(work func() error) error {
	if b == nil {
		return work()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	done := make(chan error)
	if b.calls == nil {
		calls := make(chan func())
		go b.serve(calls, done)
		if err := <-done; err != nil {
			return fmt.Errorf("enter the sandbox: %w", err)
		}
		b.calls = calls
	}
	b.calls <- func() { done <- work() }
	return <-done
}

// serve never unlocks a thread that it has restricted, so Go ends the thread with it.
func (b *Box) serve(calls <-chan func(), entered chan<- error) {
	runtime.LockOSThread()
	if onMainThread() {
		// That thread cannot end, and other processes take it for the whole process.
		// Holding it makes the next goroutine choose another.
		defer runtime.UnlockOSThread()
		other := make(chan error)
		go b.serve(calls, other)
		entered <- <-other
		return
	}
	err := b.policy.enter()
	if err == nil && !b.opensOnly {
		err = keepLimitsOfOthers()
	}
	if entered <- err; err != nil {
		return
	}
	for call := range calls {
		call()
	}
}

// Close ends the thread. The processes that it has started stay in the sandbox.
func (b *Box) Close() {
	if b == nil {
		return
	}
	b.narrow.Close()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.calls != nil {
		close(b.calls)
		b.calls = nil
	}
}

// Unavailable returns the reason why this machine cannot contain runs, or nil if it can.
var Unavailable = sync.OnceValue(func() error {
	if _, err := landlockVersion(); err != nil {
		return err
	}
	b := NewBox(Policy{"/": Read})
	defer b.Close()
	return b.Do(func() error { return nil })
})

// The versions of Landlock that add something that Atoll uses.
const (
	versionRename   = 2 // Linux 5.19. Before it, no file can move to another directory.
	versionTruncate = 3 // Linux 6.2
	versionScopes   = 6 // Linux 6.12
	versionSockets  = 9 // Linux 7.1
)

// Gaps lists what a run can do here, and could not on a newer kernel.
func Gaps() []string {
	version, _ := landlockVersion()
	return gapsOf(version)
}

func gapsOf(version int) (gaps []string) {
	if version < versionTruncate {
		gaps = append(gaps, "before Linux 6.2, a run can truncate any file of Atoll's user")
	}
	if version < versionScopes {
		gaps = append(gaps, "before Linux 6.12, a run can signal the server and other runs, and connect to their abstract sockets")
	}
	if version < versionSockets {
		gaps = append(gaps, "before Linux 7.1, a run can connect to every socket that Atoll's user can, and leave the sandbox through one that starts processes, such as Docker's or systemd's")
	}
	return gaps
}
