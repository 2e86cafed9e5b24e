package gitea_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/harness"
)

// TestQuirks has what only Gitea does. What all forges do is in tests/contract.
func TestQuirks(t *testing.T) {
	t.Parallel()
	g := server()
	f, repo, reader := as(t, g.Bot), g.NewRepo(t, nil), g.NewUser(t, "reader")
	author := g.Client(g.Author)
	repo.Grant(t, reader, sdk.AccessModeRead)
	pull := repo.OpenPull(t, "own", change)
	state := func(id fsm.PullID) fsm.PullState {
		t.Helper()
		got, err := f.Pull(t.Context(), id)
		must(t, err)
		return got.State
	}

	// An AGit pull request whose topic is also a branch of the base repository.
	clone := repo.Clone(t, reader)
	clone.Git(t, "commit", "--allow-empty", "--message", "by AGit")
	clone.Git(t, "push", "origin", "HEAD:refs/for/main/own")
	equal(t, "AGit counts as a fork", state(fsm.PullID{Repo: repoID(repo), Number: pull.Number + 1}).Fork, true)

	teams, err := f.Teams(t.Context(), repoID(repo), reader.Name, nil)
	must(t, err)
	equal(t, "teams of a person's repository", teams, nil)

	pull.Review(t, reader, sdk.ReviewStateApproved)
	wantFault(t, f.DismissApprovals(t.Context(), pullID(pull)), forge.Refused)

	pull.Merge(t)
	_, _, err = author.DeleteRepoBranch(repo.Owner, repo.Name, pull.Branch)
	must(t, err)
	equal(t, "the name of a deleted branch", state(pullID(pull)).HeadBranch, pull.Branch)

	// Pull requests that are switched off are hidden, not gone.
	_, _, err = author.EditRepo(repo.Owner, repo.Name, sdk.EditRepoOption{HasPullRequests: new(false)})
	must(t, err)
	_, err = f.Pull(t.Context(), pullID(pull))
	wantFault(t, err, forge.Refused)
}

func TestMergeKeepsTheRepositorysChoiceAboutTheBranch(t *testing.T) {
	t.Parallel()
	g := server()
	f, repo, author := as(t, g.Bot), g.NewRepo(t, nil), g.Client(g.Author)
	for _, deletes := range []bool{false, true} {
		_, _, err := author.EditRepo(repo.Owner, repo.Name, sdk.EditRepoOption{HasPullRequests: new(true), DefaultDeleteBranchAfterMerge: &deletes})
		must(t, err)
		name := fmt.Sprint("deletes-", deletes)
		pull := repo.OpenPull(t, name, map[string]string{name: "text"})
		harness.Eventually(t, "Gitea to be ready", func() bool {
			_, err = f.Merge(t.Context(), pullID(pull), fsm.Commit(pull.Head(t)), fsm.MergeOptions{})
			return !forge.Is(err, forge.Broken)
		})
		must(t, err)
		_, resp, _ := author.GetRepoBranch(repo.Owner, repo.Name, name)
		equal(t, "the branch is gone", resp.StatusCode == http.StatusNotFound, deletes)
	}
}

func TestCatchUpSeesADraftEnd(t *testing.T) {
	t.Parallel()
	g := server()
	f, pull := as(t, g.Bot), g.NewRepo(t, nil).OpenPull(t, "topic", change)
	since := time.Now().Truncate(time.Second).Add(time.Second)
	harness.Eventually(t, "the next second", func() bool { return time.Now().After(since) })
	for _, step := range []struct {
		title          string
		draft, changed bool
	}{{"WIP: a network", true, false}, {"[wip] a network", true, false}, {"Add a network", false, true}} {
		pull.Retitle(t, step.title)
		listed, _, err := f.OpenPulls(t.Context(), repoID(pull.Repo))
		must(t, err)
		equal(t, step.title+" is a draft", listed[0].Draft, step.draft)
		changed, err := f.ChangedSince(t.Context(), pullID(pull), since)
		must(t, err)
		equal(t, "changed by "+step.title, changed, step.changed)
	}
}
