package config

import (
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

func TestLaterEntriesWinKeyByKey(t *testing.T) {
	const server = `
repos:
- id: /.*/
  branch: /^release$/
  repo_config_file: other.yaml
  plan_requirements: [approved]
  apply_requirements: [approved]
  import_requirements: [approved]
  repo_locks: {mode: on_apply}
  spread: true
- id: git.test/ops/infra
  plan_requirements: []
  import_requirements: [undiverged]
  workflow: w
- {id: git.test/OPS/infra, spread: false}
workflows: {w: {apply: {steps: []}}}
`
	repo := load(t, server, Defaults{PolicyChecks: true}, v3("", ""))
	id := fsm.Project{Dir: "a", Workspace: "default"}
	want := Project{
		Project: id, WorkflowName: "w", Workflow: DefaultWorkflow(), Distribution: fsm.Terraform, Locking: fsm.LockOnApply, PolicyCheck: true, Autoplan: true,
		PlanRequirements: []Requirement{}, ApplyRequirements: []Requirement{Approved}, ImportRequirements: []Requirement{Undiverged},
	}
	want.Workflow.Apply = []Step{}
	equal(t, "project", must(repo.Lookup(id))(t), want)
	equal(t, "file", repo.File, "atlantis.yaml")
	equal(t, "served, spread", []bool{repo.rules.Served, repo.rules.Spread}, []bool{true, true})

	other := repo.rules.server.For(fsm.Repo{Host: "git.test", Name: "ops/other"}, "main")
	equal(t, "served", other.Served, false)
	equal(t, "files", other.ConfigFiles(), []string{"other.yaml"})
}

func TestHooks(t *testing.T) {
	rules := rulesOf(t, `
repos:
- id: /.*/
  branch: /^dev$/
  pre_workflow_hooks: [{run: a, commands: "apply, state rm"}, {run: b, commands: unlock}]
  post_workflow_hooks: [{run: skipped}]
- id: /infra/
  pre_workflow_hooks: [{run: c, shell: bash, shellArgs: -e -c}]
  post_workflow_hooks: [{run: d, description: Sum up, shell: bash, commands: [plan]}]
`, Defaults{})
	a, c := Hook{Command{Line: "a"}, "Pre workflow hook #0"}, Hook{Command{"c", []string{"bash", "-e", "-c"}}, "Pre workflow hook #2"}
	equal(t, "plan", rules.PreHooks(fsm.VerbPlan), []Hook{c})
	equal(t, "state", rules.PreHooks(fsm.VerbState), []Hook{a, c})
	equal(t, "unlock", rules.PreHooks(fsm.VerbUnlock), nil)
	equal(t, "after plan", rules.PostHooks(fsm.VerbPlan), []Hook{{Command{"d", []string{"bash", "-c"}}, "Sum up"}})
	equal(t, "after apply", rules.PostHooks(fsm.VerbApply), nil)
	wantLines(t, rules.server.Warnings(), "repos.yaml:5: repos[0].pre_workflow_hooks[1].commands: Atoll runs no hooks for unlock")
	wantLines(t, rules.server.Advice(), "unlock", ":3: repos[0]: hooks keep each job on one node", ":7: repos[1]: hooks keep")
}

func TestPolicySetsInherit(t *testing.T) {
	s := rulesOf(t, `
policies:
  policy_sets:
  - {name: a, path: /a, source: local, owners: {users: [bo], teams: [Sec]}, prevent_self_approve: true}
  - {name: b, path: /b, approve_count: 1, sticky_policy_approvals: false, policy_item_regex: x}
  conftest_version: v0.60.0
  owners: {users: [Ada]}
  approve_count: 2
  sticky_policy_approvals: true
team_authz: {command: ./authz, args: [-v]}
`, Defaults{}).server
	equal(t, "conftest", s.Policies().ConftestVersion, "0.60.0")
	equal(t, "policies", s.Policies().All(), []PolicySet{
		{Name: "a", Path: "/a", Users: []string{"Ada", "bo"}, Teams: []string{"Sec"}, ApproveCount: 2, PreventSelfApprove: true, Sticky: true, ItemRegex: "(?s).+"},
		{Name: "b", Path: "/b", Users: []string{"Ada"}, ApproveCount: 1, ItemRegex: "x"},
	})
	a, b := s.Policies().Sets[0], s.Policies().Sets[1]
	equal(t, "owners", []bool{a.OwnedBy("ADA", nil), a.OwnedBy("cy", []string{"sec"}), b.OwnedBy("bo", []string{"sec"})}, []bool{true, true, false})
	wantLines(t, s.Warnings(), "without --enable-policy-checks")
	authz, ok := s.TeamAuthz()
	equal(t, "team_authz", []any{authz, ok}, []any{TeamAuthz{"./authz", []string{"-v"}}, true})
}

func TestErrorsInServerFiles(t *testing.T) {
	entry := func(s string) string { return "repos:\n- id: /.*/\n  " + s }
	for config, want := range map[string]string{
		"":                                     "the file is empty",
		"repos: [{branch: /x/}]":               `"id" is required`,
		"repos: [{id: /(/}]":                   "not a regular expression",
		entry("apply_requirments: [approved]"): `repos.yaml:3: repos[0].apply_requirments: unknown key; did you mean "apply_requirements"?`,
		entry("apply_requirements: [policies_passed]"):                      "unknown value",
		entry("allowed_overrides: [workflows]"):                             `did you mean "workflow"?`,
		entry("workflow: w"):                                                `no workflow "w"`,
		entry("allowed_workflows: [default, w]"):                            `allowed_workflows[1]: no workflow "w"`,
		entry("repo_config_file: a/../../b.yaml"):                           "within the repository",
		entry("repo_config_file: /b.yaml"):                                  "within the repository",
		entry("pre_workflow_hooks: [{run: a, commands: aply}]"):             `did you mean "apply"?`,
		"policies: {policy_sets: [{name: a, path: b, source: github}]}":     `the source "github" is not supported`,
		"policies: {policy_sets: [{name: a}]}":                              `"path" is required`,
		"policies: {policy_sets: [{name: a, path: b}, {name: a, path: c}]}": "two policy sets",
		"team_authz: {args: [a]}":                                           `"command" is required`,
		`{"repos": [{"idd": "/.*/"}]}`:                                      `"id" is required`,
	} {
		_, err := ParseServer("repos.yaml", []byte(config), Defaults{})
		wantError(t, err, want)
	}
	for want, d := range map[string]Defaults{
		`--autodiscover-mode: unknown value "enable"; did you mean "enabled"?`: {Autodiscover: "enable"},
		"--default-tf-distribution":        {Distribution: "pulumi"},
		"--autoplan-file-list":             {AutoplanFiles: []string{"["}},
		"--autoplan-modules-from-projects": {ModulesFromProjects: []string{"["}},
	} {
		_, err := ParseServer("", nil, d)
		wantError(t, err, want)
	}
}

func TestJSONMeansWhatYAMLDoes(t *testing.T) {
	asJSON := rulesOf(t, "{\n\t\"repos\": [{\"ID\": \"\\/.*\\/\", \"spread\": true, \"branch\": null,\n\"note\": \"\\ud83d\\ude00\"},\n"+
		`{"id": "https://git.test/a/b"}], "metrics": {"statsd": {"port": 1}}, "external_stores": {}}`, Defaults{}).server
	asYAML := rulesOf(t, "repos: [{spread: yes, id: /.*/}, {id: 'https://git.test/a/b'}]", Defaults{Autodiscover: "auto"}).server
	equal(t, "digest", asJSON.Digest(), asYAML.Digest())
	wantLines(t, asJSON.Warnings(), ":3: repos[0].note: unknown key, ignored", "metrics: has no effect", "external_stores: has no effect", "matches no repository")
}

func TestDigestChangesOnlyWithSettings(t *testing.T) {
	text := sample(t, "repos.yaml")
	seen := map[string]string{rulesOf(t, text, Defaults{NoLocking: true}).server.Digest(): "a flag"}
	for old, changed := range map[string]string{
		"#": "##", "/.*/": "/.+/", "main|": "", ", mergeable": "", "spread: true": "spread: false", "make ": "mk ", "plan, apply": "plan",
		"=4": "=5", "ada": "bo", "workflow: shared": "workflow: default", "    spread": "    plan_requirements: []\n    spread",
	} {
		digest := rulesOf(t, strings.Replace(text, old, changed, 1), Defaults{}).server.Digest()
		if other, ok := seen[digest]; ok {
			t.Errorf("changing %q gives the digest of %q", old, other)
		}
		seen[digest] = old
	}
}

func TestTeamAllowlist(t *testing.T) {
	list := must(ParseTeamAllowlist("SRE:*, *:Plan, dev team:apply, sre:unlock,"))(t)
	equal(t, "teams", list.Teams(), []string{"SRE", "dev team"})
	equal(t, "answers", []bool{
		list.Empty(), list.Allows(nil, fsm.VerbPlan), list.Allows(nil, fsm.VerbApply), list.Allows([]string{"x", "sre"}, fsm.VerbImport),
		list.Allows([]string{"Dev Team"}, fsm.VerbApply), list.Allows([]string{"dev team", "*"}, fsm.VerbUnlock),
	}, []bool{false, true, false, true, true, false})
	equal(t, "empty", must(ParseTeamAllowlist(" "))(t).Allows(nil, fsm.VerbApply), true)
	for pairs, want := range map[string]string{"sre": "not a team and a command", ":plan": "not a team", "sre:aply": `did you mean "apply"?`} {
		_, err := ParseTeamAllowlist(pairs)
		wantError(t, err, want)
	}
}
