package gitlab

import (
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// payload is what Atoll reads of a webhook. Whatever is absent or null stays zero.
type payload struct {
	Kind string `json:"object_kind"`
	User struct {
		ID   int64  `json:"id"`
		Name string `json:"username"`
	} `json:"user"`
	Project struct {
		Path string `json:"path_with_namespace"`
	} `json:"project"`
	Object struct {
		Action string `json:"action"`

		// These fields are set for a merge request.
		IID    int64  `json:"iid"`
		OldRev string `json:"oldrev"`

		// These fields are set for a note.
		ID           int64  `json:"id"`
		On           string `json:"noteable_type"`
		Body         string `json:"note"`
		AuthorID     int64  `json:"author_id"`
		EditorID     int64  `json:"updated_by_id"`
		Created      string `json:"created_at"`
		System       bool   `json:"system"`
		Internal     bool   `json:"internal"`
		Confidential bool   `json:"confidential"`
	} `json:"object_attributes"`

	// Changes is set in a merge request's webhook.
	Changes struct {
		Target *change[string] `json:"target_branch"`
		Title  change[string]  `json:"title"`
		Draft  change[bool]    `json:"draft"`
	} `json:"changes"`

	// MergeRequest is set in a note's webhook.
	MergeRequest struct {
		IID int64 `json:"iid"`
	} `json:"merge_request"`
}

type change[T any] struct {
	Previous T `json:"previous"`
	Current  T `json:"current"`
}

// Sent implements forge.Forge.
func (*Forge) Sent(header http.Header) bool { return header.Get("X-Gitlab-Event") != "" }

// Parse implements forge.Forge.
func (f *Forge) Parse(header http.Header, body []byte) (forge.Delivery, error) {
	if !f.authentic(header, body) {
		return forge.Delivery{}, forge.ErrSignature
	}
	event := header.Get("X-Gitlab-Event")
	if event != "Merge Request Hook" && event != "Note Hook" && event != "System Hook" {
		return forge.Ignored("event %.64q", event), nil
	}
	var p payload
	if err := forge.DecodePayload(body, &p); err != nil {
		return forge.Delivery{}, fmt.Errorf("%w: %.200w (is a custom template set?)", forge.ErrMalformed, err)
	}
	switch p.Kind {
	case "merge_request":
		return f.pullDelivery(&p)
	case "note":
		return f.commentDelivery(&p)
	}
	return forge.Ignored("object_kind %.64q", p.Kind), nil
}

func (f *Forge) pullDelivery(p *payload) (forge.Delivery, error) {
	kind := forge.Changed
	switch p.Object.Action {
	case "open":
		kind = forge.Opened
	case "reopen", "close", "merge":
	case "update":
		if p.Object.OldRev == "" && p.Changes.Target == nil && !p.markedReady() {
			return forge.Ignored("an update that moves neither head nor base"), nil
		}
	case "": // as from the button that tests a webhook
		return forge.Ignored("a merge request without an action"), nil
	default:
		return forge.Ignored("merge request %.64q", p.Object.Action), nil
	}
	return f.withPull(forge.Delivery{Kind: kind}, p, p.Object.IID)
}

var draftTitle = regexp.MustCompile(`(?i)^\s*(\[draft\]|\(draft\)|draft:)`)

// markedReady reports whether a merge request has stopped being a draft. Older
// versions of GitLab show that only in the title.
func (p *payload) markedReady() bool {
	draft, title := p.Changes.Draft, p.Changes.Title
	return draft.Previous && !draft.Current || draftTitle.MatchString(title.Previous) && !draftTitle.MatchString(title.Current)
}

func (f *Forge) commentDelivery(p *payload) (forge.Delivery, error) {
	note := p.Object
	switch {
	case note.On != "MergeRequest":
		return forge.Ignored("a comment on %.64q", note.On), nil
	// GitLab reads the body when it builds the webhook, so the note may already
	// have been edited.
	case note.Action != "create" && note.Action != "", note.EditorID != 0:
		return forge.Ignored("an edited comment"), nil
	case note.System || note.Internal || note.Confidential:
		return forge.Ignored("a system note or an internal one"), nil
	case note.ID <= 0 || p.User.Name == "":
		return forge.Delivery{}, fmt.Errorf("%w: the comment has no id or no author", forge.ErrMalformed)
	// Testing a webhook sends some old note in the tester's name.
	case p.User.ID != 0 && note.AuthorID != 0 && p.User.ID != note.AuthorID:
		return forge.Ignored("a comment that its sender did not write"), nil
	}
	d, err := f.withPull(forge.Delivery{Kind: forge.Commented}, p, p.MergeRequest.IID)
	if err == nil {
		d.Comment = forge.Comment{ID: fsm.CommentID(note.ID), Pull: d.Pull, Author: d.Sender, Body: note.Body, Written: parseTime(note.Created)}
	}
	return d, err
}

// withPull adds the pull request and the sender to d. It takes the host from
// the configuration. The URLs in a payload use GitLab's own idea of its
// address, and the token must not be sent to them.
func (f *Forge) withPull(d forge.Delivery, p *payload, number int64) (forge.Delivery, error) {
	if !isProjectPath(p.Project.Path) {
		return forge.Delivery{}, fmt.Errorf("%w: %.200q is not the path of a project", forge.ErrMalformed, p.Project.Path)
	}
	if number <= 0 {
		return forge.Delivery{}, fmt.Errorf("%w: it names no merge request", forge.ErrMalformed)
	}
	d.Pull, d.Sender = fsm.PullID{Repo: fsm.Repo{Host: f.Host(), Name: p.Project.Path}, Number: number}, p.User.Name
	return d, nil
}

// parseTime reads the forms that webhooks have had. Any other gives the zero
// time, at which an apply counts as late.
func parseTime(text string) time.Time {
	for _, layout := range []string{time.RFC3339, time.DateTime + " UTC", time.DateTime + " -0700"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at
		}
	}
	return time.Time{}
}
