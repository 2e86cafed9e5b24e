package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/tests/harness"
)

func (r *rig) awaitKeeping(t *testing.T) {
	t.Helper()
	if err := sandbox.Unavailable(); err != nil {
		t.Skip(err)
	}
	r.awaitNewestFormat(t)
}

// latestPlans has each directory's latest plan.
func (r *rig) latestPlans(t *testing.T) map[string]wire.Run {
	t.Helper()
	plans := map[string]wire.Run{}
	for _, run := range r.runs(t, "plan") {
		plans[run.Dir] = run
	}
	return plans
}

// push waits for the answer to a push, and returns the directories whose plans are kept.
func (r *rig) push(t *testing.T, pull *harness.Pull, files map[string]string) (kept []string, answer string) {
	t.Helper()
	before := len(pull.Answers(t))
	head := pull.Push(t, files)
	answer = pull.Answer(t, before+1, "Commit `"+head[:7])
	for dir, run := range r.latestPlans(t) {
		if run.KeptFrom != "" {
			kept = append(kept, dir)
		}
	}
	slices.Sort(kept)
	return kept, answer
}

// Guarantee: Apply what was reviewed.
func TestPushKeepsThePlansThatItDoesNotTouch(t *testing.T) {
	r := start(t, 3, "--checkout-strategy", "merge")
	r.awaitKeeping(t)
	files := joined(r.journal.Project("a", "1"), r.journal.Project("b", "1"), r.journal.Project("c", "1"))
	files["b/.terraform.lock.hcl"] = "# no providers\n"
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "Ran Plan for 3 projects")
	first := pull.Head(t)
	keeps := func(files map[string]string, want ...string) string {
		t.Helper()
		kept, answer := r.push(t, pull, files)
		equal(t, "kept", kept, want)
		return answer
	}
	contains(t, keeps(r.journal.Project("a", "2"), "b", "c"), "Ran Plan for 3 projects", "**Kept from commit `"+first[:7], " UTC: `b`, `c`.")
	contains(t, keeps(map[string]string{"c/more.tf": `output "x" { value = 1 }`}, "a", "b"), "**Kept from commit `"+first[:7], " UTC: `b`.")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/plan", "success")
	keeps(map[string]string{".gitattributes": "*.tf text\n"})
	r.repo.Push(t, harness.MainBranch, map[string]string{"other.md": "the base moves"})
	keeps(map[string]string{"notes.md": "1"})
	lacks(t, pull.Ask(t, "atoll plan", "Ran Plan for 3 projects"), "Kept")
	pull.Ask(t, "atoll plan -d c -- -refresh=false", "Ran Plan")
	keeps(map[string]string{"notes.md": "2"}, "a", "b")

	pull.Ask(t, "atoll apply -d a -d b", "Ran Apply for 2 projects")
	equal(t, "applies", r.journal.Lines(), []string{"begin a 2", "end a 2", "begin b 1", "end b 1"})
	keeps(map[string]string{"notes.md": "3"}) // c may read what those have deployed
}

func TestPlansOfScriptsAreKeptOnlyIfTheServerSaysSo(t *testing.T) {
	long(t)
	const scripted = "workflows: {default: {plan: {steps: [init, plan, {run: 'test ! -e asks || git rev-parse HEAD'}]}}}\n"
	for name, c := range map[string]struct {
		config string
		want   []string
	}{
		"steps":    {scripted, nil},
		"hooks":    {"repos: [{id: /.*/, pre_workflow_hooks: [{run: 'true'}]}]", nil},
		"allowed":  {scripted + "repos: [{id: /.*/, keep_plans: true, pre_workflow_hooks: [{run: 'true'}]}]", []string{"a"}},
		"policies": {"workflows: {default: {policy_check: {steps: [show, {policy_check: {extra_args: [-p, /more]}}]}}}", nil},
		"off":      {"repos: [{id: /.*/, keep_plans: false}]", nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := startConfigured(t, 1, c.config)
			r.awaitKeeping(t)
			pull := r.repo.OpenPull(t, "feature", joined(r.journal.Project("a", "1"), r.journal.Project("b", "1"), map[string]string{"b/asks": "for the commit"}))
			pull.Answer(t, 1, "Ran Plan for 2 projects")
			kept, _ := r.push(t, pull, map[string]string{"notes.md": "1"})
			equal(t, "kept", kept, c.want)
		})
	}
}

// Guarantee: Green means done.
func TestRecordingReadsDoesNotChangeAPlan(t *testing.T) {
	long(t)
	// In dash, the end of each background job can interrupt a stat that waits to be recorded.
	const script = `for i in $(seq 2000); do test -e main.tf || exit 1; : & done; echo "found it always"`
	r := startConfigured(t, 1, "workflows: {default: {plan: {steps: [init, plan, {run: '"+script+"'}]}}}\nrepos: [{id: /.*/, keep_plans: true}]")
	r.awaitKeeping(t)
	r.repo.OpenPull(t, "feature", r.journal.Project("a", "1")).Answer(t, 1, "found it always")
}

func TestPlanIsNotKeptIfItUsesABranchOrRunsAProgram(t *testing.T) {
	long(t)
	const (
		branch   = "release/1.2.3" // which looks like a version
		workflow = "workflows: {default: {plan: {steps: [{env: {name: TF_DATA_DIR, value: data}}, init, plan]}}}\n"
		// No search for the word would find this one.
		hidden = `{"data": {"external": {"x": {"\u0070rogram": ["echo", "{}"]}}}}`
		// This one is read only by the apply.
		later = `resource "terraform_data" "x" {}
data "external" "x" { program = ["echo", "{}", terraform_data.x.id] }`
	)
	for name, c := range map[string]struct {
		repos string
		want  []string
	}{
		"default": {"", []string{"later", "pinned"}},
		"allowed": {"repos: [{id: /.*/, keep_plans: true}]", []string{"downloaded", "later", "pinned", "program"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := startConfigured(t, 1, workflow+c.repos, "--write-git-creds")
			r.awaitKeeping(t)
			commit := r.repo.Push(t, harness.MainBranch, map[string]string{
				"modules/m/main.tf": `output "x" { value = 1 }`, "modules/mm/main.tf": `module "inner" { source = "./inner" }`, "modules/mm/inner/main.tf.json": hidden,
			})
			using := func(ref string) string {
				return fmt.Sprintf(`module "m" { source = "git::%s/%s.git//modules/m?ref=%s" }`, r.Forge.URL, r.repo.FullName(), ref)
			}
			pull := r.repo.OpenPull(t, branch, map[string]string{
				"branch/main.tf": using(branch), "main/main.tf": using(harness.MainBranch), "pinned/main.tf": using(commit), "later/main.tf": later,
				"program/main.tf.json": hidden, "downloaded/main.tf": strings.Replace(using(commit), "modules/m", "modules/mm", 1),
			})
			pull.Answer(t, 1, "Ran Plan for 6 projects")
			kept, _ := r.push(t, pull, map[string]string{"modules/m/main.tf": `output "x" { value = 2 }`})
			equal(t, "kept", kept, c.want)
		})
	}
}

func TestPlanIsNotKeptIfAPolicyHasChanged(t *testing.T) {
	long(t)
	policy := filepath.Join(t.TempDir(), "policy.rego")
	deploy := func(rule string) { // as an image would, with an old time
		must(t, os.WriteFile(policy, []byte("package main\ndeny contains \"not allowed\" if "+rule+"\n"), 0o644))
		must(t, os.Chtimes(policy, time.Unix(1, 0), time.Unix(1, 0)))
	}
	deploy("false")
	r := startConfigured(t, 1, fmt.Sprintf("policies: {owners: {users: [owner]}, policy_sets: [{name: all, source: local, path: %q}]}", filepath.Dir(policy)), "--enable-policy-checks")
	r.awaitKeeping(t)
	pull := r.repo.OpenPull(t, "feature", r.journal.Project("a", "1"))
	pull.Answer(t, 1, "Ran Plan")
	kept, _ := r.push(t, pull, map[string]string{"notes.md": "1"})
	equal(t, "kept", kept, []string{"a"})
	deploy("true")
	kept, answer := r.push(t, pull, map[string]string{"notes.md": "2"})
	equal(t, "kept", kept, nil)
	contains(t, answer, "not allowed")
}

// Guarantee: Apply what was reviewed.
func TestPlanIsNotKeptAfterAnApplyByASlowerClock(t *testing.T) {
	long(t)
	r := start(t, 1)
	r.awaitKeeping(t)
	withClock := func(offset string) {
		r.Nodes[0].Stop(t)
		r.Nodes[0].Launch(t, "--clock-offset", offset)
		r.Nodes[0].AwaitReady(t)
	}
	pull, other := r.repo.OpenPull(t, "feature", r.journal.Project("a", "1")), r.repo.OpenPull(t, "other", r.journal.Project("b", "1"))
	pull.Answer(t, 1, "Ran Plan")
	other.Answer(t, 1, "Ran Plan")
	withClock("-10m")
	other.Ask(t, "atoll apply", "| applied |")
	withClock("0s")
	kept, _ := r.push(t, pull, map[string]string{"notes.md": "1"})
	equal(t, "kept after the apply", kept, nil)
	kept, _ = r.push(t, pull, map[string]string{"notes.md": "2"})
	equal(t, "kept", kept, []string{"a"})
	withClock("61m")
	kept, _ = r.push(t, pull, map[string]string{"notes.md": "3"})
	equal(t, "kept after an hour", kept, nil)
}

// Guarantee: Merged is tracked.
func TestKeptPlanDoesNotHideDrift(t *testing.T) {
	long(t)
	r := start(t, 1)
	r.awaitKeeping(t)
	set := func(value string) { must(t, os.WriteFile(r.journal.Path("db"), []byte(value), 0o644)) }
	code := `resource "terraform_data" "a" { input = file("` + r.journal.Path("db") + `") }`
	set("as applied")
	first := r.repo.OpenPull(t, "first", map[string]string{"db/main.tf": code})
	first.Answer(t, 1, "Ran Plan")
	first.Ask(t, "atoll apply", "Ran Apply")
	first.Merge(t)
	r.awaitProject(t, "db", "in_sync")

	pull := r.repo.OpenPull(t, "second", map[string]string{"db/main.tf": code + "\n# a comment\n"})
	pull.Answer(t, 1, "Ran Plan")
	kept, _ := r.push(t, pull, map[string]string{"notes.md": "1"})
	equal(t, "kept", kept, []string{"db"})
	set("changed by hand")
	contains(t, r.cliWith(t, "", 8, "drift", "check", r.repo.FullName()), "drifted")
	kept, answer := r.push(t, pull, map[string]string{"notes.md": "2"})
	equal(t, "kept", kept, nil)
	contains(t, answer, "changed by hand")
}

// Guarantee: Apply what was reviewed.
func TestKeptPlanMakesTheSameChangesAsAFreshOne(t *testing.T) {
	long(t)
	// Most of these compute a path, so that no reading of the code could find it.
	uses := []string{
		`try(file(base64decode(base64encode("../data/%[1]s.txt"))), "none")`,
		`fileexists(join("/", ["..", "data", "%[1]s.txt"]))`,
		`fileset("../sets", "%[1]s/**")`,
		`try(file("../data/${file("../pointers/%[1]s")}.txt"), "none")`,
		`try(templatefile("../templates/%[1]s", { n = 1 }), "none")`,
		`module.%[1]s.value`,
		`"%[1]s ${var.setting}"`,
	}
	names, dirs := []string{"x", "y", "z"}, []string{"p0", "p1", "p2", "p3", "p4", "p5"}
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, random := start(t, 1), rand.New(rand.NewPCG(seed, 0))
			r.awaitKeeping(t)
			pick := func(from []string) string { return from[random.IntN(len(from))] }
			files := map[string]string{}
			for _, name := range names {
				files["modules/"+name+"/main.tf"] = `output "value" { value = [for f in fileset(path.module, "*.txt") : file("${path.module}/${f}")] }`
			}
			for _, dir := range dirs {
				module := pick(names)
				files[dir+"/main.tf"] = fmt.Sprintf("variable \"setting\" { default = \"\" }\nmodule %q { source = \"../modules/%[1]s\" }\nresource \"terraform_data\" \"it\" { input = [%s, %s] }\n",
					module, fmt.Sprintf(pick(uses), module), fmt.Sprintf(pick(uses[:5]), pick(names)))
			}
			change := func() map[string]string {
				path := pick([]string{"data/%s.txt", "data/%s.txt", "sets/%s/a", "sets/%s/b/c", "pointers/%s", "templates/%s", "modules/%s/a.txt", pick(dirs) + "/%s.auto.tfvars"})
				path, content := fmt.Sprintf(path, pick(names)), pick(names)
				if strings.HasSuffix(path, ".tfvars") {
					content = fmt.Sprintf("setting = %q", content)
				}
				if files[path] == content {
					delete(files, path)
					return map[string]string{path: harness.Deleted}
				}
				files[path] = content
				return map[string]string{path: content}
			}
			for range 20 {
				change()
			}
			pull := r.repo.OpenPull(t, "feature", maps.Clone(files))
			pull.Answer(t, 1, "Ran Plan for 6 projects")
			changesOf := func(run wire.Run) string {
				_, changes, _ := strings.Cut(r.cli(t, "runs", "log", run.ID), "terraform_data.it")
				changes, _, found := strings.Cut(changes, "1 to add")
				equal(t, "the plan of "+run.Dir+" adds its resource", found, true)
				return changes
			}
			compared, different, before := 0, 0, r.latestPlans(t)
			for range 5 {
				r.push(t, pull, change())
				r.push(t, pull, change())
				pushed := r.latestPlans(t)
				pull.Ask(t, "atoll plan", "Ran Plan for 6 projects")
				fresh := r.latestPlans(t)
				for _, dir := range dirs {
					want := changesOf(fresh[dir])
					if equal(t, "the changes of "+dir, changesOf(pushed[dir]), want); pushed[dir].KeptFrom != "" {
						compared++
					}
					if changesOf(before[dir]) != want {
						different++
					}
				}
				before = fresh
			}
			if t.Logf("%d kept plans were compared, and %d plans changed", compared, different); compared == 0 || different == 0 {
				t.Error("want some of each")
			}
		})
	}
}
