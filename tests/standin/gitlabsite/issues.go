package gitlabsite

import (
	"cmp"
	"net/http"

	"github.com/atoll/atoll/tests/standin/model"
)

func issue(i *model.Issue) object {
	o := object{"id": i.ID, "iid": i.Number, "title": i.Title, "description": i.Body, "author": user(i.Author), "state": "opened", "created_at": stamp(i.Created)}
	if i.Closed {
		o["state"] = "closed"
	}
	return o
}

// listIssues lists only those that are open.
func (c *call) listIssues() {
	var items []object
	for _, i := range c.repo.OpenIssues() {
		if author := number(c.query("author_id")); author == 0 || author == i.Author.ID {
			items = append(items, issue(i))
		}
	}
	c.sortedPage(items)
}

func (c *call) postIssue() {
	var request struct{ Title, Description string }
	if c.read(&request) {
		c.reply(http.StatusCreated, issue(c.repo.OpenIssue(c.who, request.Title, request.Description)))
	}
}

func (c *call) editIssue() {
	var request struct {
		Title, Description string
		StateEvent         string `json:"state_event"`
	}
	if i := c.repo.Issue(number(c.r.PathValue("issue"))); i == nil {
		c.fail(http.StatusNotFound, "404 Not found")
	} else if c.read(&request) {
		i.Title, i.Body = cmp.Or(request.Title, i.Title), cmp.Or(request.Description, i.Body)
		i.Closed = i.Closed || request.StateEvent == "close" || closeAction.MatchString(request.Description)
		c.reply(http.StatusOK, issue(i))
	}
}
