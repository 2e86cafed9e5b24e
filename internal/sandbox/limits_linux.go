package sandbox

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// prlimitCalls has the number of prlimit64 in each instruction set that amd64 and arm64 can execute.
var prlimitCalls = []struct{ arch, number uint32 }{
	{unix.AUDIT_ARCH_X86_64, 302},
	{unix.AUDIT_ARCH_X86_64, 302 | 1<<30}, // x32
	{unix.AUDIT_ARCH_I386, 340},
	{unix.AUDIT_ARCH_AARCH64, 261},
	{unix.AUDIT_ARCH_ARM, 369},
}

const (
	bpfLoad, bpfIfEqual, bpfAnswer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	// These are offsets in struct seccomp_data.
	offsetNumber, offsetArch, offsetFirstArg = 0, 4, 16
)

// keepLimitsOfOthers lets the calling thread and its children use prlimit only on themselves.
// Landlock does not govern that call, and a limit can kill the server or another run's
// apply, or cut its state file short.
func keepLimitsOfOthers() error {
	var filter []unix.SockFilter
	for _, call := range prlimitCalls {
		// Each Jf and Jt skips to the next call's instructions.
		filter = append(filter, []unix.SockFilter{
			{Code: bpfLoad, K: offsetArch},
			{Code: bpfIfEqual, K: call.arch, Jf: 5},
			{Code: bpfLoad, K: offsetNumber},
			{Code: bpfIfEqual, K: call.number, Jf: 3},
			{Code: bpfLoad, K: offsetFirstArg},
			{Code: bpfIfEqual, K: 0, Jt: 1},
			{Code: bpfAnswer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		}...)
	}
	filter = append(filter, unix.SockFilter{Code: bpfAnswer, K: unix.SECCOMP_RET_ALLOW})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}
