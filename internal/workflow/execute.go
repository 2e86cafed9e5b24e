package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/internal/terraform"
)

// execution is a stage while it runs.
type execution struct {
	Stage
	session *proc.Session
	log     *os.File
	// calls wraps the stage's calls of Terraform, which process executes. Hooks have neither.
	calls   terraform.Run
	process terraform.Process
	// timedOut is set when the time limit has stopped the session.
	timedOut atomic.Bool
	// assigned has the values of env and multienv steps. They may be secrets.
	assigned environment
	// logRanges collects the output of the steps. It is then reset, and
	// collects that of the policy check.
	logRanges []LogRange
	result    Result
	// watch is nil unless the stage is watched.
	watch *sandbox.Watch
	// unkeepable says why a push may change the plan without touching what it has read.
	unkeepable error
}

var errDisturbed = errors.New("a signal has interrupted a file access that was being recorded")

// Execute runs the steps or hooks until one fails.
func (s Stage) Execute(session *proc.Session) Result {
	x := &execution{Stage: s, session: session}
	if s.Limit > 0 {
		defer time.AfterFunc(s.Limit, func() { x.timedOut.Store(true); session.Stop() }).Stop()
	}
	err := s.contain(x.execute)
	if errors.Is(err, context.Canceled) {
		err = proc.ErrStopped
	}
	if x.watch.Disturbed() && !errors.Is(err, proc.ErrStopped) {
		err = errDisturbed
	}
	switch {
	case err == nil:
		x.result.State = fsm.RunSucceeded
		if reads, err := x.watch.Reads(); err == nil && x.unkeepable == nil {
			x.result.Reads = reads
		} else if x.watch != nil {
			session.Print("A push cannot keep this plan: " + cmp.Or(err, x.unkeepable).Error())
		}
	case x.timedOut.Load():
		x.result.State = fsm.RunFailed
	case errors.Is(err, proc.ErrStopped):
		x.result.State = fsm.RunCancelled
	case errors.Is(err, proc.ErrKilled), errors.Is(err, errDisturbed):
		x.result.State = fsm.RunInterrupted
	default:
		x.result.State = fsm.RunFailed
	}
	x.result.Error = x.errorText(err)
	return x.result
}

func (x *execution) execute() (err error) {
	if x.Watch && x.Sandbox != nil {
		if x.watch, err = startWatch(x.Checkout); err != nil {
			x.session.Print("A push cannot keep this plan: " + err.Error())
		}
	}
	if x.log, err = x.session.OpenLog(); err != nil {
		return err
	}
	defer func() { _ = x.log.Close() }()
	if x.runsHooks() {
		return x.hooks()
	}
	if info, err := os.Stat(x.dir()); err != nil || !info.IsDir() {
		return fmt.Errorf("the repository has no directory %q", x.Project.Dir)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-x.session.Stopping():
			cancel()
		case <-ctx.Done():
		}
	}()
	x.process = terraform.Process{Context: ctx, Print: x.session.Print, Execute: func(cmd *exec.Cmd) error { return x.session.Run(cmd, x.Grace) }}
	x.calls = terraform.Run{
		Kind: x.Kind, Checkout: x.Checkout, Scratch: x.Scratch, PlanFile: x.planFile(), Kept: x.keptDir(), Destroy: x.Destroy, ProbeLock: x.ProbeLock,
		KeepsState: x.KeepsState, HasState: x.HasState,
		Filtered: slices.ContainsFunc(x.Steps, func(step config.Step) bool { return len(filtersOf(step.Output)) > 0 }),
	}
	if x.Kind == fsm.RunForceUnlock {
		// The steps would pass the id on to their plan, in $COMMENT_ARGS.
		x.calls.Unlock, x.Facts.Operands = x.Facts.Operands[0], nil
	}
	if x.Kind == fsm.RunPlan && slices.ContainsFunc(x.Steps, func(step config.Step) bool { return step.Kind == config.StepRun }) {
		pipe, err := x.session.LogPipe()
		if err != nil {
			return err
		}
		x.calls.LogPipe = terraform.FileID(pipe)
	}
	if err := x.calls.Begin(x.inherited()); err != nil {
		return err
	}
	switch x.Kind {
	case fsm.RunPlan:
		return x.planStage()
	case fsm.RunApply:
		return x.applyStage()
	case fsm.RunForceUnlock:
		return x.unlockStage()
	}
	return x.steps(x.Steps)
}

func (x *execution) planStage() error {
	check := x.newPolicyCheck()
	passed := terraform.PassedPaths(x.dir(), x.commands(x.Steps), x.commands(x.ApplySteps))
	if err := x.calls.Pass(x.process, passed, func() error { return x.steps(x.Steps) }); err != nil {
		return err
	}
	output, err := x.calls.EndPlan(x.process, x.command("plan"))
	if err != nil {
		return err
	}
	if x.result.StateFiles, x.result.HasResources, err = x.calls.StateFiles(); err != nil {
		return err
	}
	if x.watch != nil {
		x.unkeepable = x.calls.CheckModulesAreFixed(x.Facts.State.HeadBranch)
	}
	if x.watch.ProviderRanProgram() && !x.TrustsPrograms { // which may have fetched the pushed branch
		x.unkeepable = errors.New("a provider has run a program, and repos.yaml does not set keep_plans: true")
	}
	if output.Summary.Unknown && terraform.IsPartial(x.Facts.Args) {
		output.Summary.Partial = true
	}
	x.result.Summary, x.result.Destroyed, x.result.StateLock = &output.Summary, output.Destroyed, output.StateLock
	if x.Policy == nil {
		return nil
	}
	return check.run()
}

func (x *execution) applyStage() error {
	release, err := x.calls.RestoreFiles(x.process)
	if err != nil {
		return err
	}
	defer release()
	if err := x.steps(x.Steps); err != nil {
		return err
	}
	summary, err := x.calls.EndApply()
	x.result.Summary = &summary
	return err
}

// unlockStage runs the plan stage up to the step that would plan. That step
// may fail for want of a plan after the lock is released.
func (x *execution) unlockStage() error {
	for i := range x.Steps {
		stepErr := x.steps(x.Steps[i : i+1])
		other, err := x.calls.Unlocked()
		switch {
		case !errors.Is(err, terraform.ErrNoPlan):
			x.result.StateLock = other
			return err
		case stepErr != nil:
			return stepErr
		}
	}
	return terraform.ErrNoPlan
}

func (x *execution) steps(steps []config.Step) error {
	defer func() { x.result.Output = x.logRanges }()
	for _, step := range steps {
		from, shown := x.session.Offset(), x.logRanges
		err := x.step(step)
		if refusal := x.calls.Refusal(); refusal != nil {
			return refusal
		} else if err == nil {
			continue
		}
		if terraform.RefusedRemoteRun(x.tail(from)) {
			x.logRanges = shown // Terraform blames a flag that Atoll gave it
			return terraform.ErrRemoteExecution
		}
		if x.Kind == fsm.RunApply && terraform.RefusedWithoutPlanFile(x.tail(from)) {
			x.logRanges = shown
			return terraform.ErrNotFollowed
		}
		if x.Kind.Mutates() {
			x.probeLock(err)
		}
		return err
	}
	return nil
}

func (x *execution) step(step config.Step) error {
	switch step.Kind {
	case config.StepRun:
		return x.run(step)
	case config.StepEnv:
		return x.env(step)
	case config.StepMultiEnv:
		return x.multiEnv(step)
	case config.StepInit:
		return x.initialize(step.ExtraArgs)
	case config.StepPlan:
		return x.plan(step.ExtraArgs)
	case config.StepShow:
		return x.show()
	case config.StepApply:
		return x.apply(step.ExtraArgs)
	case config.StepImport:
		return x.editState([]string{"import"}, step.ExtraArgs)
	case config.StepStateRm:
		return x.editState([]string{"state", "rm"}, step.ExtraArgs)
	case config.StepVersion:
		return x.terraform(call{command: []string{"version"}})
	}
	return fmt.Errorf("a %s step cannot run in the %s stage", step.Kind, x.Kind)
}

// record runs work, and adds what it printed to logRanges with the settings of
// logRange. If work fails, only the filter_regex modes are kept, so that the
// reason is shown but secrets stay redacted.
func (x *execution) record(logRange LogRange, work func() error) error {
	logRange.From = x.session.Offset()
	err := work()
	logRange.To = x.session.Offset()
	if err != nil {
		logRange.Modes = filtersOf(logRange.Modes)
	}
	if logRange.To > logRange.From {
		x.logRanges = append(x.logRanges, logRange)
	}
	return err
}

// addOutput adds a message of Atoll's own to the output.
func (x *execution) addOutput(modes []config.Output, text string) {
	_ = x.record(LogRange{Custom: true, Modes: modes}, func() error { x.session.Print(text); return nil })
}

// tail returns the end of what was printed since an offset, without colours.
func (x *execution) tail(from int64) []byte {
	to := x.session.Offset()
	from = max(from, to-(64<<10))
	text, _ := io.ReadAll(io.NewSectionReader(x.log, from, to-from))
	return plain(text)
}

// errorText returns the text of an error for a Result.
func (x *execution) errorText(err error) string {
	switch {
	case err == nil:
		return ""
	case x.timedOut.Load():
		return fmt.Sprintf("it was stopped at the time limit of %s", x.Limit)
	}
	return shorten(err.Error(), 1000)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// create replaces path with a new file, so that a committed link cannot
// redirect the write.
func create(path string) (*os.File, error) {
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func writeFile(path string, data []byte) error {
	f, err := create(path)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
