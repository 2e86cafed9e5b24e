package sandbox

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_AARCH64

var olderPathCalls map[uint32][]operand

var olderSignalCalls map[uint32]int
