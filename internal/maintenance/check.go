package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/atoll/atoll/fsm"
)

const (
	// maxOutput is how much of a step's output a slot keeps.
	maxOutput   = 2 << 10
	httpTimeout = 10 * time.Second
)

var errTimedOut = errors.New("it was still running")

// Expand replaces each {node} in text with a machine's name. It does no quoting, so the
// name must already be safe for a shell and a URL.
func Expand(text, machine string) string { return strings.ReplaceAll(text, "{node}", machine) }

// Variables returns the environment variables for a command that acts on a machine.
func Variables(machine, group string) []string {
	return []string{"MAINTENANCE_NODE=" + machine, "MAINTENANCE_GROUP=" + group}
}

// describe names a step on one line, without a URL's password or query.
func describe(c fsm.Check) string {
	if c.HTTP != "" {
		scheme, rest, _ := strings.Cut(c.HTTP, "://")
		rest, _, _ = strings.Cut(rest, "?")
		host, _, _ := strings.Cut(rest, "/")
		return fmt.Sprintf("`http: %s://%.120s`", scheme, rest[strings.LastIndex(host, "@")+1:])
	}
	line, _, more := strings.Cut(strings.TrimSpace(c.Run), "\n")
	if short := fmt.Sprintf("%.120s", line); more || short != line {
		line = short + " …"
	}
	return "`run: " + line + "`"
}

// tryStep makes one attempt at a step.
func tryStep(ctx context.Context, c fsm.Check, s fsm.Slot, env []string) (output string, err error) {
	if c.HTTP != "" {
		output, err = httpGet(ctx, Expand(c.HTTP, s.Machine))
	} else {
		outcome := "MAINTENANCE_OUTCOME=" + string(cmp.Or(s.Outcome, fsm.SlotDone))
		if env = slices.Concat(env, Variables(s.Machine, s.Group)); s.Phase == fsm.SlotAfter {
			env = append(env, outcome)
		}
		output, err = runScript(ctx, Expand(c.Run, s.Machine), env)
	}
	if err != nil && ctx.Err() != nil {
		err = errTimedOut
	}
	return tail(output, maxOutput), err
}

// dieWithParent is a shell script that runs $1, and kills its process group when the
// other end of descriptor 3 is closed. That keeps a step from outliving a leader that
// is killed, and from acting after the next leader has undone it.
const dieWithParent = `(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec sh -c "$1" 3<&-`

func runScript(ctx context.Context, script string, env []string) (string, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer func() { _, _ = readEnd.Close(), writeEnd.Close() }()
	output := &lastBytes{}
	cmd := exec.CommandContext(ctx, "sh", "-c", dieWithParent, "sh", script)
	cmd.Env, cmd.ExtraFiles, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = env, []*os.File{readEnd}, output, output, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err = cmd.Run(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil // the step succeeded, but left a background process
	}
	return string(output.data), err
}

// httpClient follows no redirects, because a redirect to a login page would pass the check.
var httpClient = &http.Client{
	Timeout:       httpTimeout,
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func httpGet(ctx context.Context, target string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return "", withoutURL(err)
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return "", withoutURL(err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode/100 == 2 {
		return "", nil
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxOutput)) // the status code already shows failure
	return string(body), fmt.Errorf("status %d", resp.StatusCode)
}

func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

// lastBytes keeps the end of what is written to it.
type lastBytes struct{ data []byte }

func (b *lastBytes) Write(p []byte) (int, error) {
	b.data = append(b.data, p...)
	b.data = slices.Delete(b.data, 0, max(len(b.data)-maxOutput, 0))
	return len(p), nil
}

func tail(text string, size int) string {
	return strings.TrimSpace(strings.ToValidUTF8(text[max(len(text)-size, 0):], ""))
}
