package contract

import (
	"net/http"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/github"
	"github.com/atoll/atoll/tests/standin/githubsite"
	"github.com/atoll/atoll/tests/standin/model"
)

// githubScene is a pull request on a GitHub of its own, with an App that may overlook the apply status.
type githubScene struct {
	githubDriver
	t *testing.T
	f *github.Forge
	r siteRepo
	p sitePull
}

// newGitHubScene also makes the test parallel.
func newGitHubScene(t *testing.T) githubScene {
	t.Helper()
	t.Parallel()
	d := startGitHub(t, githubsite.StartWithApp)
	s := githubScene{githubDriver: d, t: t, f: d.connect(t, func(c *github.Config) { c.BypassApply = true }), r: d.newRepo(t)}
	s.p = s.open("topic")
	return s
}

func (s githubScene) open(branch string) sitePull {
	return s.r.OpenPull(s.t, branch, map[string]string{branch + ".tf": "#\n"}).(sitePull)
}

func (s githubScene) wantMergeable(with string, want bool) {
	s.t.Helper()
	got, err := s.f.Mergeable(s.t.Context(), s.p.ID())
	must(s.t, err)
	equal(s.t, "mergeable with "+with, got, want)
}

func (s githubScene) wantApproved(after string, want bool) {
	s.t.Helper()
	got, err := s.f.Approved(s.t.Context(), s.p.ID(), fsm.Commit(s.p.Head(s.t)))
	must(s.t, err)
	equal(s.t, "approved after "+after, got, want)
}

func (s githubScene) merge() (queued bool, err error) {
	return s.f.Merge(s.t.Context(), s.p.ID(), fsm.Commit(s.p.Head(s.t)), fsm.MergeOptions{})
}

func TestGitHubReadsTheCheckOfAPrivateApp(t *testing.T) {
	s := newGitHubScene(t)
	s.r.Protect(t, model.MainBranch, model.Protection{Contexts: []string{"atlantis/apply"}})
	s.hub.SetRuleset(s.r.Repo, githubsite.Ruleset{Checks: []string{"scan"}, ChecksApp: 7})
	s.hub.AddCheckRun(s.p.Pull, githubsite.CheckRun{Name: "scan", Conclusion: "FAILURE", PrivateApp: true})
	s.wantMergeable("its failure", false)
	s.hub.AddCheckRun(s.p.Pull, githubsite.CheckRun{Name: "scan", Conclusion: "SUCCESS", PrivateApp: true})
	s.wantMergeable("its success", true)
}

func TestGitHubApprovalDoesNotOutlastAForcePush(t *testing.T) {
	s := newGitHubScene(t)
	writer := newMember(t, s, s.r, "writer", model.Write)
	s.p.Review(t, writer, model.Approve)
	s.wantApproved("an approval", true)
	s.p.ForcePush(t, again)
	s.wantApproved("a force-push", false)
	nextSecond(t)
	s.p.Review(t, writer, model.Approve)
	s.wantApproved("a later approval", true)
}

func TestGitHubAppApprovesNothing(t *testing.T) {
	s := newGitHubScene(t)
	s.r.Grant(t, s.Bot(), model.Write)
	s.p.Review(t, s.Bot(), model.Approve)
	s.wantApproved("an App's approval", false)
}

func TestGitHubMergeWaitsForExpectedChecks(t *testing.T) {
	s := newGitHubScene(t)
	s.hub.SetRuleset(s.r.Repo, githubsite.Ruleset{Checks: []string{"a", "b", "c"}})
	s.p.SetStatus(t, "a", "success")
	_, err := s.merge()
	wantText(t, err, "2 of 3 required status checks have not succeeded: 2 expected.")
	wantFault(t, err, forge.Broken)
	s.p.SetStatus(t, "b", "failure")
	wantFault(t, errorOf(s.merge()), forge.Refused)
}

func TestGitHubIgnoresRulesetsThatAreNotEnforced(t *testing.T) {
	s := newGitHubScene(t)
	s.hub.SetRuleset(s.r.Repo, githubsite.Ruleset{Checks: []string{"atlantis/apply"}, Evaluated: []string{"trial", "never-run"}})
	s.p.SetStatus(t, "trial", "failure")
	s.wantMergeable("a failure that is only evaluated", true)
	s.r.Protect(t, model.MainBranch, model.Protection{Contexts: []string{"trial"}})
	s.wantMergeable("that failure required by the branch's protection", false)
}

func TestGitHubJudgesARequiredWorkflowAsAWhole(t *testing.T) {
	s := newGitHubScene(t)
	source := s.hub.NewOrgRepo(t, s.r.Owner, nil)
	audit := githubsite.Workflow{Repo: source, Path: ".github/workflows/audit.yml", Commit: strings.Repeat("a", 40)}
	s.hub.SetRuleset(s.r.Repo, githubsite.Ruleset{Checks: []string{"atlantis/apply"}, Workflows: []githubsite.Workflow{audit}})
	for _, step := range []struct {
		with string
		run  githubsite.CheckRun
		want bool
	}{
		{"the pull request's own file of that name", githubsite.CheckRun{Conclusion: "SUCCESS", Workflow: githubsite.Workflow{Repo: s.r.Repo, Path: audit.Path, Commit: audit.Commit}}, false},
		{"another commit of the file", githubsite.CheckRun{Conclusion: "SUCCESS", Workflow: githubsite.Workflow{Repo: source, Path: audit.Path, Commit: strings.Repeat("b", 40)}}, false},
		{"only its first job done", githubsite.CheckRun{Conclusion: "SUCCESS", Suite: "RUNNING", Workflow: audit}, false},
		{"a job that was allowed to fail", githubsite.CheckRun{Conclusion: "FAILURE", Suite: "SUCCESS", Workflow: audit}, true},
	} {
		step.run.Name = "audit"
		s.hub.AddCheckRun(s.p.Pull, step.run)
		s.wantMergeable(step.with, step.want)
	}
}

func TestGitHubMergesByAMethodThatTheRulesAllow(t *testing.T) {
	for name, test := range map[string]struct {
		rules      githubsite.Ruleset
		protection model.Protection
		want       model.Method
	}{
		"a ruleset's linear history":    {rules: githubsite.Ruleset{LinearHistory: true}, want: model.Rebase},
		"a ruleset's methods":           {rules: githubsite.Ruleset{Methods: []model.Method{model.Squash}}, want: model.Squash},
		"a protection's linear history": {protection: model.Protection{LinearHistory: true}, want: model.Rebase},
	} {
		t.Run(name, func(t *testing.T) {
			s := newGitHubScene(t)
			s.hub.SetRuleset(s.r.Repo, test.rules)
			s.r.Protect(t, model.MainBranch, test.protection)
			must(t, errorOf(s.merge()))
			equal(t, "the method", lastMethod(s.hub.Site, s.r.Repo), test.want)
		})
	}
}

func TestGitHubMergesAStackByTheRulesOfItsBase(t *testing.T) {
	s := newGitHubScene(t)
	lower, upper := s.open("lower"), s.open("upper")
	s.hub.Stack(lower.Pull, s.p.Pull, upper.Pull)
	s.hub.SetRuleset(s.r.Repo, githubsite.Ruleset{Checks: []string{"atlantis/apply"}, Methods: []model.Method{model.Squash}})
	s.wantMergeable("only the apply missing", true)
	below, err := s.f.Below(t.Context(), s.p.ID())
	must(t, err)
	equal(t, "below", below, []fsm.PullID{lower.ID()})

	s.p.SetStatus(t, "atlantis/apply", "success")
	wantFault(t, errorOf(s.merge()), forge.Broken)
	lower.SetStatus(t, "atlantis/apply", "success")
	must(t, errorOf(s.merge()))
	equal(t, "merged", []bool{lower.Merged(t), s.p.Merged(t), upper.Merged(t)}, []bool{true, true, false})
}

func TestGitHubAddsToTheMergeQueue(t *testing.T) {
	for name, old := range map[string]bool{"asynchronously": false, "on an old server": true} {
		t.Run(name, func(t *testing.T) {
			s := newGitHubScene(t)
			if old {
				s.hub.MakeOld()
			}
			s.hub.SetRuleset(s.r.Repo, githubsite.Ruleset{MergeQueue: true, Checks: []string{"ci"}})
			ahead := s.open("ahead")
			s.hub.Enqueue(ahead.Pull)
			wantFault(t, errorOf(s.merge()), forge.Broken)
			s.p.SetStatus(t, "ci", "success")
			for range 2 {
				queued, err := s.merge()
				must(t, err)
				equal(t, "queued", queued, true)
			}
			equal(t, "its place", get(t, s.f, s.p).Queue, &fsm.QueuePlace{
				Group: fsm.Commit(s.hub.Group(s.p.Pull)), Ahead: []fsm.PullHead{{Number: ahead.Number, Head: fsm.Commit(ahead.Head(t))}},
			})
			s.hub.SetGroupStatus(s.p.Pull, "ci", "failure")
			if got := get(t, s.f, s.p); got.Queue != nil || got.Dequeued != "failed_checks" {
				t.Errorf("after its group failed, its place is %v and the reason %q", got.Queue, got.Dequeued)
			}
		})
	}
}

func TestGitHubQueuesAStack(t *testing.T) {
	s := newGitHubScene(t)
	lower := s.open("lower")
	s.hub.Stack(lower.Pull, s.p.Pull)
	s.hub.SetRuleset(s.r.Repo, githubsite.Ruleset{MergeQueue: true})
	s.p.SetDraft(t, true)
	wantText(t, errorOf(s.merge()), "is a draft")
	s.p.SetDraft(t, false)
	must(t, errorOf(s.merge()))
	equal(t, "its place", get(t, s.f, s.p).Queue, &fsm.QueuePlace{
		Group: fsm.Commit(s.hub.Group(s.p.Pull)), Ahead: []fsm.PullHead{{Number: lower.Number, Head: fsm.Commit(lower.Head(t))}},
	})
}

func TestGitHubOutageOfOneAPIIsAnOutage(t *testing.T) {
	t.Parallel()
	for _, d := range []githubDriver{startGitHub(t, githubsite.Start), startGitHub(t, githubsite.StartWithApp)} {
		f, p := d.connect(t), d.newRepo(t).OpenPull(t, "topic", change)
		for path, call := range map[string]func() error{
			githubsite.GraphQLPath: func() error { return errorOf(f.Pull(t.Context(), p.ID())) },
			githubsite.RESTPrefix:  func() error { return errorOf(f.PostComment(t.Context(), p.ID(), "text")) },
		} {
			d.hub.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if strings.HasPrefix(r.URL.Path, path) {
					w.WriteHeader(http.StatusInternalServerError)
				} else {
					next.ServeHTTP(w, r)
				}
			})
			equal(t, "the fault while "+path+" is down", forge.ConfirmFault(t.Context(), f, call()), forge.Unavailable)
		}
	}
}
