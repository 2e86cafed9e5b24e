package harness

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
)

const (
	sandboxVar = "HARNESS_SANDBOX"
	// imageDir holds the blocks of disks, in the sandbox's own memory.
	imageDir = "/run/netns/disks"
)

// RunSandboxed runs this program again, in network and mount namespaces of its
// own, and returns its exit code. There it can make hosts and disks that reach
// nothing else and vanish with it. The error says why that is not allowed.
func RunSandboxed(env ...string) (exitCode int, err error) { return runSandboxed(os.Args[1:], env) }

// RunTestSandboxed is RunSandboxed for one test of this program.
func RunTestSandboxed(name string) (exitCode int, err error) {
	return runSandboxed(slices.Concat(os.Args[1:], []string{"-test.run=^" + name + "$", "-test.count=1"}), nil)
}

func runSandboxed(args, env []string) (exitCode int, err error) {
	runtime.LockOSThread() // see Process.supervise
	defer runtime.UnlockOSThread()
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(append(os.Environ(), env...), sandboxVar+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if _, err := exec.LookPath("ip"); err != nil {
		return 0, err
	}
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return max(exit.ExitCode(), 1), nil
	}
	return 0, err
}

// EnterSandbox reports whether RunSandboxed started this program, and if so
// gets the sandbox ready.
func EnterSandbox(t T) bool {
	t.Helper()
	if os.Getenv(sandboxVar) == "" {
		return false
	}
	check(t, try("ip link set lo up"), "set up loopback")
	check(t, os.MkdirAll("/run/netns", 0o755), "make a place for namespaces")
	check(t, syscall.Mount("tmpfs", "/run/netns", "tmpfs", 0, ""), "make a place for namespaces")
	check(t, os.Mkdir(imageDir, 0o700), "make a place for disks")
	// So that the hosts follow when a disk is unmounted. These mounts are already cut off from the machine's.
	check(t, syscall.Mount("", "/", "", syscall.MS_SHARED|syscall.MS_REC, ""), "share the mounts")
	sandboxed = true
	return true
}
