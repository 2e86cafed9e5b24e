package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/identity"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/workflow"
)

const (
	recordFile  = "record.json"
	outcomeFile = "outcome.json"
	dirFormat   = "%d-%d"
	// recordFormat is the version of a record. A build that the node is rolled back
	// to must read it, so it may rise only with the cluster's format.
	recordFormat = 1
)

// record describes an attempt on disk. The supervisor reads it to execute the run, and
// a restarted server reads it to resume the attempt.
type record struct {
	Format int `json:"format"`
	fsm.Assignment
	Kind  fsm.RunKind    `json:"kind"`
	Began time.Time      `json:"began"`
	Stage workflow.Stage `json:"stage"`
	// KeepFiles asks for a bundle whatever the outcome, for post hooks.
	KeepFiles bool `json:"keep_files,omitempty"`
	// PolicyHash is set for a watched plan with a policy check.
	PolicyHash string `json:"policy_hash,omitempty"`
	// States is set if the cluster keeps local state.
	States *runStates `json:"states,omitempty"`
	// Grant is set if the run gets identity tokens.
	Grant *identity.Grant `json:"grant,omitempty"`
}

// repeatable reports whether the run is known to change no state.
func (r record) repeatable() bool { return r.Kind != "" && !r.Kind.Mutates() }

func runsDir(dataDir string) string { return filepath.Join(dataDir, "runs") }

func dirOf(dataDir string, a fsm.Assignment) proc.Dir {
	return proc.Dir(filepath.Join(runsDir(dataDir), fmt.Sprintf(dirFormat, a.Run, a.Token)))
}

func save[V record | fsm.Outcome](dir proc.Dir, name string, value V) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(string(dir), name), data)
}

func load[V record | fsm.Outcome](dir proc.Dir, name string) (value V, err error) {
	data, err := os.ReadFile(filepath.Join(string(dir), name))
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// saveRecord makes the attempt's directory and its record durable.
func (a *attempt) saveRecord() error {
	a.Format = recordFormat
	return errors.Join(save(a.dir, recordFile, a.record), disk.SyncDir(runsDir(a.runner.cfg.DataDir)))
}

func (a *attempt) removeDir() {
	if err := disk.RemoveAll(string(a.dir)); err != nil {
		a.log.Warn("cannot remove the run's directory", "error", err)
	}
}

// recoverAttempts resumes the attempts that were under way when the server last stopped.
func (r *Runner) recoverAttempts(ctx context.Context) error {
	entries, err := os.ReadDir(runsDir(r.cfg.DataDir))
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range entries {
		var named fsm.Assignment
		if _, err := fmt.Sscanf(e.Name(), dirFormat, &named.Run, &named.Token); err != nil {
			continue
		}
		rec, err := load[record](dirOf(r.cfg.DataDir, named), recordFile)
		if rec.Format > recordFormat {
			return fmt.Errorf("%s: %w", dirOf(r.cfg.DataDir, named), fsm.ErrNewerFormat)
		}
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				r.log.Warn("a run's record is unreadable", "dir", dirOf(r.cfg.DataDir, named), "error", err)
			}
			rec = record{Assignment: named}
		}
		a := r.newAttempt(ctx, rec)
		a.log.Info("resuming a run")
		r.launchLocked(ctx, a, func() error { return a.resume(ctx) })
	}
	return nil
}

// SuperviseCommand is the hidden subcommand that must call Supervise with its argument.
const SuperviseCommand = "supervise"

// Supervise is the main function of the supervisor, the child process that executes a run's steps.
func Supervise(dir string) error {
	rec, err := load[record](proc.Dir(dir), recordFile)
	if err != nil {
		return err
	}
	proc.BeKilledFirst(rec.repeatable())
	if rec.Stage.Background {
		proc.YieldCPU()
	}
	deadline := os.Getenv(deadlineVariable)
	_ = os.Unsetenv(deadlineVariable)
	return proc.Dir(dir).Supervise(func(s *proc.Session) []byte {
		result := workflow.Result{State: fsm.RunCancelled, Error: "nothing was executed: the node hung as the apply started"}
		if !rec.Kind.Mutates() || !isTooLate(deadline, time.Now()) {
			result = rec.Stage.Execute(s)
		}
		data, _ := json.Marshal(result) // plain data
		return data
	})
}

func (a *attempt) hasSavedOutcome() bool {
	_, err := os.Stat(filepath.Join(string(a.dir), outcomeFile))
	return !errors.Is(err, fs.ErrNotExist)
}
