package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/tests/harness"
)

// TestMain makes this binary a supervisor of shell scripts, when it is called
// with: supervise DIR GRACE SCRIPT... The result has a line for each.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "supervise" {
		m.Run()
		return
	}
	d := Dir(os.Args[2])
	grace, _ := time.ParseDuration(os.Args[3])
	err := d.Supervise(func(s *Session) (result []byte) {
		for _, script := range os.Args[4:] {
			cmd := exec.Command("sh", "-c", script)
			cmd.Dir = string(d)
			result = fmt.Appendln(result, s.Run(cmd, grace))
		}
		return result
	})
	if err != nil {
		fmt.Println(err)
	}
}

const (
	// begin records the process ids of the step and its supervisor.
	begin = "echo $$ > self.pid; echo $PPID > supervisor.pid; echo ready; "
	// waitForRelease waits until the test releases it. Its loop survives an
	// interrupted sleep.
	waitForRelease = "while [ ! -e go ]; do sleep 0.02; done; "
	// startLeftovers starts three processes that would outlive the step.
	startLeftovers = `sleep 300 & echo $! > background.pid
		setsid sh -c 'echo $$ > setsid.pid; exec sleep 300' &
		setsid sh -c 'echo $$ > closed.pid; exec sleep 300' 3>&- 4>&- <&- >&- 2>&- &
		while [ ! -s setsid.pid ] || [ ! -s closed.pid ]; do sleep 0.02; done; `
)

type run struct {
	*testing.T
	Dir
	exited      <-chan struct{}
	orphanGrace time.Duration
}

func start(t *testing.T, grace string, scripts ...string) *run {
	t.Parallel()
	r := &run{T: t, Dir: Dir(t.TempDir()), orphanGrace: time.Hour}
	if err := r.spawn(grace, scripts...); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, name := range []string{"self", "background", "setsid", "closed"} {
			if r.isAlive(name) {
				r.kill(name)
			}
		}
		<-r.exited
	})
	return r
}

func (r *run) spawn(grace string, scripts ...string) error {
	lock, err := disk.TryLock(r.file("checkout"))
	if err != nil {
		return err
	}
	defer lock.Close()
	env := append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	exited, err := r.Spawn(append([]string{"supervise", string(r.Dir), grace}, scripts...), env, lock)
	if err == nil {
		r.exited = exited
	}
	return err
}

func (r *run) read(name string) string {
	data, _ := os.ReadFile(r.file(name))
	return strings.TrimSpace(string(data))
}

func (r *run) isAlive(name string) bool {
	stat, err := os.ReadFile("/proc/" + r.read(name+".pid") + "/stat")
	return r.read(name+".pid") != "" && err == nil && !strings.Contains(string(stat), ") Z ")
}

func (r *run) kill(name string) {
	if pid, _ := strconv.Atoi(r.read(name + ".pid")); pid > 1 {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

func (r *run) awaitLog(text string) {
	r.Helper()
	harness.Eventually(r, "the log to say "+text, func() bool { return strings.Contains(r.read("log"), text) && r.read("step") != "" })
}

func (r *run) release() {
	if err := os.WriteFile(r.file("go"), nil, 0o600); err != nil {
		r.Fatal(err)
	}
}

// await waits as a restarted server does, which knows only the directory.
func (r *run) await(stop bool, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	stopped := make(chan struct{})
	if stop {
		close(stopped)
	}
	return r.Await(ctx, stopped, nil, r.orphanGrace)
}

func (r *run) expectAlive(stop bool) {
	r.Helper()
	if err := r.await(stop, 250*time.Millisecond); !errors.Is(err, context.DeadlineExceeded) || !r.isAlive("self") {
		r.Fatalf("Await gave %v while the step should be running", err)
	}
}

func (r *run) expectEnd(stop bool, log, result string) {
	r.Helper()
	if err := r.await(stop, harness.Patience); err != nil {
		r.Fatal(err)
	}
	if r.read("log") != log || string(r.Result()) != result || !r.Started() {
		r.Errorf("got log %q and result %q, want %q and %q", r.read("log"), r.Result(), log, result)
	}
}

func TestRunOutlivesItsWatcher(t *testing.T) {
	r := start(t, "1m", begin+waitForRelease+"echo done >&2", "exit 3", "kill -KILL $$")
	r.awaitLog("ready")
	r.expectAlive(false)
	if _, err := disk.TryLock(r.file("checkout")); !errors.Is(err, disk.ErrLocked) || len(r.Result()) > 0 {
		t.Errorf("while it runs, the checkout's lock gives %v and the result is %q", err, r.Result())
	}
	r.release()
	r.expectEnd(false, "ready\ndone", "<nil>\nexit status 3\nit was killed (SIGKILL)")
}

func TestApplyAtMostOnceInADirectory(t *testing.T) {
	r := start(t, "1m", "echo first")
	<-r.exited
	if err := r.spawn("1m", "echo second"); err == nil {
		t.Fatal("a second supervisor was spawned")
	}
	// After a power cut only what was synced is sure to be there.
	harness.Eventually(t, "a second supervisor", func() bool {
		_ = os.Remove(r.file("control"))
		return r.spawn("1m", "echo second; exit 1") == nil
	})
	r.expectEnd(false, "first\nthe run in "+string(r.Dir)+" has been started before", "<nil>")
}

func TestStopInterruptsOnce(t *testing.T) {
	r := start(t, "1m", "trap 'echo interrupted' INT; "+begin+waitForRelease+"exit 1", "echo next")
	r.awaitLog("ready")
	r.expectAlive(true)
	r.awaitLog("interrupted")
	r.expectAlive(true)
	supervisor, _ := strconv.Atoi(r.read("supervisor.pid"))
	if err := syscall.Kill(supervisor, syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	r.expectAlive(true)
	r.release()
	r.expectEnd(true, "ready\ninterrupted", "it was stopped\nit was stopped")
}

func TestStopKillsAfterTheGrace(t *testing.T) {
	r := start(t, "100ms", "trap '' INT; "+begin+waitForRelease)
	r.awaitLog("ready")
	r.expectEnd(true, "ready", "it was killed (SIGKILL)")
}

func TestLeftoversAreKilled(t *testing.T) {
	r := start(t, "1m", startLeftovers)
	r.expectEnd(false, "", "<nil>")
	for _, name := range []string{"background", "setsid", "closed"} {
		if r.read(name+".pid") == "" || r.isAlive(name) {
			t.Errorf("the %s process never ran, or still does", name)
		}
	}
}

func TestStepOutlivesItsSupervisor(t *testing.T) {
	r := start(t, "1m", "trap 'echo interrupted' INT; "+startLeftovers+begin+waitForRelease+"echo done")
	r.awaitLog("ready")
	r.kill("supervisor")
	<-r.exited
	r.expectAlive(false)
	if !r.isAlive("background") || !r.isAlive("setsid") {
		t.Error("a helper of the running step was ended")
	}
	r.expectAlive(true)
	r.awaitLog("interrupted")
	r.expectAlive(true)
	r.release()
	r.expectEnd(true, "ready\ninterrupted\ndone", "")
	harness.Eventually(t, "the orphans to end", func() bool { return !r.isAlive("background") && !r.isAlive("setsid") })
}

func TestOrphanIsKilledAfterTheGrace(t *testing.T) {
	r := start(t, "1m", "trap '' INT; "+begin+waitForRelease)
	r.awaitLog("ready")
	r.kill("supervisor")
	r.orphanGrace = 100 * time.Millisecond
	r.expectEnd(true, "ready", "")
}

// A shutdown signals every process, the step included.
func TestShutdownAddsNoInterruptOfItsOwn(t *testing.T) {
	r := start(t, "1m", "trap 'echo interrupted' INT; "+begin+waitForRelease+"kill -TERM $PPID; sleep 0.3; exit 1", "echo next")
	r.awaitLog("ready")
	r.release()
	r.expectEnd(false, "ready", "it was stopped\nit was stopped")
}

func TestLongLogKeepsItsEndsOnDisk(t *testing.T) {
	r := start(t, "1m", fmt.Sprintf("echo first; yes | head -c %d; echo last", 2*MaxLog))
	if err := r.await(false, harness.Patience); err != nil {
		t.Fatal(err)
	}
	var stat syscall.Stat_t
	if err := syscall.Stat(r.Log(), &stat); err != nil || stat.Blocks*512 > MaxLog+1<<20 {
		t.Errorf("the log takes %d bytes: %v", stat.Blocks*512, err)
	}
	if log := r.read("log"); !strings.HasPrefix(log, "first\ny\n") || !strings.HasSuffix(log, "y\nlast") {
		t.Error("the log has lost an end")
	}
}
