package config

import (
	"slices"
	"strings"
)

// The types in this file are stored with plans, so their JSON is a stored
// format.

// Workflow has the steps of each stage, with the defaults filled in.
type Workflow struct {
	Plan        []Step `json:"plan"`
	Apply       []Step `json:"apply"`
	PolicyCheck []Step `json:"policy_check"`
	Import      []Step `json:"import"`
	StateRm     []Step `json:"state_rm"`
}

// DefaultWorkflow returns the built-in workflow.
func DefaultWorkflow() Workflow {
	return Workflow{
		Plan:        []Step{{Kind: StepInit}, {Kind: StepPlan}},
		Apply:       []Step{{Kind: StepApply}},
		PolicyCheck: []Step{{Kind: StepShow}, {Kind: StepPolicyCheck}},
		Import:      []Step{{Kind: StepInit}, {Kind: StepImport}},
		StateRm:     []Step{{Kind: StepInit}, {Kind: StepStateRm}},
	}
}

// StepKind is a step's key in a config file.
type StepKind string

// The kinds of step. No file can name StepVersion.
const (
	StepInit        StepKind = "init"
	StepPlan        StepKind = "plan"
	StepShow        StepKind = "show"
	StepPolicyCheck StepKind = "policy_check"
	StepApply       StepKind = "apply"
	StepImport      StepKind = "import"
	StepStateRm     StepKind = "state_rm"
	StepVersion     StepKind = "version"
	StepRun         StepKind = "run"
	StepEnv         StepKind = "env"
	StepMultiEnv    StepKind = "multienv"
)

// Step is one step of a stage.
type Step struct {
	Kind StepKind `json:"kind"`
	// ExtraArgs belong to a built-in step.
	ExtraArgs []string `json:"extra_args,omitempty"`
	// Command belongs to run and multienv, and to an env that has no Value.
	Command Command `json:"command,omitzero"`
	// Name and Value belong to env.
	Name  string `json:"name,omitempty"`
	Value string `json:"value,omitempty"`
	// Output has the modes that the file lists, in order.
	Output []Output `json:"output,omitempty"`
}

// Command is a line for a shell.
type Command struct {
	Line string `json:"line"`
	// Shell is the program and the arguments that precede Line. Empty means sh -c.
	Shell []string `json:"shell,omitempty"`
}

// OutputMode says what a comment shows of a step's output.
type OutputMode string

// The output modes.
const (
	OutputShow            OutputMode = "show"
	OutputHide            OutputMode = "hide"
	OutputStripRefreshing OutputMode = "strip_refreshing"
	OutputFilterRegex     OutputMode = "filter_regex"
)

// Output is a mode, with its expression if it is OutputFilterRegex.
type Output struct {
	Mode  OutputMode `json:"mode"`
	Regex string     `json:"regex,omitempty"`
}

// Hook is a pre- or post-workflow hook.
type Hook struct {
	Command Command `json:"command"`
	// Description is never empty: it names the hook's commit status.
	Description string `json:"description"`
}

// Policies is the policies block of the server's config.
type Policies struct {
	ConftestVersion string      `json:"conftest_version,omitempty"`
	Sets            []PolicySet `json:"sets,omitempty"`
	// Shared has the settings that every set inherits.
	Shared PolicySet `json:"shared,omitzero"`
}

// PolicySet is one set of policies, with what it inherits filled in.
type PolicySet struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// Users and Teams may approve a failure.
	Users              []string `json:"users,omitempty"`
	Teams              []string `json:"teams,omitempty"`
	ApproveCount       int      `json:"approve_count"`
	PreventSelfApprove bool     `json:"prevent_self_approve,omitempty"`
	Sticky             bool     `json:"sticky,omitempty"`
	ItemRegex          string   `json:"item_regex"`
}

// HasUnseenInputs reports whether a plan may depend on more than the checkout and the policy sets. Scripts are told
// the commit, an env step can expand their variables, and conftest's arguments can name more policies.
func (w Workflow) HasUnseenInputs() bool {
	namesPath := func(s Step) bool { return strings.Contains(strings.Join(s.ExtraArgs, " "), "/") }
	return slices.ContainsFunc(w.PolicyCheck, namesPath) || slices.ContainsFunc(slices.Concat(w.Plan, w.PolicyCheck), func(s Step) bool {
		return s.Command.Line != "" || strings.Contains(s.Value, "$")
	})
}
