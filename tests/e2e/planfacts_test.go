package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

// The tests in this file check that what Atoll says of a plan comes from the plan file.

// withWorkflow is the project db, with local state and a workflow of its own.
func (r *rig) withWorkflow(workflow, config string) map[string]string {
	return map[string]string{
		"atlantis.yaml": r.expand("version: 3\nprojects: [{dir: db, workflow: w}]\nworkflows:\n  w:\n" + workflow),
		"db/main.tf":    r.journal.LocalState("db") + r.expand(config),
	}
}

// replanned applies the files, and then returns the answer to a plan of another configuration.
func (r *rig) replanned(t *testing.T, files map[string]string, config string, texts ...string) (*harness.Pull, string) {
	t.Helper()
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	pull.Push(t, map[string]string{"db/main.tf": r.journal.LocalState("db") + config})
	return pull, pull.Answer(t, 3, texts...)
}

const (
	resourcesAB = `resource "terraform_data" "a" {}` + "\n" + `resource "terraform_data" "b" {}` + "\n"

	terragruntWorkflow = `
    plan: {steps: [run: terragrunt plan -out "$PLANFILE"]}
    apply: {steps: [run: terragrunt apply "$PLANFILE"]}
`
)

func TestSilentPlanNamesWhatItDestroys(t *testing.T) {
	r := startConfigured(t, 1, permissive)
	files := r.withWorkflow(`    plan: {steps: [init, run: tofu plan -out $PLANFILE > /dev/null]}`, resourcesAB)
	pull, _ := r.replanned(t, files, "", "destroys 2 resources", "- `terraform_data.a` in `db`", "- `terraform_data.b` in `db`")
	contains(t, pull.AwaitStatus(t, pull.Head(t), "atlantis/plan: db/default", "success"), "2 to destroy")
}

func TestValueHidesNoDestruction(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, permissive)
	r.replanned(t, r.withWorkflow("    {}", resourcesAB), `resource "terraform_data" "b" { input = "x: Refreshing state... [id=1]" }`,
		"- `terraform_data.a` in `db`", "# terraform_data.a will be destroyed")
}

func TestTerragruntPlanIsNamedAndColoured(t *testing.T) {
	long(t)
	harness.Tool(t, "terragrunt")
	r := startConfigured(t, 1, permissive)
	files := r.withWorkflow(terragruntWorkflow, resourcesAB)
	files["db/terragrunt.hcl"] = ""
	r.replanned(t, files, "", "- `terraform_data.a` in `db`", "\n- resource \"terraform_data\" \"a\"")
}

func TestUnchangedHeredocLineIsNotColoured(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, permissive, "--enable-diff-markdown-format")
	config := func(last string) string {
		return `resource "terraform_data" "a" { input = "- name = x\n` + last + `\n" }`
	}
	_, answer := r.replanned(t, r.withWorkflow("    {}", config("old")), config("new"), "\n            - name = x\n")
	contains(t, answer, "\n-           old\n", "\n+           new\n")
}

func TestUnreadablePlanIsUnknown(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, permissive)
	pull := r.repo.OpenPull(t, "feature", r.withWorkflow(`
    plan: {steps: [run: echo No changes. Your infrastructure matches the configuration.]}
    apply: {steps: [run: "true"]}`, ""))
	pull.Answer(t, 1, "| `db` | ? | ? | ? | planned, changes unknown |", "`atoll apply`")
	contains(t, pull.AwaitStatus(t, pull.Head(t), "atlantis/plan: db/default", "success"), "unknown")
	contains(t, r.cli(t, "runs", "list"), "unknown")
	equal(t, "unknown in the API", r.runs(t, "plan")[0].Summary.Unknown, true)
}

func TestTargetInAWorkflowIsPartial(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, permissive)
	pull := r.repo.OpenPull(t, "feature", r.withWorkflow(`    plan: {steps: [init, plan: {extra_args: [-target, terraform_data.a]}]}`, resourcesAB))
	pull.Answer(t, 1, "| `db` | 1 | 0 | 0 |")
	equal(t, "partial", r.runs(t, "plan")[0].Summary.Partial, true)
}

// checked plans a project under one policy set, and returns the answer.
func checked(t *testing.T, rules, steps string) (*harness.Pull, string) {
	t.Helper()
	harness.Tool(t, "conftest")
	r := startConfigured(t, 1, `
policies: {policy_sets: [{name: rules, path: JOURNAL/policy, source: local}]}
workflows: {default: {policy_check: {steps: `+steps+`}}}`, "--enable-policy-checks")
	must(t, os.Mkdir(r.journal.Path("policy"), 0o755))
	must(t, os.WriteFile(r.journal.Path("policy/main.rego"), []byte(rules), 0o644))
	pull := r.open(t, "feature", "db")
	return pull, pull.Answer(t, 1)
}

func TestPolicySetWithoutTestsIsNoPass(t *testing.T) {
	long(t)
	pull, answer := checked(t, "package terraform.rules\ndeny contains \"no\" if true", "[show, policy_check]")
	contains(t, answer, "gave no result", "No rule was tested")
	pull.Ask(t, "atoll apply", "Nothing was applied")
}

func TestStepsFollowAFailedPolicyCheck(t *testing.T) {
	long(t)
	pull, answer := checked(t, "package main\ndeny contains \"no\" if true",
		"[show, policy_check: {extra_args: [--no-fail]}, run: echo step $((1+1)), policy_check, run: echo step $((2+2))]")
	contains(t, answer, "policy check failed", "step 2", "step 4")
	pull.Ask(t, "atoll apply", "Nothing was applied")
}

func TestRemoteExecutionIsRefused(t *testing.T) {
	long(t)
	cloud := harness.StartCloud(t)
	r := prepare(t, harness.ClusterConfig{Size: 1, Env: []string{"TF_CLI_CONFIG_FILE=" + cloud.RC}})
	harness.Start(t, r.Nodes...)
	r.repo.OpenPull(t, "feature", map[string]string{
		"atlantis.yaml":  "version: 3\nprojects: [{name: local, dir: local, workspace: local}, {name: remote, dir: remote, workspace: remote}]",
		"local/main.tf":  cloud.Config("local") + resourcesAB,
		"remote/main.tf": cloud.Config("remote") + resourcesAB,
	}).Answer(t, 1, "| `local` | 2 | 0 | 0 | planned |", "uses remote execution")
	equal(t, "remote runs", cloud.RemoteRuns(), 0)
}

func TestDefaultVersionIsPreferred(t *testing.T) {
	long(t)
	// The mirror announces a newer release. It has none of its files.
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !strings.HasSuffix(req.URL.Path, "api.json") {
			http.NotFound(w, req)
			return
		}
		_, _ = w.Write([]byte(`{"versions": [{"id": "1.99.0"}]}`))
	}))
	t.Cleanup(mirror.Close)
	r := prepare(t, harness.ClusterConfig{Size: 1, Args: []string{"--tf-download=true", "--tf-download-url", mirror.URL, "--default-tf-version", "1.5.0"}})
	for _, version := range []string{"1.5.0", "1.99.0"} {
		must(t, os.MkdirAll(r.Nodes[0].Dir+"/bin", 0o755))
		script := "#!/bin/sh\necho This is " + version + " >&2\nexec '" + harness.Tool(t, "tofu") + "' \"$@\"\n"
		must(t, os.WriteFile(r.Nodes[0].Dir+"/bin/tofu"+version, []byte(script), 0o755))
	}
	harness.Start(t, r.Nodes...)
	pull := r.repo.OpenPull(t, "feature", map[string]string{"db/main.tf": `terraform { required_version = ">= 1.3" }` + "\n" + resourcesAB})
	pull.Answer(t, 1, "| planned |", "This is 1.5.0")
}
