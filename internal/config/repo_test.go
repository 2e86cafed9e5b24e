package config

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

func TestProjectBeatsTopLevelBeatsServer(t *testing.T) {
	repo := load(t, `
repos:
- id: /.*/
  allowed_overrides: [apply_requirements, repo_locks, repo_locking, silence_pr_comments]
  apply_requirements: [approved]
  silence_pr_comments: [apply]
`, Defaults{PolicyChecks: true, Automerge: true, Distribution: fsm.OpenTofu}, v3(`
automerge: false
autodiscover: {mode: enabled}
repo_locks: {mode: disabled}
silence_pr_comments: [plan]
delete_source_branch_on_merge: true
projects:
- {dir: a, policy_check: false}
- {dir: b, apply_requirements: [], repo_locking: true, silence_pr_comments: [], terraform_distribution: terraform}
- {dir: c, repo_locks: {mode: on_apply}}
- {dir: d, repo_locks: {mode: on_apply}, repo_locking: false}
`, "a/x.tf b/x.tf c/x.tf d/x.tf e/x.tf"))
	var got [][]any
	for _, p := range must(repo.Changed(strings.Fields("a/x.tf b/x.tf c/x.tf d/x.tf e/x.tf"), true))(t) {
		got = append(got, []any{len(p.ApplyRequirements), p.Locking, p.SilencePlan, p.SilenceApply, p.Distribution})
		equal(t, "ignored keys", []bool{p.PolicyCheck, p.DeleteBranch}, []bool{true, false})
	}
	equal(t, "settings", got, [][]any{
		{1, fsm.LockNever, true, false, fsm.OpenTofu},
		{0, fsm.LockOnPlan, false, false, fsm.Terraform},
		{1, fsm.LockOnApply, true, false, fsm.OpenTofu},
		{1, fsm.LockNever, true, false, fsm.OpenTofu},
		{1, fsm.LockOnPlan, false, true, fsm.OpenTofu},
	})
	equal(t, "switches", []bool{repo.Automerge, repo.ParallelPlan, repo.ParallelApply}, []bool{false, true, false})
	wantLines(t, repo.Warnings, "delete_source_branch_on_merge: has no effect", "policy_check: has no effect")

	p := load(t, "*", Defaults{NoLocking: true}, v3("projects: [{dir: a, repo_locking: true, policy_check: true}]", "")).Projects()[0]
	equal(t, "under the flags", []any{p.Locking, p.PolicyCheck}, []any{fsm.LockNever, false})
}

func TestOverridesNeedPermission(t *testing.T) {
	const open = "repos: [{id: /.*/, allowed_overrides: [workflow], allow_custom_workflows: true, allowed_workflows: [a]}]\nworkflows: {a: , b: }"
	for _, tc := range []struct{ server, config, want string }{
		{"", "projects: [{dir: a, apply_requirements: []}]", `allowed_overrides for this repository lacks "apply_requirements"`},
		{"", "projects: [{dir: a, workflow: default}]", `lacks "workflow"`},
		{"", "workflows: {default: }", "allow_custom_workflows: true"},
		{open, "workflows: {own: }\nprojects: [{dir: a, workflow: own}, {dir: b, workflow: b}]", `projects[1].workflow: the server's allowed_workflows`},
	} {
		_, err := rulesOf(t, tc.server, Defaults{}).Load(v3(tc.config, "").tree())
		wantError(t, err, tc.want)
	}
	load(t, "", Defaults{}, v3("projects: [{dir: a, branch: /dev/, workflow: w}]", ""))
}

func TestWorkflows(t *testing.T) {
	const config = `
projects: [{dir: a, workflow: default}, {dir: b}]
workflows:
  default:
    plan:
      steps:
      - init:
      - plan: {extra_args: [-lock=false, 1.10]}
      - run: echo "a  b"
      - run: {command: x, shell: bash, shellArgs: [-e, -c], output: [strip_refreshing, {filter_regex: "(a)b"}]}
      - env: {name: N, value: 007}
      - env: {name: C, command: 'echo "c"', shell: zsh}
      - multienv: {command: ./vars, output: hide}
    apply: {steps: }
    import: {steps: [run: echo "i"]}
    state_rm: {steps: []}
`
	want := DefaultWorkflow()
	want.Plan = []Step{
		{Kind: StepInit},
		{Kind: StepPlan, ExtraArgs: []string{"-lock=false", "1.10"}},
		{Kind: StepRun, Command: Command{Line: `echo "a  b"`}},
		{Kind: StepRun, Command: Command{"x", []string{"bash", "-e", "-c"}}, Output: []Output{{Mode: OutputStripRefreshing}, {OutputFilterRegex, "(a)b"}}},
		{Kind: StepEnv, Name: "N", Value: "007"},
		{Kind: StepEnv, Name: "C", Command: Command{`echo "c"`, []string{"zsh", "-c"}}},
		{Kind: StepMultiEnv, Command: Command{Line: "./vars"}, Output: []Output{{Mode: OutputHide}}},
	}
	want.Import, want.StateRm = []Step{{Kind: StepRun, Command: Command{Line: `echo "i"`}}}, []Step{}
	projects := load(t, "*", Defaults{}, v3(config, "")).Projects()
	equal(t, "the repository's", projects[0].Workflow, want)
	equal(t, "the server's", projects[1].Workflow, DefaultWorkflow())
	if projects[0].WorkflowName == projects[1].WorkflowName {
		t.Errorf("two workflows are named %q", projects[0].WorkflowName)
	}
	want.Plan[2].Command.Line = "echo a  b"
	equal(t, "version 2", load(t, "*", Defaults{}, files{"atlantis.yaml": config + "version: 2"}).Projects()[0].Workflow, want)
}

func TestAdvice(t *testing.T) {
	repo := load(t, "*", Defaults{}, v3(`workflows:
  a: {apply: {steps: [run: terragrunt apply]}}
  b: {apply: {steps: [run: 'terragrunt apply "${PLANFILE}"']}, plan: {steps: [run: ls /atlantis-data/x $ATLANTIS_GH_TOKEN]}}`, ""))
	wantLines(t, repo.Advice, ":3: workflows.a.apply: this apply stage never names $PLANFILE", ":4: workflows.b.plan.steps[0].run: /atlantis-data", "ATLANTIS_GH_TOKEN will be empty")
	for _, arg := range []string{"-var-file a.tfvars", "-var='a=b'", `"x"`, "$(pwd)/a", "`pwd`", "${A:-b}", "a | tee", "-a; b", "~/x", "2>&1"} {
		equal(t, arg, shellSyntax.MatchString(arg), true)
	}
	for _, arg := range []string{"-var-file=$DIR/${WORKSPACE}.tfvars", `-target=a["b"]`, "name=two words", `tags={"a":"b"}`, "-lock=false"} {
		equal(t, arg, shellSyntax.MatchString(arg), false)
	}
}

func TestProjectIndex(t *testing.T) {
	f := v3(`
projects:
- {dir: /net/}
- {dir: ./net, name: blue, depends_on: [db, gren]}
- {dir: net, name: green, branch: /dev/}
- {dir: db, name: db, branch: /main/}
- {dir: db2, name: db, branch: /dev/}
- {dir: "envs/**", name: lost, workspace: qa}
- {dir: "none/*"}
- {dir: café}
`, "envs/x.tf envs/a/x.tofu envs/b/c/terragrunt.hcl envs/d/README.md envs2/x.tf cafe\u0301/x.tf")
	repo := load(t, "", Defaults{}, f)
	projects := repo.Projects()
	equal(t, "projects", ids(projects), "net blue db envs/qa envs/a/qa envs/b/c/qa cafe\u0301")
	equal(t, "siblings", [][]string{projects[0].Siblings, projects[1].Siblings}, [][]string{{"blue", "green"}, {"", "green"}})
	equal(t, "dependencies", projects[1].DependsOn, []fsm.Project{projects[2].Project})
	wantLines(t, repo.Warnings, `no project is named "gren"`, `the name "lost" has no effect`)
	equal(t, "on any branch", len(must(PermissiveServer().For(infra, "").Load(f.tree()))(t).Projects()), 9)

	equal(t, "Lookup", must(repo.Lookup(projects[1].Project))(t), projects[1])
	_, err := repo.Lookup(fsm.Project{Dir: "db2", Workspace: "default", Name: "db"})
	wantError(t, err, `no longer lists a project "db"`)
	_, err = repo.Lookup(fsm.Project{Dir: "db", Workspace: "default"})
	wantError(t, err, `is now named "db"`)
}

func TestLoadReadsOneFile(t *testing.T) {
	f := files{"atoll.yaml": "version: 3", "atlantis.yaml": "broken", "ci/x.yaml": "version: 3"}
	repo := load(t, "", Defaults{}, f)
	wantLines(t, repo.Warnings, "atlantis.yaml: has no effect, since atoll.yaml is read instead")
	equal(t, "file", load(t, "repos: [{id: /.*/, repo_config_file: ./ci/x.yaml}]", Defaults{}, f).File, "ci/x.yaml")

	away := errors.New("git is away")
	read := func(string) ([]byte, error) { return nil, away }
	rules := rulesOf(t, "", Defaults{})
	_, loadErr := rules.Load(treeOf([]string{"atlantis.yml"}, read))
	repo = must(rules.Load(treeOf([]string{"a/x.tf"}, read)))(t)
	_, changedErr := repo.Changed([]string{"a/x.tf"}, true)
	_, touchedErr := repo.Touched([]string{"b/x.tf"})(repo.discovered("a", ""), nil)
	for _, err := range []error{loadErr, changedErr, touchedErr} {
		if !errors.Is(err, away) {
			t.Errorf("got %v, want the error of reading", err)
		}
	}
}

func TestApplyOrder(t *testing.T) {
	projects := load(t, "", Defaults{}, v3(`
projects:
- {dir: app, name: app, depends_on: [db, dns, left-out]}
- {dir: db, name: db, depends_on: [vpc]}
- {dir: late, name: late, execution_order_group: 2, depends_on: [app]}
- {dir: vpc, name: vpc, execution_order_group: 1}
- {dir: dns, name: dns}
- {dir: log, name: log, execution_order_group: 1}
- {dir: left-out, name: left-out, execution_order_group: 9}
`, "")).Projects()[:6]
	depths := ApplyOrder(projects)
	equal(t, "order", ids(projects), "dns vpc log db app late")
	equal(t, "depths", depths, []int{0, 0, 0, 1, 2, 0})
	equal(t, "app's group", projects[slices.IndexFunc(projects, func(p Project) bool { return p.Name == "app" })].Group, 1)
}
