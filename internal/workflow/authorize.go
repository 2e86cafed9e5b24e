package workflow

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/sandbox"
)

const authorizeLimit = 30 * time.Second

// AuthzRequest asks the operator's team_authz command whether a user may run a
// command.
type AuthzRequest struct {
	// Command is a line for a shell. The arguments after it are passed as they
	// are, without expansion.
	Command string
	Args    []string
	// Teams are the user's teams. A name without a slash belongs to the
	// repository's owner.
	Teams []string
	Facts Facts
	// Env is added to this process's environment.
	Env []string
	// Checkout, the Mirrors whose objects it borrows, and Project are set only on the call for one project.
	Checkout string
	Mirrors  []string
	Project  *fsm.Project
	// Sandbox, if set, contains the command. It can read Checkout.
	Sandbox *sandbox.Node
}

// Authorize runs the command, which allows the request by exiting 0 with "pass"
// as its last line. An error means that the command gave no answer, and the
// request is not allowed.
func Authorize(ctx context.Context, q AuthzRequest) (allowed bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, authorizeLimit, fmt.Errorf("no answer within %s", authorizeLimit))
	defer cancel()
	output := &lastBytes{limit: 4 << 10}
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", strings.TrimSpace(q.Command) + ` "$@"`, "sh"}, q.arguments()...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = q.environment(), output, output, 2*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	policy := q.Sandbox.Policy()
	if q.Sandbox != nil {
		home, err := q.Sandbox.Home("authz-"+rand.Text(), policy)
		if err != nil {
			return false, fmt.Errorf("team_authz: %w", err)
		}
		defer func() { _ = disk.RemoveAll(string(home)) }()
		cmd.Env = append(cmd.Env, home.Env()...)
		policy = policy.With(sandbox.Read, q.Checkout).With(sandbox.Read, q.Mirrors...).With(sandbox.Write, home.Dir(), home.Tmp())
	}
	box := sandbox.NewBox(policy)
	err = box.Do(cmd.Start)
	if box.Close(); err == nil {
		err = cmd.Wait()
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		err, _ = nil, cmd.Cancel() // it has answered, but left a process running
	}
	printed := bytes.TrimSpace(output.data)
	last := string(bytes.TrimSpace(printed[bytes.LastIndexByte(printed, '\n')+1:]))
	// A shell exits with 126 or more if the command could not run or was
	// killed.
	switch code := cmd.ProcessState.ExitCode(); {
	case err == nil:
		return strings.EqualFold(last, "pass"), nil
	case ctx.Err() != nil:
		return false, fmt.Errorf("team_authz: %w", context.Cause(ctx))
	case code > 0 && code < 126:
		return false, nil
	}
	return false, fmt.Errorf("team_authz: %w: %s", err, shorten(last, 200))
}

func (q AuthzRequest) arguments() []string {
	repo := q.Facts.Pull.Repo.Name
	owner, _ := splitRepo(repo)
	args := append(slices.Clip(q.Args), string(q.Facts.Verb), repo)
	for _, team := range q.Teams {
		if !strings.Contains(team, "/") {
			team = owner + "/" + team
		}
		args = append(args, team)
	}
	return args
}

func (q AuthzRequest) environment() environment {
	env := slices.Concat(os.Environ(), q.Env, q.Facts.variables(), []string{"COMMAND_NAME=" + string(q.Facts.Verb)})
	if q.Project != nil {
		env = append(env, "PROJECT_NAME="+q.Project.Name, "REPO_ROOT="+q.Checkout, "REPO_REL_PATH="+q.Project.Dir)
	}
	return env
}
