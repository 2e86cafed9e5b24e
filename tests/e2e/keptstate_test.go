package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// Projects without a backend, whose state the cluster keeps.

// bare is a project without a backend, whose resources are named things.
func bare(dir string, names ...string) map[string]string {
	code := ""
	for _, name := range names {
		code += `resource "terraform_data" "` + name + `" {}` + "\n"
	}
	return map[string]string{dir + "/main.tf": code}
}

// stateAt returns the state for a path in the repository.
func (r *rig) stateAt(t *testing.T, file string) wire.State {
	t.Helper()
	all := harness.All(t, r.Cluster, (*client.Client).States)
	i := slices.IndexFunc(all, func(s wire.State) bool { return strings.HasSuffix(s.Name, ":"+file) })
	if i < 0 {
		t.Fatalf("there is no state for %s among %+v", file, all)
	}
	return all[i]
}

func (r *rig) readState(t *testing.T, name string) string {
	t.Helper()
	content, err := r.Up()[0].API.ReadState(t.Context(), name, 0)
	must(t, err)
	defer content.Close()
	text, err := io.ReadAll(content)
	must(t, err)
	return string(text)
}

func stateWith(lineage string, serial int, names ...string) string {
	var resources []string
	for _, name := range names {
		resources = append(resources, `{"mode": "managed", "type": "terraform_data", "name": "`+name+`", "provider": "provider[\"terraform.io/builtin/terraform\"]",
			"instances": [{"schema_version": 0, "attributes": {"id": "x", "input": null, "output": null, "triggers_replace": null}}]}`)
	}
	return fmt.Sprintf(`{"version": 4, "terraform_version": "1.6.0", "serial": %d, "lineage": %q, "outputs": {}, "resources": [%s]}`, serial, lineage, strings.Join(resources, ","))
}

func TestStateOutlivesTheNodeThatAppliedIt(t *testing.T) {
	r := start(t, 3)
	first := r.repo.OpenPull(t, "first", bare("net", "a"))
	first.Answer(t, 1, "1 to add", "Atoll will keep its state in the cluster", ":net/terraform.tfstate")
	lacks(t, first.Ask(t, "atoll plan", "1 to add"), "will keep its state")
	lacks(t, first.Ask(t, "atoll apply", "| applied |"), "only copy")
	r.runner(t, "apply").Wipe(t)
	first.Merge(t)

	second := r.repo.OpenPull(t, "second", bare("net", "a", "b"))
	lacks(t, second.Answer(t, 1, "Plan: 1 to add, 0 to change, 0 to destroy", "terraform_data.b"), "will keep its state")
	second.Ask(t, "atoll apply", "| applied |")
	state := r.stateAt(t, "net/terraform.tfstate")
	equal(t, "the latest version", []any{state.Latest.Version, state.Latest.Resources, state.Latest.Pull.Pull, state.Latest.Commit, state.Lock},
		[]any{uint64(2), 2, second.Number, second.Head(t), (*wire.StateLock)(nil)})
	diff, err := r.Up()[0].API.DiffState(t.Context(), wire.StateDiffQuery{State: state.Name})
	must(t, err)
	equal(t, "the difference", diff, wire.StateDiff{From: 1, To: 2, Added: []string{"terraform_data.b"}})
}

func TestStateOfAnApplyOutlivesAPowerLoss(t *testing.T) {
	long(t)
	needsProc(t)
	for _, program := range []string{"terraform", "opentofu"} {
		t.Run(program, func(t *testing.T) {
			r := start(t, 3, "--node-timeout", "3s", "--default-tf-distribution", program)
			// OpenTofu writes its state at most every 20 seconds.
			pause, code := map[string]string{"terraform": "0.2", "opentofu": "2.5"}[program], ""
			for i := range 20 {
				wait, after := "sleep "+pause, fmt.Sprintf("terraform_data.r%d", i-1)
				switch i {
				case 0:
					after = ""
				case 10:
					wait = "echo half way >> " + r.journal.Path("journal") + "; sleep 600"
				}
				code += fmt.Sprintf("resource \"terraform_data\" \"r%d\" {\n depends_on = [%s]\n provisioner \"local-exec\" { command = %q }\n}\n", i, after, wait)
			}
			pull := r.repo.OpenPull(t, "feature", map[string]string{"db/main.tf": code})
			pull.Answer(t, 1, "20 to add")
			pull.Comment(t, "atoll apply")
			r.journal.Await(t, "half way")
			node := r.runner(t, "apply")
			var written int
			harness.Eventually(t, "what Terraform has written to be on a majority", func() bool {
				for _, file := range glob(t, r.WorkDir, "*", "*", "db", "terraform.tfstate") {
					text, _ := os.ReadFile(file)
					written = strings.Count(string(text), `"terraform_data"`)
				}
				latest := r.stateAt(t, "db/terraform.tfstate").Latest
				return written > 0 && latest != nil && latest.Resources == written
			})
			node.Wipe(t)
			pull.Answer(t, 2, "was interrupted")
			pull.Ask(t, "atoll resolve")
			toAdd, _ := strconv.Atoi(regexp.MustCompile(`Plan: (\d+) to add`).FindStringSubmatch(pull.Ask(t, "atoll plan", "to add"))[1])
			t.Logf("10 resources had been created, and the next plan knows %d", 20-toAdd)
			if least := map[string]int{"terraform": 10, "opentofu": 5}[program]; 20-toAdd < least {
				t.Errorf("it should know at least %d", least)
			}
		})
	}
}

func TestLateApplyCannotOverwriteANewerState(t *testing.T) {
	long(t)
	r := start(t, 3, "--node-timeout", "2s")
	pull, node, release := r.applying(t, map[string]string{"db/main.tf": r.journal.Resource("db", "1", "")})
	node.Kill()
	pull.Answer(t, 2, "was interrupted")
	name, api := r.stateAt(t, "db/terraform.tfstate").Name, r.Up()[0].API
	newer := stateWith("newer", 1, "other")
	contains(t, fmt.Sprint(api.WriteState(t.Context(), name, []byte(newer), true)), "is locked")
	pull.Ask(t, "atoll resolve")
	must(t, api.WriteState(t.Context(), name, []byte(newer), true))
	release()
	harness.Start(t, node)
	pull.Answer(t, 4, "could not be saved", "has changed since the run began", "only copy")
	equal(t, "the state", r.readState(t, name), newer)
	rescued := harness.All(t, r.Cluster, (*client.Client).RescuedStates)[0]
	_, err := api.AdoptState(t.Context(), rescued.ID, wire.AdoptState{})
	contains(t, fmt.Sprint(err), "another state")
	_, err = api.AdoptState(t.Context(), rescued.ID, wire.AdoptState{Force: true})
	must(t, err)
	pull.Ask(t, "atoll plan", "No changes")
}

func TestKeptStateInEveryKindOfProject(t *testing.T) {
	long(t)
	const code = `resource "terraform_data" "a" {}` + "\n" + `output "id" { value = "id of ${terraform.workspace}" }` + "\n"
	terragrunt := `{env: {name: TG_TF_PATH, value: tofu}}`
	rules := `
repos: [{id: /.*/, allowed_overrides: [workflow]}]
workflows:
  scripts:
    plan: {steps: [{run: 'tofu init && tofu workspace select -or-create chosen && tofu plan -out $PLANFILE'}]}
    apply: {steps: [{run: 'tofu apply $PLANFILE && tofu output'}]}
  terragrunt:
    plan: {steps: [` + terragrunt + `, {run: 'GRUNT plan -out $PLANFILE'}]}
    apply: {steps: [` + terragrunt + `, {run: 'GRUNT apply $PLANFILE && GRUNT output'}]}
`
	for name, tc := range map[string]struct{ settings, more, file string }{
		"workspace":              {"workspace: qa, terraform_distribution: terraform", "", "p/terraform.tfstate.d/qa/terraform.tfstate"},
		"local":                  {"workspace: qa", "terraform {\n backend \"local\" {}\n}", "p/terraform.tfstate.d/qa/terraform.tfstate"},
		"path":                   {"name: p", "terraform {\n backend \"local\" { path = \"../states/p.json\" }\n}", "states/p.json"},
		"scripts":                {"workflow: scripts", "", "p/terraform.tfstate.d/chosen/terraform.tfstate"},
		"terragrunt":             {"workflow: terragrunt", "", "p/terraform.tfstate"},
		"terragrunt with a path": {"workflow: terragrunt", "terraform {\n backend \"local\" { path = \".state/p.tfstate\" }\n}", "p/.state/p.tfstate"},
	} {
		t.Run(name, func(t *testing.T) {
			r := startConfigured(t, 1, strings.ReplaceAll(rules, "GRUNT", harness.Tool(t, "terragrunt")))
			files := map[string]string{"atlantis.yaml": "{version: 3, projects: [{dir: p, " + tc.settings + "}]}", "p/main.tf": code + tc.more}
			if strings.HasPrefix(name, "terragrunt") {
				files["p/terragrunt.hcl"] = ""
			}
			pull := r.repo.OpenPull(t, "feature", files)
			pull.Answer(t, 1, "1 to add", ":"+tc.file)
			pull.Ask(t, "atoll apply", "| applied |", "id of")
			pull.Push(t, map[string]string{"p/more.tf": `resource "terraform_data" "b" {}`})
			pull.Answer(t, 3, "Plan: 1 to add")
			pull.Ask(t, "atoll apply", "| applied |")
			equal(t, "resources", r.stateAt(t, tc.file).Latest.Resources, 2)
			equal(t, "states", len(harness.All(t, r.Cluster, (*client.Client).States)), 1)
			equal(t, "rescued", harness.All(t, r.Cluster, (*client.Client).RescuedStates), nil)
		})
	}
}

func TestKeptStateIsReadByOtherProjectsAndEdited(t *testing.T) {
	long(t)
	r := start(t, 1, "--allow-commands", "all")
	net := bare("net", "a", "b")
	net["net/out.tf"] = `output "zone" { value = "north" }`
	r.deploy(t, "net", net)
	r.repo.OpenPull(t, "app", map[string]string{"app/main.tf": `data "terraform_remote_state" "net" {
  backend = "local"
  config  = { path = "../net/terraform.tfstate" }
}
output "zone" { value = data.terraform_remote_state.net.outputs.zone }`}).Answer(t, 1, `"north"`)

	pull := r.repo.OpenPull(t, "edit", bare("net", "a", "b", "c"))
	pull.Answer(t, 1, "1 to add")
	resources := func() int { return r.stateAt(t, "net/terraform.tfstate").Latest.Resources }
	pull.Ask(t, "atoll state rm -d net terraform_data.a terraform_data.b", "Removed terraform_data.a")
	equal(t, "resources after state rm", resources(), 0)
	pull.Ask(t, "atoll import -d net terraform_data.c x", "Import successful")
	equal(t, "resources after import", resources(), 1)
	pull.Ask(t, "atoll destroy -d net", "1 to destroy")
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "resources after destroy", resources(), 0)
}

func TestCommittedStateSeedsTheFirstVersion(t *testing.T) {
	r := start(t, 1)
	pull := r.repo.OpenPull(t, "feature", joined(bare("net", "a", "b"), map[string]string{"net/terraform.tfstate": stateWith("first", 5, "a")}))
	pull.Answer(t, 1, "Plan: 1 to add")
	pull.Ask(t, "atoll apply", "| applied |")
	versions, err := r.Nodes[0].API.StateVersions(t.Context(), wire.StateVersionQuery{State: r.stateAt(t, "net/terraform.tfstate").Name})
	must(t, err)
	equal(t, "versions", []any{len(versions), versions[0].Action, versions[0].Serial, versions[1].Resources}, []any{2, "seed", uint64(5), 2})
	pull.Ask(t, "atoll plan", "No changes")
	pull.Push(t, map[string]string{"net/terraform.tfstate": stateWith("second", 1, "a")})
	pull.Answer(t, 4, "**failed**", "has lineage second", "has lineage first")
}

func TestStateIsNotLeftBehind(t *testing.T) {
	long(t)
	r := start(t, 1, "--allow-commands", "all")
	api := r.Nodes[0].API
	r.deploy(t, "first", joined(bare("net", "a"), bare("db", "d")))
	before := r.repo.OpenPull(t, "before", map[string]string{"notes.md": "branched before the move"})
	old := r.stateAt(t, "net/terraform.tfstate").Name
	moved := strings.Replace(old, ":net/", ":live/net/", 1)

	pull := r.repo.OpenPull(t, "move", joined(bare("live/net", "a", "imported"), map[string]string{"net/main.tf": harness.Deleted}))
	pull.Answer(t, 1, "the plan is held", "terraform_data.a", "atoll states move "+old+" "+moved)
	pull.Ask(t, "atoll import -d live/net terraform_data.imported x", "Import successful")
	pull.Ask(t, "atoll plan", "the plan is held", "terraform_data.a")
	must(t, api.DeleteState(t.Context(), moved))
	must(t, api.MoveState(t.Context(), wire.MoveState{State: old, To: moved}))
	pull.Ask(t, "atoll plan", "| planned |", "Plan: 1 to add")
	before.Ask(t, "atoll plan -d net", "the plan is held", "was moved to "+moved)
	r.repo.OpenPull(t, "unrelated", bare("dns", "a")).Answer(t, 1, "| planned |")

	db := r.stateAt(t, "db/terraform.tfstate").Name
	pull = r.repo.OpenPull(t, "backend", map[string]string{"db/backend.tf": r.journal.LocalState("db")})
	pull.Answer(t, 1, "the plan is held", "terraform_data.d", "atoll states download "+db+" | tofu")
	must(t, os.WriteFile(r.journal.Path("db.tfstate"), []byte(r.readState(t, db)), 0o644))
	pull.Ask(t, "atoll plan", "No changes")

	r.repo.Rename(t, "-renamed")
	r.repo.OpenPull(t, "renamed", bare("db", "d", "e")).Answer(t, 1, "the plan is held", "atoll states move "+db+" "+strings.Replace(db, ":db/", "-renamed:db/", 1))
}

func TestNothingIsWrittenToARestoredStateUntilItIsConfirmed(t *testing.T) {
	long(t)
	r := start(t, 1)
	key, err := os.ReadFile(filepath.Join(r.Nodes[0].Dir, "cluster-key"))
	must(t, err)
	node, file := r.Nodes[0], filepath.Join(t.TempDir(), "atoll.backup")
	r.deploy(t, "first", bare("net", "a"))
	must(t, node.API.WriteState(t.Context(), "own", []byte(stateWith("own", 1)), false))
	node.Stop(t)
	node.Launch(t, "--clock-offset", "192h")
	node.AwaitReady(t)
	r.awaitStatus(t, "has had no backup for 8 days")
	r.cli(t, "backup", file)
	harness.Eventually(t, "the warning to go", func() bool { return !strings.Contains(r.cli(t, "status"), "no backup") })

	node.Wipe(t)
	r.cli(t, "restore", "--data-dir", node.Dir, "--cluster-key", strings.TrimSpace(string(key)), file)
	node.Env = append(node.Env, "ATOLL_CLUSTER_KEY="+strings.TrimSpace(string(key)))
	harness.Start(t, node)
	r.cli(t, "apply-lock", "clear")
	r.awaitStatus(t, "await confirmation (2)")
	pull := r.repo.OpenPull(t, "second", bare("net", "a", "b"))
	pull.Answer(t, 1, "Plan: 1 to add")
	pull.Ask(t, "atoll apply", "from before a restore", "atoll states confirm")
	must(t, node.API.ConfirmState(t.Context(), r.stateAt(t, "net/terraform.tfstate").Name))
	pull.Ask(t, "atoll apply", "| applied |")

	contains(t, fmt.Sprint(node.API.WriteState(t.Context(), "own", []byte(stateWith("own", 2)), false)), "nobody has confirmed")
	must(t, node.API.WriteState(t.Context(), "own", []byte(stateWith("own", 2)), true))
	lacks(t, r.cli(t, "status"), "confirmation")
}
