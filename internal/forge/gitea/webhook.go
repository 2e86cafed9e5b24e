package gitea

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// payload is what Atoll reads of a webhook. Whatever is absent or null stays zero.
type payload struct {
	Action     string `json:"action"`
	Repository struct {
		FullName string `json:"full_name"`
		// Permissions are the commenter's in a comment's webhook. In others they
		// may be the pull request's author's, whoever the sender is.
		Permissions *sdk.Permission `json:"permissions"`
	} `json:"repository"`
	Sender struct {
		Login string `json:"login"`
	} `json:"sender"`

	// These fields are set in a pull request's webhook.
	Number int64 `json:"number"`
	Pull   struct {
		Title string `json:"title"`
	} `json:"pull_request"`
	Changes struct {
		Title *struct {
			From string `json:"from"`
		} `json:"title"`
		Body *struct{} `json:"body"`
		Ref  *struct{} `json:"ref"`
	} `json:"changes"`

	// These fields are set in a comment's webhook.
	IsPull bool `json:"is_pull"`
	Issue  struct {
		Number int64 `json:"number"`
	} `json:"issue"`
	Comment sdk.Comment `json:"comment"`
}

// Sent implements forge.Forge.
func (*Forge) Sent(header http.Header) bool { return header.Get("X-Gitea-Event") != "" }

// Parse implements forge.Forge.
func (f *Forge) Parse(header http.Header, body []byte) (forge.Delivery, error) {
	signed, ok := f.authenticate(header, body)
	if !ok {
		return forge.Delivery{}, forge.ErrSignature
	}
	delivery, err := f.toDelivery(header.Get("X-Gitea-Event-Type"), signed)
	if err != nil {
		return forge.Delivery{}, fmt.Errorf("%w: %w", forge.ErrMalformed, err)
	}
	return delivery, nil
}

// authenticate checks the signature and returns the JSON that it covers. In a
// form-encoded webhook that is the payload field, not the whole body.
func (f *Forge) authenticate(header http.Header, body []byte) ([]byte, bool) {
	if strings.HasPrefix(header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		if field, ok := bytes.CutPrefix(body, []byte("payload=")); ok {
			if text, err := unescape(field); err == nil {
				body = text
			}
		}
	}
	mac := hmac.New(sha256.New, []byte(f.config.WebhookSecret))
	mac.Write(body)
	signature, err := hex.DecodeString(header.Get("X-Gitea-Signature"))
	return body, err == nil && hmac.Equal(signature, mac.Sum(nil))
}

// unescape is url.QueryUnescape in small pieces. On the whole field that would make three
// copies of a body whose signature has not been checked yet.
func unescape(field []byte) ([]byte, error) {
	out := make([]byte, 0, len(field))
	for len(field) > 0 {
		n := min(len(field), 32<<10)
		if n < len(field) {
			if i := bytes.IndexByte(field[n-2:n], '%'); i >= 0 { // keep an escape in one piece
				n += i - 2
			}
		}
		text, err := url.QueryUnescape(string(field[:n]))
		if err != nil {
			return nil, err
		}
		out, field = append(out, text...), field[n:]
	}
	return out, nil
}

// toDelivery uses X-Gitea-Event-Type, because X-Gitea-Event groups several
// events together, and calls a review "pull_request_comment".
func (f *Forge) toDelivery(event string, body []byte) (forge.Delivery, error) {
	var read func(*payload) (forge.Delivery, error)
	switch event {
	case "pull_request", "pull_request_sync":
		read = f.pullDelivery
	case "pull_request_comment":
		read = f.commentDelivery
	case "":
		return forge.Delivery{}, errors.New("the header X-Gitea-Event-Type is missing")
	default:
		return forge.Ignored("event %.64q", event), nil
	}
	var p payload
	if err := forge.DecodePayload(body, &p); err != nil {
		return forge.Delivery{}, err
	}
	if p.Action == "" {
		return forge.Delivery{}, errors.New("it has no action")
	}
	return read(&p)
}

func (f *Forge) pullDelivery(p *payload) (forge.Delivery, error) {
	kind := forge.Changed
	switch p.Action {
	case "opened":
		kind = forge.Opened
	case "synchronized", "closed", "reopened", "deleted":
	case "edited":
		c := p.Changes
		readied := c.Title != nil && endsDraft(c.Title.From, p.Pull.Title)
		if !readied && c.Ref == nil && (c.Title != nil || c.Body != nil) {
			return forge.Ignored("a new title or description"), nil
		}
	default:
		return forge.Ignored("pull request %.64q", p.Action), nil
	}
	id, err := f.pullID(p.Repository.FullName, p.Number)
	return forge.Delivery{Kind: kind, Pull: id, Sender: p.Sender.Login}, err
}

func (f *Forge) commentDelivery(p *payload) (forge.Delivery, error) {
	author := login(p.Comment.Poster)
	switch {
	case p.Action != "created":
		return forge.Ignored("comment %.64q", p.Action), nil
	case !p.IsPull:
		return forge.Ignored("a comment on an issue"), nil
	case p.Comment.ID <= 0 || author == "":
		return forge.Delivery{}, errors.New("the comment has no id or no author")
	}
	id, err := f.pullID(p.Repository.FullName, p.Issue.Number)
	delivery := forge.Delivery{Kind: forge.Commented, Pull: id, Sender: author, Comment: toComment(id, &p.Comment)}
	delivery.Comment.Edited, delivery.Comment.MaybeEdited = false, false // it is new, whatever its times say
	if rights := p.Repository.Permissions; rights != nil && p.Sender.Login == author {
		delivery.Access = fsm.AccessRead
		if rights.Push {
			delivery.Access = fsm.AccessWrite
		}
	}
	return delivery, err
}

// pullID takes the host from the configuration. The URLs in a payload use
// Gitea's own idea of its address, and the token must not be sent to them.
func (f *Forge) pullID(repo string, number int64) (fsm.PullID, error) {
	if _, err := parseRepoPath(repo); err != nil {
		return fsm.PullID{}, err
	}
	if number <= 0 {
		return fsm.PullID{}, errors.New("it names no pull request")
	}
	return fsm.PullID{Repo: fsm.Repo{Host: f.Host(), Name: repo}, Number: number}, nil
}
