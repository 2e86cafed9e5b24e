package report

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll/atoll/fsm"
)

var update = flag.Bool("update", false, "rewrite the golden files in testdata")

const (
	head    = "1a2b3c4d5e6f7a8b9c0d1a2b3c4d5e6f7a8b9c0d"
	oldHead = "0f9e8d7c6b5a0f9e8d7c6b5a0f9e8d7c6b5a0f9e"

	creates = `  # terraform_data.x will be created
  + resource "terraform_data" "x" {
      + id = (known after apply)
    }

Plan: 1 to add, 0 to change, 0 to destroy.
`
	// destroys has every phrase by which Terraform and OpenTofu announce a destroy, and
	// two similar lines that are not one.
	destroys = `  # terraform_data.gone will be destroyed
  - resource "terraform_data" "gone" {}
  # terraform_data.old (deposed object 1a2b3c4d) will be destroyed
  # terraform_data.changed must be replaced
-/+ resource "terraform_data" "changed" {}
  # terraform_data.asked will be replaced, as requested
  # terraform_data.triggered will be replaced due to changes in replace_triggered_by
  # terraform_data.by_terraform is tainted, so must be replaced
  # terraform_data.by_tofu is tainted, so it must be replaced
  # terraform_data.spared will be removed from the OpenTofu state but will not be destroyed
  # terraform_data.spared["x will be replaced"] will be created

Plan: 6 to add, 0 to change, 7 to destroy, 1 to forget.
`
	fails = "╷\n│ Error: Unclosed configuration block\n│\n│   on main.tf line 1\n╵\n"
)

func project(dir string) fsm.Project { return fsm.Project{Dir: dir, Workspace: fsm.DefaultWorkspace} }

// ended returns a run that started and has ended. The tests use its output as its blob id.
func ended(dir string, state fsm.RunState, why fsm.Reason, output string) result {
	return result{Run: fsm.Run{
		Project: project(dir), State: state, Reason: why, Attempt: 1, NodeName: "node2", Output: fsm.Output{Shown: fsm.BlobID(output)},
	}}
}

func done(dir string, s fsm.Summary, output string) result {
	r := ended(dir, fsm.RunSucceeded, fsm.Reason{}, output)
	if r.Output.Summary = s; !s.Unknown {
		r.Output.Pattern = output
	}
	return r
}

func with[V any](v V, change func(*V)) V {
	change(&v)
	return v
}

func job(verb fsm.Verb, results ...result) answer {
	a := answer{results: results, inDoubt: map[fsm.RunID]bool{3: true}}
	a.job = fsm.Job{
		Pull: fsm.PullID{Repo: fsm.Repo{Host: "git.example.com", Name: "ops/infra"}, Number: 7}, User: "author",
		State: fsm.PullState{Open: true, Head: head, BaseBranch: "main"}, Request: fsm.Request{Verb: verb},
	}
	for i := range results {
		r := &results[i]
		r.ID, r.Kind, r.applicable = fsm.RunID(11+i), verb.RunKind(), verb == fsm.VerbPlan && r.State == fsm.RunSucceeded
	}
	return a
}

func (a answer) skipping(dir string, why fsm.Reason) answer {
	a.job.Skipped = append(a.job.Skipped, fsm.Skip{Project: project(dir), Reason: why})
	return a
}

func (a answer) refusing(why fsm.Reason) answer {
	a.job.Refusal = why
	return a
}

func (a answer) freeing(dirs ...string) answer {
	for _, dir := range dirs {
		a.job.Projects = append(a.job.Projects, project(dir))
	}
	return a
}

func write(t testing.TB, a answer, limit int) string {
	t.Helper()
	if err := a.load(limit, func(id fsm.BlobID) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(string(id))), nil }); err != nil {
		t.Fatal(err)
	}
	return a.fit(limit)
}

func TestAnswers(t *testing.T) {
	const plan, apply = fsm.VerbPlan, fsm.VerbApply
	var (
		other      = fsm.PullID{Number: 4}
		cancelled  = fsm.Reason{Cause: fsm.CauseCancelled, Text: "author"}
		locked     = fsm.Reason{Cause: fsm.CauseLocked, Pull: other, Place: 2}
		inDoubt    = fsm.Reason{Cause: fsm.CauseGuarded, Pull: other, Run: 3}
		running    = fsm.Reason{Cause: fsm.CauseGuarded, Pull: other, Run: 5}
		failure    = func(text string) fsm.Reason { return fsm.Reason{Cause: fsm.CauseError, Text: text} }
		notStarted = func(dir string, state fsm.RunState, why fsm.Reason) result {
			return with(ended(dir, state, why, ""), func(r *result) { r.Attempt = 0 })
		}
		planned = done("db", fsm.Summary{Add: 1}, creates)
		same    = done("dns", fsm.Summary{NoChanges: true}, "No changes. Your infrastructure matches the configuration.\n")
		applied = done("db", fsm.Summary{Add: 1}, "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n")
		broken  = ended("net", fsm.RunFailed, failure("tofu init: exit status 1"), fails)
		many    []result
	)
	for i := range 60 {
		many = append(many, done(fmt.Sprint("app", i), fsm.Summary{Add: 1}, creates))
	}
	long := strings.Repeat("terraform_data.x (local-exec): "+strings.Repeat("working ", 12)+"\n", 100)

	for file, cases := range map[string][]struct {
		name string
		answer
	}{
		"plan": {
			{"one project", job(plan, planned)},
			{"no changes", job(plan, same)},
			{"no projects", job(plan)},
			{"destruction", job(plan, done("db", fsm.Summary{Add: 6, Destroy: 7, Forget: 1}, destroys))},
			{"several projects", job(plan, with(planned, func(r *result) { r.Behind = true }), same, done("iam", fsm.Summary{}, ""),
				with(done("app", fsm.Summary{Import: 2}, ""), func(r *result) { r.Project.Workspace = "staging" }))},
			{"one of two failed", job(plan, planned, broken)},
			{"one of two is locked", job(plan, planned).skipping("net", locked)},
			{"none can be planned", job(plan).skipping("db", locked).skipping("net", fsm.Reason{Cause: fsm.CauseBehind})},
			{"cancelled", job(plan, ended("db", fsm.RunCancelled, cancelled, ""), notStarted("net", fsm.RunCancelled, cancelled))},
			{"superseded", with(job(plan, done("db", fsm.Summary{Add: 1}, ""), ended("net", fsm.RunCancelled, fsm.Reason{Cause: fsm.CauseSuperseded, Commit: oldHead}, "")),
				func(a *answer) { a.job.Invalidated, a.results[0].applicable = fsm.CauseSuperseded, false })},
			{"the state is locked", job(plan, with(ended("db", fsm.RunFailed, failure("tofu plan: exit status 1"), "│ Error: Error acquiring the state lock\n"),
				func(r *result) { r.Output.StateLock = "c7dc5108" }))},
			{"every node that runs it is lost", job(plan, ended("db", fsm.RunFailed, fsm.Reason{Cause: fsm.CauseNodeLost, Text: "node2"}, ""))},
			{"no such directory", with(job(plan), func(a *answer) {
				a.discovery = fsm.Run{State: fsm.RunFailed, Reason: failure("there is no directory nets")}
			})},
		},
		"apply": {
			{"one project", job(apply, applied)},
			{"one was applied before", job(apply, applied).skipping("net", fsm.Reason{Cause: fsm.CauseConsumed, Run: 3})},
			{"state was rescued", job(apply, with(ended("db", fsm.RunFailed, failure("tofu apply: exit status 1"), "│ Error: Failed to save state\n"), func(r *result) {
				r.rescued = []fsm.Rescue{{ID: 2, StateFile: fsm.StateFile{Path: "db/errored.tfstate"}}}
			}))},
			{"local state", job(apply, with(applied, func(r *result) {
				r.rescued = []fsm.Rescue{{ID: 2, StateFile: fsm.StateFile{Path: "db/terraform.tfstate"}}}
			}))},
			{"the node is lost", job(apply, ended("db", fsm.RunInterrupted, fsm.Reason{Cause: fsm.CauseNodeLost, Text: "node2"}, ""),
				notStarted("net", fsm.RunCancelled, fsm.Reason{Cause: fsm.CauseInterrupted}))},
			{"the node is back", with(job(apply, applied).skipping("net", locked), func(a *answer) { a.late = true })},
			{"killed", job(apply, ended("db", fsm.RunInterrupted, failure("tofu apply: it was killed (SIGKILL)"), ""))},
			{"cancelled", job(apply, ended("db", fsm.RunCancelled, cancelled, ""))},
			{"cancelled before it began", job(apply, notStarted("db", fsm.RunCancelled, cancelled))},
			{"the node could not get ready", job(apply, notStarted("db", fsm.RunFailed, failure("tofu is not on the PATH")))},
			{"no node has the path", job(apply, notStarted("db", fsm.RunFailed, fsm.Reason{Cause: fsm.CauseNoSite, Text: "/srv/atoll on linux/amd64"}))},
			{"a recovery cut it short", job(apply, ended("db", fsm.RunInterrupted, fsm.Reason{Cause: fsm.CauseRecovered}, ""),
				notStarted("net", fsm.RunCancelled, fsm.Reason{Cause: fsm.CauseRecovered}))},
			{"after a recovery", job(apply).skipping("db", fsm.Reason{Cause: fsm.CauseMaybeApplied}).skipping("net", fsm.Reason{Cause: fsm.CausePlanLost})},
			{"a plan from before a recovery is resolved", with(job(fsm.VerbResolve), func(a *answer) { a.job.Confirmed = []fsm.Project{{Dir: "db", Workspace: fsm.DefaultWorkspace}} })},
			{"merged meanwhile", with(job(apply, applied), func(a *answer) { a.job.Invalidated = fsm.CauseClosed })},
			{"no plan may be applied", job(apply).skipping("a", inDoubt).skipping("b", running).skipping("c", fsm.Reason{Cause: fsm.CauseNotShown}).
				skipping("d", fsm.Reason{Cause: fsm.CauseOutdated, Commit: oldHead}).skipping("e", fsm.Reason{Cause: fsm.CauseOutdated, Commit: head, Text: "release"})},
		},
		"configured": {
			{"against policy", job(plan, with(planned, func(r *result) {
				r.Project.Name, r.Output.Policies = "db", "FAIL - default.json - main - no public buckets\n"
				r.Verdicts = []fsm.Verdict{{Set: "cost", Passed: true}, {Set: "security", Needed: 2}, {Set: "tags", NotRun: true, Approvals: []string{"owner"}}}
			}))},
			{"approved", with(job(fsm.VerbApprove).skipping("net", fsm.Reason{Cause: fsm.CauseNotOwner, Text: "cost"}), func(a *answer) {
				a.job.Waivers = []fsm.Waiver{{Project: project("db"), Verdict: fsm.Verdict{Set: "security", Needed: 2, Approvals: []string{"owner"}}}}
			})},
			{"held back", job(apply,
				notStarted("a", fsm.RunFailed, fsm.Reason{Cause: fsm.CauseRequirement, Text: "approved"}),
				notStarted("b", fsm.RunFailed, fsm.Reason{Cause: fsm.CauseDependency, Text: "a"}),
				notStarted("c", fsm.RunCancelled, fsm.Reason{Cause: fsm.CauseAborted}))},
			{"automerge", with(job(apply, applied), func(a *answer) { a.job.Merging = true })},
			{"automerge failed", job(fsm.VerbMerge).refusing(failure("HTTP 405: not enough approvals"))},
			{"import", job(fsm.VerbImport, done("db", fsm.Summary{}, "Import successful!\n"))},
			{"a hook failed; nested colours, no folds, no unchanged output", with(job(plan, planned, same), func(a *answer) {
				a.discovery = fsm.Run{ID: 10, Note: "A pre-workflow hook failed", Output: fsm.Output{Log: "log"}}
				a.Style = Style{HideUnchanged: true, NoFolding: true, ColourNested: true}
			})},
		},
		"refusals": {
			{"usage", job("").refusing(fsm.Reason{Cause: fsm.CauseUsage, Text: `There is no command "aply".`})},
			{"allowlist", job("").refusing(fsm.Reason{Cause: fsm.CauseNotAllowlisted})},
			{"no access", job(apply).refusing(fsm.Reason{Cause: fsm.CauseNoAccess})},
			{"access unknown", job(apply).refusing(fsm.Reason{Cause: fsm.CauseNoAccess, Text: "HTTP 403"})},
			{"fork", job(plan).refusing(fsm.Reason{Cause: fsm.CauseFork})},
			{"late", with(job(apply).refusing(fsm.Reason{Cause: fsm.CauseArrivedLate}), func(a *answer) { a.job.Selector.Dir = "db" })},
			{"set aside", job(plan).refusing(fsm.Reason{Cause: fsm.CauseDeadLetter, Text: "HTTP 500"})},
			{"incomplete", job(apply).refusing(fsm.Reason{Cause: fsm.CauseIncomplete}).skipping("net", fsm.Reason{Cause: fsm.CauseNoPlan})},
			{"deadlock", job("").refusing(fsm.Reason{Cause: fsm.CauseDeadlock, Pull: other})},
			{"closed", job(plan).refusing(fsm.Reason{Cause: fsm.CauseClosed})},
			{"cancelled while waiting", job(apply).refusing(cancelled)},
		},
		"others": {
			{"unlock", job(fsm.VerbUnlock).freeing("db", "net").skipping("db", inDoubt)},
			{"nothing to unlock", job(fsm.VerbUnlock)},
			{"cancel", with(job(fsm.VerbCancel), func(a *answer) { a.job.Cancelled = 2 })},
			{"nothing to cancel", job(fsm.VerbCancel)},
			{"resolve", job(fsm.VerbResolve).freeing("db")},
			{"resolve while it runs", job(fsm.VerbResolve).skipping("db", running)},
			{"nothing to resolve", job(fsm.VerbResolve)},
			{"merged", with(job(fsm.VerbClose).freeing("db"), func(a *answer) { a.job.State.Merged = true })},
			{"closed during an apply", job(fsm.VerbClose).skipping("db", running)},
		},
		"full": {
			{"a long output", with(job(apply, ended("db", fsm.RunFailed, failure("tofu apply: exit status 1"), long+fails+long)),
				func(a *answer) { a.BaseURL = "https://atoll.example.com" })},
			{"many projects", job(plan, append(many, broken)...)},
		},
	} {
		var got strings.Builder
		for _, c := range cases {
			limit := 1 << 16
			if file == "full" {
				limit = 2600
			}
			fmt.Fprintf(&got, "# %s\n\n%s\n\n", c.name, write(t, c.answer, limit))
		}
		path := filepath.Join("testdata", file+".md")
		if *update {
			if err := os.WriteFile(path, []byte(got.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if diff := cmp.Diff(string(want), got.String()); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got; -update rewrites it):\n%s", path, err, diff)
		}
	}
}

func TestAnswerClaimsNoMoreThanItKnows(t *testing.T) {
	withChanges := func(dir string, pattern string) result {
		return with(done(dir, fsm.Summary{Change: 1}, "Plan: 0 to add, 1 to change, 0 to destroy.\n"), func(r *result) { r.Output.Pattern = pattern })
	}
	text := write(t, job(fsm.VerbPlan, withChanges("a", "x"), withChanges("b", "y"), withChanges("c", "x")), 65536)
	if !strings.Contains(text, "The same in `c`.") {
		t.Errorf("only c makes the changes of a:\n%s", text)
	}
	unstarted := job(fsm.VerbApply).skipping("dev", fsm.Reason{Cause: fsm.CauseApplied}).freeing("prod")
	if title := unstarted.nothingDone(); title != "**Nothing was applied.**" {
		t.Errorf("an apply that did not get to prod has the title %s", title)
	}
	if title := job(fsm.VerbApply).refusing(fsm.Reason{Cause: fsm.CauseRecovered}).nothingDone(); !strings.Contains(title, "cannot tell") {
		t.Errorf("an apply from before a restore has the title %s", title)
	}
	typo := with(ended("a", fsm.RunFailed, fsm.Reason{Cause: fsm.CauseError, Text: "no var file"}, fails), func(r *result) { r.Output.NewWorkspace = true })
	if text := write(t, job(fsm.VerbPlan, typo), 65536); !strings.Contains(text, "makes a new workspace") {
		t.Errorf("a failed plan does not tell of its workspace:\n%s", text)
	}
}
