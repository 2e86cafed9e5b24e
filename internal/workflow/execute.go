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
	// late is set when the time limit has stopped the session.
	late atomic.Bool
	// assigned has the values of env and multienv steps. They may be secrets.
	assigned environment
	// logRanges gathers the output of the steps, and then afresh that of the policy check.
	logRanges []LogRange
	result    Result
}

// Execute runs the steps or hooks until one fails.
func (s Stage) Execute(session *proc.Session) Result {
	x := &execution{Stage: s, session: session}
	if s.Limit > 0 {
		defer time.AfterFunc(s.Limit, func() { x.late.Store(true); session.Stop() }).Stop()
	}
	err := x.execute()
	switch {
	case err == nil:
		x.result.State = fsm.RunSucceeded
	case x.late.Load():
		x.result.State = fsm.RunFailed
	case errors.Is(err, proc.ErrStopped):
		x.result.State = fsm.RunCancelled
	case errors.Is(err, proc.ErrKilled):
		x.result.State = fsm.RunInterrupted
	default:
		x.result.State = fsm.RunFailed
	}
	x.result.Error = x.explain(err)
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
	// A committed file or link of this name must not stand in for the plan.
	if err := os.RemoveAll(x.planFile()); err != nil {
		return err
	}
	check := x.newPolicyCheck()
	if err := x.steps(); err != nil {
		return err
	}
	if err := x.noteWorkspace(); err != nil || x.Policy == nil {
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

// record notes what work prints, as a span like the given one. A failure
// overrides the modes that could conceal its reason, and no others.
func (x *execution) record(span LogRange, work func() error) error {
	span.From = x.session.Offset()
	err := work()
	span.To = x.session.Offset()
	if err != nil {
		span.Modes = filtersOf(span.Modes)
	}
	if span.To > span.From {
		x.logRanges = append(x.logRanges, span)
	}
	return err
}

// say adds Atoll's own words to the output.
func (x *execution) say(modes []config.Output, text string) {
	_ = x.record(LogRange{Custom: true, Modes: modes}, func() error { x.session.Print(text); return nil })
}

// tail returns the end of what was printed since an offset, without colours.
func (x *execution) tail(from int64) []byte {
	to := x.session.Offset()
	from = max(from, to-(64<<10))
	text, _ := io.ReadAll(io.NewSectionReader(x.log, from, to-from))
	return plain(text)
}

// explain words an error for a Result.
func (x *execution) explain(err error) string {
	switch {
	case err == nil:
		return ""
	case x.late.Load():
		return fmt.Sprintf("it was stopped at the time limit of %s", x.Limit)
	}
	return shorten(err.Error(), 1000)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// create makes a file afresh, so that no committed link leads the write elsewhere.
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
