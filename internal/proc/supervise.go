package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/atoll/atoll/internal/disk"
)

var (
	// ErrStopped means that a program was interrupted and then exited, or was
	// not started because the run had been stopped.
	ErrStopped = errors.New("it was stopped")
	// ErrKilled means that a signal ended a program before it could clean up.
	ErrKilled = errors.New("it was killed")
)

const (
	// resultSize is reserved before the run, so that a full disk cannot lose its result.
	resultSize = 16 << 10
	// MaxLog is how many bytes of a log stay on disk. A longer log keeps its
	// start and its end, and the part between them reads as zeros.
	MaxLog = 64 << 20
	// niceness keeps busy runs from starving Raft's heartbeats.
	niceness = 10
)

// Session is the supervisor's side of a run.
type Session struct {
	dir     Dir
	inherit []*os.File
	stop    chan struct{}
	// shuttingDown is set when the system shuts down. The system signals every
	// process, so Terraform has already been interrupted, and the supervisor
	// must not interrupt it again.
	shuttingDown atomic.Bool
	groups       []int
	relay        *relay
}

// Supervise is the supervisor's main function. It calls work at most once for
// the directory, ends whatever work left running, and stores what it returned.
func (d Dir) Supervise(work func(*Session) []byte) error {
	LowerPriority()
	adoptOrphans()
	var passed []*os.File
	for i, name := range []string{"control", "alive", "lock"} { // in Spawn's order
		unix.CloseOnExec(3 + i)
		passed = append(passed, os.NewFile(uintptr(3+i), name))
	}
	s := &Session{dir: d, inherit: passed[1:], stop: make(chan struct{})}
	s.listen(passed[0])
	defer runtime.KeepAlive(passed) // a collected file is closed

	if d.Started() {
		return fmt.Errorf("the run in %s has been started before", d)
	}
	if err := os.WriteFile(d.file("result"), bytes.Repeat([]byte{' '}, resultSize), 0o600); err != nil {
		return err
	}
	if err := d.writeID("session", os.Getpid()); err != nil {
		return err
	}
	if err := writeSynced(d.file("started"), os.O_CREATE|os.O_EXCL, nil); err != nil {
		return err
	}
	if err := disk.SyncDir(string(d)); err != nil {
		return err
	}
	result := work(s)
	s.relay.endStandby()
	if !killLeftovers(s.groups) {
		_ = os.WriteFile(d.file("survivors"), nil, 0o600)
	}
	_ = os.Stdout.Sync() // the result points into the log
	return writeSynced(d.file("result"), 0, result)
}

// LowerPriority lowers the priority of the programs that the calling goroutine starts.
// Linux keeps the priority per thread, so the goroutine keeps its thread for good.
func LowerPriority() {
	runtime.LockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, 0, niceness)
}

// outside calls work on another thread. A session's caller may be on one that is in
// the run's sandbox, which hides the run's directory.
func outside[V any](work func() V) V {
	done := make(chan V)
	go func() { done <- work() }()
	return <-done
}

func writeSynced(path string, flags int, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|flags, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}

// listen watches for the server's request to stop, and for a system shutdown.
func (s *Session) listen(control *os.File) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	go func() {
		<-signals
		s.shuttingDown.Store(true)
	}()
	go func() {
		if n, _ := control.Read(make([]byte, 1)); n > 0 {
			close(s.stop)
		}
	}()
}

// trimLog frees the disk space of the middle of a long log. Offsets stay valid.
func (s *Session) trimLog() {
	if size := s.Offset(); size > MaxLog {
		punchHole(os.Stdout, MaxLog/2, size-MaxLog)
	}
}

// Offset is the present length of the log.
func (s *Session) Offset() int64 {
	info, err := os.Stdout.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

// Print adds a line to the log.
func (s *Session) Print(line string) { _, _ = fmt.Fprintln(os.Stdout, line) }

// OpenLog opens the log for reading.
func (s *Session) OpenLog() (*os.File, error) { return os.Open(s.dir.Log()) }

// LogPipe returns the pipe through which RunScript's programs print to the log. The caller must not close it.
func (s *Session) LogPipe() (*os.File, error) {
	if s.relay == nil {
		relay, err := startRelay()
		if err != nil {
			return nil, fmt.Errorf("make a pipe to the log: %w", err)
		}
		s.relay = relay
	}
	return s.relay.in, nil
}

// RunScript is Run for a program that may open /dev/stdout or /dev/stderr.
func (s *Session) RunScript(cmd *exec.Cmd, grace time.Duration) error {
	pipe, err := s.LogPipe()
	if err != nil {
		return err
	}
	defer s.relay.flush()
	cmd.Stdout, cmd.Stderr = pipe, pipe
	return s.Run(cmd, grace)
}

// Run runs a program, and waits also for any Terraform that outlives it. Output
// that cmd does not direct elsewhere goes to the log. If the run is stopped,
// the program gets one SIGINT, and grace to end before it is killed.
func (s *Session) Run(cmd *exec.Cmd, grace time.Duration) error {
	select {
	case <-s.stop:
		return ErrStopped
	default:
	}
	if s.shuttingDown.Load() {
		return ErrStopped
	}
	defer s.trimLog()
	if cmd.Stdout == nil {
		cmd.Stdout = os.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stdout
	}
	cmd.ExtraFiles, cmd.SysProcAttr = s.inherit, &syscall.SysProcAttr{Setpgid: true}
	if err := Start(cmd); err != nil {
		return err
	}
	s.groups = append(s.groups, cmd.Process.Pid)
	return outside(func() error {
		_ = s.dir.writeID("step", cmd.Process.Pid)
		return s.wait(cmd, grace)
	})
}

func (s *Session) wait(cmd *exec.Cmd, grace time.Duration) error {
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	var (
		pid, stop           = cmd.Process.Pid, s.stop
		kill                <-chan time.Time
		err                 error
		interrupted, killed bool
	)
	for done != nil || len(s.dir.terraformPIDs()) > 0 {
		if stop == nil && s.dir.interrupt(pid) {
			interrupted = true
		}
		select {
		case <-stop:
			stop, kill = nil, time.After(grace)
		case <-tick.C:
			s.trimLog()
		case <-kill:
			for _, target := range append(s.dir.terraformPIDs(), -pid) {
				killed = unix.Kill(target, unix.SIGKILL) == nil || killed
			}
		case err = <-done:
			done = nil
		}
	}
	// A shell may exit with another status than the Terraform that it started.
	switch {
	case killed:
		return fmt.Errorf("%w (SIGKILL)", ErrKilled)
	case interrupted && err == nil:
		return ErrStopped
	}
	return exitError(cmd.ProcessState, err, stop == nil || s.shuttingDown.Load())
}

// Stopping returns a channel that is closed once the run has been asked to
// stop.
func (s *Session) Stopping() <-chan struct{} { return s.stop }

// Stop stops the run as the server would.
func (s *Session) Stop() { outside(func() bool { return s.dir.pingSupervisor(true) }) }

func exitError(state *os.ProcessState, err error, stopped bool) error {
	if err == nil || state == nil {
		return err
	}
	status := state.Sys().(syscall.WaitStatus)
	switch {
	case stopped && (!status.Signaled() || status.Signal() == syscall.SIGINT):
		return ErrStopped
	case status.Signaled():
		return fmt.Errorf("%w (%s)", ErrKilled, unix.SignalName(status.Signal()))
	}
	return err
}
