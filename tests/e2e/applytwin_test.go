package e2e

import (
	"archive/zip"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

// The tests in this file check that an apply has its plan's variables, workspace and files.
// They belong to the guarantee "Apply what was reviewed".

func (r *rig) planAndApply(t *testing.T, files map[string]string) (answers string) {
	t.Helper()
	pull := r.repo.OpenPull(t, "feature", files)
	return pull.Answer(t, 1, "| planned |") + pull.Ask(t, "atoll apply", "| applied |")
}

// writes is a resource whose creation writes a value to the file "got" beside the journal.
func writes(value string) string {
	return `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "printf %s '${` + value + `}' > JOURNAL/got" }
}
`
}

func TestApplyHasThePlansEphemeralVariables(t *testing.T) {
	r := startConfigured(t, 1, permissive)
	files := r.withWorkflow("    {}", "variable \"stage\" {\n  ephemeral = true\n  default = \"dev\"\n}\n"+writes("var.stage"))
	files["db/env/default.tfvars"] = `stage = "prod"`
	r.planAndApply(t, files)
	equal(t, "the applied value", r.read(t, "got"), "prod")
}

func TestApplyHasThePlansPassphrase(t *testing.T) {
	long(t)
	const passphrase = "a passphrase for a test"
	r := startConfigured(t, 1, permissive)
	must(t, os.WriteFile(r.journal.Path("passphrase"), []byte(passphrase), 0o600))
	answers := r.planAndApply(t, r.withWorkflow(`
    plan:
      steps:
      - env: {name: KEY, command: cat JOURNAL/passphrase}
      - init: {extra_args: [-var, passphrase=$KEY]}
      - plan: {extra_args: [-var, passphrase=$KEY]}`, `variable "passphrase" { sensitive = true }
terraform {
  encryption {
    key_provider "pbkdf2" "k" { passphrase = var.passphrase }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
    plan { method = method.aes_gcm.m }
  }
}
`+resourcesAB))
	contains(t, answers, "| `db` | 2 | 0 | 0 | applied |")
	shown := answers + r.cli(t, "runs", "list", "--json") + r.Nodes[0].Log()
	for _, run := range append(r.runs(t, "plan"), r.runs(t, "apply")...) {
		shown += r.cli(t, "runs", "log", run.ID)
	}
	if strings.Contains(shown, passphrase) {
		t.Errorf("the passphrase is shown:\n%s", shown)
	}
}

func TestApplyRunsInThePlansWorkspace(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, permissive)
	r.planAndApply(t, r.withWorkflow(`
    plan: {steps: [init, run: TF_WORKSPACE=qa tofu plan -out $PLANFILE]}
    apply: {steps: [run: tofu apply $PLANFILE]}`, resourcesAB))
	if _, err := os.Stat(r.journal.Path("db.workspaces/qa/terraform.tfstate")); err != nil {
		t.Errorf("the plan's workspace has no state: %v", err)
	}
}

func TestApplyDeploysThePlannedArchive(t *testing.T) {
	long(t)
	r := start(t, 1)
	function := func(name string) map[string]string {
		return map[string]string{name + "/main.tf": r.journal.LocalState(name) + r.expand(`data "archive_file" "fn" {
  type                    = "zip"
  source_content          = "`+name+`"
  source_content_filename = "main.py"
  output_path             = "JOURNAL/fn.zip"
}
resource "terraform_data" "fn" {
  provisioner "local-exec" { command = "cp ${data.archive_file.fn.output_path} JOURNAL/deployed.zip" }
}`)}
	}
	first := r.repo.OpenPull(t, "first", function("first"))
	first.Answer(t, 1, "| planned |")
	r.repo.OpenPull(t, "second", function("second")).Answer(t, 1, "| planned |")
	first.Ask(t, "atoll apply", "| applied |")

	deployed, err := zip.OpenReader(r.journal.Path("deployed.zip"))
	must(t, err)
	defer deployed.Close()
	source, err := deployed.Open("main.py")
	must(t, err)
	code, err := io.ReadAll(source)
	must(t, err)
	equal(t, "the deployed code", string(code), "first")
}

func TestDiagnosticsAreNotData(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, permissive)
	r.planAndApply(t, r.withWorkflow(`
    plan:
      steps:
      - multienv: echo 'asking the key store' >&2; echo TF_VAR_zone=north
      - env: {name: TF_VAR_size, command: echo 'thinking' >&2; echo large}
      - init
      - plan`, "variable \"zone\" {}\nvariable \"size\" {}\n"+writes(`"${var.zone} ${var.size}"`)))
	equal(t, "the applied values", r.read(t, "got"), "north large")
}

func TestApplyWithoutThePlanFileAppliesNothingUnreviewed(t *testing.T) {
	long(t)
	harness.Tool(t, "terragrunt")
	r := startConfigured(t, 1, permissive)
	files := r.withWorkflow(`
    plan: {steps: [run: terragrunt plan]}
    apply: {steps: [run: terragrunt apply -auto-approve]}`, `resource "terraform_data" "a" { input = file("JOURNAL/ami") }`)
	files["db/terragrunt.hcl"] = ""
	must(t, os.WriteFile(r.journal.Path("ami"), []byte("reviewed"), 0o600))
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "| planned |")
	must(t, os.WriteFile(r.journal.Path("ami"), []byte("newer"), 0o600))
	pull.Ask(t, "atoll apply", "differs from the one that was reviewed")
	pull.Ask(t, "atoll plan", "| `db` | 1 | 0 | 0 | planned |")
	pull.Ask(t, "atoll apply", "| `db` | 1 | 0 | 0 | applied |")
}
