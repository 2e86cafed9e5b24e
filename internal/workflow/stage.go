// Package workflow executes what a run consists of: the steps of a stage, hooks
// and policy checks. It also provides the binaries that they need, and prepares
// their output for comments.
//
// The server makes a Stage and saves it. A supervisor process executes it and
// saves a Result, which points into the run's log. The server then uses the
// Result to show that log. The JSON of both types is therefore a stored format.
package workflow

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/providers"
)

// Stage is everything that a supervisor needs to execute a run.
type Stage struct {
	Kind  fsm.RunKind   `json:"kind"`
	Steps []config.Step `json:"steps,omitempty"`
	// Hooks take the place of Steps in fsm.RunDiscover and fsm.RunPostHooks.
	Hooks []config.Hook `json:"hooks,omitempty"`
	// PlanArgs are the extra_args of the workflow's plan step. Other steps may
	// need the variables among them.
	PlanArgs []string `json:"plan_args,omitempty"`
	// ApplySteps are given to a plan, which keeps the files in /tmp that they name.
	ApplySteps []config.Step `json:"apply_steps,omitempty"`
	// PlannedWith are the words after -- with which an apply's plan was made.
	PlannedWith []string `json:"planned_with,omitempty"`
	// Destroy requires a plan to be a destroy plan.
	Destroy bool `json:"destroy,omitempty"`
	// Background is set for a check for drift, whose plan is not kept.
	Background bool `json:"background,omitempty"`
	// Watch asks for Result.Reads. It needs the sandbox.
	Watch bool `json:"watch,omitempty"`
	// TrustsPrograms asks for them even if a provider runs a program.
	TrustsPrograms bool `json:"trusts_programs,omitempty"`
	// ProbeLock makes a plan look for a state lock that a dead apply has left.
	ProbeLock bool `json:"probe_lock,omitempty"`
	// KeepsState is set if the cluster keeps local state, and HasState if it has put any into the checkout.
	KeepsState bool `json:"keeps_state,omitempty"`
	HasState   bool `json:"has_state,omitempty"`
	// Policy runs after a plan's steps if they succeed. It cannot fail the run.
	Policy  *PolicyStage `json:"policy,omitempty"`
	Facts   Facts        `json:"facts"`
	Project fsm.Project  `json:"project"`
	// Checkout is the repository's root.
	Checkout string `json:"checkout"`
	// Binary may be empty unless NeedsBinary.
	Binary Binary `json:"binary"`
	// BinDir is appended to PATH.
	BinDir string `json:"bin_dir,omitempty"`
	// Scratch is a directory outside the checkout that only this run uses.
	Scratch string `json:"scratch"`
	// Providers is the cache that inits use, if any.
	Providers providers.Cache `json:"providers,omitzero"`
	// Sandbox is nil if the sandbox is off.
	Sandbox *Sandbox `json:"sandbox,omitempty"`
	// Env is added to the supervisor's environment for every program.
	Env []string `json:"env,omitempty"`
	// Limit, unless zero, stops the stage after that long.
	Limit time.Duration `json:"limit,omitempty"`
	// Grace is how long a stopped program has before it is killed.
	Grace time.Duration `json:"grace"`
}

// NewStage returns a workflow's stage for a kind of run, with its time limits.
func NewStage(kind fsm.RunKind, w config.Workflow) Stage {
	s := Stage{Kind: kind, Limit: time.Hour, Grace: 30 * time.Second}
	if kind.Mutates() {
		// Terraform finishes the operations in flight before it saves state.
		s.Limit, s.Grace = 0, 30*time.Minute
	}
	if i := slices.IndexFunc(w.Plan, func(step config.Step) bool { return step.Kind == config.StepPlan }); i >= 0 {
		s.PlanArgs = w.Plan[i].ExtraArgs
	}
	switch kind {
	case fsm.RunPlan, fsm.RunForceUnlock:
		// Only the plan stage knows how to reach the state. A force-unlock takes
		// the place of its plan.
		s.Steps, s.ApplySteps = w.Plan, w.Apply
	case fsm.RunApply:
		s.Steps = w.Apply
	case fsm.RunImport:
		s.Steps = w.Import
	case fsm.RunStateRm:
		s.Steps = w.StateRm
	case fsm.RunVersion:
		s.Steps = []config.Step{{Kind: config.StepVersion}}
	}
	return s
}

// NeedsBinary reports whether a built-in step runs Terraform. The steps of
// Policy do not count: without a binary the plan still succeeds, and its check
// counts as not run.
func (s Stage) NeedsBinary() bool {
	return slices.ContainsFunc(s.Steps, func(step config.Step) bool {
		return !slices.Contains([]config.StepKind{config.StepRun, config.StepEnv, config.StepMultiEnv, config.StepPolicyCheck}, step.Kind)
	})
}

func (s Stage) runsHooks() bool { return s.Kind == fsm.RunDiscover || s.Kind == fsm.RunPostHooks }

// dir is where the stage's programs run.
func (s Stage) dir() string {
	if s.runsHooks() {
		return s.Checkout
	}
	return filepath.Join(s.Checkout, filepath.FromSlash(s.Project.Dir))
}

func (s Stage) planFile() string   { return s.ownFile(".tfplan") }
func (s Stage) showFile() string   { return s.ownFile(".json") }
func (s Stage) policyFile() string { return s.ownFile("-policyout.json") }

// keptDir holds what an apply needs beside the plan file. Terragrunt does not
// copy a directory whose name starts with a dot.
func (s Stage) keptDir() string {
	return filepath.Join(s.dir(), "."+filepath.Base(s.ownFile(".atoll")))
}

func (s Stage) ownFile(suffix string) string {
	stem := s.Project.Workspace
	if s.Project.Name != "" {
		stem = strings.ReplaceAll(s.Project.Name, "/", "::") + "-" + stem
	}
	return filepath.Join(s.dir(), stem+suffix)
}
