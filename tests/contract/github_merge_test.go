package contract

import (
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/github"
	"github.com/atoll/atoll/tests/standin/githubsite"
	"github.com/atoll/atoll/tests/standin/model"
)

func TestGitHubBypassOverlooksOnlyTheApplyStatus(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.StartWithApp)
	r := d.newRepo(t)
	p := r.OpenPull(t, "topic", change).(sitePull)
	strict, lenient := d.connect(t), d.connect(t, func(c *github.Config) {
		c.BypassApply, c.StatusName, c.IgnoreStatusNames, c.PageSize = true, "atlantis", []string{"staging"}, 2
	})
	expect := func(with string, wantStrict, wantLenient bool) {
		t.Helper()
		for f, want := range map[forge.Forge]bool{strict: wantStrict, lenient: wantLenient} {
			got, err := f.Mergeable(t.Context(), p.ID())
			must(t, err)
			if got != want {
				t.Errorf("with %s, and the bypass being %t: mergeable is %t", with, f == lenient, got)
			}
		}
	}
	p.SetStatus(t, "lint", "failure")
	expect("a failure that is not required", true, true)
	p.SetDraft(t, true)
	expect("a draft", false, false)
	p.SetDraft(t, false)

	rule := model.Protection{Contexts: []string{"atlantis/apply", "staging/apply", "atlantis/plan"}}
	r.Protect(t, model.MainBranch, rule)
	expect("no plan", false, false)
	p.SetStatus(t, "atlantis/plan", "success")
	expect("no apply", false, true)
	p.SetStatus(t, "atlantis/apply", "failure")
	expect("a failed apply", false, true)
	d.hub.SetRuleset(r.Repo, githubsite.Ruleset{CodeOwners: true})
	expect("no word on a code owner's review", false, false)
	d.hub.SetRuleset(r.Repo, githubsite.Ruleset{})

	rule.Approvals = 1
	r.Protect(t, model.MainBranch, rule)
	expect("no approval", false, false)
	p.Review(t, newMember(t, d, r, "writer", model.Write), model.Approve)
	expect("an approval", false, true)

	rules := githubsite.Ruleset{Approvals: 2}
	d.hub.SetRuleset(r.Repo, rules)
	expect("too few approvals for a ruleset", false, false)
	p.Review(t, newMember(t, d, r, "writer", model.Write), model.Approve)
	expect("enough", false, true)

	rules.Checks = []string{"test"}
	d.hub.SetRuleset(r.Repo, rules)
	expect("a ruleset's check missing", false, false)
	d.hub.AddCheckRun(p.Pull, githubsite.CheckRun{Name: "test", Conclusion: "FAILURE"})
	expect("that failed", false, false)
	d.hub.AddCheckRun(p.Pull, githubsite.CheckRun{Name: "test", Conclusion: "SKIPPED"})
	expect("that run again", false, true)

	rules.ResolvedThreads = true
	d.hub.SetRuleset(r.Repo, rules)
	d.hub.SetThreads(p.Pull, true, true, false)
	expect("an open thread", false, false)
	d.hub.SetThreads(p.Pull, true, true, true)
	expect("that resolved", false, true)

	p.SetStatus(t, "atlantis/apply", "success")
	p.SetStatus(t, "staging/apply", "success")
	expect("everything", true, true)
}

func TestGitHubMergesByTheFirstMethodAllowed(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.Start)
	f, r := d.connect(t), d.newRepo(t)
	all := []model.Method{model.MergeCommit, model.Rebase, model.Squash}
	for i, method := range all {
		d.hub.Do(func() { r.Model.Methods = all[i:] })
		p := r.OpenPull(t, string(method), map[string]string{string(method): "1"})
		head := fsm.Commit(p.Head(t))
		if i > 0 {
			wantFault(t, errorOf(f.Merge(t.Context(), p.ID(), head, fsm.MergeOptions{Method: fsm.MergeCommit})), forge.Refused)
		}
		must(t, errorOf(f.Merge(t.Context(), p.ID(), head, fsm.MergeOptions{})))
		equal(t, "the method", lastMethod(d.hub.Site, r.Repo), method)
		equal(t, "its branch", r.Tip(t, string(method)), string(head))
	}
}

func TestGitHubSparesABranchThatIsStillOfUse(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.Start)
	f, r := d.connect(t), d.newRepo(t)
	for branch, use := range map[string]func(pull){
		"base":      func(pull) { r.OpenPull(t, "stacked", again).Retarget(t, "base") },
		"protected": func(pull) { r.Protect(t, "protected", model.Protection{}) },
		"continued": func(p pull) { p.Merge(t); p.Push(t, again) },
	} {
		p := r.OpenPull(t, branch, map[string]string{branch: "1"})
		head := fsm.Commit(p.Head(t))
		use(p)
		must(t, errorOf(f.Merge(t.Context(), p.ID(), head, fsm.MergeOptions{DeleteBranch: true})))
		if !p.Merged(t) || r.Tip(t, branch) == "" {
			t.Errorf("%s: merged is %t, and the branch is at %q", branch, p.Merged(t), r.Tip(t, branch))
		}
	}

	p := r.OpenPull(t, "orphan", change)
	p.Retarget(t, "continued")
	r.DeleteBranch(t, "continued")
	wantText(t, errorOf(f.Pull(t.Context(), p.ID())), `"continued" has been deleted`)
}
