package workflow_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
)

const oneResource = `resource "terraform_data" "a" {}` + "\n"

func TestEveryStage(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"terraform", "tofu"} {
		t.Run(program, func(t *testing.T) {
			p := newProject(t, program)
			p.Project.Workspace, p.Project.Name = "qa", "eu/db"
			p.write("main.tf", `variable "v" {}`+"\n"+`resource "terraform_data" "a" { input = var.v }`)
			p.write("env/qa.tfvars", `v = "from the file"`)
			p.do(fsm.RunPlan).succeeds(`"from the file"`).sums(fsm.Summary{Add: 1})
			p.do(fsm.RunApply, setEnv("TF_WORKSPACE", "default"), builtIn(config.StepApply)).succeeds("Apply complete!").sums(fsm.Summary{Add: 1})
			p.do(fsm.RunApply).fails("has no plan file", "eu::db-qa.tfplan")
			p.Facts.Operands = []string{"terraform_data.a"}
			p.do(fsm.RunStateRm).succeeds("Removed terraform_data.a")
			p.Facts.Args, p.Facts.Operands = []string{"-var", "v=1"}, []string{"terraform_data.a", "$(touch x); 'y"}
			p.do(fsm.RunImport).succeeds("Import successful")
			if state := p.read("terraform.tfstate.d/qa/terraform.tfstate"); !strings.Contains(state, "$(touch x); 'y") {
				t.Errorf("the state is %s", state)
			}
			p.do(fsm.RunVersion).succeeds(" v1.")
		})
	}
}

// echoing is a project whose Terraform notes its arguments.
func echoing(t *testing.T) (p *project, calls func() string) {
	p = newProject(t, "")
	p.write("fake", "#!/bin/sh\nprintf '[%s]' \"$@\" >> calls; echo >> calls")
	p.Binary.Path, p.Binary.Tool.Version = p.path("fake"), "1.9.2"
	return p, func() string {
		defer p.write("calls", "")
		return strings.ReplaceAll(p.read("calls"), p.path("."), "DIR")
	}
}

func TestArguments(t *testing.T) {
	p, calls := echoing(t)
	expect := func(r *run, want string) {
		t.Helper()
		if got := calls(); got != want+"\n" || strings.Contains(r.succeeds().log, "hunter2") {
			t.Errorf("got %swant %s, and no secret in\n%s", got, want, r.log)
		}
	}
	p.Facts.Args = []string{"$DIR", "a b"}
	p.write("env/default.tfvars", "")
	expect(p.do(fsm.RunPlan, setEnv("S", "hunter2 x"), builtIn(config.StepInit), builtIn(config.StepPlan, "-var=s=${S}", "$WORKSPACE")),
		"[init][-input=false][-upgrade]\n[plan][-input=false][-refresh][-out][DIR/default.tfplan][-var=s=hunter2 x][default][$DIR][a b][-var-file][DIR/env/default.tfvars]")
	expect(p.do(fsm.RunPlan, builtIn(config.StepInit, "-upgrade=false")), "[init][-input=false][-upgrade=false]")

	git := func(args ...string) {
		must(t, exec.Command("git", append([]string{"-C", p.Checkout}, args...)...).Run())
	}
	git("init")
	p.write(".terraform.lock.hcl", "untracked")
	expect(p.do(fsm.RunPlan, builtIn(config.StepInit)), "[init][-input=false][-upgrade]")
	p.write(".terraform.lock.hcl", "tracked")
	git("add", ".")
	expect(p.do(fsm.RunPlan, builtIn(config.StepInit)), "[init][-input=false]")
	p.Binary.Tool.Version = "0.13.7"
	expect(p.do(fsm.RunPlan, builtIn(config.StepInit)), "[init][-input=false][-upgrade]")

	p.write("default.tfplan", "")
	expect(p.do(fsm.RunApply, builtIn(config.StepApply, "-lock=false")), "[apply][-input=false][-lock=false][$DIR][a b][DIR/default.tfplan]")
	p.Facts.Args = []string{"--target=a.b"}
	if r := p.do(fsm.RunApply).fails("no -target"); r.stage.Check() == nil || calls() != "" {
		t.Error("-target was not refused beforehand")
	}
}

func TestCommittedFileIsNoPlan(t *testing.T) {
	p := newProject(t, "tofu")
	p.write("default.tfplan", "committed")
	p.do(fsm.RunPlan, sh("true")).succeeds()
	p.do(fsm.RunApply).fails("has no plan file")
	if r := p.do(fsm.RunApply, sh("true")).succeeds(); r.stage.NeedsBinary() {
		t.Error("run steps need a binary")
	}
}
