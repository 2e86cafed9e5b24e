package sandbox

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_X86_64

var moved = []operand{{none, 0, Whole}, {none, 1, Whole}}

// olderPathCalls are those that arm64 does not have.
var olderPathCalls = map[uint32][]operand{
	unix.SYS_OPEN: first, unix.SYS_CREAT: first, unix.SYS_STAT: first, unix.SYS_LSTAT: first, unix.SYS_ACCESS: first, unix.SYS_READLINK: first,
	unix.SYS_MKDIR: first, unix.SYS_MKNOD: first, unix.SYS_CHMOD: first, unix.SYS_CHOWN: first, unix.SYS_LCHOWN: first,
	unix.SYS_UTIME: first, unix.SYS_UTIMES: first, unix.SYS_UNLINK: first, unix.SYS_FUTIMESAT: firstAt, unix.SYS_GETDENTS: listing,
	unix.SYS_RENAME: moved, unix.SYS_LINK: moved, unix.SYS_RMDIR: moved[:1], unix.SYS_SYMLINK: {{none, 1, LookedUp}},
}

var olderSignalCalls = map[uint32]int{unix.SYS_ALARM: none}
