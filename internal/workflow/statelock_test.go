package workflow_test

import (
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/tests/harness"
)

func TestStateLockOfADeadApply(t *testing.T) {
	withBoth(t, func(p *project) {
		backend := harness.StartBackend(p)
		p.write("main.tf", backend.Config("db")+oneResource)
		p.do(fsm.RunPlan).succeeds()
		backend.Refuse("db", true)
		left := p.do(fsm.RunApply).fails("Error releasing the state lock").output.StateLock
		backend.Refuse("db", false)
		if _, lock := backend.State("db"); len(left) != 36 || !strings.Contains(lock, left) {
			p.Fatalf("it names the lock %q, which is %s", left, lock)
		}

		// No plan needs the lock, and any can name it.
		bin := withTerragrunt(p)
		p.do(fsm.RunPlan, sh("'"+p.Binary.Path+"' plan")).succeeds()
		p.ProbeLock = true
		for _, r := range []*run{
			p.do(fsm.RunPlan).succeeds(),
			p.do(fsm.RunPlan, bin, sh(`terragrunt plan -out "$PLANFILE"`)).succeeds(),
			p.do(fsm.RunApply, bin, sh(`terragrunt apply "$PLANFILE"`)).fails(),
		} {
			if r.output.StateLock != left {
				p.Errorf("it names the lock %q, want %q:\n%s", r.output.StateLock, left, r.log)
			}
		}

		p.Facts.Operands = []string{left[:8]}
		p.do(fsm.RunForceUnlock).fails("has id " + left)
		p.Facts.Operands = []string{left}
		p.do(fsm.RunForceUnlock, sh("true")).fails("calls no terraform or tofu plan")
		p.do(fsm.RunForceUnlock, sh("'"+p.Binary.Path+"' plan")).fails("not-during-force-unlock")
		p.do(fsm.RunForceUnlock, sh("$TF apply -auto-approve -lock=false")).fails("not-during-force-unlock")
		if state, lock := backend.State("db"); state != "" || lock == "" {
			p.Fatalf("the state is %q, and its lock %q", state, lock)
		}

		for _, steps := range [][]config.Step{
			{setEnv("METHOD", "LOCK"), builtIn(config.StepInit, "-reconfigure", "-backend-config=lock_method=$METHOD"), builtIn(config.StepPlan), sh("touch went-on")},
			{bin, sh(`terragrunt plan -out "$PLANFILE" && test -e "$PLANFILE"`), sh("touch went-on")},
		} {
			backend.Lock("db", left)
			r := p.do(fsm.RunForceUnlock, steps...).succeeds("successfully unlocked")
			if _, lock := backend.State("db"); lock != "" || strings.Contains(r.log, "went-on") || strings.Contains(r.log, "will be created") {
				p.Errorf("the lock is %q after:\n%s", lock, r.log)
			}
		}
	})
}
