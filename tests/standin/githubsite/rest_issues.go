package githubsite

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/atoll/atoll/tests/standin/model"
)

func (h *hub) issue(i *model.Issue) object {
	self := h.apiURL(i.Repo, fmt.Sprint("issues/", i.Number))
	o := object{
		"number": i.Number, "title": i.Title, "body": i.Body, "user": h.user(i.Author), "state": "open", "locked": false, "comments": 0,
		"labels": []object{}, "assignee": nil, "milestone": nil, "closed_at": nil, "created_at": stamp(i.Created), "updated_at": stamp(i.Created),
		"url": self, "labels_url": self + "/labels", "comments_url": self + "/comments", "events_url": self + "/events",
		"repository_url": h.apiURL(i.Repo, ""), "html_url": fmt.Sprintf("%s/%s/issues/%d", h.site.URL, i.Repo.FullName(), i.Number),
	}
	if i.Closed {
		o["state"] = "closed"
	}
	return identified("I", i.ID, o)
}

// listIssues lists only those that are open, oldest first.
func (h *hub) listIssues(r *request) reply {
	creator := r.FormValue("creator")
	return page(r, slices.DeleteFunc(r.repo.OpenIssues(), func(i *model.Issue) bool { return creator != "" && i.Author.Name != creator }), h.issue)
}

func (h *hub) createIssue(r *request) reply {
	var body struct{ Title, Body string }
	if !r.decode(&body) {
		return notJSON
	}
	return reply{http.StatusCreated, h.issue(r.repo.OpenIssue(r.account, body.Title, body.Body))}
}

func (h *hub) updateIssue(r *request) reply {
	var body struct{ Title, Body, State string }
	i := r.repo.Issue(r.number("issue_number"))
	switch {
	case i == nil:
		return notFound
	case !r.decode(&body):
		return notJSON
	}
	i.Title, i.Body, i.Closed = cmp.Or(body.Title, i.Title), cmp.Or(body.Body, i.Body), i.Closed || body.State == "closed"
	return reply{http.StatusOK, h.issue(i)}
}
