package terraform

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

func TestPlanIsShownWithoutHashingItsProvidersAgain(t *testing.T) {
	for _, program := range []string{"tofu", "terraform"} {
		t.Run(program, func(t *testing.T) {
			checkout, env := t.TempDir(), append(os.Environ(), "TF_CLI_CONFIG_FILE="+harness.TerraformRC(t))
			dir := filepath.Join(checkout, "app")
			must(t, os.Mkdir(dir, 0o700))
			must(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(noState+`resource "local_file" "it" {
  filename = "it.txt"
  content  = "text"
}`), 0o600))
			command := func(args ...string) *exec.Cmd {
				cmd := exec.Command(harness.Tool(t, program), append([]string{"-chdir=app"}, args...)...)
				cmd.Dir, cmd.Env = checkout, env
				return cmd
			}
			must(t, command("init").Run())
			r := Run{Kind: fsm.RunPlan, Checkout: checkout, Scratch: t.TempDir(), PlanFile: filepath.Join(dir, "plan"), Kept: filepath.Join(dir, "kept")}
			must(t, r.Begin(nil))
			p := Process{Context: t.Context(), Print: func(line string) { t.Error(line) }, Execute: func(cmd *exec.Cmd) error {
				if slices.Contains(cmd.Args, "show") { // a show that hashes will now fail
					name := filepath.Join(dir, ".terraform.lock.hcl")
					lock, err := os.ReadFile(name)
					must(t, err)
					must(t, os.WriteFile(name, regexp.MustCompile(`h1:....`).ReplaceAll(lock, []byte("h1:AAAA")), 0o600))
				}
				return cmd.Run()
			}}
			must(t, r.Plan(p, command("plan", "-out", r.PlanFile)))
			if output, err := r.EndPlan(p, command("plan")); err != nil || output.Summary != (fsm.Summary{Add: 1}) {
				t.Errorf("the summary is %+v (%v)", output.Summary, err)
			}
			if left, _ := filepath.Glob(filepath.Join(dir, ".terraform/show*")); len(left) > 0 {
				t.Errorf("%v is left", left)
			}
			if command("show", r.PlanFile).Run() == nil {
				t.Error("an ordinary show does not check the providers either")
			}
		})
	}
}

const noState = "terraform {\n  backend \"inmem\" {}\n}\n"
