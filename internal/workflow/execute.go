package workflow

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/proc"
)

// execution is a stage while it runs.
type execution struct {
	Stage
	session *proc.Session
	log     *os.File
	// timedOut is set when the time limit has stopped the session.
	timedOut atomic.Bool
	// assigned has the values of env and multienv steps. They may be secrets.
	assigned environment
	// logRanges collects the output of the steps. It is then reset, and
	// collects that of the policy check.
	logRanges []LogRange
	result    Result
}

// Execute runs the steps or hooks until one fails.
func (s Stage) Execute(session *proc.Session) Result {
	x := &execution{Stage: s, session: session}
	if s.Limit > 0 {
		defer time.AfterFunc(s.Limit, func() { x.timedOut.Store(true); session.Stop() }).Stop()
	}
	err := x.execute()
	switch {
	case err == nil:
		x.result.State = fsm.RunSucceeded
	case x.timedOut.Load():
		x.result.State = fsm.RunFailed
	case errors.Is(err, proc.ErrStopped):
		x.result.State = fsm.RunCancelled
	case errors.Is(err, proc.ErrKilled):
		x.result.State = fsm.RunInterrupted
	default:
		x.result.State = fsm.RunFailed
	}
	x.result.Error = x.errorText(err)
	return x.result
}

func (x *execution) execute() (err error) {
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
	if x.Kind != fsm.RunPlan {
		return x.steps()
	}
	// Remove any committed file or link of this name, so that it cannot be
	// mistaken for the plan.
	if err := os.RemoveAll(x.planFile()); err != nil {
		return err
	}
	check := x.newPolicyCheck()
	if err := x.steps(); err != nil {
		return err
	}
	if err := x.recordWorkspace(); err != nil || x.Policy == nil {
		return err
	}
	return check.run()
}

func (x *execution) steps() error {
	defer func() { x.result.Output = x.logRanges }()
	for _, step := range x.Steps {
		from := x.session.Offset()
		err := x.step(step)
		if err == nil {
			continue
		}
		if bytes.Contains(x.tail(from), []byte("Saving a generated plan is currently not supported")) {
			return errRemoteExecution
		}
		if x.Kind.Mutates() {
			x.probeLock(err)
		}
		return err
	}
	return nil
}

var errRemoteExecution = errors.New("this workspace uses remote execution in HCP Terraform (Terraform Cloud) or Terraform Enterprise, " +
	"which Atoll does not support: set its execution mode to local")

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
