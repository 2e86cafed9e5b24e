package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// What is merged is what runs.

func TestMergedWithoutAnApplyIsToldAndCanStillBeApplied(t *testing.T) {
	r := startConfigured(t, 1, `repos: [{id: /.*/, apply_requirements: [approved]}]`)
	pull := r.planned(t, "feature", "db")
	pull.Review(t, r.writer(t, "reviewer"), sdk.ReviewStateApproved)
	pull.Merge(t)
	pull.Answer(t, 2, "merged without being applied", "`db`")
	equal(t, "projects", r.projectStates(t), map[string]string{"db": "unapplied"})

	r.repo.Push(t, harness.MainBranch, r.journal.Project("db", "2"))
	pull.Ask(t, "atoll plan", "| planned |", `"2"`)
	r.repo.Push(t, harness.MainBranch, map[string]string{"notes.md": "the branch moves on"})
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "journal", r.journal.Lines(), []string{"begin db 2", "end db 2"})
	r.awaitProject(t, "db", "in_sync")
	r.awaitNoLocks(t)

	// Its approval is good for nothing else.
	r.repo.Push(t, harness.MainBranch, joined(r.journal.Project("db", "3"), r.journal.Project("other", "1")))
	for _, command := range []string{"plan -d other", "plan -d db", "destroy -d db"} {
		pull.Ask(t, "atoll "+command, "| planned |")
		pull.Ask(t, "atoll apply -d "+strings.Fields(command)[2], "can apply only what its merge has left unapplied")
	}
	equal(t, "journal", r.journal.Lines(), []string{"begin db 2", "end db 2"})

	unapproved := r.planned(t, "unapproved", "net")
	unapproved.Merge(t)
	unapproved.Answer(t, 2, "merged without being applied")
	unapproved.Ask(t, "atoll plan", "| planned |")
	unapproved.Ask(t, "atoll apply", "Nothing was applied", "approv")
}

func TestWhatIsLeftAtACloseIsListed(t *testing.T) {
	long(t)
	r := start(t, 1, "--disable-autoplan")
	applied := r.open(t, "applied", "db")
	applied.Ask(t, "atoll plan", "| planned |")
	applied.Ask(t, "atoll apply", "| applied |")
	applied.Close(t)
	applied.Answer(t, 3, "closed without a merge", "`db`")
	unplanned := r.open(t, "unplanned", "net")
	unplanned.Merge(t)
	unplanned.Answer(t, 1, "merged without being applied", "`net`")
	equal(t, "projects", r.projectStates(t), map[string]string{"db": "unmerged", "net": "unapplied"})

	applied.Reopen(t)
	applied.Ask(t, "atoll plan", "no changes")
	applied.Merge(t)
	r.awaitProject(t, "db", "in_sync")
}

func TestApplyOnMerge(t *testing.T) {
	r := startConfigured(t, 1, `repos: [{id: /.*/, apply_on: merge}]`)
	var journal []string
	for _, method := range []sdk.MergeStyle{sdk.MergeStyleMerge, sdk.MergeStyleSquash, sdk.MergeStyleRebase} {
		dir := string(method)
		pull := r.open(t, dir, dir)
		pull.Answer(t, 1, "merge the pull request, and Atoll applies")
		pull.Ask(t, "atoll apply", "Nothing was applied", "applied on merge")
		r.repo.Push(t, harness.MainBranch, map[string]string{"notes.md": "before " + dir})
		commit := pull.MergeBy(t, method)
		pull.Answer(t, 3, "Ran Apply for dir: `"+dir+"`", "| applied |")
		pull.AwaitStatus(t, commit, "atlantis/apply", "success")
		r.awaitProject(t, dir, "in_sync")
		journal = append(journal, "begin "+dir+" 1", "end "+dir+" 1")
	}
	equal(t, "journal", r.journal.Lines(), journal)
	r.awaitNoLocks(t)

	pull := r.planned(t, "differs", "db")
	r.repo.Push(t, harness.MainBranch, map[string]string{"db/more.tf": `resource "terraform_data" "unreviewed" {}`})
	pull.Merge(t)
	pull.Answer(t, 2, "differs from the one that was reviewed", "`terraform_data.unreviewed`: create, which is new")
	r.AwaitIdle(t)
	equal(t, "journal", r.journal.Lines(), journal)
	equal(t, "db", r.projectStates(t)["db"], "unapplied")
	pull.Ask(t, "atoll apply", "| applied |")
	r.awaitProject(t, "db", "in_sync")
}

func TestMergesAreAppliedInTheirOrderThoughAWebhookIsLost(t *testing.T) {
	long(t)
	r := startConfigured(t, 3, `repos: [{id: /.*/, apply_on: merge, repo_locks: {mode: disabled}}]`)
	thing := func(name string) map[string]string {
		return map[string]string{"db/" + name + ".tf": strings.Replace(r.journal.Resource(name, "1", ""), `"journal" {`, `"`+name+`" {`, 1)}
	}
	first, second := r.repo.OpenPull(t, "first", thing("a")), r.repo.OpenPull(t, "second", thing("b"))
	first.Answer(t, 1, "| planned |")
	second.Answer(t, 1, "| planned |")
	r.withheld(t, func() { first.Merge(t) }, `"action": "closed"`)
	nextSecond(t) // the forge orders merges by whole seconds
	second.Merge(t)
	r.awaitBegun(t, 2)
	r.awaitProject(t, "db", "in_sync")
	equal(t, "journal", r.journal.Lines(), []string{"begin a 1", "end a 1", "begin b 1", "end b 1"})
}

func TestMergeIsFoundWithoutAnyOfItsWebhooks(t *testing.T) {
	long(t)
	r := start(t, 1, "--catch-up-interval=5s")
	r.planned(t, "first", "db")
	var pull *harness.Pull
	r.Nodes[0].Kill()
	r.withheld(t, func() {
		pull = r.open(t, "unseen", "net")
		pull.Merge(t)
	}, `"action": "closed"`)
	harness.Start(t, r.Nodes[0])
	pull.Answer(t, 1, "merged without being applied", "`net`")
	equal(t, "projects", r.projectStates(t), map[string]string{"net": "unapplied"})
}

func TestMergeIntoAFeatureBranchAppliesNothing(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, `repos: [{id: /.*/, branch: /.*/, apply_on: merge}]`)
	lower := r.repo.OpenPull(t, "lower", map[string]string{"notes.md": "the bottom of a stack"})
	upper := r.planned(t, "upper", "db")
	upper.Retarget(t, "lower")
	upper.Answer(t, 2, "| planned |")
	upper.Merge(t)
	upper.Answer(t, 3, "Locks and plans")
	lower.Answer(t, 1, "| planned |")
	equal(t, "journal", len(r.journal.Lines()), 0)
	lower.Merge(t)
	r.awaitProject(t, "db", "in_sync")
	equal(t, "journal", r.journal.Lines(), []string{"begin db 1", "end db 1"})
}

func TestDriftIsFoundAndRepaired(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, `repos: [{id: /.*/, apply_requirements: [approved], drift: {schedule: "@every 3s"}}]`)
	outside := r.journal.Path("outside")
	must(t, os.WriteFile(outside, []byte("as applied"), 0o644))
	files := joined(bare("net", "a"), map[string]string{"db/main.tf": `resource "terraform_data" "a" { input = file("` + outside + `") }`})
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "| planned |")
	reviewer := r.writer(t, "reviewer")
	pull.Review(t, reviewer, sdk.ReviewStateApproved)
	pull.Ask(t, "atoll apply", "| applied |")
	pull.MergeBy(t, sdk.MergeStyleSquash)
	r.repo.Push(t, harness.MainBranch, map[string]string{"broken/main.tf": "not Terraform"})

	open := r.repo.OpenPull(t, "open", bare("net", "a", "b"))
	open.Answer(t, 1, "| planned |")
	open.Review(t, reviewer, sdk.ReviewStateApproved)
	open.Ask(t, "atoll apply", "| applied |")
	must(t, os.WriteFile(outside, []byte("changed by hand"), 0o644))
	r.awaitProject(t, "db", "drifted")
	harness.Eventually(t, "a check of net", func() bool {
		net := harness.All(t, r.Cluster, (*client.Client).Projects)[2]
		return net.Checked != nil && net.Checked.Action == "drifted"
	})
	equal(t, "projects", r.projectStates(t), map[string]string{"broken": "failed", "db": "drifted", "net": "unmerged"})
	equal(t, "locks", r.holders(t), map[string][]int64{"net": {open.Number}})

	repair := func() wire.Plan {
		plan, err := r.Nodes[0].API.CreatePlan(t.Context(), wire.NewPlan{Repo: r.repo.FullName(), Ref: harness.MainBranch, Projects: []wire.Selector{{Dir: "db"}}, Apply: true})
		for err == nil && plan.Busy() {
			plan, err = r.Nodes[0].API.AwaitPlan(t.Context(), plan.ID, time.Minute)
		}
		must(t, err)
		return plan
	}
	equal(t, "the repair", repair().State, "applied")
	equal(t, "db", r.projectStates(t)["db"], "in_sync")
	r.repo.Push(t, harness.MainBranch, map[string]string{"db/more.tf": `resource "terraform_data" "unapproved" {}`})
	contains(t, repair().Projects[0].Error, "approv")
}
