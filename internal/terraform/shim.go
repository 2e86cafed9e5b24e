package terraform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/atoll/atoll/internal/providers"
)

// ShimCommand is the first argument with which shims call this program. It
// must pass the others to Shim. The name and the arguments must stay as they
// are, because the program may be upgraded or rolled back while a run goes on.
const ShimCommand = "cached-init"

var programName = regexp.MustCompile(`^(terraform|tofu)(\d[\w.+-]*)?$`)

// shimScript removes its own directory from PATH, where a version manager would
// otherwise find it again.
const shimScript = `#!%[1]s
PATH=:$PATH:
while :; do
	case $PATH in
	*:%[2]s:*) PATH=${PATH%%%%:%[2]s:*}:${PATH#*:%[2]s:} ;;
	*) break ;;
	esac
done
PATH=${PATH#:}
PATH=${PATH%%:}
for atoll_argument; do
	case $atoll_argument in
	-*) continue ;;
	init | plan | apply) [ -x %[3]s ] && exec %[3]s %[4]s "${0##*/}" "$@" ;;
	esac
	break
done
exec "${0##*/}" "$@"
`

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// interpreter prefers bash, since dash drops variables such as TF_VAR_my-name.
func interpreter() string {
	if _, err := exec.LookPath("/bin/bash"); err == nil {
		return "/bin/bash -p" // reads no start-up file
	}
	return "/bin/sh"
}

// Intercept returns a value for PATH that finds the same programs as path,
// except that every init, plan and apply of Terraform and OpenTofu goes through Shim.
func Intercept(r providers.Run, path string) (string, error) {
	dir := filepath.Join(r.Scratch, "shims")
	if path == "" || strings.ContainsRune(dir, os.PathListSeparator) {
		return path, nil
	}
	self, err := os.Executable()
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return path, err
	}
	args := strings.Join([]string{ShimCommand, quote(r.Dir), strconv.FormatInt(r.Limit, 10), quote(r.Scratch)}, " ")
	script := fmt.Appendf(nil, shimScript, interpreter(), quote(dir), quote(self), args)
	// Only installed programs get a shim, since scripts choose a program by
	// checking whether it exists.
	for _, name := range programsOn(path) {
		if _, err := os.Stat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), script, 0o700); err != nil {
			return path, errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return dir + string(os.PathListSeparator) + path, nil
}

func programsOn(path string) (names []string) {
	for _, dir := range filepath.SplitList(path) {
		f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err != nil {
			continue
		}
		all, _ := f.Readdirnames(0) // os.ReadDir would sort thousands of them
		_ = f.Close()
		for _, name := range all {
			if name[0] == 't' && programName.MatchString(name) {
				if _, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

// Shim makes a call for a shim, and returns the exit code. Its arguments are the
// provider cache's directory and limit, the scratch directory and the command line.
//
// Shim does not forward signals. Whoever stops a run signals Terraform itself
// or the whole process group, and a second interrupt would end Terraform at
// once. An apply takes the place of this process, so nothing stands between it
// and its caller.
func Shim(args []string) int {
	logLine := func(text string) { _, _ = fmt.Fprintln(os.Stderr, text) }
	if len(args) < 5 {
		logLine("atoll: " + ShimCommand + " is only for Atoll's own use")
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	p := Process{Context: ctx, Print: logLine, Execute: func(cmd *exec.Cmd) error { return execute(ctx, cmd) }}
	cmd := exec.Command(args[3], args[4:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // a shell would run it
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr

	var r Run
	err := readJSON(filepath.Join(args[2], runFile), &r)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // the caller is a hook, or a run that an earlier release began
	}
	switch command := parse(cmd).command(); {
	case err != nil:
	case command == "plan":
		err = r.Plan(p, cmd)
	case command == "apply":
		if err = r.PrepareApply(p, cmd, nil); err == nil {
			signal.Reset()
			err = cmp.Or(ctx.Err(), cmd.Err)
		}
		if err == nil {
			err = become(cmd)
		}
	default:
		limit, _ := strconv.ParseInt(args[1], 10, 64)
		cache := providers.Run{Cache: providers.Cache{Dir: args[0], Limit: limit}, Scratch: args[2]}
		if err = r.AddVariables(cmd, nil); err == nil {
			err = r.Init(cmd, func(cmd *exec.Cmd) error {
				return cache.Init(ctx, cmd, logLine, func() error { return p.Execute(cmd) })
			})
		}
	}
	return exitCode(err, logLine)
}

func execute(ctx context.Context, cmd *exec.Cmd) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err := cmd.Run()
	if errors.Is(err, syscall.ENOEXEC) { // a script without #!, which a shell would run too
		script := exec.Command("/bin/sh", append([]string{cmd.Path}, cmd.Args[1:]...)...)
		script.Env, script.Stdin, script.Stdout, script.Stderr = cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr
		return script.Run()
	}
	return err
}

// become replaces this process with cmd. It returns only if that fails.
func become(cmd *exec.Cmd) error {
	env := cmd.Environ() // without repeated names
	err := syscall.Exec(cmd.Path, cmd.Args, env)
	if errors.Is(err, syscall.ENOEXEC) {
		return syscall.Exec("/bin/sh", append([]string{"sh", cmd.Path}, cmd.Args[1:]...), env)
	}
	return err
}

func exitCode(err error, logLine func(string)) int {
	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled):
		return 128 + int(syscall.SIGINT)
	case !ran:
		logLine("atoll: " + err.Error())
		return 127
	case exit.Exited():
		return exit.ExitCode()
	}
	return 128 + int(exit.Sys().(syscall.WaitStatus).Signal())
}
