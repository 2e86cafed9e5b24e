package workflow_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/terraform"
	"github.com/atoll/atoll/tests/harness"
)

const twoResources = oneResource + `resource "terraform_data" "b" {}` + "\n"

func (r *run) changes() string {
	list, _ := os.ReadFile(filepath.Join(r.stage.Scratch, terraform.ChangesFile))
	return string(list)
}

func (r *run) destroys(want ...fsm.Destroyed) *run {
	r.Helper()
	if diff := cmp.Diff(want, r.output.Destroyed); diff != "" {
		r.Errorf("the destroyed resources (-want +got):\n%s", diff)
	}
	return r
}

func TestSummaryComesFromThePlan(t *testing.T) {
	// Each line looks like one of Terraform's own.
	const lookalike = `"x\nPlan: 9 to add, 9 to change, 9 to destroy.\nNo changes. None.\nError: Error acquiring the state lock\n  ID: abc\nEOT\na.b: Refreshing state...\n"`
	const a, output = `resource "terraform_data" "a" { input = ` + lookalike + " }\n", `output "o" { value = ` + lookalike + " }\n"
	const moved = `resource "terraform_data" "c" { input = ` + lookalike + " }\nmoved {\nfrom = terraform_data.a\nto = terraform_data.c\n}\n"
	withBoth(t, func(p *project) {
		for _, step := range []struct {
			config    string
			want      fsm.Summary
			text      string
			destroyed []fsm.Destroyed
		}{
			{twoResources, fsm.Summary{Add: 2}, "  # terraform_data.a will be created", nil},
			{
				a + `resource "terraform_data" "b" { triggers_replace = 1 }`,
				fsm.Summary{Add: 1, Change: 1, Destroy: 1},
				"  # terraform_data.a will be updated",
				[]fsm.Destroyed{{Address: "terraform_data.b", Replaced: true}},
			},
			{a + output, fsm.Summary{Destroy: 1, Outputs: 1}, "  # terraform_data.b will be destroyed", []fsm.Destroyed{{Address: "terraform_data.b"}}},
			{a, fsm.Summary{Outputs: 1}, "Changes to Outputs:", nil},
			{a, fsm.Summary{NoChanges: true}, "No changes. Your infrastructure", nil},
			{moved, fsm.Summary{Move: 1}, "has moved to", nil},
			{
				"resource \"terraform_data\" \"d\" {}\nimport {\nto = terraform_data.d\nid = \"x\"\n}\nremoved {\nfrom = terraform_data.c\nlifecycle { destroy = false }\n}",
				fsm.Summary{Import: 1, Forget: 1},
				"will be imported", nil,
			},
		} {
			p.write("main.tf", step.config)
			r := p.do(fsm.RunPlan, builtIn(config.StepPlan)).succeeds(step.text).sums(step.want).destroys(step.destroyed...)
			if list := r.changes(); (list == "") != step.want.NoChanges || strings.Contains(list, "9 to add") || strings.Contains(r.text, "[id=") {
				p.Errorf("the changes are\n%s\nand it shows\n%s", list, r.text)
			}
			if step.want.NoChanges {
				continue
			}
			if r := p.do(fsm.RunApply).succeeds("Apply complete!").sums(step.want); r.output.StateLock != "" {
				p.Errorf("it found the lock %q", r.output.StateLock)
			}
		}
	})
}

func TestListsOfChangesCompare(t *testing.T) {
	p := newProject(t, "tofu")
	list := func(input string) string {
		p.write("main.tf", `resource "terraform_data" "a" { input = `+input+` }`)
		return p.do(fsm.RunPlan, builtIn(config.StepPlan)).succeeds().changes()
	}
	first, same, other := list("{a = 1, b = 9007199254740993}"), list("{b = 9007199254740993, a = 1}"), list("{a = 1, b = 9007199254740992}")
	if first != same || first == other || !strings.HasPrefix(first, `{"dir":"live/my db","address":"terraform_data.a","actions":["create"],"digest":"`) {
		t.Errorf("got\n%s%s%s", first, same, other)
	}
}

func TestSummaryOfRunSteps(t *testing.T) {
	withBoth(t, func(p *project) {
		p.write("main.tf", twoResources)
		whole, partial, fullPath := fsm.Summary{Add: 2}, fsm.Summary{Add: 1, Partial: true}, "'"+p.Binary.Path+"'"
		cases := map[string]fsm.Summary{
			`$TF plan -out "$PLANFILE" > /dev/null`: whole,
			`$TF plan`:                              whole,
			`cd /; $TF -chdir="$DIR" plan -out=p && mv "$DIR/p" "$PLANFILE"`:           whole,
			`$TF plan -detailed-exitcode -out "$PLANFILE"; test $? = 2`:                whole,
			`$TF plan -out "$PLANFILE"; $TF plan -destroy`:                             whole,
			fullPath + ` plan -out "$PLANFILE"`:                                        whole,
			`$TF plan -out "$PLANFILE" -target terraform_data.a`:                       partial,
			`TF_CLI_ARGS="-target='terraform_data.a'" $TF plan`:                        partial,
			fullPath + ` plan -out "$PLANFILE" -target terraform_data.a`:               partial,
			`$TF plan -refresh-only`:                                                   {NoChanges: true, Partial: true},
			`$TF plan -var nope=1; echo "No changes. Your infrastructure matches it."`: {Unknown: true},
			`echo something else > "$PLANFILE"`:                                        {Unknown: true},
		}
		if p.Binary.Tool.Distribution == fsm.OpenTofu {
			cases[`$TF plan -exclude=terraform_data.a`], cases[fullPath+` plan -out "$PLANFILE" -exclude=terraform_data.a`] = partial, partial
		}
		for line, want := range cases {
			p.do(fsm.RunPlan, sh(line)).succeeds().sums(want)
		}
		p.Facts.Args = []string{"-target=a.b"}
		p.do(fsm.RunPlan, sh("true")).succeeds().sums(fsm.Summary{Unknown: true, Partial: true})
	})
}

func TestSummaryOfTerragruntUnits(t *testing.T) {
	p := newProject(t, "tofu")
	bin, backend := withTerragrunt(p), harness.StartBackend(t)
	must(t, os.Remove(p.path("terragrunt.hcl")))
	for _, unit := range []string{"a", "b"} {
		p.write(unit+"/terragrunt.hcl", "")
		p.write(unit+"/main.tf", backend.Config(unit)+oneResource)
	}
	out := " --non-interactive --out-dir " + t.TempDir()
	p.do(fsm.RunPlan, bin, sh("terragrunt run --all plan"+out)).succeeds("[a]\n", "\n  + resource").sums(fsm.Summary{Add: 2})
	p.do(fsm.RunApply, bin, sh("terragrunt run --all apply"+out)).succeeds().sums(fsm.Summary{Add: 2})
	p.write("b/main.tf", backend.Config("b"))
	p.do(fsm.RunPlan, bin, sh("terragrunt run --all plan")).succeeds().sums(fsm.Summary{Destroy: 1}).
		destroys(fsm.Destroyed{Address: "terraform_data.a", Dir: "live/my db/b"})
}

func TestDestroyPlans(t *testing.T) {
	withBoth(t, func(p *project) {
		p.write("main.tf", twoResources)
		p.do(fsm.RunPlan, builtIn(config.StepPlan)).succeeds()
		p.do(fsm.RunApply).succeeds()
		p.Destroy, p.Facts.Args = true, []string{"-destroy"}
		p.do(fsm.RunPlan, sh(`$TF plan -destroy=false -out "$PLANFILE"`)).fails("is not a destroy plan")
		p.do(fsm.RunPlan, sh("$TF plan")).fails("does not save its plan")
		p.do(fsm.RunPlan, sh("true")).fails("no plan that Atoll can read")
		for _, step := range []config.Step{builtIn(config.StepPlan), sh(`TF_CLI_ARGS_plan=-no-color $TF plan -out "$PLANFILE"`), sh("'" + p.Binary.Path + `' plan -out "$PLANFILE"`)} {
			p.do(fsm.RunPlan, step).succeeds().sums(fsm.Summary{Destroy: 2})
		}
		p.Destroy, p.Facts.Args = false, nil
		p.do(fsm.RunApply, sh("$TF apply -auto-approve || true")).fails("does not use it")
		p.do(fsm.RunApply).succeeds().sums(fsm.Summary{Destroy: 2})
	})
}

func TestRemoteExecutionIsRefusedBeforeItStarts(t *testing.T) {
	withBoth(t, func(p *project) {
		cloud := harness.StartCloud(p)
		p.Env = append(p.Env, "TF_CLI_CONFIG_FILE="+cloud.RC)
		p.Project.Workspace = "remote"
		p.write("main.tf", cloud.Config("remote")+oneResource)
		p.do(fsm.RunPlan).fails("uses remote execution").shows("")
		p.do(fsm.RunPlan, sh(`$TF plan -parallelism=10 -out "$PLANFILE" > /dev/null`)).fails("uses remote execution")
		p.do(fsm.RunPlan, sh(`echo '{"remote_plan_format":1}' > "$PLANFILE"`)).fails("uses remote execution")
		if cloud.RemoteRuns() > 0 {
			p.Error("a remote run was started")
		}
		must(p.T, os.RemoveAll(p.path(".terraform")))
		p.Project.Workspace = "local"
		p.write("main.tf", cloud.Config("local")+oneResource)
		p.do(fsm.RunPlan).succeeds().sums(fsm.Summary{Add: 1})
	})
}
