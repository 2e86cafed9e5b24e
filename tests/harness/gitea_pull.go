package harness

import (
	"net/http"

	sdk "code.gitea.io/sdk/gitea"
)

// Pull is a pull request on Gitea. Author acts on it, unless a method says otherwise.
type Pull struct {
	Number int64
	URL    string
	Branch string
	// Repo is where it was opened, and Source where Branch is: Repo, or a fork.
	Repo, Source *Repo
}

// OpenPull pushes files to branch, and opens a pull request from it to MainBranch.
func (r *Repo) OpenPull(t T, branch string, files map[string]string) *Pull {
	t.Helper()
	return r.openPull(t, r, branch, branch, files)
}

// OpenForkPull is OpenPull from a new fork of user's, who must be able to read r.
func (r *Repo) OpenForkPull(t T, user User, branch string, files map[string]string) *Pull {
	t.Helper()
	fork, _, err := r.gitea.Client(user).CreateFork(r.Owner, r.Name, sdk.CreateForkOption{})
	check(t, err, "fork %s", r.FullName())
	return r.openPull(t, r.gitea.repo(fork, user), branch, branch, files)
}

// OpenDraft is OpenPull with a title that starts with "WIP:".
func (r *Repo) OpenDraft(t T, branch string, files map[string]string) *Pull {
	t.Helper()
	return r.openPull(t, r, branch, "WIP: "+branch, files)
}

func (r *Repo) openPull(t T, source *Repo, branch, title string, files map[string]string) *Pull {
	t.Helper()
	source.Push(t, branch, files)
	head := branch
	if source != r {
		head = source.Owner + ":" + branch
	}
	made, _, err := source.client().CreatePullRequest(r.Owner, r.Name, sdk.CreatePullRequestOption{
		Title: title, Head: head, Base: MainBranch,
	})
	check(t, err, "open a pull request from %s in %s", head, r.FullName())
	return &Pull{Number: made.Index, URL: made.HTMLURL, Branch: branch, Repo: r, Source: source}
}

// Head returns the id of the pull request's newest commit.
func (p *Pull) Head(t T) string {
	t.Helper()
	pull, _, err := p.Repo.client().GetPullRequest(p.Repo.Owner, p.Repo.Name, p.Number)
	check(t, err, "get %s", p.URL)
	return pull.Head.Sha
}

// Push adds a commit as the owner of Source, and returns its id.
func (p *Pull) Push(t T, files map[string]string) string {
	t.Helper()
	return p.Source.commit(t, sdk.ChangeFilesOptions{Branch: p.Branch}, files)
}

// Merge merges the pull request as soon as Gitea has found it mergeable.
func (p *Pull) Merge(t T) { t.Helper(); p.MergeBy(t, sdk.MergeStyleMerge) }

// MergeBy is Merge with a method. It returns the base branch's new head.
func (p *Pull) MergeBy(t T, method sdk.MergeStyle) string {
	t.Helper()
	Eventually(t, p.URL+" to be mergeable", func() bool {
		merged, resp, err := p.Repo.client().MergePullRequest(p.Repo.Owner, p.Repo.Name, p.Number,
			sdk.MergePullRequestOption{Style: method})
		check(t, err, "merge %s", p.URL)
		// 405 means "still checking", and 409 that a branch moved meanwhile.
		if !merged && resp.StatusCode != http.StatusMethodNotAllowed && resp.StatusCode != http.StatusConflict {
			t.Fatalf("merge %s: %s", p.URL, resp.Status)
		}
		return merged
	})
	pull, _, err := p.Repo.client().GetPullRequest(p.Repo.Owner, p.Repo.Name, p.Number)
	check(t, err, "get %s", p.URL)
	return *pull.MergedCommitID
}

// Close closes the pull request without merging it.
func (p *Pull) Close(t T) {
	t.Helper()
	p.edit(t, sdk.EditPullRequestOption{State: new(sdk.StateClosed)})
}

// Reopen undoes Close.
func (p *Pull) Reopen(t T) {
	t.Helper()
	p.edit(t, sdk.EditPullRequestOption{State: new(sdk.StateOpen)})
}

// Retarget changes the base to another branch, which must exist.
func (p *Pull) Retarget(t T, base string) {
	t.Helper()
	p.edit(t, sdk.EditPullRequestOption{Base: base})
}

// Retitle changes the title.
func (p *Pull) Retitle(t T, title string) {
	t.Helper()
	p.edit(t, sdk.EditPullRequestOption{Title: title})
}

func (p *Pull) edit(t T, change sdk.EditPullRequestOption) {
	t.Helper()
	_, _, err := p.Repo.client().EditPullRequest(p.Repo.Owner, p.Repo.Name, p.Number, change)
	check(t, err, "edit %s", p.URL)
}

// Review submits a review of the present head, and returns its id.
func (p *Pull) Review(t T, user User, verdict sdk.ReviewStateType) int64 {
	t.Helper()
	review, _, err := p.Repo.gitea.Client(user).CreatePullReview(p.Repo.Owner, p.Repo.Name, p.Number,
		sdk.CreatePullReviewOptions{State: verdict, Body: "reviewed", CommitID: p.Head(t)})
	check(t, err, "review %s", p.URL)
	return review.ID
}

// Dismiss dismisses a review.
func (p *Pull) Dismiss(t T, review int64) {
	t.Helper()
	_, err := p.Repo.client().DismissPullReview(p.Repo.Owner, p.Repo.Name, p.Number, review, sdk.DismissPullReviewOptions{Message: "dismissed"})
	check(t, err, "dismiss a review of %s", p.URL)
}

// Label makes a new label, and adds it.
func (p *Pull) Label(t T, name string) {
	t.Helper()
	label, _, err := p.Repo.client().CreateLabel(p.Repo.Owner, p.Repo.Name, sdk.CreateLabelOption{Name: name, Color: "#000000"})
	check(t, err, "make the label %s", name)
	_, _, err = p.Repo.client().AddIssueLabels(p.Repo.Owner, p.Repo.Name, p.Number, sdk.IssueLabelsOption{Labels: []int64{label.ID}})
	check(t, err, "label %s", p.URL)
}

// Merged reports whether the pull request has been merged.
func (p *Pull) Merged(t T) bool {
	t.Helper()
	merged, _, err := p.Repo.client().IsPullRequestMerged(p.Repo.Owner, p.Repo.Name, p.Number)
	check(t, err, "get %s", p.URL)
	return merged
}
