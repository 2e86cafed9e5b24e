package workflow_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/terraform"
)

// applied writes the ephemeral variable to the file "got" whenever it is applied.
const applied = `variable "stage" {
  ephemeral = true
  default   = "dev"
}
resource "terraform_data" "a" {
  triggers_replace = timestamp()
  provisioner "local-exec" { command = "printf ${var.stage} > got" }
}
`

func TestApplyHasThePlansVariables(t *testing.T) {
	withBoth(t, func(p *project) {
		p.write("main.tf", applied)
		p.Env = append(p.Env, "TF_VAR_stage=server")
		plan, apply, script := builtIn(config.StepPlan), builtIn(config.StepApply), sh(`$TF apply "$PLANFILE"`)
		secret := envFrom("S", "echo hunter$((1+1))")
		for _, c := range []struct {
			want        string
			plan, apply []config.Step
		}{
			{"server", []config.Step{plan}, []config.Step{apply}},
			{"hunter2", []config.Step{secret, builtIn(config.StepPlan, "-var", "stage=$S")}, []config.Step{apply}},
			{"step", []config.Step{setEnv("TF_VAR_stage", "step"), plan}, []config.Step{script}},
			{"fresh", []config.Step{setEnv("TF_VAR_stage", "step"), plan}, []config.Step{setEnv("TF_VAR_stage", "fresh"), apply}},
			{"deleted", []config.Step{sh(`echo '{"stage":"deleted"}' > v.json; $TF plan -var-file v.json -out "$PLANFILE"; rm v.json`)}, []config.Step{script}},
		} {
			planned := p.do(fsm.RunPlan, c.plan...).succeeds()
			r := p.do(fsm.RunApply, c.apply...).succeeds()
			if got := p.read("got"); got != c.want || strings.Contains(planned.log+string(planned.dir.Result())+planned.changes()+r.log, "hunter2") {
				p.Errorf("it applied %q, want %q, and no secret in:\n%s%s", got, c.want, planned.log, r.log)
			}
		}

		p.do(fsm.RunPlan, sh(`echo 'stage="piped"' | $TF plan -var-file /dev/stdin -out "$PLANFILE"`)).succeeds()
		p.do(fsm.RunApply).fails("not a file that Atoll can keep")

		// The first release kept nothing but the plan file.
		p.write("env/default.tfvars", `stage = "prod"`)
		p.do(fsm.RunPlan, plan).succeeds()
		must(p.T, os.RemoveAll(p.path(".default.atoll")))
		if p.do(fsm.RunApply).succeeds().sums(fsm.Summary{Add: 1, Destroy: 1}); p.read("got") != "prod" {
			p.Errorf("it applied %q", p.read("got"))
		}
	})
}

const encrypted = `variable "passphrase" { sensitive = true }
terraform {
  encryption {
    key_provider "pbkdf2" "k" {
      passphrase = var.passphrase
      iterations = 200000
    }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
    plan { method = method.aes_gcm.m }
  }
}
`

func TestPassphraseReachesEveryStep(t *testing.T) {
	p := newProject(t, "tofu")
	p.Project.Workspace = "qa"
	p.write("main.tf", encrypted+oneResource)
	p.write("env/qa.tfvars", `passphrase = "a passphrase for a test"`)
	p.do(fsm.RunPlan, builtIn(config.StepInit), builtIn(config.StepPlan), builtIn(config.StepShow)).succeeds().sums(fsm.Summary{Add: 1})
	p.do(fsm.RunApply, sh("$TF init"), builtIn(config.StepInit), builtIn(config.StepApply)).succeeds("Apply complete!")
	p.Facts.Operands = []string{"terraform_data.a"}
	p.do(fsm.RunStateRm).succeeds("Removed terraform_data.a")
}

func TestApplyRunsInThePlansWorkspace(t *testing.T) {
	withBoth(t, func(p *project) {
		p.write("main.tf", oneResource)
		if p.Binary.Tool.Distribution == fsm.OpenTofu {
			p.write("encrypted.tf", encrypted)
			p.Env = append(p.Env, "TF_VAR_passphrase=a passphrase for a test")
		}
		for workspace, apply := range map[string]config.Step{
			"a": builtIn(config.StepApply),
			"b": sh(`$TF workspace select default && $TF apply "$PLANFILE"`),
			"c": sh("'" + p.Binary.Path + `' apply "$PLANFILE"`),
		} {
			p.do(fsm.RunPlan, sh("TF_WORKSPACE="+workspace+` $TF plan -out "$PLANFILE"`)).succeeds()
			p.do(fsm.RunApply, apply).succeeds()
			if p.read("terraform.tfstate.d/"+workspace+"/terraform.tfstate") == "" || p.read("terraform.tfstate") != "" {
				p.Errorf("the plan for %s was applied elsewhere", workspace)
			}
		}
	})
}

func TestFilesOutsideTheCheckout(t *testing.T) {
	p := newProject(t, "tofu")
	outside := t.TempDir()
	zip, built := filepath.Join(outside, "fn.zip"), filepath.Join(outside, "built")
	p.write("fn/main.tf", `data "archive_file" "fn" {
  type                    = "zip"
  source_content          = "code"
  source_content_filename = "main.py"
  output_path             = "`+zip+`"
}`)
	p.write("main.tf", `module "fn" { source = "./fn" }
resource "terraform_data" "a" { input = "`+built+`" }`)
	plan := func() {
		p.do(fsm.RunPlan, sh("echo planned > "+built), builtIn(config.StepInit), builtIn(config.StepPlan)).succeeds()
	}
	plan()
	planned, err := os.ReadFile(zip)
	must(t, err)
	must(t, os.WriteFile(zip, []byte("another plan's"), 0o644))
	must(t, os.Remove(built))

	// Another plan waits while the apply has the files.
	p.write("hold", "")
	apply := p.start(fsm.RunApply, sh("echo began; while [ -e hold ]; do sleep 0.05; done; cat "+built+" "+zip+" > got"), builtIn(config.StepApply))
	apply.awaitLog("began\n")
	other := *p
	other.Project.Name = "other"
	waiter := other.start(fsm.RunPlan, builtIn(config.StepPlan))
	waiter.awaitLog("Waiting for another run that uses files in " + outside)
	must(t, os.Remove(p.path("hold")))
	apply.wait().succeeds()
	waiter.wait().succeeds()
	if p.read("got") != "planned\n"+string(planned) {
		t.Errorf("the apply had %q", p.read("got"))
	}

	plan()
	p.do(fsm.RunApply, sh("echo other > "+zip), builtIn(config.StepApply)).fails("fn.zip was overwritten")
}

func TestApplyWithoutThePlanFileMakesOnlyTheReviewedChanges(t *testing.T) {
	withBoth(t, func(p *project) {
		p.write("main.tf", `variable "size" { default = "small" }
resource "terraform_data" "a" { input = var.size }`)
		p.do(fsm.RunPlan, sh("$TF plan -var size=large")).succeeds()
		p.do(fsm.RunApply, sh("$TF apply -auto-approve || true")).fails("differs from the one that was reviewed")
		if state := p.read("terraform.tfstate"); strings.Contains(state, "small") {
			p.Errorf("it applied:\n%s", state)
		}
		twice := sh("TF_CLI_ARGS_apply='-var size=large' $TF apply -auto-approve -no-color && $TF apply -var size=large -auto-approve")
		p.do(fsm.RunApply, twice).succeeds("1 added")

		// The state already has what this apply asks for, and the plan asked for something else.
		p.do(fsm.RunPlan, builtIn(config.StepPlan)).succeeds()
		p.do(fsm.RunApply, sh("$TF apply -auto-approve -var size=large")).fails("differs from the one that was reviewed")
	})
}

func TestApplyThatCannotBeComparedWithItsPlanIsRefused(t *testing.T) {
	withBoth(t, func(p *project) {
		p.write("main.tf", `variable "size" { default = "small" }
resource "terraform_data" "a" { input = var.size }`)
		byPath := "'" + p.Binary.Path + "'"
		p.do(fsm.RunPlan, sh(byPath+" plan")).succeeds()
		p.do(fsm.RunApply, sh("$TF apply -auto-approve")).fails("has read no plan")
		p.do(fsm.RunApply, sh("$TF plan -out new && $TF apply new")).fails("has read no plan")

		p.do(fsm.RunPlan, builtIn(config.StepPlan)).succeeds()
		p.do(fsm.RunApply, sh(byPath+" apply -auto-approve")).fails("calls Terraform by a path")
		p.do(fsm.RunApply, sh("$TF plan -var size=large -out new && $TF apply new")).fails("differs from the one that was reviewed")
		if state := p.read("terraform.tfstate"); strings.Contains(state, "terraform_data") {
			p.Errorf("it applied:\n%s", state)
		}
		p.do(fsm.RunApply, sh(byPath+` apply -no-color "$PLANFILE"`)).succeeds("1 added")
	})
}

func TestFileThatScriptsPassThroughTmpReachesTheApply(t *testing.T) {
	p := newProject(t, "tofu")
	dir, err := os.MkdirTemp("/tmp", "atoll-test-") //nolint:usetesting // scripts spell out /tmp
	must(t, err)
	t.Cleanup(func() { _ = errors.Join(os.RemoveAll(dir), os.RemoveAll("/tmp/.atoll-locks"+dir)) })
	p.write("deploy.sh", "echo began; while [ -e hold ]; do sleep 0.05; done; cat "+dir+"/image > got")
	p.ApplySteps = []config.Step{sh("sh deploy.sh")}
	build := func(image string) []config.Step {
		return []config.Step{setEnv("OUT", dir), sh("echo " + image + " > $OUT/image")}
	}
	p.do(fsm.RunPlan, build("planned")...).succeeds()
	other := *p
	other.Project.Name = "other"
	other.do(fsm.RunPlan, build("another")...).succeeds()

	p.write("hold", "")
	apply := p.start(fsm.RunApply, p.ApplySteps...)
	apply.awaitLog("began\n")
	waiter := other.start(fsm.RunPlan, build("later")...)
	waiter.awaitLog("Waiting for another run")
	must(t, os.Remove(p.path("hold")))
	apply.wait().succeeds()
	waiter.wait().succeeds()
	if got := p.read("got"); got != "planned\n" {
		t.Errorf("the apply had %q", got)
	}
	fetchKey := []string{"vault read key > " + dir + "/key && deploy --key " + dir + "/key"}
	if paths := terraform.PassedPaths(dir, fetchKey, fetchKey); len(paths) > 0 {
		t.Errorf("runs would take turns for %v, which each writes for itself", paths)
	}
}
