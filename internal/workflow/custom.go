package workflow

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/proc"
)

func (x *execution) shell(c config.Command, env environment) *exec.Cmd {
	shell := c.Shell
	if len(shell) == 0 {
		shell = []string{"sh", "-c"}
	}
	cmd := exec.Command(shell[0], append(slices.Clip(shell[1:]), c.Line)...)
	cmd.Dir, cmd.Env = x.dir(), x.calls.Env(x.withShims(env))
	return cmd
}

func (x *execution) run(step config.Step) error {
	line, _ := redact([]byte(step.Command.Line), step.Output)
	x.session.Print("$ " + strings.TrimSpace(string(line)))
	cmd, from := x.shell(step.Command, x.customEnv()), x.session.Offset()
	execute := func() error { return x.session.RunScript(cmd, x.Grace) }
	if filters := filtersOf(step.Output); len(filters) > 0 {
		x.session.Print("# This step has a filter_regex, so its output appears when it ends.")
		execute = func() error { return x.runFiltered(cmd, filters) }
	}
	err := x.record(LogRange{Custom: true, Modes: withoutFilters(step.Output)}, execute)
	if err == nil {
		return nil
	}
	if x.Kind.Mutates() && childWasKilled(cmd, x.tail(from)) {
		err = fmt.Errorf("%w (%s)", proc.ErrKilled, cmd.ProcessState)
	}
	return fmt.Errorf("run %s: %w", shorten(string(line), 80), err)
}

// Terragrunt prints this when a signal has killed its Terraform, and exits with
// 1.
var killedNotice = regexp.MustCompile(`(?m)^ *signal: (killed|terminated)$`)

// childWasKilled reports whether a failed shell's exit code or output shows
// that a program was killed before it could clean up.
func childWasKilled(shell *exec.Cmd, output []byte) bool {
	code := shell.ProcessState.ExitCode()
	return code == 128+int(syscall.SIGKILL) || code == 128+int(syscall.SIGTERM) || code > 0 && killedNotice.Match(output)
}

func (x *execution) env(step config.Step) error {
	value := step.Value
	if step.Command.Line != "" {
		output, err := x.capture(step.Command)
		if err != nil {
			return fmt.Errorf("env %s: %w", step.Name, err)
		}
		value = strings.TrimSuffix(output, "\n")
	}
	x.assigned = append(x.assigned, step.Name+"="+value)
	return nil
}

func (x *execution) multiEnv(step config.Step) error {
	output, err := x.capture(step.Command)
	var added environment
	if err == nil {
		added, err = parseAssignments(output)
	}
	if err != nil {
		return fmt.Errorf("multienv: %w", err)
	}
	x.assigned = append(x.assigned, added...)
	if len(added) > 0 && slices.Contains(step.Output, config.Output{Mode: config.OutputShow}) {
		names := make([]string, len(added))
		for i, entry := range added {
			names[i], _, _ = strings.Cut(entry, "=")
		}
		x.addOutput(step.Output, "Variables added: "+strings.Join(names, ", "))
	}
	return nil
}

// maxCaptured is more than an environment can hold.
const maxCaptured = 2 << 20

// capture returns a command's standard output, and keeps it out of the log. Its
// standard error may reveal secrets too, and is shown only if the command fails.
func (x *execution) capture(c config.Command) (string, error) {
	stdout, stderr := &lastBytes{limit: maxCaptured}, &lastBytes{limit: maxCaptured}
	cmd := x.shell(c, x.customEnv())
	// A process left in the background may hold the pipes for ever.
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, stderr, 5*time.Second
	if err := x.session.Run(cmd, x.Grace); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		if message := bytes.TrimSpace(stderr.data); len(message) > 0 {
			x.addOutput(nil, string(message))
		}
		return "", err
	}
	if stdout.overflowed {
		return "", fmt.Errorf("its command printed more than %d MiB", maxCaptured>>20)
	}
	return string(stdout.data), nil
}

// lastBytes is a writer that keeps the end of what it is given.
type lastBytes struct {
	limit      int
	data       []byte
	overflowed bool
}

func (b *lastBytes) Write(p []byte) (int, error) {
	b.data = append(b.data, p...)
	if excess := len(b.data) - b.limit; excess > 0 {
		b.data, b.overflowed = b.data[excess:], true
	}
	return len(p), nil
}

var assignment = regexp.MustCompile(`(?s)^([^\s=,"'\x00]+)=(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^,"'][^,]*)?)(?:,|$)`)

var unescape = strings.NewReplacer(`\"`, `"`, `\\`, `\`)

// parseAssignments reads A=1,B="x,y",C='z'. Its errors quote none of the text.
func parseAssignments(text string) (env environment, _ error) {
	for text = strings.TrimSpace(text); text != ""; {
		m := assignment.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf(`item %d of its output is not NAME=value, NAME="value" or NAME='value'`, len(env)+1)
		}
		env = append(env, m[1]+"="+unescape.Replace(m[2])+m[3]+m[4])
		text = text[len(m[0]):]
	}
	return env, nil
}
