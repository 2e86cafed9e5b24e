package checkout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/sandbox"
)

// git says how to run git on one repository.
type git struct {
	dir      string
	workTree string
	// online lets the machine's git configuration apply, for its proxies and
	// certificates. Otherwise that configuration is ignored, so that all nodes
	// get the same result.
	online bool
	config []setting
	env    []string
	stdin  io.Reader
	// box is set for files that a run or a bundle may have written.
	box *sandbox.Box
}

type setting struct{ key, value string }

// baseConfig keeps git from running other programs or leaving any behind.
var baseConfig = []setting{
	{"core.hooksPath", os.DevNull},
	{"core.attributesFile", os.DevNull},
	{"core.logAllRefUpdates", "false"},
	{"core.fsmonitor", ""},
	{"credential.helper", ""},
	{"gc.autoDetach", "false"},
	{"maintenance.auto", "false"},
}

// inherited lists the prefixes of the only GIT_ variables that are passed on to
// git.
var inherited = []string{
	"GIT_EXEC_PATH=", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_PROXY_", "GIT_SSH",
	"GIT_CONFIG_GLOBAL=", "GIT_CONFIG_SYSTEM=", "GIT_CONFIG_NOSYSTEM=",
}

func (g git) environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") &&
			!slices.ContainsFunc(inherited, func(prefix string) bool { return strings.HasPrefix(v, prefix) })
	})
	env = append(env, "GIT_DIR="+g.dir, "LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GIT_ATTR_NOSYSTEM=1")
	if g.workTree != "" {
		env = append(env, "GIT_WORK_TREE="+g.workTree)
	}
	if !g.online {
		env = append(env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	}
	env = append(env, g.env...)
	config := slices.Concat(baseConfig, g.config)
	for i, s := range config {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.value))
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(len(config)))
}

func (g git) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = "/"
	cmd.Env, cmd.Stdin = g.environ(), g.stdin
	// In its own session, git has no terminal to prompt on, and can be killed
	// as one process group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// run returns git's output. If git itself fails, the error is a *gitError.
func (g git) run(ctx context.Context, args ...string) (string, error) {
	var out []byte
	err := g.box.Do(func() (err error) {
		out, err = g.command(ctx, args...).Output()
		return err
	})
	if err == nil {
		return string(out), nil
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return string(out), &gitError{command: args[0], exit: exit.ProcessState, stderr: string(exit.Stderr)}
	}
	return "", fmt.Errorf("run git: %w", err)
}

// gitError is a failed run of git.
type gitError struct {
	command string
	exit    *os.ProcessState
	stderr  string
}

func (e *gitError) Error() string {
	const limit = 1000
	text := strings.Join(strings.Fields(e.stderr), " ")
	switch {
	case text == "":
		text = e.exit.String()
	case len(text) > limit:
		text = text[:limit] + "…"
	}
	return "git " + e.command + ": " + strings.ToValidUTF8(text, "?")
}

// writeGitDir makes dir a git directory with these files, and does not touch
// those that are already right. It replaces git init and git config, because it
// is faster and is not affected by the machine's templates or defaults.
func writeGitDir(dir string, files map[string]string) error {
	for _, sub := range []string{"objects/info", "refs"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o777); err != nil {
			return err
		}
	}
	for name, content := range files {
		path := filepath.Join(dir, name)
		if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, []byte(content)) {
			continue
		}
		if err := errors.Join(disk.RemoveAll(path), os.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// coreConfig starts the config file of a repository that is to hold commit.
func coreConfig(commit fsm.Commit, bare bool) string {
	const sha1Digits = 40
	config := fmt.Sprintf("[core]\n\tbare = %t\n", bare)
	if len(commit) == sha1Digits {
		return config + "\trepositoryformatversion = 0\n"
	}
	return config + "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
}

// section returns a section of a config file. Its subsection may be empty.
func section(name, subsection string, settings ...setting) string {
	if subsection != "" {
		name += " " + gitQuote(subsection)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "[%s]\n", name)
	for _, s := range settings {
		fmt.Fprintf(&text, "\t%s = %s\n", s.key, gitQuote(s.value))
	}
	return text.String()
}

// addConfig appends a section to the repository's config file.
func (g git) addConfig(section string) error {
	f, err := os.OpenFile(filepath.Join(g.dir, "config"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(section)
	return errors.Join(err, f.Close())
}

// committedConfig reads a config file at HEAD. It follows neither links nor includes.
func (g git) committedConfig(ctx context.Context, name string) ([]setting, error) {
	out, err := g.run(ctx, "config", "--no-includes", "--blob", "HEAD:"+name, "--list", "-z")
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	var settings []setting
	for _, record := range records(out) {
		key, value, _ := strings.Cut(record, "\n")
		settings = append(settings, setting{key, value})
	}
	return settings, nil
}

var gitEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// gitQuote writes a value for a config or alternates file.
func gitQuote(value string) string { return `"` + gitEscaper.Replace(value) + `"` }
