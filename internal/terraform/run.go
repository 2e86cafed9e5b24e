// Package terraform wraps the calls of Terraform and OpenTofu that a run makes.
// It reads what each plan would change, and gives an apply the workspace,
// variables and files of its plan.
//
// A built-in step calls this package in the supervisor. A script or Terragrunt
// reaches it through a shim on PATH, in a process of its own. So the calls of a
// run share nothing but files in the run's scratch directory:
//
//	terraform.json   the Run
//	calls/N.json     what a call found out
//	calls/N.changes  the changes of a plan
//	calls/N.details  the same for a reviewer, with masked values
//
// What an apply needs is kept in a directory of the checkout, Run.Kept, and so
// travels in the plan's bundle. It may hold secrets.
package terraform

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/atoll/atoll/fsm"
)

// Run is what the calls of one run need to know.
type Run struct {
	Kind     fsm.RunKind `json:"kind"`
	Checkout string      `json:"checkout"`
	Scratch  string      `json:"scratch"`
	// PlanFile is $PLANFILE.
	PlanFile string `json:"plan_file"`
	// Kept is the directory in which a plan leaves what its apply needs.
	Kept string `json:"kept"`
	// Destroy makes every plan a destroy plan.
	Destroy bool `json:"destroy,omitempty"`
	// ProbeLock makes every plan look for a state lock.
	ProbeLock bool `json:"probe_lock,omitempty"`
	// Unlock is the id of the state lock that a force-unlock releases.
	Unlock string `json:"unlock,omitempty"`
	// KeepsState is set if the cluster keeps local state, and HasState if it has put any into the checkout.
	KeepsState bool `json:"keeps_state,omitempty"`
	HasState   bool `json:"has_state,omitempty"`
	// Filtered is set if a step has a filter_regex.
	Filtered bool `json:"filtered,omitempty"`
	// LogPipe is the FileID of the pipe through which a plan's scripts print to the log.
	LogPipe string `json:"log_pipe,omitempty"`

	// Inherited has the hashes of the inputs in the server's environment.
	Inherited []string `json:"inherited,omitempty"`
	// Began is the start of the run, by the file system's clock.
	Began time.Time `json:"began"`
	// Plans are those that an apply's plan stage made.
	Plans []Plan `json:"plans,omitempty"`
	// Passed are the files that its scripts left in /tmp for the apply's.
	Passed []OutsideFile `json:"-"`
}

// Process is the supervisor or a shim, which starts the programs of a call.
type Process struct {
	// Context ends when the run is stopped.
	Context context.Context
	Execute func(*exec.Cmd) error
	Print   func(line string)
}

const runFile = "terraform.json"

// Begin must be called before the first step. inherited is the environment
// that steps get from the server.
func (r *Run) Begin(inherited []string) error {
	for _, entry := range inputsIn(inherited) {
		r.Inherited = append(r.Inherited, hashText(entry))
	}
	if err := os.MkdirAll(r.callsDir(), 0o700); err != nil {
		return err
	}
	info, err := os.Stat(r.callsDir())
	if err != nil {
		return err
	}
	r.Began = info.ModTime()
	switch r.Kind {
	case fsm.RunPlan:
		// A committed file must not be mistaken for one that the plan wrote.
		err = errors.Join(os.RemoveAll(r.PlanFile), os.RemoveAll(r.Kept))
	case fsm.RunApply:
		for name, into := range map[string]any{plansFile: &r.Plans, passedFile: &r.Passed} {
			if readErr := readJSON(filepath.Join(r.Kept, name), into); !errors.Is(readErr, os.ErrNotExist) {
				err = errors.Join(err, readErr)
			}
		}
	}
	if err != nil {
		return err
	}
	return writeJSON(filepath.Join(r.Scratch, runFile), r)
}

// report is what a call leaves for the supervisor.
type report struct {
	// Plan is the plan that the call made or applied.
	Plan Plan `json:"plan"`
	// Error fails the run, even if a script ignores the call's exit code.
	Error string `json:"error,omitempty"`
	// Unreadable says why the plan has no summary.
	Unreadable string `json:"unreadable,omitempty"`
	// HasValues is set if the plan's details have values.
	HasValues bool `json:"has_values,omitempty"`
	// StateLock is the id of the lock that was found on the state.
	StateLock string `json:"state_lock,omitempty"`
	// Unlocked is set if force-unlock succeeded.
	Unlocked bool `json:"unlocked,omitempty"`

	// path names the call's files, without their extensions.
	path string
}

func (r Run) callsDir() string { return filepath.Join(r.Scratch, "calls") }

// newReport names a report so that reports sort by the start of their calls.
func (r Run) newReport() *report {
	return &report{path: filepath.Join(r.callsDir(), fmt.Sprintf("%020d-%d", time.Now().UnixNano(), os.Getpid()))}
}

func (rep *report) save() error { return writeJSON(rep.path+".json", rep) }

// refuse saves the report with an error, and returns that error.
func (rep *report) refuse(why error) error {
	rep.Error = why.Error()
	return errors.Join(why, rep.save())
}

func (r Run) reports() (all []*report, _ error) {
	entries, err := os.ReadDir(r.callsDir())
	for _, e := range entries {
		if path := filepath.Join(r.callsDir(), e.Name()); filepath.Ext(path) == ".json" {
			rep := &report{path: path[:len(path)-len(".json")]}
			all, err = append(all, rep), errors.Join(err, readJSON(path, rep))
		}
	}
	return all, err
}

// Refusal returns the reason why a call so far was refused, or nil.
func (r Run) Refusal() error {
	reports, _ := r.reports()
	for _, rep := range reports {
		if rep.Error != "" {
			return errors.New(rep.Error)
		}
	}
	return nil
}

// scratchFile returns a file that disappears when it is closed.
func (r Run) scratchFile() (*os.File, error) {
	f, err := os.CreateTemp(r.Scratch, "")
	if err != nil {
		return nil, err
	}
	return f, os.Remove(f.Name())
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// writeJSON renames the file into place, since other calls may be reading.
func writeJSON(path string, value any) error {
	data, _ := json.Marshal(value) // plain data
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func hashText(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// hashFile returns the SHA-256 of a regular file, or "".
func hashFile(path string) string {
	if !isFile(path) {
		return ""
	}
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	h := sha256.New()
	if _, err := io.Copy(h, f); err != nil {
		return ""
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
