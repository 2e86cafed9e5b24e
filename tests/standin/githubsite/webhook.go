package githubsite

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"net/http"
	"net/url"

	"github.com/atoll/atoll/tests/standin/model"
)

var events = map[model.EventKind]struct{ name, action string }{
	model.BranchPushed:   {"push", ""},
	model.Opened:         {"pull_request", "opened"},
	model.Pushed:         {"pull_request", "synchronize"},
	model.Closed:         {"pull_request", "closed"},
	model.Reopened:       {"pull_request", "reopened"},
	model.Retargeted:     {"pull_request", "edited"},
	model.Retitled:       {"pull_request", "edited"},
	model.Labelled:       {"pull_request", "labeled"},
	model.Drafted:        {"pull_request", "converted_to_draft"},
	model.Readied:        {"pull_request", "ready_for_review"},
	model.Reviewed:       {"pull_request_review", "submitted"},
	model.GroupMade:      {"merge_group", "checks_requested"},
	model.Dequeued:       {"pull_request", "dequeued"},
	model.Commented:      {"issue_comment", "created"},
	model.CommentEdited:  {"issue_comment", "edited"},
	model.CommentDeleted: {"issue_comment", "deleted"},
}

// Webhook sends the fields that tell events apart, not all that GitHub does.
func (h *hub) Webhook(hook model.Hook, e model.Event) (http.Header, []byte) {
	if _, sent := events[e.Kind]; !sent {
		return nil, nil
	}
	body, _ := json.Marshal(h.payload(e)) // plain data
	header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"GitHub-Hookshot/standin"}}
	if hook.Form {
		header.Set("Content-Type", "application/x-www-form-urlencoded")
		body = []byte(url.Values{"payload": {string(body)}}.Encode())
	}
	sign := func(h func() hash.Hash) string {
		mac := hmac.New(h, []byte(hook.Secret))
		mac.Write(body)
		return hex.EncodeToString(mac.Sum(nil))
	}
	header.Set("X-GitHub-Event", events[e.Kind].name)
	header.Set("X-GitHub-Delivery", rand.Text())
	header.Set("X-Hub-Signature-256", "sha256="+sign(sha256.New))
	header.Set("X-Hub-Signature", "sha1="+sign(sha1.New))
	return header, body
}

func (h *hub) payload(e model.Event) object {
	o := object{
		"sender":     h.user(e.Actor),
		"repository": identified("R", e.Repo.ID, object{"name": e.Repo.Name, "full_name": e.Repo.FullName(), "private": true, "owner": h.user(e.Repo.Owner)}),
	}
	if e.Kind == model.BranchPushed {
		o["ref"], o["before"], o["after"] = "refs/heads/"+e.Branch, cmp.Or(e.Before, noCommit), cmp.Or(e.Repo.Branches[e.Branch], noCommit)
		return o
	}
	o["action"] = events[e.Kind].action
	if e.Kind == model.GroupMade {
		o["merge_group"] = object{"head_ref": "refs/heads/" + e.Branch, "head_sha": h.entryOf(e.Pull).group, "base_ref": "refs/heads/" + model.MainBranch}
		return o
	}
	if c := e.Comment; c != nil {
		issue := object{"number": c.Number}
		if c.Pull != nil {
			issue["pull_request"] = object{"html_url": h.PullURL(c.Pull)}
		}
		o["issue"], o["comment"] = issue, h.comment(c)
		return o
	}
	p, state := e.Pull, "closed"
	if p.Open {
		state = "open"
	}
	o["number"], o["pull_request"] = p.Number, identified("PR", p.ID, object{
		"number": p.Number, "html_url": h.PullURL(p), "title": p.Title, "body": nil, "user": h.user(p.Author),
		"state": state, "draft": p.Draft, "merged": p.Merged,
		"head": object{"ref": p.Branch, "sha": p.Head}, "base": object{"ref": p.BaseBranch, "sha": p.FirstBase},
	})
	switch e.Kind {
	case model.Retargeted:
		o["changes"] = object{"base": object{"ref": object{"from": e.Before}}}
	case model.Retitled:
		o["changes"] = object{"title": object{"from": e.Before}}
	}
	return o
}
