package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

// Plans outlive nodes.
func TestTerragruntWithAGeneratedConfig(t *testing.T) {
	harness.Tool(t, "terragrunt")
	r := startConfigured(t, 3, `
repos:
- id: /.*/
  workflow: terragrunt
  pre_workflow_hooks:
  - description: generate
    run: |
      { echo 'version: 3'; echo 'projects:'
        for f in live/*/terragrunt.hcl; do echo "- {name: $(basename $(dirname $f)), dir: $(dirname $f)}"; done
      } > atlantis.yaml
  post_workflow_hooks:
  - description: sum up
    run: |
      cat live/*/$COMMAND_NAME.txt > JOURNAL/sum.tmp && mv JOURNAL/sum.tmp JOURNAL/sum-$COMMAND_NAME-$COMMAND_HAS_ERRORS
      echo "$(ls live/*/*.tfplan | wc -l) plans" > $OUTPUT_STATUS_FILE
workflows:
  terragrunt:
    plan:
      steps:
      - env: &bin {name: TG_TF_PATH, command: echo $ATLANTIS_TERRAFORM_DISTRIBUTION$ATLANTIS_TERRAFORM_VERSION}
      - run: terragrunt plan -out "$PLANFILE" && echo "planned $PROJECT_NAME" > plan.txt
    apply:
      steps: [{env: *bin}, {run: 'terragrunt apply "$PLANFILE" && echo "applied $PROJECT_NAME" > apply.txt'}]
`, "--write-git-creds", "--node-timeout", "2s")
	modules := r.Gitea.NewRepo(t, map[string]string{"thing/main.tf": r.expand(`
variable "name" {}
resource "terraform_data" "x" {
  provisioner "local-exec" { command = "echo ${var.name} >> JOURNAL/journal" }
}`)})
	unit := func(name, source string) string {
		return fmt.Sprintf("terraform { source = %q }\ninputs = { name = %q }\n", source+"/"+modules.FullName()+".git//thing?ref=main", name) +
			fmt.Sprintf("generate \"backend\" {\n  path = \"backend.tf\"\n  if_exists = \"overwrite\"\n  contents = <<EOF\n%sEOF\n}\n", r.journal.LocalState(name))
	}
	pull := r.repo.OpenPull(t, "feature", map[string]string{
		"live/a/terragrunt.hcl": unit("a", "git::"+r.Forge.URL),
		"live/b/terragrunt.hcl": unit("b", "git::ssh://git@127.0.0.1"),
	})
	pull.Answer(t, 1, "| `a` | 1 | 0 | 0 | planned |", "| `b` | 1 | 0 | 0 | planned |")
	equal(t, "the plans' sum", r.read(t, "sum-plan-false"), "planned a\nplanned b\n")
	equal(t, "the post hook's status", pull.AwaitStatus(t, pull.Head(t), "atlantis/post_workflow_hook: sum up", "success"), "2 plans")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/pre_workflow_hook: generate", "success")
	planner := r.runner(t, "plan")
	for _, run := range r.Runs(t) {
		equal(t, "the node of a "+run.Kind, run.Node, planner.Name)
	}

	planner.Wipe(t)
	must(t, os.RemoveAll(r.WorkDir))
	pull.Ask(t, "atoll apply", "| `a` | 1 | 0 | 0 | applied |", "| `b` | 1 | 0 | 0 | applied |")
	equal(t, "the applies' sum", r.read(t, "sum-apply-false"), "applied a\napplied b\n")
	equal(t, "journal", r.journal.Lines(), []string{"a", "b"})
	if answers := strings.Join(pull.Answers(t), ""); strings.Contains(answers, r.Gitea.Bot.Token) || r.runner(t, "apply") == planner {
		t.Errorf("an answer has the token, or the planner applied:\n%s", answers)
	}
}

func TestJobWithHooksLosesItsNode(t *testing.T) {
	long(t)
	r := startConfigured(t, 3, `
repos:
- id: /.*/
  pre_workflow_hooks: [{run: 'echo $HARNESS_NODE > JOURNAL/hooked'}]
workflows:
  default:
    plan:
      steps:
      - run: 'grep -q $HARNESS_NODE JOURNAL/hooked && echo planning >> JOURNAL/journal && while [ -e JOURNAL/hold-plan ]; do sleep 0.05; done'
      - init
      - plan
`, "--node-timeout", "2s", "--parallel-plan=false")
	release := r.journal.Hold(t, "plan")
	pull := r.open(t, "feature", "a", "b", "c")
	r.journal.Await(t, "planning")
	lost := r.runner(t, "plan")
	lost.PowerOff()
	release()
	pull.Answer(t, 1, "Ran Plan for 3 projects", "| `a` | 1 | 0 | 0 | planned |", "| `c` | 1 | 0 | 0 | planned |")

	harness.Start(t, lost)
	r.journal.Hold(t, "b")
	pull.Comment(t, "atoll apply")
	r.journal.Await(t, "begin b 1")
	r.runner(t, "apply").PowerOff()
	pull.Answer(t, 2, "| applied |", "| `b` |  |  |  | **interrupted** |", "| `c` |  |  |  | **not started** |")
}

func TestSpreadJobTakesItsHooksFilesAlong(t *testing.T) {
	long(t)
	r := startConfigured(t, 3, `
repos:
- id: /.*/
  spread: true
  pre_workflow_hooks:
  - run: 'for d in a b c; do echo "output \"from\" { value = \"hook\" }" > $d/made.tf; done'
  - {run: 'echo secret; exit 3', description: second}
`, "--run-slots", "1", "--fail-on-pre-workflow-hook-error=false")
	pull := r.open(t, "feature", "a", "b", "c")
	answer := pull.Answer(t, 1, "Ran Plan for 3 projects", "hook failed, and the command ran anyway")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/pre_workflow_hook: second", "failure")
	contains(t, r.cli(t, "runs", "log", r.runs(t, "resolve")[0].ID), "secret")
	nodes := map[string]bool{}
	for _, run := range r.runs(t, "plan") {
		nodes[run.Node] = true
		contains(t, r.cli(t, "runs", "log", run.ID), `from = "hook"`)
	}
	if len(nodes) < 2 || strings.Contains(answer, "secret") {
		t.Errorf("the plans ran on %v, and the answer is:\n%s", nodes, answer)
	}
}

// Only the plan's hook generates the config here, as CDKTF's does the projects.
func TestApplyGoesByTheConfigThatItsPlanGenerated(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, `
repos:
- id: /.*/
  allowed_overrides: [apply_requirements]
  pre_workflow_hooks: [{run: sh ./synth, commands: plan}]
  post_workflow_hooks: [{run: 'ls out/*/*.tfplan > JOURNAL/seen-$PROJECT_NAME', commands: plan}]
`, "--include-git-untracked-files", "--fail-on-pre-workflow-hook-error")
	pull := r.repo.OpenPull(t, "feature", map[string]string{"synth": `
for stack in a b; do mkdir -p out/$stack; echo '{"locals": {}}' > out/$stack/cdk.tf.json; done
echo '{version: 3, projects: [{dir: out/a, apply_requirements: [approved]}, {name: b, dir: out/b, depends_on: [typo]}]}' > atlantis.yaml
`})
	pull.Answer(t, 1, "Ran Plan for 2 projects", "have no effect", "typo")
	pull.Ask(t, "atoll plan -p b", "Ran Plan for project: `b`")
	equal(t, "the plans that a post hook sees", r.read(t, "seen-b"), "out/a/default.tfplan\nout/b/b-default.tfplan\n")
	pull.Ask(t, "atoll apply", "Ran Apply for 1 of 2", "must first be approved")

	pull.Push(t, map[string]string{"synth": "exit 1"})
	pull.Answer(t, 4, "Nothing was planned", "pre-workflow hook failed", "atoll runs log")
}
