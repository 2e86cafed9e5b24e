package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// DrainVariable is set for a server that takes over from one that crashed while it was stopping.
	DrainVariable = "ATOLL_RESUME_DRAIN"
	// A server that exits within startupPeriod is taken to have failed to
	// start. One that exits later has crashed.
	startupPeriod = 10 * time.Second
	restartPause  = time.Second
)

// Init is the main function of a container's first process, whose exit would
// kill every other process. It starts the server by running this program again
// with the same arguments, reaps orphans, and restarts the server when it
// crashes, so that the server's runs survive. It returns the exit code of a
// server that was stopped or that cannot start.
func Init(log io.Writer) (int, error) {
	self, err := executable()
	if err != nil {
		return 0, err
	}
	stops, childExits := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(childExits, syscall.SIGCHLD)
	for stopRequests := 0; ; time.Sleep(restartPause) {
		env := os.Environ()
		if stopRequests > 0 {
			env = append(slices.Clip(env), DrainVariable+"=1")
		}
		// The server gets its own session, so that a terminal's Ctrl-C does not
		// reach it twice.
		server, err := syscall.ForkExec(self, os.Args, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true}})
		if err != nil {
			return 0, fmt.Errorf("start the server: %w", err)
		}
		began := time.Now()
		var status *unix.WaitStatus
		var runsLeft bool
		for status == nil {
			select {
			case <-stops:
				stopRequests++
				_ = unix.Kill(server, unix.SIGTERM)
			case <-childExits:
				status, runsLeft = reap(server)
			}
		}
		code := status.ExitStatus()
		if status.Signaled() {
			code = 128 + int(status.Signal())
		}
		if stopRequests == 1 && !runsLeft && status.Signal() == unix.SIGTERM {
			return 0, nil // it had no signal handler yet, and there is nothing to drain
		}
		crashed := status.Signaled() || time.Since(began) > startupPeriod
		if code == 0 || stopRequests > 1 || !runsLeft && (stopRequests > 0 || !crashed) {
			return code, nil
		}
		_, _ = fmt.Fprintf(log, "atoll: the server ended with code %d; starting it again\n", code)
	}
}

// reap collects every child that has ended. It returns the server's status if
// that is one of them, and whether any child is left.
func reap(server int) (ended *unix.WaitStatus, others bool) {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil); {
		case errors.Is(err, unix.EINTR):
		case pid <= 0:
			return ended, err == nil
		case pid == server:
			ended = &status
		}
	}
}
