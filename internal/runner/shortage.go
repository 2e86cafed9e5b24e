package runner

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/workqueue"
)

// A node keeps some disk and memory free for its server. With less than that it starts no
// run, and with less than half it kills the plan that has taken the most. A plan that ends
// badly meanwhile fails for good, since it might do the same to the next node.

const (
	// A run's watch looks again before a run that takes fastestUse bytes a second could cause a shortage, within these bounds.
	minShortagePoll, maxShortagePoll = 50 * time.Millisecond, time.Second
	fastestUse                       = 8 << 30
	// shortageFile is in a run's directory while the node is short. It is for the next
	// server, in case the kernel kills this one together with its runs.
	shortageFile = "shortage"
	shortOf      = "it is short of "
	// modest is how many bytes a run can take without being a suspect.
	modest = 16 << 20
)

// shortage is a lack of disk or memory.
type shortage struct {
	// what names the resource and the limit. It is empty if there is no shortage.
	what           string
	memory, severe bool
	// spare is how many bytes can be taken before there is one.
	spare uint64
}

func (s shortage) nextPoll() time.Duration {
	return max(minShortagePoll, time.Duration(min(float64(s.spare)/fastestUse*float64(time.Second), float64(maxShortagePoll))))
}

func (s shortage) ofDisk() bool { return s.what != "" && !s.memory }

// IsShortage reports whether a node's reason for taking no runs is a lack of disk or memory.
func IsShortage(unschedulable string) bool { return strings.HasPrefix(unschedulable, shortOf) }

// RanOut explains a run that ended on a node that was unschedulable for a shortage.
func RanOut(node, unschedulable string) string {
	return fmt.Sprintf("node %s was running out of %s. The run is not repeated on another node, since it may be the cause", node, strings.TrimPrefix(unschedulable, shortOf))
}

func readMemory() proc.Memory { return proc.ReadMemory(os.DirFS("/")) }

// shortage returns the node's worst shortage.
func (r *Runner) shortage() (worst shortage) {
	m := readMemory()
	keep := min(m.Limit/3, 512<<20)
	if worst.spare = m.Available - min(m.Available, keep); m.Available < keep {
		worst = shortage{what: fmt.Sprintf("memory: less than %d of its %d MiB are free", keep>>20, m.Limit>>20), memory: true, severe: m.Available < keep/2}
	}
	for _, dir := range []string{r.cfg.DataDir, r.cfg.Node.Site.WorkDir} {
		switch free, err := disk.Free(dir); {
		case err != nil || worst.severe:
		case free < r.cfg.MinFreeDisk:
			worst = shortage{what: fmt.Sprintf("disk: %s has less than %d MiB free (--min-free-disk)", dir, r.cfg.MinFreeDisk>>20), severe: free < r.cfg.MinFreeDisk/2}
		default:
			worst.spare = min(worst.spare, free-r.cfg.MinFreeDisk)
		}
	}
	return worst
}

// watchShortage goes on beside the processes of a repeatable run.
func (a *attempt) watchShortage(ctx context.Context) {
	file, noted := filepath.Join(string(a.dir), shortageFile), ""
	for s := a.runner.shortage(); workqueue.Sleep(ctx, s.nextPoll()); {
		s = a.runner.shortage()
		switch {
		case s.what == noted:
		case s.what != "":
			noted = s.what
			_ = os.WriteFile(file, []byte(noted), 0o600)
			a.runner.registerSoon()
		case a.ranOutOf.Load() == nil: // a run that was killed for it keeps the file
			noted = ""
			_ = os.Remove(file)
		}
		if s.severe {
			a.runner.killGreediest(s)
		}
	}
}

// killGreediest kills one repeatable run. It kills no other until that one's files are gone.
func (r *Runner) killGreediest(s shortage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var greediest *attempt
	most := uint64(modest)
	for _, a := range r.attempts {
		switch {
		case a.ranOutOf.Load() != nil && !a.finished.Load() && !a.released.Load():
			if a.executing.Load() {
				a.dir.Kill() // it may have been starting processes
			}
			return
		case !a.executing.Load() || !a.repeatable():
			continue
		}
		usage := a.dir.Usage()
		taken := usage.Written
		if s.memory {
			taken = usage.Memory
		}
		if taken > most {
			greediest, most = a, taken
		}
	}
	if greediest != nil {
		greediest.ranOutOf.Store(&s.what)
		greediest.dir.Kill()
		greediest.log.Warn("killing a run, since the node is running out of " + s.what)
	}
}

// ranOut is for a repeatable run that has ended badly. If the node was running out of
// something under it, ranOut says so. It must first be called before the checkout is removed.
func (a *attempt) ranOut() string {
	if !a.repeatable() || !a.dir.Started() || a.assigned.Err() != nil {
		return ""
	}
	if a.ranOutOf.Load() == nil {
		what := a.runner.shortage().what
		if noted, _ := os.ReadFile(filepath.Join(string(a.dir), shortageFile)); what == "" {
			what = string(noted)
		}
		if m := readMemory(); what == "" && m.Kills > a.killsBefore {
			what = fmt.Sprintf("memory: the kernel killed a process to stay within %d MiB", m.Limit>>20)
		}
		if what == "" {
			return ""
		}
		a.ranOutOf.Store(&what)
	}
	return RanOut(a.runner.cfg.Node.Name, *a.ranOutOf.Load())
}

// removeLargeTempFiles frees what a run has left in its job's home, which outlasts it.
// Small files stay, since the job's other runs may need them.
func (a *attempt) removeLargeTempFiles() {
	if a.Stage.Sandbox == nil {
		return
	}
	for _, entry := range a.Stage.Sandbox.Env {
		name, dir, _ := strings.Cut(entry, "=")
		if name != "HOME" && name != "TMPDIR" {
			continue
		}
		root, err := os.OpenRoot(dir)
		if err != nil {
			continue
		}
		_ = fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, _ error) error {
			if info, err := root.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() >= 1<<20 && info.ModTime().After(a.Began) {
				_ = root.Remove(path)
			}
			return nil
		})
		_ = root.Close()
	}
}
