package proc

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// relay is a pipe whose content is copied to the log. Scripts need one, because
// `echo >/dev/stderr` reopens its target and would truncate a regular file.
type relay struct {
	in *os.File
	// keepalive is a pipe that closes only when the supervisor dies. That tells
	// the standby process to take over.
	keepalive *os.File
	standby   *exec.Cmd

	mu     sync.Mutex
	out    *os.File
	buffer []byte
}

// standby is a script that takes over the copying if the supervisor is killed,
// so that the step never writes to a broken pipe.
const standby = `trap '' INT TERM HUP; read -r _ <&3; cat; exec cat >/dev/null`

// startRelay returns a relay that lasts as long as this process.
func startRelay() (*relay, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	watch, keepalive, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, out.Close(), in.Close())
	}
	defer func() { _ = watch.Close() }()
	cmd := exec.Command("/bin/sh", "-c", standby)
	cmd.Stdin, cmd.Stdout, cmd.ExtraFiles = out, os.Stdout, []*os.File{watch}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := Start(cmd); err != nil {
		return nil, errors.Join(err, out.Close(), in.Close(), keepalive.Close())
	}
	// The buffer is large enough to empty the pipe in one read.
	r := &relay{in: in, keepalive: keepalive, standby: cmd, out: out, buffer: make([]byte, 1<<20)}
	go func() {
		for {
			r.readable(-1)
			r.flush()
		}
	}()
	return r, nil
}

// endStandby spares killLeftovers a search through all the machine's processes.
func (r *relay) endStandby() {
	if r != nil && r.standby.Process.Kill() == nil {
		_ = r.standby.Wait()
	}
}

func (r *relay) readable(timeoutMillis int) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(r.out.Fd()), Events: unix.POLLIN}}, timeoutMillis)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// flush returns when all that was written before the call is in the log.
func (r *relay) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.readable(0) {
		n, _ := r.out.Read(r.buffer)
		_, _ = os.Stdout.Write(r.buffer[:n]) // a full disk must not block the step
	}
}
