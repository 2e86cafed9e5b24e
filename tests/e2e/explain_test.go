package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestFiftyProjectAnswerLeadsWithWhatNeedsAttention(t *testing.T) {
	long(t)
	r := start(t, 1)
	const module = `resource "terraform_data" "item" {
  count = 22
  input = { name = "item-${count.index}", tier = "standard" }
}
`
	r.deploy(t, "first", map[string]string{"env10/main.tf": `resource "terraform_data" "db" { triggers_replace = 1 }`})
	files := map[string]string{}
	for i := range 50 {
		files[fmt.Sprintf("env%02d/main.tf", i)] = module
	}
	files["env10/main.tf"], files["env39/main.tf"] = `resource "terraform_data" "db" { triggers_replace = 2 }`, `output "x" { value = var.missing }`
	answer := r.repo.OpenPull(t, "wide", files).Answer(t, 1, "Ran Plan for 50 projects", "the same in 47 others")

	top := strings.Join(strings.SplitN(answer, "\n", 11)[:10], "\n")
	contains(t, top, "`env39` failed:** `Reference to undeclared input variable`", "`terraform_data.db` in `env10` (replaced)")
	whole := 0
	for _, run := range r.runs(t, "plan")[1:] {
		whole += len(r.cli(t, "runs", "log", run.ID))
	}
	if t.Logf("the answer has %d characters, and the plans' logs %d:\n%s", len(answer), whole, top); len(answer) > 28_500 || whole < 285_000 {
		t.Error("want under 28,500 of over 285,000")
	}
}

func TestApplyNamesWhatExistsAndWhatIsApplied(t *testing.T) {
	r := start(t, 1)
	r.awaitNewestFormat(t)
	files := map[string]string{"atlantis.yaml": "version: 3\nprojects: [{name: dev, dir: dev}, {name: test, dir: test}, {name: prod, dir: prod}]"}
	for _, name := range []string{"dev", "test", "prod"} {
		files[name+"/main.tf"] = r.journal.Project(name, "1")[name+"/main.tf"]
	}
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "Ran Plan for 3 projects")
	for _, command := range []string{"atoll apply -p prd", "atoll apply -p dev -p prd"} {
		lacks(t, pull.Ask(t, command, "no plan for `prd`", "Did you mean `atoll apply -p prod`?", "`dev`, `prod`, `test`"), "plan -p prd")
	}
	pull.Ask(t, "atoll plan -p dev -p test", "Ran Plan for 2 projects")
	pull.Ask(t, "atoll apply -p dev -p test", "Ran Apply for 2 projects")
	lacks(t, pull.Ask(t, "atoll apply", "| `dev` |  |  |  | already applied |", "merge the pull request"), "has been used")
	pull.Ask(t, "atoll apply -p dev", "**Already applied.**")
}

func TestWhyNamesWhatAnApplyLacks(t *testing.T) {
	r := startConfigured(t, 1, "repos: [{id: /.*/, apply_requirements: [approved]}]")
	r.awaitNewestFormat(t)
	files := map[string]string{"atlantis.yaml": "version: 3\nprojects: [{name: net, dir: net}, {name: app, dir: app, depends_on: [net]}]"}
	for _, name := range []string{"net", "app"} {
		files[name+"/main.tf"] = r.journal.Project(name, name)[name+"/main.tf"]
	}
	pull := r.repo.OpenPull(t, "feature", files)
	lacks(t, pull.Answer(t, 1, "once the pull request is approved, comment `atoll apply`", "`atoll apply -p net`"), "`atoll apply -p app`")
	why := func() string { r.AwaitIdle(t); return r.cli(t, "why", fmt.Sprint(r.repo.FullName(), "#", pull.Number)) }
	contains(t, why(), "app: planned, and waits for net to be applied first")
	pull.Ask(t, "atoll apply -p net", "must first be approved")
	contains(t, why(), "net: its last apply was refused, because the pull request must first be approved")
}

func TestPlanSaysThatItMakesAWorkspaceAndWhyGitFailed(t *testing.T) {
	r := start(t, 1)
	r.awaitNewestFormat(t)
	pull := r.planned(t, "feature", "db")
	pull.Ask(t, "atoll plan -d db -w prdo", "**This plan makes a new workspace,**", "`db` in workspace `prdo`")

	private := gitea().NewRepo(t, map[string]string{"main.tf": ""})
	source := fmt.Sprintf(`module "m" { source = "git::%s/%s.git" }`, gitea().URL, private.FullName())
	r.repo.OpenPull(t, "module", map[string]string{"web/main.tf": source}).Answer(t, 1, "`--write-git-creds`")
}
