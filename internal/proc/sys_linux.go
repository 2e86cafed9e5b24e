package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// executable returns a path to the running program that stays valid after an
// upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// GuardMemory prevents other processes of the same user, including runs, from
// reading this process's memory and environment.
func GuardMemory() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// HideArguments makes other processes see these arguments, which must have the lengths of
// the real ones. Go's os.Args point into the memory that the kernel shows, so they are replaced by copies.
func HideArguments(shown []string) {
	for i, arg := range os.Args {
		if shown[i] != arg {
			os.Args[i] = strings.Clone(arg)
			copy(unsafe.Slice(unsafe.StringData(arg), len(arg)), shown[i])
		}
	}
}

// Dependent returns the attributes for a child that has its own process group
// and is killed if this process dies.
func Dependent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func punchHole(f *os.File, offset, length int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}

// adoptOrphans makes this process the parent of any descendant whose own parent
// exits.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// killLeftovers kills every descendant, a generation at a time. It gives up on
// those that it may not signal, and reports whether none is left.
func killLeftovers([]int) bool {
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); {
		reaped, err := unix.Wait4(-1, nil, unix.WNOHANG, nil)
		if errors.Is(err, unix.ECHILD) {
			return true
		}
		if reaped > 0 {
			continue
		}
		for _, pid := range processes(isChild) {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		time.Sleep(5 * time.Millisecond)
	}
	return false
}

func isChild(dir string) bool {
	status, _ := os.ReadFile(filepath.Join(dir, "status"))
	return bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", os.Getpid()))
}

// sessionProcesses lists the living processes of a session.
func sessionProcesses(session int) (found []process) {
	if session <= 1 {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		if sid, _ := unix.Getsid(pid); sid != session {
			continue
		}
		// A zombie has no command line.
		line, _ := os.ReadFile("/proc/" + e.Name() + "/cmdline")
		status, _ := os.ReadFile("/proc/" + e.Name() + "/status")
		_, parent, _ := strings.Cut(string(status), "\nPPid:")
		p := process{pid: pid, args: strings.Split(string(line), "\x00")}
		if _, err := fmt.Sscan(parent, &p.parent); err == nil && len(line) > 0 {
			found = append(found, p)
		}
	}
	return found
}

// lockHolders lists the processes that hold the lock on a file. Having the file
// open is not enough: a server does, for a moment, when it tries the lock.
func lockHolders(path string, _ int) []int {
	file, err := os.Stat(path)
	if err != nil {
		return nil
	}
	return processes(func(dir string) bool {
		fds, _ := os.ReadDir(filepath.Join(dir, "fd"))
		for _, fd := range fds {
			link := filepath.Join(dir, "fd", fd.Name())
			// Reading the link touches no file system that might hang.
			if target, _ := os.Readlink(link); filepath.Base(target) != file.Name() {
				continue
			}
			opened, err := os.Stat(link)
			info, _ := os.ReadFile(filepath.Join(dir, "fdinfo", fd.Name()))
			if err == nil && os.SameFile(opened, file) && bytes.Contains(info, []byte("FLOCK")) {
				return true
			}
		}
		return false
	})
}

// processes lists the other processes whose directory in /proc passes a test.
func processes(test func(dir string) bool) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil && pid != os.Getpid() && test("/proc/"+e.Name()) {
			pids = append(pids, pid)
		}
	}
	return pids
}
