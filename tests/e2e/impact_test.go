package e2e

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

// What a change affects, and when a pull request counts as done.

func joined(all ...map[string]string) map[string]string {
	files := map[string]string{}
	for _, more := range all {
		maps.Copy(files, more)
	}
	return files
}

// things is a project whose resources are named things.
func (r *rig) things(dir string, names ...string) map[string]string {
	code := r.journal.LocalState(strings.ReplaceAll(dir, "/", "-"))
	for _, name := range names {
		code += `resource "terraform_data" "` + name + `" {}` + "\n"
	}
	return map[string]string{dir + "/main.tf": code}
}

// deployed reports whether a thing is in a project's state.
func (r *rig) deployed(t *testing.T, dir, name string) bool {
	t.Helper()
	state, err := os.ReadFile(r.journal.Path(dir + ".tfstate"))
	must(t, err)
	return strings.Contains(string(state), `"name":"`+name+`"`) || strings.Contains(string(state), `"name": "`+name+`"`)
}

// deploy applies and merges a pull request.
func (r *rig) deploy(t *testing.T, branch string, files map[string]string) {
	t.Helper()
	pull := r.repo.OpenPull(t, branch, files)
	pull.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	pull.Merge(t)
	r.awaitNoLocks(t)
}

func (r *rig) awaitNoLocks(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "the locks to be released", func() bool { return len(r.Locks(t)) == 0 })
}

func wantApplyStatus(t *testing.T, pull *harness.Pull, state, counts string) {
	t.Helper()
	harness.Eventually(t, "atlantis/apply to be "+state+" with "+counts, func() bool {
		s := pull.Statuses(t, pull.Head(t))["atlantis/apply"]
		return s.State == state && strings.HasPrefix(s.Description, counts)
	})
}

func TestAChangePlansTheProjectsThatUseIt(t *testing.T) {
	r := start(t, 1)
	module := func(value string) string { return `output "o" { value = "` + value + `" }` }
	r.repo.Push(t, harness.MainBranch, map[string]string{
		"live/net/main.tf": `module "m" { source = "../../lib/m" }` + "\n" + `output "o" { value = module.m }`,
		"live/db/main.tf":  `module "m" { source = "../../modules/m" }` + "\n" + `output "o" { value = [module.m, file("../../data/db.txt")] }`,
		"lib/m/main.tf":    module("1"), "modules/m/main.tf": module("1"), "data/db.txt": "1",
	})
	for _, tc := range []struct{ name, file, content, want string }{
		{"lib", "lib/m/main.tf", module("2"), "Ran Plan for dir: `live/net`"},
		{"modules", "modules/m/main.tf", module("2"), "Ran Plan for dir: `live/db`"},
		{"file", "data/db.txt", "2", "Ran Plan for dir: `live/db`"},
		{"unused", "modules/unused/main.tf", module("1"), "belong to no project, so nothing is planned for them:\n\n- `modules/unused/main.tf`"},
		{"tfvars", "docs/example.tfvars", "a = 1", "- `docs/example.tfvars`"},
		{"parent", "parent/terragrunt.hcl", "inputs = {}", "- `parent/terragrunt.hcl`"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			pull := r.repo.OpenPull(t, tc.name, map[string]string{tc.file: tc.content})
			pull.Answer(t, 1, tc.want)
			pull.AwaitStatus(t, pull.Head(t), "atlantis/plan", "success")
			pull.Close(t)
			r.awaitNoLocks(t)
		})
	}
}

func TestAChangePlansTheProjectWhoseScriptReadsIt(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, `
repos: [{id: /.*/, workflow: zones}]
workflows: {zones: {plan: {steps: [{run: sh ../bin/zones.sh}, init, plan]}}}
`)
	r.repo.Push(t, harness.MainBranch, map[string]string{
		"net/main.tf":  `variable "zone" {}` + "\n" + `output "zone" { value = var.zone }`,
		"bin/zones.sh": `cd "$(dirname "$0")/.."; echo "zone = \"$(cat data/zone)\"" > "$DIR/zone.auto.tfvars"`,
		"data/zone":    "north",
	})
	r.repo.OpenPull(t, "feature", map[string]string{"data/zone": "south"}).Answer(t, 1, "Ran Plan for dir: `net`", `"south"`)
}

func TestTerragruntUnitsArePlannedForWhatTheyInclude(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, `
repos: [{id: /.*/, workflow: terragrunt}]
workflows:
  terragrunt: {plan: {steps: [{run: 'TG_TF_PATH=tofu `+harness.Tool(t, "terragrunt")+` plan -out $PLANFILE'}]}}
`)
	unit := func(more string) string {
		return `include "root" { path = find_in_parent_folders("root.hcl") }` + "\n" + more
	}
	files := map[string]string{
		"root.hcl": `locals { account = read_terragrunt_config(find_in_parent_folders("account.hcl")) }
terraform { source = "${get_repo_root()}/modules//m" }
inputs = { id = local.account.locals.id }`,
		"_envcommon/db.hcl": `inputs = {}`,
		"prod/account.hcl":  `locals { id = "prod" }`, "qa/account.hcl": `locals { id = "qa" }`,
		"prod/net/terragrunt.hcl": unit(""), "qa/db/terragrunt.hcl": unit(`include "db" { path = "${get_repo_root()}/_envcommon/db.hcl" }`),
		"modules/m/main.tf": `variable "id" {}` + "\n" + `output "id" { value = var.id }`,
	}
	r.repo.Push(t, harness.MainBranch, files)
	for file, want := range map[string]string{
		"root.hcl": "for 2 projects", "modules/m/main.tf": "for 2 projects", "prod/account.hcl": "for dir: `prod/net`", "_envcommon/db.hcl": "for dir: `qa/db`",
	} {
		pull := r.repo.OpenPull(t, "change-"+file, map[string]string{file: files[file] + "\n# changed\n"})
		pull.Answer(t, 1, "Ran Plan "+want)
		pull.AwaitStatus(t, pull.Head(t), "atlantis/plan", "success")
		pull.Close(t)
		r.awaitNoLocks(t)
	}
}

func TestStaleBranchIsNotApplied(t *testing.T) {
	long(t)
	for _, strategy := range []string{"branch", "merge"} {
		t.Run(strategy, func(t *testing.T) {
			// Without locks both pull requests are planned at once, so that even a plan of the merge goes stale.
			r := start(t, 1, "--checkout-strategy", strategy, "--disable-repo-locking")
			r.deploy(t, "first", r.things("net", "vpc"))
			older := r.repo.OpenPull(t, "older", map[string]string{"net/dns.tf": `resource "terraform_data" "dns" {}`})
			older.Answer(t, 1, "| planned |")
			r.repo.Push(t, harness.MainBranch, joined(r.things("other", "x"), map[string]string{"net/README.md": "not an input"}))
			older.Ask(t, "atoll apply", "| applied |")

			older.Push(t, map[string]string{"net/cdn.tf": `resource "terraform_data" "cdn" {}`})
			older.Answer(t, 3, "| planned |")
			r.deploy(t, "newer", map[string]string{"net/db.tf": `resource "terraform_data" "db" {}`})
			if strategy == "branch" {
				if answer := older.Ask(t, "atoll plan", "`main` has changes to `net` that this branch lacks"); strings.Contains(answer, "atoll apply") {
					t.Errorf("the answer advises an apply:\n%s", answer)
				}
			}
			older.Ask(t, "atoll apply", "Nothing was applied", "applying it could undo them")
			if strategy == "branch" {
				older.Push(t, map[string]string{"net/db.tf": `resource "terraform_data" "db" {}`})
				older.Answer(t, 6, "| planned |")
			} else {
				older.Ask(t, "atoll plan", "| planned |")
			}
			older.Ask(t, "atoll apply", "| applied |")
			equal(t, "db and cdn", []bool{r.deployed(t, "net", "db"), r.deployed(t, "net", "cdn")}, []bool{true, true})
		})
	}
}

func TestDeletedProjectIsDestroyedOrGivenUp(t *testing.T) {
	long(t)
	r := start(t, 1)
	r.deploy(t, "first", joined(r.things("a", "one"), r.things("b", "two"), r.things("c", "three"), r.things("d", "four")))
	pull := r.repo.OpenPull(t, "delete", map[string]string{
		"a/main.tf": harness.Deleted, "b/main.tf": harness.Deleted, "c/main.tf": harness.Deleted, "moved/main.tf": r.things("c", "three")["c/main.tf"],
	})
	pull.Answer(t, 1, "`atoll destroy -d a`", "`atoll unlock -d b`", "`c` has moved to `moved`, and keeps its state")
	wantApplyStatus(t, pull, "pending", "1/3")
	pull.Ask(t, "atoll destroy -d c", "Nothing was planned", `no directory "c"`)
	pull.Ask(t, "atoll destroy -d a", "destroys 1 resource", "terraform_data.one")
	equal(t, "a after the plan", r.deployed(t, "a", "one"), true)
	pull.Ask(t, "atoll apply -d a", "| applied |", "do not merge yet")
	wantApplyStatus(t, pull, "pending", "2/3")
	pull.Ask(t, "atoll unlock -d b", "Given up by")
	wantApplyStatus(t, pull, "success", "3/3")

	pull.Push(t, map[string]string{"README.md": "neither needs repeating"})
	pull.Answer(t, 6, "| no changes |")
	wantApplyStatus(t, pull, "success", "3/3")
	pull.Ask(t, "atoll destroy -d d", "destroys 1 resource")
	pull.Ask(t, "atoll apply -d d", "| applied |")
	equal(t, "what is left", []bool{r.deployed(t, "a", "one"), r.deployed(t, "b", "two"), r.deployed(t, "c", "three"), r.deployed(t, "d", "four")}, []bool{false, true, true, false})
}

func TestNamedProjectIsDestroyedUnderTheRequirementsThatItHad(t *testing.T) {
	long(t)
	r := startConfigured(t, 3, "repos: [{id: /.*/, allowed_overrides: [apply_requirements]}]")
	config := func(projects string) map[string]string {
		return map[string]string{"atlantis.yaml": "version: 3\nautomerge: false\nprojects: [{dir: b}" + projects + "]"}
	}
	r.deploy(t, "first", joined(config(", {dir: a, name: old}"), r.things("a", "one"), r.things("b", "two")))
	r.repo.Push(t, harness.MainBranch, config(", {dir: a, name: old, apply_requirements: [approved]}"))
	pull := r.repo.OpenPull(t, "delete", joined(config(""), map[string]string{"a/main.tf": harness.Deleted}))
	pull.Answer(t, 1, "`atoll destroy -p old`")
	pull.Ask(t, "atoll destroy -p old", "destroys 1 resource")
	pull.Ask(t, "atoll apply", "not approved")
	pull.Review(t, r.writer(t, "reviewer"), "APPROVED")
	pull.Ask(t, "atoll apply", "| applied |")
	wantApplyStatus(t, pull, "success", "1/1")
	equal(t, "deployed", r.deployed(t, "a", "one"), false)
}

func TestAppliedThenRevertedIsPlannedAgain(t *testing.T) {
	long(t)
	r := start(t, 1)
	r.deploy(t, "first", joined(r.things("a", "one"), r.things("b", "one")))
	pull := r.repo.OpenPull(t, "change", joined(r.things("a", "one", "two"), r.things("b", "one", "two"), r.things("new", "one")))
	pull.Answer(t, 1, "for 3 projects")
	pull.Ask(t, "atoll apply", "for 3 projects")
	pull.Ask(t, "atoll unlock") // which must not make Atoll forget
	pull.Push(t, joined(r.things("a", "one"), map[string]string{"new/main.tf": harness.Deleted}))
	pull.Answer(t, 4, "for 2 projects", "`terraform_data.two` in `a`", "`atoll destroy -d new`")
	wantApplyStatus(t, pull, "pending", "1/3")
	pull.Ask(t, "atoll destroy -d new", "destroys 1 resource")
	pull.Ask(t, "atoll apply", "| applied |")
	wantApplyStatus(t, pull, "success", "3/3")
	equal(t, "what is left", []bool{r.deployed(t, "a", "two"), r.deployed(t, "b", "two"), r.deployed(t, "new", "one")}, []bool{false, true, false})
}

func TestPartialPlanIsNotDone(t *testing.T) {
	long(t)
	r := start(t, 1, "--automerge")
	pull := r.repo.OpenPull(t, "change", r.things("a", "one", "two", "three"))
	pull.Answer(t, 1, "| planned |")
	for _, args := range []string{"-target=terraform_data.one", "-exclude=terraform_data.three"} {
		pull.Ask(t, "atoll plan -d a -- "+args, "is partial")
		pull.Ask(t, "atoll apply", "| applied |", "do not merge yet")
		wantApplyStatus(t, pull, "pending", "0/1")
	}
	pull.Ask(t, "atoll plan", "| planned |")
	pull.Ask(t, "atoll apply", "Atoll merges this pull request")
	harness.Eventually(t, "the merge", func() bool { return pull.Merged(t) })
}

func TestProjectThatNobodyPlannedIsNotDone(t *testing.T) {
	long(t)
	r := start(t, 1)
	pull := r.repo.OpenPull(t, "change", r.with("version: 3\nprojects: [{dir: a}, {dir: b, autoplan: {enabled: false}}]", "a", "b"))
	pull.Answer(t, 1, "`atoll plan -d b`")
	pull.Ask(t, "atoll apply", "| applied |", "do not merge yet")
	wantApplyStatus(t, pull, "pending", "1/2")
	contains(t, r.cli(t, "why", r.repo.FullName()+"#1"), "b/default: the pull request affects the project, and it has not been planned")
	pull.Ask(t, "atoll plan -d b", "| planned |")
	pull.Ask(t, "atoll unlock -d b", "Locks and plans are deleted") // which gives nothing up
	pull.Ask(t, "atoll plan -d b", "| planned |")
	wantApplyStatus(t, pull, "pending", "1/2")
	pull.Ask(t, "atoll apply -d b", "| applied |")
	wantApplyStatus(t, pull, "success", "2/2")
}

func TestFailedPreHookStopsTheCommand(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, "repos: [{id: /.*/, pre_workflow_hooks: [{run: exit 3}]}]")
	pull := r.open(t, "change", "a")
	pull.Answer(t, 1, "Nothing was planned", "a pre-workflow hook failed")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/plan", "failure")
}

func TestAddedConfigDoesNotReplaceTheBaseBranchs(t *testing.T) {
	long(t)
	r := start(t, 1)
	r.repo.Push(t, harness.MainBranch, r.with("version: 3\nprojects: [{dir: a, name: protected}]"))
	pull := r.repo.OpenPull(t, "change", joined(r.things("a", "one"), map[string]string{"atoll.yaml": "version: 3\nprojects: [{dir: a, name: own}]"}))
	pull.Answer(t, 1, "Ran Plan for project: `protected`", "atoll.yaml: has no effect")
}

func TestEditOfTheConfigAloneIsNotDone(t *testing.T) {
	long(t)
	r := start(t, 1)
	config := func(workspace string) map[string]string {
		return map[string]string{"atlantis.yaml": "version: 3\nprojects: [{dir: a}, {dir: a, name: " + workspace + ", workspace: " + workspace + "}]"}
	}
	r.deploy(t, "first", joined(config("qa"), r.things("a", "one")))
	pull := r.repo.OpenPull(t, "change", config("uat"))
	pull.Answer(t, 1, "Ran Plan for project: `uat`", "`atoll destroy -p qa`")
	pull.Ask(t, "atoll destroy -p qa", "destroys 1 resource")
	pull.Ask(t, "atoll apply", "| applied |")
	wantApplyStatus(t, pull, "success", "2/2")
	pull.Push(t, map[string]string{"README.md": "qa stays destroyed"})
	pull.Answer(t, 4, "Ran Plan for project: `uat`", "| no changes |")
	wantApplyStatus(t, pull, "success", "2/2")
}

func TestProjectThatOnlyTheBaseBranchShowsToBeAffectedIsNotDone(t *testing.T) {
	long(t)
	r := start(t, 1)
	user := `module "m" { source = "../modules/m" }` + "\n" + `output "o" { value = module.m }`
	r.repo.Push(t, harness.MainBranch, map[string]string{"a/main.tf": r.journal.LocalState("a") + user, "modules/m/main.tf": `output "o" { value = 1 }`})
	pull := r.repo.OpenPull(t, "change", map[string]string{"modules/m/main.tf": `output "o" { value = 2 }`})
	pull.Answer(t, 1, "Ran Plan for dir: `a`")
	newer := map[string]string{"b/main.tf": r.journal.LocalState("b") + user}
	r.repo.Push(t, harness.MainBranch, newer)
	pull.Ask(t, "atoll apply", "do not merge yet", "Update the branch")
	wantApplyStatus(t, pull, "pending", "1/2")
	pull.Push(t, newer)
	pull.Answer(t, 3, "for 2 projects")
	pull.Ask(t, "atoll apply")
	wantApplyStatus(t, pull, "success", "2/2")
}

func TestRetargetTakesBackTheGreenStatuses(t *testing.T) {
	long(t)
	r := start(t, 1, "--disable-autoplan")
	r.repo.Push(t, "release", map[string]string{"note": "another base"})
	pull := r.open(t, "change", "a")
	pull.Ask(t, "atoll plan", "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	wantApplyStatus(t, pull, "success", "1/1")
	pull.Retarget(t, "release")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/apply", "failure")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/plan", "failure")
	pull.Ask(t, "atoll plan", "| no changes |")
	wantApplyStatus(t, pull, "success", "1/1")
}
