package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/atoll/atoll/tests/harness"
)

const permissive = `
repos:
- id: /.*/
  allow_custom_workflows: true
  allowed_overrides: [workflow, apply_requirements, repo_locks, silence_pr_comments]
`

// configured makes a rig whose nodes, not yet started, have a repos.yaml. In it,
// JOURNAL stands for the journal's directory.
func configured(t *testing.T, size int, reposYAML string, args ...string) *rig {
	t.Helper()
	path := filepath.Join(t.TempDir(), "repos.yaml")
	r := prepare(t, harness.ClusterConfig{Size: size, Args: append(args, "--repo-config", path)})
	must(t, os.WriteFile(path, []byte(r.expand(reposYAML)), 0o600))
	return r
}

func startConfigured(t *testing.T, size int, reposYAML string, args ...string) *rig {
	t.Helper()
	r := configured(t, size, reposYAML, args...)
	harness.Start(t, r.Nodes...)
	return r
}

func (r *rig) expand(text string) string {
	return strings.ReplaceAll(text, "JOURNAL", r.journal.Path(""))
}

// with is version 1 of each project, and an atlantis.yaml.
func (r *rig) with(atlantisYAML string, projects ...string) map[string]string {
	files := map[string]string{"atlantis.yaml": r.expand(atlantisYAML)}
	for _, name := range projects {
		maps.Copy(files, r.journal.Project(name, "1"))
	}
	return files
}

// read returns a file beside the journal, once it is there.
func (r *rig) read(t *testing.T, name string) (text string) {
	t.Helper()
	harness.Eventually(t, name+" to be written", func() bool {
		data, _ := os.ReadFile(r.journal.Path(name))
		text = string(data)
		return text != ""
	})
	return text
}

func asWindowsSavesIt(text string) string {
	out := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(text, "\n", "\r\n"))) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestRepoConfigOrdersAndNamesProjects(t *testing.T) {
	long(t)
	r := startConfigured(t, 3, permissive, "--enable-regexp-cmd", "--hide-prev-plan-comments")
	// Each plan waits for the other's, so they end only if they run at once.
	files := r.with(`---
version: 3
x-shared: &shared {workspace: qa, workflow: meet}
projects:
- {<<: *shared, name: app, dir: app, depends_on: [network]}
- {<<: *shared, name: network, dir: réseau privé}
workflows:
  meet:
    plan:
      steps:
      - run: cd JOURNAL && touch "here-$PROJECT_NAME" && until [ -e here-app ] && [ -e here-network ]; do sleep 0.05; done
      - init
      - plan
`, "app", "réseau privé")
	files["atlantis.yaml"] = asWindowsSavesIt(files["atlantis.yaml"])
	pull := r.repo.OpenPull(t, "feature/$(id)`x`", files)
	pull.Answer(t, 1, "Ran Plan for 2 projects", "| `network` |")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/plan: app", "success")

	pull.Ask(t, "atoll apply -p app", "Nothing was applied", "depends on `network`")
	pull.Comment(t, "atoll apply -p 'app|net.*'\r\n\r\n<!-- sent by a tool -->")
	pull.Answer(t, 3, "Ran Apply for project: `network`")
	pull.Answer(t, 4, "Ran Apply for project: `app`")
	equal(t, "journal", r.journal.Lines(), []string{"begin réseau privé 1", "end réseau privé 1", "begin app 1", "end app 1"})

	pull.Push(t, map[string]string{"atlantis.yaml": "version: 3\nprojects:\n- dir: app\n  workspce: qa\n"})
	pull.Answer(t, 5, "Nothing was planned", "atlantis.yaml:4", "workspce", `"workspace"`)
	pull.Push(t, map[string]string{"atoll.yaml": "version: 3\nprojects:\n- {name: a, dir: app}\n- {name: b, dir: app}\n"})
	pull.Answer(t, 6, "Ran Plan for 2 projects")
	harness.Eventually(t, "the first plan to be hidden", func() bool { return strings.HasPrefix(pull.Answers(t)[0], "<details>") })
	pull.Ask(t, "atoll apply -d app", "Name one with `-p`")
	pull.Ask(t, "atoll unlock -p a", "deleted for", "project: `a`")
	equal(t, "locks, two of them from the applies", len(r.Locks(t)), 3)
	pull.Ask(t, "atoll apply -p a", "discarded")
	pull.Ask(t, "atoll apply -p b", "| applied |")
	pull.Ask(t, "atoll unlock", "project: `b`", "project: `network`")
	r.expectClean(t, pull)
	equal(t, "workspaces", r.Workspaces(t), nil)
}

func TestWorkflowOfRunStepsAlone(t *testing.T) {
	r := startConfigured(t, 3, permissive)
	config := `
version: 3
projects:
- {dir: stack, workflow: other, autoplan: {when_modified: ["*.ts"]}}
workflows:
  other:
    plan:
      steps:
      - env: {name: STAGE, value: 1.10}
      - run: 'printf "%%s\n" "preview of $STAGE with $COMMENT_ARGS" | tee preview.txt; sh ./index.ts'
    apply:
      steps:
      - run: '%s'
`
	files := r.with(fmt.Sprintf(config, "cat preview.txt > JOURNAL/applied"))
	files["stack/index.ts"] = `head -c 1000000 /dev/zero | tr '\0' x; printf '\n\377\376 the real cause\n'; exit 1`
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "**failed**", "the real cause")

	pull.Push(t, map[string]string{"stack/index.ts": "true"})
	pull.Answer(t, 2, "preview of 1.10")
	pull.Ask(t, "atoll plan -- -a 'b;c'", `with \-\a,\b\;\c`)
	r.runner(t, "plan").Wipe(t)
	pull.Ask(t, "atoll apply", "| applied, changes unknown |")
	contains(t, r.read(t, "applied"), `preview of 1.10 with \-\a,\b\;\c`)
}

func TestImportStateRmVersionAndTheApplyLock(t *testing.T) {
	long(t)
	r := start(t, 3, "--allow-commands", "all")
	pull := r.repo.OpenPull(t, "feature", map[string]string{
		"db/main.tf": r.journal.LocalState("db") + `resource "terraform_data" "x" { for_each = toset(["a b", "c"]) }`,
	})
	pull.Answer(t, 1, "| 2 | 0 | 0 |")
	pull.Ask(t, "atoll version --verbose", "Ran Version for", "OpenTofu v", "on node")
	pull.Ask(t, `atoll import 'terraform_data.x["a b"]' some-id`, "Ran Import for", "Import successful", "discarded")
	contains(t, r.read(t, "db.tfstate"), "some-id")
	pull.Ask(t, "atoll apply", "Nothing was applied", "discarded")
	pull.Ask(t, "atoll plan", "| 1 | 0 | 0 |")

	r.cli(t, "apply-lock", "set", "--reason", "change freeze")
	r.awaitStatus(t, "global apply lock")
	pull.Ask(t, "atoll apply", "Nothing was applied", "change freeze")
	r.cli(t, "apply-lock", "clear")
	pull.Ask(t, `atoll state rm 'terraform_data.x["a b"]'`, "Ran State `rm` for", "Successfully removed 1")
	pull.Ask(t, `atoll plan -- -target 'terraform_data.x["c"]'`, "| 1 | 0 | 0 |")
	pull.Ask(t, "atoll apply -- -target=x", "cannot take -target")
	pull.Ask(t, "atoll apply", "| applied |")
}

func TestMergeCheckout(t *testing.T) {
	long(t)
	r := startConfigured(t, 3, "repos: [{id: /.*/, apply_requirements: [undiverged]}]", "--checkout-strategy", "merge")
	say := func(text string) map[string]string {
		return map[string]string{"db/base.tf": fmt.Sprintf(`output "base" { value = %q }`, text), "note": text}
	}
	r.repo.Push(t, "main", say("first"))
	r.repo.Push(t, "release", say("of-release"))
	pull := r.repo.OpenPull(t, "feature", map[string]string{
		"db/main.tf": r.journal.LocalState("db") + r.journal.Resource("db", "1", r.expand("(cat $(git rev-parse --show-toplevel)/note; git rev-parse HEAD^2) > JOURNAL/seen")),
	})
	pull.Answer(t, 1, `"first"`)

	r.repo.Push(t, "main", say("second"))
	pull.Ask(t, "atoll apply", "Nothing was applied", "`main` has changes to the project that the plan lacks")
	pull.Ask(t, "atoll plan", `"second"`)
	pull.Retarget(t, "release")
	pull.Answer(t, 4, `"of-release"`, "against `release`")

	r.repo.Push(t, "release", map[string]string{"note": "moved since, and not about the project"})
	r.runner(t, "plan").Wipe(t)
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "what the apply saw", r.read(t, "seen"), "of-release"+pull.Head(t)+"\n")

	pull.Push(t, map[string]string{"note": "mine"})
	pull.Answer(t, 6, "Nothing was planned", "conflicts with its base, in note")
}

func TestSilencedPlanCanBeApplied(t *testing.T) {
	r := startConfigured(t, 1, "repos: [{id: /.*/, silence_pr_comments: [plan]}]")
	pull := r.open(t, "feature", "db")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/plan: db/default", "success")
	r.AwaitIdle(t)
	equal(t, "answers", pull.Answers(t), nil)
	nextSecond(t)
	pull.Ask(t, "atoll apply", "| applied |")
}

func TestStatusWarnsOfDifferingConfigs(t *testing.T) {
	r := prepare(t, harness.ClusterConfig{Size: 3})
	r.Nodes[2].Args = append(r.Nodes[2].Args, "--repo-config-json", `{"repos": [{"id": "/.*/", "apply_requirements": ["approved"]}]}`)
	harness.Start(t, r.Nodes...)
	r.awaitStatus(t, "node3 differ in --repo-config")
}

// TestBesideAtlantis uses the flags that the manual gives for a trial.
func TestBesideAtlantis(t *testing.T) {
	long(t)
	manual, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "migrating-from-atlantis.md"))
	must(t, err)
	_, trial, _ := strings.Cut(string(manual), "```sh\natoll server --config atlantis-config.yaml")
	trial, _, _ = strings.Cut(trial, "```")
	r := prepare(t, harness.ClusterConfig{Size: 1, Args: strings.Fields(strings.ReplaceAll(trial, `\`, ""))})
	harness.Start(t, r.Nodes...)

	var pull *harness.Pull
	for _, branch := range []string{"first", "second"} {
		pull = r.repo.OpenPull(t, branch, r.remote("db", branch))
		pull.Answer(t, 1, "| planned |", "only plans")
	}
	for _, forAtlantis := range []string{"atlantis plan", "atlantis apply", "atlantis unlock"} {
		pull.Comment(t, forAtlantis)
	}
	pull.Ask(t, "atoll apply", "does not allow")
	r.expectClean(t, pull)
	equal(t, "answers", len(pull.Answers(t)), 2)
	equal(t, "applies", r.journal.Lines(), nil)
	pull.AwaitStatus(t, pull.Head(t), "atoll/plan", "success")
	for context := range pull.Statuses(t, pull.Head(t)) {
		if !strings.HasPrefix(context, "atoll/") {
			t.Errorf("Atoll set %s", context)
		}
	}
}
