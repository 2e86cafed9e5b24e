// Package proc runs work in a supervisor process that outlives the server.
//
// The server and the supervisor share only a directory, so a restarted server
// can follow a run just as the server that spawned it could. The files are:
//
//	control    a FIFO that only the supervisor reads; a byte asks it to stop
//	alive      locked by the supervisor and everything that it starts
//	started    synced before anything is executed; forbids a second supervisor
//	session    the id of the session in which all of the run executes
//	step       the process id of the program that is running
//	signalled  records that SIGINT was sent, since a second one loses Terraform's state; also signalled.PID
//	log        everything that was printed; a file, as a broken pipe would kill the writer
//	survivors  present if the supervisor could not end every process
//	result     what the supervisor stored before it exited
package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/atoll/atoll/internal/disk"
)

// Dir is the directory of one supervised run.
type Dir string

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }

// Log is the path of the run's output.
func (d Dir) Log() string { return d.file("log") }

// Spawn starts this program, with args, as the run's supervisor, in a session
// of its own. The program must call Supervise. Everything that it starts
// inherits lock. The channel is closed when the supervisor has exited.
func (d Dir) Spawn(args, env []string, lock *os.File) (exited <-chan struct{}, err error) {
	if err := unix.Mkfifo(d.file("control"), 0o600); err != nil {
		return nil, fmt.Errorf("make %s: %w", d.file("control"), err)
	}
	// The FIFO is opened and the lock is taken before the supervisor starts, so
	// that it can be detected from its first moment.
	control, err := os.OpenFile(d.file("control"), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = control.Close() }()
	alive, err := disk.TryLock(d.file("alive"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = alive.Close() }()
	log, err := os.OpenFile(d.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	self, err := executable()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path: self, Args: append([]string{os.Args[0]}, args...), Env: env, Dir: "/",
		Stdout: log, Stderr: log, ExtraFiles: []*os.File{control, alive, lock},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(done)
	}()
	return done, nil
}

// Await returns when no process of the run is left, or with ctx's error.
// Closing stop interrupts the run. A step that has lost its supervisor is then
// killed if it has not ended within grace. exited is Spawn's channel. Without
// it, Await polls.
func (d Dir) Await(ctx context.Context, stop, exited <-chan struct{}, grace time.Duration) error {
	stopping, overdue := false, false
	var graceOver <-chan time.Time
	for {
		alive, err := disk.TryLock(d.file("alive"))
		if err == nil {
			return alive.Close()
		} else if !errors.Is(err, disk.ErrLocked) {
			return err
		}
		if !d.pingSupervisor(stopping) {
			d.superviseOrphans(stopping, overdue)
		}
		var poll <-chan time.Time
		if exited == nil || stopping {
			poll = time.After(200 * time.Millisecond)
		}
		select {
		case <-stop:
			stop, stopping, graceOver = nil, true, time.After(grace)
		case <-graceOver:
			overdue = true
		case <-exited:
			exited = nil
		case <-poll:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// pingSupervisor reports whether the supervisor is alive. If stop is set, it
// also asks the supervisor to stop.
func (d Dir) pingSupervisor(stop bool) bool {
	fd, err := unix.Open(d.file("control"), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return !errors.Is(err, unix.ENXIO) // the FIFO has no reader
	}
	if stop {
		_, _ = unix.Write(fd, []byte{0})
	}
	_ = unix.Close(fd)
	return true
}

// superviseOrphans does the work of a supervisor that was killed. It lets the
// running step and any Terraform finish, and then kills whatever still holds
// the lock.
func (d Dir) superviseOrphans(stop, overdue bool) {
	step, terraformPIDs := d.readID("step"), d.terraformPIDs()
	orphans := lockHolders(d.file("alive"), step)
	if (slices.Contains(orphans, step) || len(terraformPIDs) > 0) && !overdue {
		if stop && step > 1 {
			d.interrupt(step)
		}
		return
	}
	for _, pid := range append(orphans, terraformPIDs...) {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}

// Started reports whether anything may have been executed.
func (d Dir) Started() bool {
	_, err := os.Stat(d.file("started"))
	return !errors.Is(err, fs.ErrNotExist)
}

// Result returns the result that the supervisor stored. It is empty if there is
// none.
func (d Dir) Result() []byte {
	data, _ := os.ReadFile(d.file("result"))
	return bytes.TrimSpace(data)
}

// MayHaveSurvivors reports whether a process of the run may be alive after Await, because it
// has let go of the lock and the supervisor did not get to kill it.
func (d Dir) MayHaveSurvivors() bool {
	return d.Started() && (len(d.Result()) == 0 || d.marked("survivors"))
}
