package terraform

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-shellwords"
)

// call is a command line of Terraform, parsed.
type call struct {
	cmd *exec.Cmd
	// dir is the root module, as an absolute path without links.
	dir string
	// at is the index of the command, such as plan, in cmd.Args.
	at int
	// flags include those from TF_CLI_ARGS, in the order in which Terraform reads them.
	flags    []flag
	operands []string
}

type flag struct{ name, value string }

// takesValue lists the flags whose value may be the next argument.
var takesValue = []string{
	"backend-config", "backup", "deprecation", "exclude", "exclude-file", "generate-config-out", "invoke", "json-into", "lock-timeout", "out",
	"parallelism", "replace", "state", "state-out", "target", "target-file", "var", "var-file",
}

func parse(cmd *exec.Cmd) *call {
	c := &call{cmd: cmd, at: 1}
	cmd.Env = cmd.Environ()
	c.dir, _ = filepath.Abs(cmd.Dir)
	for ; c.at < len(cmd.Args)-1 && strings.HasPrefix(cmd.Args[c.at], "-"); c.at++ {
		if dir, ok := strings.CutPrefix(cmd.Args[c.at], "-chdir="); ok {
			c.dir = c.path(dir)
		}
	}
	c.dir = realPath(c.dir)
	implied, _ := shellwords.Parse(c.getenv("TF_CLI_ARGS_"+c.command()) + " " + c.getenv("TF_CLI_ARGS"))
	c.flags, c.operands = parseArgs(slices.Concat(implied, cmd.Args[c.at+1:]))
	return c
}

func parseArgs(args []string) (flags []flag, operands []string) {
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			operands = append(operands, args[i])
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if !joined && slices.Contains(takesValue, name) && i+1 < len(args) {
			i++
			value = args[i]
		}
		flags = append(flags, flag{name, value})
	}
	return flags, operands
}

func (c *call) command() string { return c.cmd.Args[c.at] }

// lastValue returns the value of a flag that counts.
func lastValue(flags []flag, name string) (value string, given bool) {
	for _, f := range slices.Backward(flags) {
		if f.name == name {
			return f.value, true
		}
	}
	return "", false
}

// isOn reports whether a boolean flag is set.
func isOn(flags []flag, name string) bool {
	value, given := lastValue(flags, name)
	on, _ := strconv.ParseBool(cmp.Or(value, "true"))
	return given && on
}

// addFlags puts flags before the call's own, which therefore override them.
func (c *call) addFlags(flags ...string) {
	c.cmd.Args = slices.Concat(c.cmd.Args[:c.at+1], flags, c.cmd.Args[c.at+1:])
}

func getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (c *call) getenv(name string) string { return getenv(c.cmd.Env, name) }

// path resolves a path as the call would.
func (c *call) path(name string) string { return pathFrom(c.dir, name) }

func pathFrom(dir, name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(dir, name)
}

func realPath(path string) string {
	resolved, _ := filepath.EvalSymlinks(path)
	return cmp.Or(resolved, path)
}

func (c *call) dataDir() string { return c.path(cmp.Or(c.getenv("TF_DATA_DIR"), ".terraform")) }

// sibling returns another command for the same program, directory and
// environment. It lacks TF_CLI_ARGS, which were not meant for it.
func (c *call) sibling(args ...string) *exec.Cmd {
	env := slices.DeleteFunc(slices.Clone(c.cmd.Env), func(entry string) bool { return strings.HasPrefix(entry, "TF_CLI_ARGS") })
	return &exec.Cmd{Path: c.cmd.Path, Args: slices.Concat(c.cmd.Args[:c.at], args), Dir: c.cmd.Dir, Env: env, Err: c.cmd.Err}
}
