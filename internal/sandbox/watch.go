package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"
)

// maxReads bounds the paths that a Watch records.
const maxReads = 50_000

// Watch records what a thread and the processes that it starts use of one tree. It sees each path
// before the kernel does, so it is for code that does not try to deceive it. A nil Watch records nothing.
type Watch struct {
	root string

	mu    sync.Mutex
	reads Reads
	// missing are the paths that did not exist when they were first used.
	missing map[string]bool
	ignored string
	doubt   error
	// skipped is set once a call has been interrupted before it was seen.
	// signals is set once that may have been done by a handler which does not restart calls.
	skipped, signals atomic.Bool
	providerRan      atomic.Bool
}

// Disturbed reports whether a system call may have failed with EINTR only because it was watched. A signal can
// interrupt a call while that waits to be seen, and a shell would take a failed stat for a missing file.
func (w *Watch) Disturbed() bool { return w != nil && w.skipped.Load() && w.signals.Load() }

// Reads returns what has been used so far, or an error if that is not known in full.
func (w *Watch) Reads() (Reads, error) {
	if w == nil {
		return nil, errors.ErrUnsupported
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.reads), w.doubt
}

// ProviderRanProgram reports whether one of Terraform's providers has tried to execute a program.
func (w *Watch) ProviderRanProgram() bool { return w != nil && w.providerRan.Load() }

// Ignoring calls work, and meanwhile records nothing below a directory.
func (w *Watch) Ignoring(dir string, work func()) {
	set := func(prefix string) {
		if w != nil {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.ignored = prefix
		}
	}
	set(dir + "/")
	defer set("")
	work()
}

func (w *Watch) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.doubt = err
}

// follow resolves a name from a directory as the kernel would for a thread, and records each step.
func (w *Watch) follow(thread int, dir, name string, use Use) {
	const maxLinks = 40 // the kernel's limit
	rest := strings.Split(name, "/")
	for links := 0; len(rest) > 0 && links <= maxLinks; {
		at := path.Join(dir, rest[0])
		if rest = rest[1:]; at == dir {
			continue
		} else if strings.HasPrefix(w.root+"/", at+"/") { // the way to the root has no links
			w.record(at, LookedUp, false)
			dir = at
			continue
		} else if at == "/proc/self" || at == "/proc/thread-self" {
			at = fmt.Sprint("/proc/", thread)
		}
		target, err := os.Readlink(at)
		if w.record(at, LookedUp, errors.Is(err, fs.ErrNotExist)); err != nil {
			dir = at
			continue
		}
		if links, rest = links+1, append(strings.Split(target, "/"), rest...); path.IsAbs(target) {
			dir = "/"
		}
	}
	w.record(dir, use, false)
}

func (w *Watch) record(at string, use Use, isMissing bool) {
	name, inside := strings.CutPrefix(at, w.root+"/")
	if at == w.root || use == Whole && strings.HasPrefix(w.root, at+"/") {
		name = "."
	} else if !inside {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reads[name] >= use || w.ignored != "" && strings.HasPrefix(name, w.ignored) {
		return
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if w.missing[dir] {
			return
		}
	}
	switch {
	case len(w.reads) == maxReads:
		w.doubt = fmt.Errorf("it has used over %d paths", maxReads)
	case !utf8.ValidString(name):
		w.doubt = fmt.Errorf("the name %q is not UTF-8", name)
	default:
		w.missing[name] = w.missing[name] || isMissing && w.reads[name] == 0
		w.reads[name] = use
	}
}
