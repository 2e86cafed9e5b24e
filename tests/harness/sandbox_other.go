//go:build !linux

package harness

import "time"

// RunSandboxed needs Linux.
func RunSandboxed(...string) (int, error) { return 0, errNoSandbox }

// EnterSandbox needs Linux.
func EnterSandbox(T) bool { return false }

// Disk needs Linux.
type Disk struct{}

// MountDisk needs Linux.
func MountDisk(T, string, int) (*Disk, error) { return nil, errNoSandbox }

// Freeze needs Linux.
func (*Disk) Freeze(T) {}

// Thaw needs Linux.
func (*Disk) Thaw() {}

// Slow needs Linux.
func (*Disk) Slow(T, time.Duration) (mend func()) { return nil }

// CutPower needs Linux.
func (*Disk) CutPower(T) {}

// LimitMemory needs Linux.
func LimitMemory(T, *Node, int) error { return errNoSandbox }
