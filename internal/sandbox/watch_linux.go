//go:build amd64 || arm64

package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// StartWatch watches the calling thread, which must be a Box's, for good. It needs Linux 5.19.
// The thread must then start programs only with proc.Start.
//
// A seccomp filter holds each system call that names a path until another thread has recorded it.
func StartWatch(root string) (*Watch, error) {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return nil, err
	}
	// The calling thread keeps one processor while it starts a program.
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	filter := watchFilter()
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return nil, os.NewSyscallError("seccomp", errno)
	}
	// From Linux 6.6 on, this hands the CPU straight from one side to the other.
	_ = unix.IoctlSetInt(int(listener), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	w := &Watch{root: root, reads: Reads{}, missing: map[string]bool{}}
	go w.serve(listener)
	return w, nil
}

// watchFilter holds the calls of pathCalls and signalCalls, those that are newer than these tables, and those of another instruction set.
func watchFilter() []unix.SockFilter {
	hold := unix.SockFilter{Code: bpfAnswer, K: unix.SECCOMP_RET_USER_NOTIF}
	filter := []unix.SockFilter{
		{Code: bpfLoad, K: offsetArch},
		{Code: bpfIfEqual, K: nativeArch, Jt: 1},
		hold,
		{Code: bpfLoad, K: offsetNumber},
		{Code: unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K, K: lastKnownCall, Jf: 1},
		hold,
	}
	for _, number := range slices.Concat(slices.Sorted(maps.Keys(pathCalls)), slices.Sorted(maps.Keys(signalCalls))) {
		filter = append(filter, unix.SockFilter{Code: bpfIfEqual, K: number, Jf: 1}, hold)
	}
	return append(filter,
		unix.SockFilter{Code: bpfIfEqual, K: unix.SYS_RT_SIGACTION, Jf: 3},
		unix.SockFilter{Code: bpfLoad, K: offsetFirstArg},
		unix.SockFilter{Code: bpfIfEqual, K: uint32(unix.SIGCHLD), Jf: 1},
		hold,
		unix.SockFilter{Code: bpfAnswer, K: unix.SECCOMP_RET_ALLOW})
}

// heldCall is struct seccomp_notif, and verdict is struct seccomp_notif_resp.
type (
	heldCall struct {
		id           uint64
		thread, _    uint32
		number, arch uint32
		_            uint64
		args         [6]uint64
	}
	verdict struct {
		id       uint64
		_        int64
		_, flags uint32
	}
)

// serve returns once nothing is left to watch.
func (w *Watch) serve(listener uintptr) {
	defer func() { _ = unix.Close(int(listener)) }()
	ioctl := func(request uintptr, arg unsafe.Pointer) unix.Errno {
		for {
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, request, uintptr(arg)); errno != unix.EINTR {
				return errno
			}
		}
	}
	buffer := make([]byte, unix.PathMax)
	for last := uint64(0); ; {
		var call heldCall
		switch errno := ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call)); errno {
		case 0:
		case unix.ENOENT: // the caller was interrupted, or none is left
			fds := []unix.PollFd{{Fd: int32(listener)}}
			if _, _ = unix.Poll(fds, 0); fds[0].Revents&unix.POLLHUP != 0 {
				return
			}
			continue
		default:
			w.fail(errno)
			return
		}
		if last != 0 && call.id != last+1 { // the kernel numbers them in order
			w.skipped.Store(true)
		}
		last = call.id
		// If a call cannot go on, its process has died.
		if err := w.examine(call, buffer); err != nil && ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&call.id)) == 0 {
			w.fail(err)
		}
		ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&verdict{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}))
	}
}

func (w *Watch) examine(call heldCall, buffer []byte) (err error) {
	thread, operands := int(call.thread), pathCalls[call.number]
	if _, ok := signalCalls[call.number]; call.arch == nativeArch && (ok || call.number == unix.SYS_RT_SIGACTION) {
		if mayInterrupt(call) {
			w.signals.Store(true)
		}
		return nil
	} else if call.arch != nativeArch || len(operands) == 0 {
		w.signals.Store(true)
		return fmt.Errorf("it has made the system call %d, which cannot be followed", call.number)
	}
	if (call.number == unix.SYS_EXECVE || call.number == unix.SYS_EXECVEAT) && isProvider(thread) {
		w.providerRan.Store(true)
	}
	for _, o := range operands {
		dir, name := "/", "."
		if o.name != none {
			if name, err = readString(thread, call.args[o.name], buffer); err != nil {
				return err
			}
		}
		if name == "" { // it means a file that is open already
			continue
		}
		if !path.IsAbs(name) {
			link := fmt.Sprintf("/proc/%d/cwd", thread)
			if o.dir != none && int32(call.args[o.dir]) != unix.AT_FDCWD {
				link = fmt.Sprintf("/proc/%d/fd/%d", thread, int32(call.args[o.dir]))
			}
			if dir, err = os.Readlink(link); err != nil {
				return err
			}
		}
		w.follow(thread, dir, name, o.use)
	}
	return nil
}

// isProvider looks for the variable that Terraform gives each provider, since a provider's file can be a link or a script.
// Only root can read this program's own environment. Any other process that is so closed fails readString too.
func isProvider(thread int) bool {
	env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", thread))
	return bytes.Contains(env, []byte("TF_PLUGIN_MAGIC_COOKIE="))
}

// mayInterrupt reports whether a call sends a signal that can be caught, sets a timer, or
// gives SIGCHLD a handler without SA_RESTART. The handlers of Go, and so of Terraform, all have that.
func mayInterrupt(call heldCall) bool {
	if at, sends := signalCalls[call.number]; sends {
		return at == none || call.args[at] != 0 && unix.Signal(call.args[at]) != unix.SIGKILL
	} else if call.args[1] == 0 {
		return false
	}
	const ignore, restart = 1, 0x10000000 // SIG_IGN and SA_RESTART
	var action [16]byte
	n, _ := readMemory(int(call.thread), call.args[1], action[:])
	handler, flags := binary.NativeEndian.Uint64(action[:]), binary.NativeEndian.Uint64(action[8:])
	return n < len(action) || handler > ignore && flags&restart == 0
}

// readMemory reads another thread's memory, up to the first page that is not mapped.
func readMemory(thread int, address uint64, buffer []byte) (int, error) {
	return unix.ProcessVMReadv(thread, []unix.Iovec{{Base: &buffer[0], Len: uint64(len(buffer))}}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
}

// readString reads a path.
func readString(thread int, address uint64, buffer []byte) (string, error) {
	if address == 0 {
		return "", nil
	}
	n, err := readMemory(thread, address, buffer)
	if err != nil {
		return "", os.NewSyscallError("process_vm_readv", err)
	}
	name, _, ended := bytes.Cut(buffer[:n], []byte{0})
	if !ended {
		return "", errors.New("it has used a path that is too long")
	}
	return string(name), nil
}
