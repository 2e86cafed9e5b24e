package workflow_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/tests/harness"
)

// applying is an apply that has made one resource, and waits until the test
// lets it finish.
type applying struct {
	*run
	p       *project
	backend *harness.Backend
}

func startApplying(p *project, steps ...config.Step) applying {
	backend := harness.StartBackend(p)
	p.write("main.tf", backend.Config("db")+`resource "terraform_data" "a" {
		provisioner "local-exec" { command = "echo $PPID > \"$DIR/terraform.pid\"; echo wait''ing; until [ -e \"$DIR/go\" ]; do sleep 0.05; done" }
	}`)
	p.do(fsm.RunPlan).succeeds()
	a := applying{p.start(fsm.RunApply, steps...), p, backend}
	a.awaitLog("waiting")
	return a
}

func (a applying) kill(pid string) {
	id, err := strconv.Atoi(strings.TrimSpace(pid))
	must(a.T, err)
	must(a.T, syscall.Kill(id, syscall.SIGKILL))
}

func (a applying) record(name string) string {
	data, _ := os.ReadFile(filepath.Join(string(a.dir), name))
	return string(data)
}

func (a applying) expectStateSaved() {
	a.Helper()
	if state, lock := a.backend.State("db"); !strings.Contains(state, "terraform_data") || lock != "" || strings.Contains(a.log, "Two interrupts") {
		a.Errorf("the state is %q and the lock %q after:\n%s", state, lock, a.log)
	}
}

const applyLine = "tofu1.11.0 apply -auto-approve"

func TestStopReachesOnlyTerraform(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"pipeline":   applyLine + " | cat",
		"forwarding": applyLine + " & trap 'kill -INT $!' INT; wait; wait",
		"terragrunt": "terragrunt apply -auto-approve",
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "tofu")
			a := startApplying(p, withTerragrunt(p), builtIn(config.StepInit), sh(line), sh("echo next step"))
			// Terragrunt passes a SIGINT on after 15 s, so none may come while Terraform is held here.
			terraform, _ := strconv.Atoi(strings.TrimSpace(p.read("terraform.pid")))
			must(t, syscall.Kill(terraform, syscall.SIGSTOP))
			a.stop()
			harness.Eventually(t, "the signal", func() bool {
				markers, _ := filepath.Glob(filepath.Join(string(a.dir), "signalled*"))
				return len(markers) > 0
			})
			if _, err := os.Stat(filepath.Join(string(a.dir), "signalled")); err == nil {
				t.Error("the whole process group was signalled")
			}
			must(t, syscall.Kill(terraform, syscall.SIGCONT))
			a.wait().expect(fsm.RunCancelled, "Interrupt received")
			a.expectStateSaved()
		})
	}
}

func TestTerraformOutlivesItsShellAndSupervisor(t *testing.T) {
	t.Parallel()
	for _, victims := range [][]string{{"step"}, {"session"}, {"session", "step"}} {
		t.Run(strings.Join(victims, "+"), func(t *testing.T) {
			p := newProject(t, "tofu")
			a := startApplying(p, builtIn(config.StepInit), sh(applyLine+"; true"))
			for _, victim := range victims {
				pid := a.record(victim)
				a.kill(pid)
				harness.Eventually(t, "the "+victim+" to end", func() bool {
					line, _ := os.ReadFile("/proc/" + pid + "/cmdline")
					return len(line) == 0
				})
			}
			p.write("go", "")
			a.awaitLog("Apply complete!")
			a.wait().expect(fsm.RunInterrupted)
			a.expectStateSaved()
		})
	}
}

func TestKilledTerraformBeneathAShell(t *testing.T) {
	p := newProject(t, "tofu")
	a := startApplying(p, builtIn(config.StepInit), sh(applyLine+" && true"))
	a.kill(p.read("terraform.pid"))
	a.wait().expect(fsm.RunInterrupted, "it was killed")
	if _, lock := a.backend.State("db"); a.output.StateLock == "" || !strings.Contains(lock, a.output.StateLock) {
		t.Errorf("it names the lock %q, which is %q", a.output.StateLock, lock)
	}
}

func TestKilledTerraformBeneathTerragrunt(t *testing.T) {
	p := newProject(t, "tofu")
	a := startApplying(p, withTerragrunt(p), sh("terragrunt apply -auto-approve"))
	a.kill(p.read("terraform.pid"))
	a.wait().expect(fsm.RunInterrupted, "it was killed")
}
