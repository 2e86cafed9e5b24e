package workflow

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/terraform"
)

// call is one invocation of Terraform. Its arguments are command, extra and rest.
type call struct {
	command []string
	// extra is logged before its variables are expanded, since they may hold
	// secrets.
	extra []string
	rest  []string
	modes []config.Output
	// stdout, if set, receives the standard output instead of the log.
	stdout *os.File
}

var hidden = []config.Output{{Mode: config.OutputHide}}

func (x *execution) terraform(c call) error {
	if x.Binary.Path == "" {
		return fmt.Errorf("the %s step needs terraform or tofu, and this node has neither", c.command[0])
	}
	name := filepath.Base(x.Binary.Path)
	shown := slices.Concat(c.command, c.extra, c.rest)
	if x.Kind == fsm.RunForceUnlock && c.command[0] == "plan" {
		shown = []string{"force-unlock", "-force", x.calls.Unlock}
	}
	x.session.Print("$ " + name + " " + strings.Join(shown, " "))
	cmd := x.command(slices.Concat(c.command, x.builtInEnv().expand(c.extra), c.rest)...)
	if c.stdout != nil {
		cmd.Stdout = c.stdout
	}
	if err := x.wrap(cmd, LogRange{Modes: c.modes}); err != nil {
		return fmt.Errorf("%s %s: %w", name, shown[0], err)
	}
	return nil
}

func (x *execution) command(args ...string) *exec.Cmd {
	cmd := exec.Command(x.Binary.Path, args...)
	cmd.Dir, cmd.Env = x.dir(), x.builtInEnv()
	return cmd
}

// wrap executes a built-in step's command as a shim would execute a script's.
func (x *execution) wrap(cmd *exec.Cmd, shown LogRange) (err error) {
	command := cmd.Args[1]
	switch command {
	case "plan":
		return x.record(shown, func() error { return x.calls.Plan(x.process, cmd) })
	case "apply":
		err = x.calls.PrepareApply(x.process, cmd, x.planArgs())
	case "version":
	default:
		err = x.calls.AddVariables(cmd, x.planArgs())
	}
	run := func(cmd *exec.Cmd) error { return x.record(shown, func() error { return x.process.Execute(cmd) }) }
	switch {
	case err != nil:
		return err
	case command == "init":
		return x.calls.Init(cmd, func(cmd *exec.Cmd) error {
			return x.cache().Init(x.process.Context, cmd, x.session.Print, func() error { return run(cmd) })
		})
	}
	return run(cmd)
}

// planArgs returns the arguments that may give variables to the built-in plan step.
func (x *execution) planArgs() []string {
	args := x.Facts.Args
	if x.Kind == fsm.RunApply {
		args = x.PlannedWith
	}
	return slices.Concat(x.builtInEnv().expand(x.PlanArgs), args, x.workspaceVarFile())
}

func (x *execution) workspaceVarFile() []string {
	if file := filepath.Join(x.dir(), "env", x.Project.Workspace+".tfvars"); isFile(file) {
		return []string{"-var-file", file}
	}
	return nil
}

func (x *execution) selectWorkspace() error {
	workspace := x.Project.Workspace
	switch {
	case terraform.Workspace(x.command("plan")) == workspace:
		return nil
	case x.Kind == fsm.RunForceUnlock:
		return x.terraform(call{command: []string{"workspace", "select", workspace}, modes: hidden})
	case x.runUnshown("workspace", "select", workspace) == nil:
		return nil
	}
	x.result.NewWorkspace = true
	command := []string{"workspace", "new"}
	if x.Kind == fsm.RunPlan && !x.olderThan("0.12") {
		command = append(command, "-lock=false")
	}
	return x.terraform(call{command: append(command, workspace), modes: hidden})
}

// runUnshown runs a command whose output is left out of the comment.
func (x *execution) runUnshown(command ...string) error {
	defer func(kept []LogRange) { x.logRanges = kept }(x.logRanges)
	return x.terraform(call{command: command})
}

func (x *execution) olderThan(release string) bool {
	v, err := version.NewVersion(x.Binary.Tool.Version)
	return err == nil && v.Core().LessThan(version.Must(version.NewVersion(release)))
}

// flagName returns "target" for -target, --target and -target=x, and "" for an operand.
func flagName(arg string) string {
	if !strings.HasPrefix(arg, "-") {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	return name
}

func hasFlag(args []string, name string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return flagName(arg) == name })
}

func (x *execution) initialize(extra []string) error {
	lockFile := filepath.Join(x.dir(), ".terraform.lock.hcl")
	if isFile(lockFile) && x.untracked(lockFile) {
		if err := os.Remove(lockFile); err != nil {
			return err
		}
	}
	flags := []string{"-input=false"}
	if !isFile(lockFile) || x.olderThan("0.14") {
		flags = append(flags, "-upgrade")
	}
	given := x.builtInEnv().expand(extra)
	flags = slices.DeleteFunc(flags, func(flag string) bool { return hasFlag(given, flagName(flag)) })
	return x.terraform(call{command: append([]string{"init"}, flags...), extra: extra, modes: hidden})
}

// untracked is true only if git says so.
func (x *execution) untracked(path string) bool {
	cmd := exec.Command("git", "ls-files", "--error-unmatch", "--", filepath.Base(path))
	cmd.Dir, cmd.Env = filepath.Dir(path), x.inherited()
	var err error
	x.watch.Ignoring(".git", func() { // the answer changes only with the file, which has been looked up
		if err = proc.Start(cmd); err == nil {
			err = cmd.Wait()
		}
	})
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}

func (x *execution) plan(extra []string) error {
	if err := x.selectWorkspace(); err != nil {
		return err
	}
	c := call{
		command: []string{"plan", "-input=false", "-refresh", "-out", x.planFile()},
		extra:   extra, rest: slices.Concat(x.Facts.Args, x.workspaceVarFile()),
		modes: []config.Output{{Mode: config.OutputStripRefreshing}},
	}
	// Later releases refuse a variable that the configuration does not declare.
	if x.olderThan("0.12") {
		repo := x.Facts.Pull.Repo.Name
		owner, name := splitRepo(repo)
		c.command = append(c.command,
			"-var", fmt.Sprintf("atlantis_user=%q", x.Facts.User), "-var", fmt.Sprintf("atlantis_repo=%q", repo),
			"-var", fmt.Sprintf("atlantis_repo_name=%q", name), "-var", fmt.Sprintf("atlantis_repo_owner=%q", owner),
			"-var", fmt.Sprintf("atlantis_pull_num=%d", max(x.Facts.Pull.Number, 0)))
	}
	return x.terraform(c)
}

func (x *execution) needPlanFile(step config.StepKind) error {
	if !isFile(x.planFile()) {
		return fmt.Errorf("the %s step has no plan file: the plan stage must write $PLANFILE (%s)", step, filepath.Base(x.planFile()))
	}
	return nil
}

func (x *execution) show() error {
	if err := x.needPlanFile(config.StepShow); err != nil {
		return err
	}
	file, err := create(x.showFile())
	if err != nil {
		return err
	}
	err = x.terraform(call{command: []string{"show", "-json", x.planFile()}, modes: hidden, stdout: file})
	return errors.Join(err, file.Close())
}

var errTarget = errors.New("apply takes no -target, since the plan is already made: give it to plan")

// Check returns an error if a step is already known to refuse its arguments.
// Calling it before an apply starts keeps the plan usable.
func (s Stage) Check() error {
	if ids := s.Facts.Operands; s.Kind == fsm.RunForceUnlock && (len(ids) != 1 || ids[0] == "" || strings.HasPrefix(ids[0], "-")) {
		return fmt.Errorf("%q is not a lock's id", strings.Join(ids, " "))
	}
	for _, step := range s.Steps {
		if step.Kind == config.StepApply && hasFlag(slices.Concat(step.ExtraArgs, s.Facts.Args), "target") {
			return errTarget
		}
	}
	return nil
}

func (x *execution) apply(extra []string) error {
	if hasFlag(slices.Concat(x.builtInEnv().expand(extra), x.Facts.Args), "target") {
		return errTarget
	}
	if err := x.needPlanFile(config.StepApply); err != nil {
		return err
	}
	return x.mutate(call{command: []string{"apply", "-input=false"}, extra: extra, rest: append(slices.Clip(x.Facts.Args), x.planFile())})
}

// editState runs import or state rm.
func (x *execution) editState(command, extra []string) error {
	if operands := x.Facts.Operands; len(operands) > 0 && strings.HasPrefix(operands[0], "-") {
		return fmt.Errorf("%q is not a resource's address", operands[0])
	}
	if err := x.selectWorkspace(); err != nil {
		return err
	}
	return x.mutate(call{command: command, extra: extra, rest: slices.Concat(x.Facts.Args, x.Facts.Operands)})
}

// mutate runs a command that makes the plan file stale.
func (x *execution) mutate(c call) error {
	if x.Kind == fsm.RunForceUnlock {
		return fmt.Errorf("a force-unlock cannot get past the plan stage's %s step", c.command[0])
	}
	err := x.terraform(c)
	if err == nil {
		_ = os.Remove(x.planFile())
	}
	return err
}

// probeLock finds the id of the state lock that a failed step may have left.
// Terraform does not print it when it fails to release the lock.
func (x *execution) probeLock(failure error) {
	if !errors.Is(failure, proc.ErrKilled) && !isFile(filepath.Join(x.dir(), "errored.tfstate")) {
		return
	}
	defer time.AfterFunc(time.Minute, x.session.Stop).Stop()
	x.Grace, x.result.LockProbe.From = time.Second, x.session.Offset()
	_ = x.runUnshown(append(slices.Clip(terraform.ProbeCommand), terraform.ProbeOperand)...)
	x.result.LockProbe.To = x.session.Offset()
}
