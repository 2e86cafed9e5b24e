package githubsite

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/atoll/atoll/tests/standin/model"
)

var (
	openPullRoute  = route{"POST" + inRepo + "/pulls", "pull_requests=write", (*hub).openPull}
	closePullRoute = route{"PATCH" + inRepo + "/pulls/{pull_number}", "pull_requests=write", (*hub).closePull}
)

func (h *hub) openPull(r *request) reply {
	var body struct{ Title, Head, Base string }
	switch {
	case !r.decode(&body):
		return notJSON
	case r.repo.Branches[body.Head] == "":
		return invalid("PullRequest", "head", "no such branch")
	case r.repo.Branches[body.Base] == "":
		return invalid("PullRequest", "base", "no such branch")
	}
	p, err := r.repo.OpenPullInto(r.account, body.Head, body.Base, body.Title)
	if err != nil {
		return refusal(http.StatusInternalServerError, err.Error())
	}
	return reply{http.StatusCreated, h.wholePull(p)}
}

func (h *hub) closePull(r *request) reply {
	var body struct{ State string }
	p := r.repo.Pull(r.number("pull_number"))
	switch {
	case p == nil, p.Author != r.account && r.right(r.repo) < model.Write:
		return notFound
	case !r.decode(&body):
		return notJSON
	case body.State == "closed" && p.Open:
		p.Close(r.account)
	}
	return reply{http.StatusOK, h.wholePull(p)}
}

// fill gives one value to each of the named fields. The description requires
// many that Atoll does not read.
func (o object) fill(value any, names string) object {
	for name := range strings.FieldsSeq(names) {
		o[name] = value
	}
	return o
}

func (h *hub) wholePull(p *model.Pull) object {
	self, state := h.apiURL(p.Repo, fmt.Sprint("pulls/", p.Number)), "closed"
	if p.Open {
		state = "open"
	}
	end := func(r *model.Repo, branch, commit string) object {
		return object{"label": r.Owner.Name + ":" + branch, "ref": branch, "sha": commit, "user": h.user(r.Owner), "repo": h.wholeRepo(r)}
	}
	return identified("PR", p.ID, object{
		"number": p.Number, "title": p.Title, "state": state, "merged": p.Merged, "user": h.user(p.Author), "html_url": h.PullURL(p),
		"head": end(p.Source, p.Branch, p.ShownHead()), "base": end(p.Repo, p.BaseBranch, p.FirstBase),
		"created_at": stamp(p.Created), "updated_at": stamp(p.Updated), "labels": []object{}, "author_association": "COLLABORATOR", "mergeable_state": "unknown",
		"_links": object{}.fill(object{"href": self}, "comments commits statuses html issue review_comments review_comment self"),
	}).
		fill(self, "url comments_url commits_url diff_url issue_url patch_url review_comment_url review_comments_url statuses_url").
		fill(nil, "assignee auto_merge body closed_at merge_commit_sha mergeable merged_at merged_by milestone").
		fill(0, "additions changed_files comments commits deletions review_comments").
		fill(false, "locked maintainer_can_modify")
}

func (h *hub) wholeRepo(r *model.Repo) object {
	o := object{"name": r.Name, "full_name": r.FullName(), "owner": h.user(r.Owner), "private": true, "fork": r.Parent != nil, "default_branch": model.MainBranch, "url": h.apiURL(r, "")}
	for link := range strings.FieldsSeq(`archive assignees blobs branches clone collaborators comments commits compare contents contributors deployments
		downloads events forks git git_commits git_refs git_tags hooks html issue_comment issue_events issues keys labels languages merges milestones
		notifications pulls releases ssh stargazers statuses subscribers subscription svn tags teams trees`) {
		o[link+"_url"] = h.apiURL(r, link)
	}
	return identified("R", r.ID, o).
		fill(longAgo, "created_at pushed_at updated_at").
		fill(nil, "description homepage language license mirror_url").
		fill(0, "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count").
		fill(false, "archived disabled has_downloads has_issues has_pages has_projects has_wiki")
}
