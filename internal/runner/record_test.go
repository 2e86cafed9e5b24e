package runner

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/workflow"
)

// TestMain makes this binary a supervisor when it is called as one.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != SuperviseCommand {
		m.Run()
	} else if err := Supervise(os.Args[2]); err != nil {
		os.Exit(1)
	}
}

func TestApplyThatItsDiskHasDelayedDoesNotBegin(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for delay, want := range map[time.Duration]fsm.RunState{-time.Hour: fsm.RunSucceeded, 2 * startWithin: fsm.RunCancelled} {
		dir := proc.Dir(t.TempDir())
		stage := workflow.NewStage(fsm.RunApply, config.Workflow{Apply: []config.Step{{Kind: config.StepRun, Command: config.Command{Line: ": > applied"}}}})
		stage.Checkout, stage.Scratch = t.TempDir(), t.TempDir()
		must(save(dir, recordFile, record{Kind: fsm.RunApply, Stage: stage}))
		lock, err := disk.TryLock(filepath.Join(t.TempDir(), "lock"))
		must(err)
		exited, err := dir.Spawn([]string{SuperviseCommand, string(dir)}, []string{"PATH=/bin:/usr/bin", startDeadline(time.Now().Add(-delay))}, lock)
		must(err)
		must(lock.Close())
		must(dir.Await(t.Context(), nil, exited, time.Second))

		var result workflow.Result
		must(json.Unmarshal(dir.Result(), &result))
		if _, err := os.Stat(filepath.Join(stage.Checkout, "applied")); result.State != want || (err == nil) != (want == fsm.RunSucceeded) {
			t.Errorf("after %s: %+v, and its step's file: %v", delay, result, err)
		}
	}
}
