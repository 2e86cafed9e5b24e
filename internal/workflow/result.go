package workflow

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/sandbox"
)

// Result is how a stage ended. It holds no output, and so stays small.
type Result struct {
	State fsm.RunState `json:"state"`
	Error string       `json:"error,omitempty"`
	// Hooks are those that ran.
	Hooks []fsm.HookResult `json:"hooks,omitempty"`
	// Verdicts has one verdict for each policy set, if the plan succeeded and
	// had a policy check.
	Verdicts []fsm.Verdict `json:"verdicts,omitempty"`
	// Summary is set on a plan or an apply that succeeded, unless an earlier
	// release executed it.
	Summary   *fsm.Summary    `json:"summary,omitempty"`
	Destroyed []fsm.Destroyed `json:"destroyed,omitempty"`
	// StateFiles are the files in the repository that hold a plan's states.
	StateFiles []string `json:"state_files,omitempty"`
	// Reads is what a watched plan has used of its checkout, if that is known in full.
	Reads sandbox.Reads `json:"reads,omitempty"`
	// HasResources is set if a plan has found resources in its state.
	HasResources bool `json:"has_resources,omitempty"`
	// NewWorkspace is set if the run has made its Terraform workspace.
	NewWorkspace bool `json:"new_workspace,omitempty"`
	// StateLock is the id of a state lock that the run looked for and found.
	StateLock string `json:"state_lock,omitempty"`
	// Output is what the steps printed, shown or not.
	Output []LogRange `json:"shown,omitempty"`
	// LockProbe is the part of the log that names the state lock that the run
	// left, if it left one.
	LockProbe    LogRange   `json:"lock_probe,omitzero"`
	PolicyOutput []LogRange `json:"policy_output,omitempty"`
	// PolicyError says why the policy check did not finish.
	PolicyError string `json:"policy_error,omitempty"`
}

// Killed returns the result for a supervisor that left none. It shows the whole
// log with the filters of all the stage's steps applied. To keep secrets, it
// shows nothing for hooks, or if any step hides its output.
func (s Stage) Killed(why string) Result {
	r := Result{State: fsm.RunInterrupted, Error: why, Output: []LogRange{{To: math.MaxInt64}}}
	steps := s.Steps
	if s.Policy != nil {
		steps = slices.Concat(steps, s.Policy.Steps)
	}
	for _, step := range steps {
		r.Output[0].Modes = append(r.Output[0].Modes, filtersOf(step.Output)...)
	}
	hides := func(step config.Step) bool {
		return slices.Contains(step.Output, config.Output{Mode: config.OutputHide})
	}
	if s.runsHooks() || slices.ContainsFunc(steps, hides) {
		r.Output = nil
	}
	return r
}

// Show writes the text for the comment, and returns the facts of the run. The
// blob ids are left unset.
func (r Result) Show(to io.Writer, log *io.SectionReader) (fsm.Output, error) {
	output := fsm.Output{Destroyed: r.Destroyed, StateLock: r.StateLock, NewWorkspace: r.NewWorkspace && !r.HasResources}
	if r.Summary != nil {
		output.Summary = *r.Summary
	}
	w := bufio.NewWriter(to)
	for _, logRange := range r.Output {
		logRange.To = min(logRange.To, log.Size())
		if err := logRange.show(w, log); err != nil {
			return fsm.Output{}, err
		}
	}
	if r.State != fsm.RunSucceeded {
		for _, logRange := range append(slices.Clip(r.Output), r.LockProbe) {
			logRange.To = min(logRange.To, log.Size())
			id, err := logRange.stateLock(log)
			if err != nil {
				return fsm.Output{}, err
			}
			output.StateLock = cmp.Or(id, output.StateLock)
		}
	}
	return output, w.Flush()
}

// ShowPolicies writes the output of the policy check, with a heading for each set.
func (r Result) ShowPolicies(to io.Writer, log *io.SectionReader) error {
	w, gap := bufio.NewWriter(to), ""
	heading := func(format string, args ...any) {
		_, _ = fmt.Fprintf(w, gap+format+"\n", args...) // Flush returns any error
		gap = "\n"
	}
	for _, logRange := range r.PolicyOutput {
		if i := slices.IndexFunc(r.Verdicts, func(v fsm.Verdict) bool { return v.Set == logRange.Set }); i >= 0 {
			heading("Policy set %s %s:", logRange.Set, outcomeOf(r.Verdicts[i]))
		}
		if err := logRange.show(w, log); err != nil {
			return err
		}
	}
	for _, v := range r.Verdicts {
		if !slices.ContainsFunc(r.PolicyOutput, func(s LogRange) bool { return s.Set == v.Set }) {
			heading("Policy set %s %s.", v.Set, outcomeOf(v))
		}
	}
	if r.PolicyError != "" {
		heading("The policy check did not finish: %s", r.PolicyError)
	}
	return w.Flush()
}

func outcomeOf(v fsm.Verdict) string {
	switch {
	case v.Passed:
		return "passed"
	case v.NotRun:
		return "has no result"
	}
	return "failed"
}

// Clip returns the whole log, without its middle if it is longer than
// proc.MaxLog.
func Clip(log *io.SectionReader) io.Reader { return LogRange{To: log.Size()}.raw(log) }

func filtersOf(modes []config.Output) []config.Output {
	return slices.DeleteFunc(slices.Clone(modes), func(o config.Output) bool { return o.Mode != config.OutputFilterRegex })
}
