package workflow_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/tests/harness"
)

var (
	hide  = config.Output{Mode: config.OutputHide}
	strip = config.Output{Mode: config.OutputStripRefreshing}
)

func filter(regex string) config.Output {
	return config.Output{Mode: config.OutputFilterRegex, Regex: regex}
}

func TestVariables(t *testing.T) {
	p := newProject(t, "tofu")
	p.Project.Name = "a/b"
	p.Facts = workflow.Facts{
		Pull: p.Facts.Pull, HeadRepo: "eve/fork", User: "bob", Args: []string{"-a", "é=1"}, Operands: []string{"x"}, Approved: true,
		State: fsm.PullState{Head: "abc", HeadBranch: "$(reboot);`x`", BaseBranch: "main", Author: "eve", URL: "https://forge.test/7"},
	}
	dir := p.path(".")
	r := p.do(fsm.RunPlan, setEnv("WORKSPACE", "$mine"), sh("env")).succeeds(":" + p.BinDir + "\n")
	for _, want := range []string{
		"BASE_REPO_OWNER=ops/eu", "BASE_REPO_NAME=infra", "HEAD_REPO_OWNER=eve", "HEAD_REPO_NAME=fork", "BASE_BRANCH_NAME=main",
		"HEAD_BRANCH_NAME=$(reboot);`x`", "HEAD_COMMIT=abc", "PULL_NUM=7", "PULL_URL=https://forge.test/7", "PULL_AUTHOR=eve", "USER_NAME=bob",
		`COMMENT_ARGS=\-\a,\é\=\1,\x`, "PROJECT_NAME=a/b", "DIR=" + dir, "PWD=" + dir, "REPO_REL_DIR=live/my db", "WORKSPACE=$mine",
		"PLANFILE=" + dir + "/a::b-default.tfplan", "SHOWFILE=" + dir + "/a::b-default.json", "POLICYCHECKFILE=" + dir + "/a::b-default-policyout.json",
		"ATLANTIS_TERRAFORM_VERSION=1.11.0", "ATLANTIS_TERRAFORM_DISTRIBUTION=tofu", "ATLANTIS_PR_APPROVED=true", "ATLANTIS_PR_MERGEABLE=false",
	} {
		if !strings.Contains("\n"+r.text, "\n"+want+"\n") {
			t.Errorf("%s is missing from:\n%s", want, r.text)
		}
	}
}

func TestOutputModes(t *testing.T) {
	p := newProject(t, "")
	secret := filter(`(token=)\w+(;)`)
	p.do(fsm.RunPlan,
		sh(`echo 'Plan: 2 to add, 0 to change, 0 to destroy.'`, hide),
		sh(`printf 'gone\na: Refreshing state... [id=1]\nkept'`, strip),
		sh(`printf 'token=\033[1mabc\033[0m;\nBEGIN\nkey\nEND\n'`, secret, filter(`(?s)BEGIN.*END`)),
		sh(`echo a: Reading... > /dev/stderr; echo b | tee /dev/stdout`),
		config.Step{Kind: config.StepRun, Command: config.Command{Line: "echo $-", Shell: []string{"sh", "-f", "-c"}}},
	).succeeds().sums(fsm.Summary{Unknown: true}).shows("kept\ntoken=<redacted>;\n<redacted>\na: Reading...\nb\nb\nf\n")

	r := p.do(fsm.RunPlan, sh(`echo 'token=abc;'; exit 3`, hide, secret), sh("echo next")).fails("exit status 3")
	if r.shows("token=<redacted>;\n"); strings.Contains(r.Error+r.log, "abc") {
		t.Errorf("the error is %s, and the log:\n%s", r.Error, r.log)
	}
	r = p.do(fsm.RunPlan, sh(`echo 'token=abc;'; kill -KILL $PPID`, secret)).expect(fsm.RunInterrupted)
	if strings.Contains(r.text+r.log, "abc") {
		t.Errorf("a killed run shows %s, and logs:\n%s", r.text, r.log)
	}
	// A filter that matches its own replacement is applied once.
	p.do(fsm.RunPlan, sh(`echo 1 abc >/dev/stderr; echo 2 >/dev/stdout`, filter(`[a-z]+`))).succeeds().shows("1 <redacted>\n2\n")
}

func TestOddOutputHidesNoError(t *testing.T) {
	p := newProject(t, "")
	r := p.do(fsm.RunPlan, sh(`printf '\377\376\n'; head -c 1000000 /dev/zero | tr '\0' x; echo the reason >&2; exit 1`))
	if r.fails("\uFFFD\n", "xthe reason\n"); len(r.text) > 20<<10 {
		t.Errorf("it shows %d bytes", len(r.text))
	}
}

func TestEnvSteps(t *testing.T) {
	p := newProject(t, "")
	multi := func(modes ...config.Output) config.Step {
		return config.Step{Kind: config.StepMultiEnv, Command: config.Command{Line: "cat vars"}, Output: modes}
	}
	private := func(r *run) {
		t.Helper()
		if all := r.log + string(r.dir.Result()); strings.Contains(all, "hunter2") {
			t.Errorf("a value got out:\n%s", all)
		}
	}
	p.write("vars", `A=hunter2,B="x,\"y\"",C='z,\',D=,E=1`+"\n2=3\n")
	r := p.do(fsm.RunPlan, multi(), envFrom("F", `printf '%s\n\n' "$A$PULL_NUM"`), multi(config.Output{Mode: config.OutputShow}),
		sh(`printf '[%s]' "$A" "$B" "$C" "$D" "$E" "$F" > got`))
	r.succeeds().shows("Variables added: A, B, C, D, E\n")
	if got := p.read("got"); got != "[hunter2][x,\"y\"][z,\\][][1\n2=3][hunter27\n]" {
		t.Errorf("got %q", got)
	}
	private(r)
	private(p.do(fsm.RunPlan, envFrom("F", "echo hunter2 >&2; echo north"), sh(`test "$F" = north`)).succeeds())
	private(p.do(fsm.RunPlan, envFrom("F", "echo hunter2; echo no access >&2; exit 1")).fails("env F: exit status 1", "no access"))
	for _, bad := range []string{`A=1,hunter2`, `A B=hunter2`, `A="hunter2`, `A='hunter2'x`} {
		p.write("vars", bad)
		private(p.do(fsm.RunPlan, multi()).fails("is not NAME=value"))
	}
	p.write("vars", "\n")
	p.do(fsm.RunPlan, multi()).succeeds()
}

func TestBackgroundProcessLivesUntilTheStageEnds(t *testing.T) {
	p := newProject(t, "")
	p.do(fsm.RunPlan, sh("sleep 300 & printf $! > pid"), sh("kill -0 $(cat pid)")).succeeds()
	if _, err := os.Stat("/proc/" + p.read("pid")); err == nil {
		t.Error("it outlived the stage")
	}
}

func TestTimeLimit(t *testing.T) {
	p := newProject(t, "")
	p.Limit = 100 * time.Millisecond
	p.do(fsm.RunPlan, sh("exec sleep 300")).fails("time limit of 100ms")
}

func TestHooks(t *testing.T) {
	p := newProject(t, "")
	p.Facts.Verb, p.Facts.ProjectName, p.Facts.HasErrors = fsm.VerbApply, "db", true
	for _, line := range []string{`test "$DIR" = "$PWD" && echo $COMMAND_NAME $PROJECT_NAME $COMMAND_HAS_ERRORS > "$OUTPUT_STATUS_FILE"`, "ls -d live", "exit 2", "true"} {
		p.Hooks = append(p.Hooks, config.Hook{Command: config.Command{Line: line}, Description: "hook"})
	}
	for kind, text := range map[fsm.RunKind]string{fsm.RunDiscover: "apply db", fsm.RunPostHooks: "apply db true"} {
		r := p.do(kind).fails("hook: exit status 2")
		want := []fsm.HookResult{{Description: "hook", Succeeded: true, Text: text}, {Description: "hook", Succeeded: true}, {Description: "hook", Text: "exit status 2"}}
		left, _ := os.ReadDir(p.Checkout)
		if r.shows(""); !cmp.Equal(want, r.Hooks) || len(left) != 1 || !strings.Contains(r.log, "live\n") {
			t.Errorf("got %+v, left %v, and logged %q", r.Hooks, left, r.log)
		}
	}
}

// withTerragrunt returns the step that tells Terragrunt which binary to use.
func withTerragrunt(p *project) config.Step {
	must(p.T, os.Symlink(harness.Tool(p, "terragrunt"), p.BinDir+"/terragrunt"))
	p.write("terragrunt.hcl", "")
	return envFrom("TG_TF_PATH", "echo $ATLANTIS_TERRAFORM_DISTRIBUTION$ATLANTIS_TERRAFORM_VERSION")
}

func TestTerragrunt(t *testing.T) {
	p := newProject(t, "tofu")
	bin := withTerragrunt(p)
	plan := sh(`terragrunt plan -out "$PLANFILE" $(printf %s "$COMMENT_ARGS" | tr , ' ' | tr -d '\\')`)
	p.write("main.tf", harness.StartBackend(t).Config("db")+`variable "v" {}`+"\n"+`resource "terraform_data" "a" { input = var.v }`)
	p.Facts.Args = []string{"-var", "v=given"}
	p.do(fsm.RunPlan, bin, plan).succeeds(`"given"`).sums(fsm.Summary{Add: 1})
	p.do(fsm.RunApply, bin, sh(`terragrunt apply "$PLANFILE"`)).succeeds("Apply complete!").sums(fsm.Summary{Add: 1})
	p.do(fsm.RunPlan, bin, plan).succeeds().sums(fsm.Summary{NoChanges: true})
}
