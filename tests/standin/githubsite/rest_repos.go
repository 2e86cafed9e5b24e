package githubsite

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/atoll/atoll/tests/standin/model"
)

const (
	maxDescription = 140
	maxStatuses    = 1000
)

var roles = map[model.Right]string{model.None: "none", model.Read: "read", model.Write: "write", model.Admin: "admin"}

func (h *hub) getPermission(r *request) reply {
	account := h.world.Account(r.PathValue("username"))
	switch {
	case r.right(r.repo) < model.Write:
		return refusal(http.StatusForbidden, "Must have push access to view collaborator permission.")
	case account == nil:
		return refusal(http.StatusNotFound, r.PathValue("username")+" is not a user")
	}
	user, role := h.user(account), roles[r.repo.Right(account)]
	user["role_name"] = role
	return reply{http.StatusOK, object{"permission": role, "role_name": role, "user": user}}
}

func (h *hub) createStatus(r *request) reply {
	var body struct {
		State, Context, Description string
		URL                         string `json:"target_url"`
	}
	commit := r.PathValue("sha")
	switch {
	case r.right(r.repo) < model.Write:
		return notFound
	case !r.decode(&body):
		return notJSON
	case !r.repo.Has(commit):
		return refusal(http.StatusUnprocessableEntity, "No commit found for SHA: "+commit)
	case utf8.RuneCountInString(body.Description) > maxDescription:
		return invalid("Status", "description", "description is too long (maximum is 140 characters)")
	case strings.ContainsFunc(body.Description, func(r rune) bool { return utf8.RuneLen(r) == 4 }):
		return invalid("Status", "description", "description doesn't accept 4-byte Unicode")
	case len(slices.DeleteFunc(slices.Clone(r.repo.Statuses[commit]), func(s model.Status) bool { return s.Context != body.Context })) >= maxStatuses:
		return invalid("Status", "context", "This SHA and context has reached the maximum number of statuses.")
	}
	s := r.repo.SetStatus(commit, model.Status{
		Context: cmp.Or(body.Context, "default"), State: body.State, Description: body.Description, URL: body.URL, Creator: r.account,
	})
	h.advanceQueue(r.repo)
	return reply{http.StatusCreated, identified("SC", s.ID, object{
		"url": h.apiURL(r.repo, "statuses/"+commit), "avatar_url": nil, "creator": h.user(s.Creator),
		"state": s.State, "context": s.Context, "description": orNull(s.Description), "target_url": orNull(s.URL),
		"created_at": stamp(s.Created), "updated_at": stamp(s.Created),
	})}
}

func (*hub) deleteRef(r *request) reply {
	branch, _ := strings.CutPrefix(r.PathValue("ref"), "heads/")
	_, protected := r.repo.Protections[branch]
	switch {
	case r.right(r.repo) < model.Write:
		return notFound
	case r.repo.Branches[branch] == "":
		return refusal(http.StatusUnprocessableEntity, "Reference does not exist")
	case protected || branch == model.MainBranch:
		return refusal(http.StatusUnprocessableEntity, "Cannot delete this protected branch")
	}
	if err := r.repo.DeleteBranch(r.account, branch); err != nil {
		return refusal(http.StatusInternalServerError, err.Error())
	}
	return reply{status: http.StatusNoContent}
}

// push is an entry of a repository's activity.
type push struct {
	model.Event
	id    int64
	after string
}

func (h *hub) recordPushes() {
	notify := h.world.Notify
	h.world.Notify = func(e model.Event) {
		if e.Kind == model.BranchPushed {
			h.pushes[e.Repo] = append(h.pushes[e.Repo], push{e, h.world.NewID(), e.Repo.Branches[e.Branch]})
		}
		notify(e)
		if e.Kind == model.Pushed && h.entryOf(e.Pull) != nil {
			h.dequeue(h.entryOf(e.Pull), "manual")
			h.makeGroups(e.Repo)
		}
	}
}

func (h *hub) listActivity(r *request) reply {
	branch := strings.TrimPrefix(r.FormValue("ref"), "refs/heads/")
	pushes := slices.DeleteFunc(slices.Clone(h.pushes[r.repo]), func(p push) bool { return branch != "" && p.Branch != branch })
	slices.Reverse(pushes)
	return page(r, pushes, func(p push) object {
		return identified("PSH", p.id, object{
			"ref": "refs/heads/" + p.Branch, "before": cmp.Or(p.Before, noCommit), "after": cmp.Or(p.after, noCommit),
			"timestamp": stamp(p.At), "activity_type": "push", "actor": h.user(p.Actor),
		})
	})
}
