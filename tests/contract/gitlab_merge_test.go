package contract

import (
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/gitlab"
	"github.com/atoll/atoll/tests/standin/gitlabsite"
	"github.com/atoll/atoll/tests/standin/model"
)

func TestGitLabMergeableOverlooksOnlyWhatItShould(t *testing.T) {
	strict := gitlabsite.Project{CI: gitlabsite.MergedResultsPipelines, PipelinesMustSucceed: true}
	s := newGitLabScene(t, gitlabsite.Options{PageSize: 2}, strict)
	expect := func(with string, want bool) {
		t.Helper()
		got, err := s.f.Mergeable(t.Context(), s.id)
		must(t, err)
		equal(t, "mergeable with "+with, got, want)
	}
	s.lab.SetJob(t, s.p, gitlabsite.Job{Name: "test", Status: "skipped"})
	expect("a skipped pipeline", false)
	s.setStatus("atlantis/apply", forge.Pending)
	s.setStatus("atlantis/plan: other", forge.Failure)
	s.p.SetStatus(t, "staging/apply", "failure")
	s.lab.SetJob(t, s.p, gitlabsite.Job{Name: "lint", Status: "failed", AllowFailure: true})
	for _, status := range []string{"running", "failed", "manual", "success"} {
		s.lab.SetJob(t, s.p, gitlabsite.Job{Name: "test", Status: status})
		expect("a job that is "+status, status == "success")
	}

	s.lab.SetLags(gitlabsite.Lags{Pipeline: time.Hour})
	s.p.Push(t, again)
	expect("only an earlier head's pipeline", false)
	s.lab.Configure(s.r, gitlabsite.Project{UnresolvedThreads: true})
	expect("unresolved threads", false)
	s.lab.Configure(s.r, gitlabsite.Project{})
	s.p.SetStatus(t, "test", "failure")
	s.p.SetDraft(t, true)
	expect("a draft", false)
	s.p.SetDraft(t, false)
	expect("a failure where none matters", true)
	s.r.Protect(t, model.MainBranch, model.Protection{Approvals: 1})
	expect("an approval missing", false)
}

func TestGitLabMergeTellsNotYetFromNo(t *testing.T) {
	s := newGitLabScene(t, gitlabsite.Options{}, gitlabsite.Project{OnlyMaintainersMerge: true})
	merge := func() error { return errorOf(s.f.Merge(t.Context(), s.id, s.head(), fsm.MergeOptions{})) }
	s.wantError(merge(), forge.Refused, "may not merge")
	s.lab.Configure(s.r, gitlabsite.Project{PipelinesMustSucceed: true})
	s.p.SetDraft(t, true)
	s.wantError(merge(), forge.Refused, "draft_status")
	s.p.SetDraft(t, false)
	s.lab.SetDelays(model.Delays{Verdict: time.Hour})
	s.wantError(merge(), forge.Broken, "checking")
	s.lab.SetDelays(model.Delays{})
	s.setStatus("atlantis/apply", forge.Pending)
	s.wantError(merge(), forge.Broken, "ci_still_running")
	s.setStatus("atlantis/apply", forge.Success)
	must(t, merge())
	equal(t, "its branch", s.r.Tip(t, "topic"), string(s.head()))
}

func TestGitLabApprovals(t *testing.T) {
	s := newGitLabScene(t, gitlabsite.Options{}, gitlabsite.Project{})
	one, two := s.NewUser(t, "one"), s.NewUser(t, "two")
	s.r.AddToTeam(t, "dev", one, two)
	expect := func(after string, head fsm.Commit, want bool) {
		t.Helper()
		got, err := s.f.Approved(t.Context(), s.id, head)
		must(t, err)
		equal(t, "approved after "+after, got, want)
	}
	first := s.head()
	expect("nothing", first, false)
	s.p.Review(t, s.Author(), model.Approve)
	expect("the author's approval", first, false)
	s.r.Protect(t, model.MainBranch, model.Protection{Approvals: 3})
	s.p.Review(t, one, model.Approve)
	expect("too few for the rule", first, false)
	s.p.Review(t, two, model.Approve)
	expect("enough", first, true)

	s.p.Push(t, again)
	s.p.Review(t, one, model.Approve)
	expect("approval of another head", first, false)
	s.lab.Do(func() {
		must(t, errorOf(s.r.Model.Git("update-ref", "refs/heads/topic", string(first))))
		must(t, s.r.Model.Sync(s.p.Model.Author))
	})
	expect("going back to a head that was approved once", first, false)

	person := s.connect(t, func(c *gitlab.Config) { c.Token = s.Author().Token })
	s.wantError(person.DismissApprovals(t.Context(), s.id), forge.Refused, "group's access token")
}

func TestGitLabMergesWithoutSquashingThoughTheBoxIsTicked(t *testing.T) {
	s := newGitLabScene(t, gitlabsite.Options{}, gitlabsite.Project{})
	s.lab.TickSquash(s.p)
	must(t, errorOf(s.f.Merge(t.Context(), s.id, s.head(), fsm.MergeOptions{Method: fsm.MergeCommit})))
	equal(t, "the method", lastMethod(s.lab.Site, s.r), model.MergeCommit)
}

func TestGitLabJoinsAnEnforcedMergeTrain(t *testing.T) {
	s := newGitLabScene(t, gitlabsite.Options{}, gitlabsite.Project{MergeTrains: true})
	isQueued := func() bool {
		pull, err := s.f.Pull(t.Context(), s.id)
		must(t, err)
		return pull.Queue != nil
	}
	s.p.SetDraft(t, true)
	wantFault(t, errorOf(s.f.Merge(t.Context(), s.id, s.head(), fsm.MergeOptions{})), forge.Refused)
	s.p.SetDraft(t, false)
	queued, err := s.f.Merge(t.Context(), s.id, s.head(), fsm.MergeOptions{})
	must(t, err)
	equal(t, "queued, seen to be, and merged", []bool{queued, isQueued(), s.p.Merged(t)}, []bool{true, true, false})
	equal(t, "on the train, and then seen to be", []bool{s.lab.LeaveTrain(s.p), isQueued()}, []bool{true, false})
}
