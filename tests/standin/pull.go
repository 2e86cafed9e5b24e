package standin

import (
	"slices"

	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin/model"
)

// Pull is a pull request on a Site. Author acts on it, unless a method says otherwise.
type Pull struct {
	// Dialogue gives it Answers, Answer, Ask and AwaitStatus.
	harness.Dialogue
	Number int64
	URL    string
	Branch string
	// Repo is where it was opened, and Source where Branch is: Repo, or a fork.
	Repo, Source *Repo
	// Model may be used only within Site.Do.
	Model *model.Pull

	site *Site
}

// OpenPull pushes files to branch, and opens a pull request from it to the main branch.
func (r *Repo) OpenPull(t harness.T, branch string, files map[string]string) *Pull {
	t.Helper()
	return r.openPull(t, r, branch, files, false)
}

// OpenDraft is OpenPull for a draft.
func (r *Repo) OpenDraft(t harness.T, branch string, files map[string]string) *Pull {
	t.Helper()
	return r.openPull(t, r, branch, files, true)
}

// OpenForkPull is OpenPull from a new fork of user's.
func (r *Repo) OpenForkPull(t harness.T, user harness.User, branch string, files map[string]string) *Pull {
	t.Helper()
	var fork *Repo
	r.site.try(t, "fork "+r.FullName(), func() error {
		owner := r.site.World.Account(user.Name)
		made, err := r.site.World.NewRepo(owner, r.Name, r.Model)
		if err == nil {
			fork = r.site.repo(made, owner)
		}
		return err
	})
	return r.openPull(t, fork, branch, files, false)
}

func (r *Repo) openPull(t harness.T, source *Repo, branch string, files map[string]string, draft bool) *Pull {
	t.Helper()
	source.Push(t, branch, files)
	p := &Pull{Branch: branch, Repo: r, Source: source, site: r.site}
	r.site.try(t, "open a pull request in "+r.FullName(), func() (err error) {
		if p.Model, err = r.Model.OpenPull(source.admin, source.Model, branch, draft); err == nil {
			p.Number, p.URL = p.Model.Number, r.site.front.PullURL(p.Model)
		}
		return err
	})
	p.Dialogue = harness.Dialogue{Page: p, Bot: r.site.Bot.Name, Title: p.URL}
	return p
}

// Head returns the id of the pull request's newest commit.
func (p *Pull) Head(harness.T) (commit string) {
	p.site.Do(func() { commit = p.Model.Head })
	return commit
}

// Push adds a commit as the owner of Source, and returns its id.
func (p *Pull) Push(t harness.T, files map[string]string) string {
	t.Helper()
	return p.Source.Push(t, p.Branch, files)
}

// ForcePush replaces its commits with one that has these files.
func (p *Pull) ForcePush(t harness.T, files map[string]string) {
	t.Helper()
	p.site.try(t, "force-push", func() error { return p.Model.ForcePush(p.Model.Author, files) })
}

// Merge merges the pull request, whatever protects its base.
func (p *Pull) Merge(t harness.T) {
	t.Helper()
	p.site.try(t, "merge "+p.URL, func() error { return p.Model.Merge(p.Repo.admin, model.MergeCommit) })
}

// Merged reports whether the pull request has been merged.
func (p *Pull) Merged(harness.T) (merged bool) {
	p.site.Do(func() { merged = p.Model.Merged })
	return merged
}

// Close closes the pull request without merging it.
func (p *Pull) Close(harness.T) { p.site.Do(func() { p.Model.Close(p.Repo.admin) }) }

// Reopen undoes Close.
func (p *Pull) Reopen(t harness.T) {
	t.Helper()
	p.site.try(t, "reopen "+p.URL, func() error { return p.Model.Reopen(p.Repo.admin) })
}

// Retarget changes the base to another branch, which must exist.
func (p *Pull) Retarget(_ harness.T, base string) {
	p.site.Do(func() { p.Model.Retarget(p.Repo.admin, base) })
}

// Retitle changes the title.
func (p *Pull) Retitle(_ harness.T, title string) {
	p.site.Do(func() { p.Model.Retitle(p.Repo.admin, title) })
}

// Label adds a label.
func (p *Pull) Label(_ harness.T, name string) {
	p.site.Do(func() { p.Model.Label(p.Repo.admin, name) })
}

// SetDraft makes the pull request a draft, or ready for review.
func (p *Pull) SetDraft(_ harness.T, draft bool) {
	p.site.Do(func() { p.Model.SetDraft(p.Repo.admin, draft) })
}

// Review submits a review of the present head, and returns its id.
func (p *Pull) Review(_ harness.T, user harness.User, opinion model.Opinion) (id int64) {
	p.site.Do(func() { id = p.Model.Review(p.site.World.Account(user.Name), opinion).ID })
	return id
}

// Dismiss dismisses a review.
func (p *Pull) Dismiss(_ harness.T, review int64) {
	p.site.Do(func() { p.Model.FindReview(review).Dismissed = true })
}

// Comment writes a comment and returns its id.
func (p *Pull) Comment(t harness.T, body string) int64 { return p.CommentAs(t, p.site.Author, body) }

// CommentAs writes a comment as user and returns its id.
func (p *Pull) CommentAs(_ harness.T, user harness.User, body string) (id int64) {
	p.site.Do(func() { id = p.Model.Comment(p.site.World.Account(user.Name), body).ID })
	return id
}

// EditComment replaces the text of anyone's comment.
func (p *Pull) EditComment(_ harness.T, id int64, body string) {
	p.site.Do(func() { p.Repo.Model.Comment(id).Edit(p.Repo.admin, body) })
}

// DeleteComment deletes anyone's comment.
func (p *Pull) DeleteComment(_ harness.T, id int64) {
	p.site.Do(func() { p.Repo.Model.Comment(id).Delete(p.Repo.admin) })
}

// Comments lists all comments, oldest first.
func (p *Pull) Comments(harness.T) (comments []harness.Comment) {
	p.site.Do(func() {
		for _, c := range p.Model.Comments() {
			comments = append(comments, harness.Comment{ID: c.ID, Author: c.Author.Name, Body: c.Body})
		}
	})
	return comments
}

// Reactions lists the emoji on a comment.
func (p *Pull) Reactions(_ harness.T, id int64) (emoji []string) {
	p.site.Do(func() { emoji = slices.Clone(p.Repo.Model.Comment(id).Reactions) })
	return emoji
}

// SetStatus sets a status on the head, as some other service would.
func (p *Pull) SetStatus(_ harness.T, context, state string) {
	p.site.Do(func() {
		p.Repo.Model.SetStatus(p.Model.Head, model.Status{Context: context, State: state, Creator: p.Repo.admin})
	})
}

// Statuses returns the newest status of each context on commit.
func (p *Pull) Statuses(t harness.T, commit string) map[string]harness.Status {
	newest := map[string]harness.Status{}
	for _, s := range p.StatusHistory(t, commit) {
		newest[s.Context] = s
	}
	return newest
}

// StatusHistory returns every status ever set on commit, oldest first.
func (p *Pull) StatusHistory(_ harness.T, commit string) (history []harness.Status) {
	p.site.Do(func() {
		for _, s := range p.Repo.Model.Statuses[commit] {
			history = append(history, harness.Status{Context: s.Context, State: s.State, Description: s.Description, URL: s.URL})
		}
	})
	return history
}
