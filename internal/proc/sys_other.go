//go:build !linux

package proc

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Without /proc and subreapers, processes can be found only through their
// process groups. A process that leaves its group is not found, and neither is
// a Terraform that a step has started.

func executable() (string, error) { return os.Executable() }

// GuardMemory does nothing on this system.
func GuardMemory() {}

// HideArguments does nothing on this system.
func HideArguments([]string) {}

func adoptOrphans() {}

func sessionProcesses(int) []process { return nil }

func punchHole(*os.File, int64, int64) {}

func killLeftovers(groups []int) bool {
	for _, group := range groups {
		_ = unix.Kill(-group, unix.SIGKILL)
	}
	return true
}

// lockHolders returns the step while it is alive, and afterwards its process
// group.
func lockHolders(_ string, step int) []int {
	switch {
	case step <= 1:
		return nil
	case unix.Kill(step, 0) == nil:
		return []int{step}
	}
	return []int{-step}
}

// Dependent returns the attributes for a child that has its own process group.
// On this system the child survives this process.
func Dependent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
