package e2e

import (
	"strings"
	"testing"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/tests/harness"
)

// Projects that depend on each other.

const netAndApp = `{version: 3, automerge: true, projects: [{name: net, dir: net}, {name: app, dir: app, depends_on: [net]}]}`

func netWith(zone string) map[string]string {
	return map[string]string{"net/main.tf": `output "zone" { value = "` + zone + `" }`}
}

// appWith is a project whose resource has an input, in which local.zone is net's output.
func appWith(input string) map[string]string {
	return map[string]string{"app/main.tf": `data "terraform_remote_state" "net" {
  backend = "local"
  config  = { path = "../net/terraform.tfstate" }
}
locals { zone = data.terraform_remote_state.net.outputs.zone }
resource "terraform_data" "server" { input = "` + input + `" }`}
}

func (r *rig) projectStates(t *testing.T) map[string]string {
	t.Helper()
	states := map[string]string{}
	for _, p := range harness.All(t, r.Cluster, (*client.Client).Projects) {
		states[p.Dir] = p.State
	}
	return states
}

func (r *rig) awaitProject(t *testing.T, dir, state string) {
	t.Helper()
	harness.Eventually(t, dir+" to be "+state, func() bool { return r.projectStates(t)[dir] == state })
}

func awaitMerged(t *testing.T, pull *harness.Pull) {
	t.Helper()
	harness.Eventually(t, "the automerge", func() bool { return pull.Merged(t) })
}

func TestDependentsArePlannedAgainAfterAnApply(t *testing.T) {
	r := start(t, 1)
	app := func() string { return r.readState(t, r.stateAt(t, "app/terraform.tfstate").Name) }

	// app cannot be planned until net exists.
	pull := r.repo.OpenPull(t, "first", joined(netWith("north"), appWith("1 in ${local.zone}"), map[string]string{"atlantis.yaml": netAndApp}))
	lacks(t, pull.Answer(t, 1, "waiting for a dependency", "comment `atoll apply`"), "**failed**")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/plan", "success")
	pull.Comment(t, "atoll apply")
	pull.Answer(t, 2, "| applied, 1 output changed |", "Atoll plans `app` again")
	pull.Answer(t, 3, "Nobody has reviewed this plan of `app`", "1 in north")
	wantApplyStatus(t, pull, "pending", "1/2")
	pull.Ask(t, "atoll apply", "| applied |")
	awaitMerged(t, pull)
	r.awaitNoLocks(t)

	// Its reviewed plan has the old value.
	pull = r.repo.OpenPull(t, "both", joined(netWith("south"), appWith("2 in ${local.zone}")))
	pull.Answer(t, 1, "2 in north")
	pull.Comment(t, "atoll apply")
	pull.Answer(t, 3, "differs from the one that was reviewed", "`terraform_data.server`: update, with other values", "2 in south")
	r.AwaitIdle(t)
	equal(t, "answers", len(pull.Answers(t)), 3)
	contains(t, app(), "1 in north")
	equal(t, "merged", pull.Merged(t), false)
	pull.Ask(t, "atoll apply", "| applied |")
	contains(t, app(), "2 in south")
	awaitMerged(t, pull)
	r.awaitNoLocks(t)

	// The pull request does not touch it.
	pull = r.repo.OpenPull(t, "untouched", netWith("east"))
	pull.Answer(t, 1, "Ran Plan for project: `net`")
	pull.Comment(t, "atoll apply")
	pull.Answer(t, 3, "Ran Plan for project: `app`", "2 in east")
	pull.Push(t, map[string]string{"notes.md": "a push must not make Atoll forget app"})
	pull.Answer(t, 4, "2 in east")
	pull.Ask(t, "atoll apply", "| applied |")
	awaitMerged(t, pull)
	r.awaitNoLocks(t)

	// Its changes stay the same, so one command is enough.
	pull = r.repo.OpenPull(t, "same", joined(netWith("west"), appWith("3 anywhere")))
	pull.Answer(t, 1, "3 anywhere")
	pull.Comment(t, "atoll apply")
	pull.Answer(t, 3, "Ran Apply for project: `app`", "Atoll merges this pull request")
	contains(t, app(), "3 anywhere")
	awaitMerged(t, pull)
	r.awaitProject(t, "app", "in_sync")
}

func TestTerragruntTreeIsBuiltFromNothingInOnePullRequest(t *testing.T) {
	long(t)
	r := startConfigured(t, 3, strings.ReplaceAll(`
repos: [{id: /.*/, workflow: terragrunt}]
workflows:
  terragrunt:
    plan: {steps: [{env: {name: TG_TF_PATH, value: tofu}}, {run: 'GRUNT plan -out $PLANFILE'}]}
    apply: {steps: [{env: {name: TG_TF_PATH, value: tofu}}, {run: 'GRUNT apply $PLANFILE'}]}
`, "GRUNT", harness.Tool(t, "terragrunt")))
	unit := func(dir, dependency string) map[string]string {
		return map[string]string{dir + "/terragrunt.hcl": dependency, dir + "/main.tf": `variable "on" { default = "nothing" }
resource "terraform_data" "a" { input = "` + dir + ` on ${var.on}" }
output "id" { value = terraform_data.a.output }`}
	}
	on := func(dir, mock string) string {
		return "dependency \"d\" {\n config_path = \"../" + dir + "\"\n" + mock + "\n}\ninputs = { on = dependency.d.outputs.id }"
	}
	pull := r.repo.OpenPull(t, "tree", joined(unit("net", ""), unit("db", on("net", `mock_outputs = { id = "a mock" }`)), unit("app", on("db", ""))))
	pull.Answer(t, 1, "db on a mock", "waiting for a dependency")
	pull.Comment(t, "atoll apply")
	pull.Answer(t, 3, "The plan of `db` differs", "db on net on nothing")
	pull.Comment(t, "atoll apply")
	pull.Answer(t, 4, "| applied |")
	pull.Answer(t, 5, "Nobody has reviewed this plan of `app`")
	pull.Ask(t, "atoll apply", "| applied |")
	wantApplyStatus(t, pull, "success", "3/3")
	contains(t, r.readState(t, r.stateAt(t, "app/terraform.tfstate").Name), "app on db on net on nothing")
}
