//go:build amd64 || arm64

package sandbox

import (
	"maps"

	"golang.org/x/sys/unix"
)

// operand says which arguments of a system call are a directory's descriptor and a name in that.
type operand struct {
	dir, name int
	use       Use
}

const none = -1

// lastKnownCall is the newest system call that pathCalls has considered.
const lastKnownCall = unix.SYS_MSEAL

var (
	first   = []operand{{none, 0, LookedUp}}
	firstAt = []operand{{0, 1, LookedUp}}
	listing = []operand{{0, none, Listed}}
	movedAt = []operand{{0, 1, Whole}, {2, 3, Whole}}
)

// pathCalls has the system calls that take a path or list a directory. Those with no operands reach files in a way that cannot be followed.
var pathCalls = func() map[uint32][]operand {
	calls := map[uint32][]operand{
		unix.SYS_CHDIR: first, unix.SYS_EXECVE: first, unix.SYS_STATFS: first, unix.SYS_TRUNCATE: first,
		unix.SYS_GETXATTR: first, unix.SYS_LGETXATTR: first, unix.SYS_LISTXATTR: first, unix.SYS_LLISTXATTR: first,
		unix.SYS_SETXATTR: first, unix.SYS_LSETXATTR: first, unix.SYS_REMOVEXATTR: first, unix.SYS_LREMOVEXATTR: first,

		unix.SYS_OPENAT: firstAt, unix.SYS_NEWFSTATAT: firstAt, unix.SYS_STATX: firstAt, unix.SYS_READLINKAT: firstAt,
		unix.SYS_FACCESSAT: firstAt, unix.SYS_FACCESSAT2: firstAt, unix.SYS_EXECVEAT: firstAt, unix.SYS_NAME_TO_HANDLE_AT: firstAt,
		unix.SYS_MKDIRAT: firstAt, unix.SYS_MKNODAT: firstAt, unix.SYS_UTIMENSAT: firstAt,
		unix.SYS_FCHMODAT: firstAt, unix.SYS_FCHMODAT2: firstAt, unix.SYS_FCHOWNAT: firstAt,

		unix.SYS_GETDENTS64: listing, unix.SYS_INOTIFY_ADD_WATCH: {{none, 1, LookedUp}}, unix.SYS_SYMLINKAT: {{1, 2, LookedUp}},
		unix.SYS_RENAMEAT: movedAt, unix.SYS_RENAMEAT2: movedAt, unix.SYS_LINKAT: movedAt, unix.SYS_UNLINKAT: {{0, 1, Whole}},

		unix.SYS_OPENAT2: nil, unix.SYS_OPEN_BY_HANDLE_AT: nil, unix.SYS_IO_URING_SETUP: nil, unix.SYS_FANOTIFY_MARK: nil,
		unix.SYS_CHROOT: nil, unix.SYS_PIVOT_ROOT: nil, unix.SYS_MOUNT: nil, unix.SYS_OPEN_TREE: nil, unix.SYS_SETNS: nil,
	}
	maps.Copy(calls, olderPathCalls)
	return calls
}()

// signalCalls has the system calls that signal another process or set a timer, and the argument that is the signal.
var signalCalls = func() map[uint32]int {
	calls := map[uint32]int{unix.SYS_KILL: 1, unix.SYS_PIDFD_SEND_SIGNAL: 1, unix.SYS_RT_SIGQUEUEINFO: 1, unix.SYS_SETITIMER: none, unix.SYS_TIMER_CREATE: none}
	maps.Copy(calls, olderSignalCalls)
	return calls
}()
