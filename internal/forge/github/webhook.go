package github

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// payload is what Atoll reads of a webhook. Whatever is absent or null stays zero.
type payload struct {
	Action     string `json:"action"`
	Repository struct {
		FullName string `json:"full_name"`
	} `json:"repository"`
	Sender account `json:"sender"`

	// These fields are set in a pull request's webhook.
	Number  int64 `json:"number"`
	Changes struct {
		Base *struct{} `json:"base"`
	} `json:"changes"`

	MergeGroup struct {
		HeadRef string `json:"head_ref"`
	} `json:"merge_group"`

	// These fields are set in a comment's webhook.
	Issue struct {
		Number      int64     `json:"number"`
		PullRequest *struct{} `json:"pull_request"`
	} `json:"issue"`
	Comment struct {
		ID      fsm.CommentID `json:"id"`
		User    account       `json:"user"`
		Body    string        `json:"body"`
		Created time.Time     `json:"created_at"`
	} `json:"comment"`
}

type account struct {
	Login string `json:"login"`
}

// otherForgeHeaders identify the forges that send GitHub's headers as well as
// their own.
var otherForgeHeaders = []string{"X-Gitea-Event", "X-Forgejo-Event", "X-Gogs-Event"}

// Sent implements forge.Forge.
func (*Forge) Sent(header http.Header) bool {
	return header.Get("X-GitHub-Event") != "" && !slices.ContainsFunc(otherForgeHeaders, func(name string) bool { return header.Get(name) != "" })
}

// Parse implements forge.Forge. Access stays unknown: a payload tells how the
// author is associated with the repository, which is not what they may do.
func (f *Forge) Parse(header http.Header, body []byte) (forge.Delivery, error) {
	if !f.signed(header, body) {
		return forge.Delivery{}, forge.ErrSignature
	}
	delivery, err := f.toDelivery(header.Get("X-GitHub-Event"), body)
	if err != nil {
		return forge.Delivery{}, fmt.Errorf("%w: %w", forge.ErrMalformed, err)
	}
	return delivery, nil
}

// signed checks the signature. It uses SHA-1 only if there is no SHA-256
// signature.
func (f *Forge) signed(header http.Header, body []byte) bool {
	signature, prefix, hash := header.Get("X-Hub-Signature-256"), "sha256=", sha256.New
	if signature == "" {
		signature, prefix, hash = header.Get("X-Hub-Signature"), "sha1=", sha1.New
	}
	digits, ok := strings.CutPrefix(signature, prefix)
	sum, err := hex.DecodeString(digits)
	mac := hmac.New(hash, []byte(f.config.WebhookSecret))
	mac.Write(body)
	return ok && err == nil && hmac.Equal(sum, mac.Sum(nil))
}

func (f *Forge) toDelivery(event string, body []byte) (forge.Delivery, error) {
	var read func(*payload) (forge.Delivery, error)
	switch event {
	case "pull_request":
		read = f.pullDelivery
	case "issue_comment":
		read = f.commentDelivery
	case "merge_group":
		read = f.groupDelivery
	case "":
		return forge.Delivery{}, errors.New("the header X-GitHub-Event is missing")
	default:
		return forge.Ignored("event %.64q", event), nil
	}
	// The body shows whether it is a form or JSON. Unlike Content-Type, it is
	// signed.
	if field, ok := bytes.CutPrefix(body, []byte("payload=")); ok {
		text, err := url.QueryUnescape(string(field))
		if err != nil {
			return forge.Delivery{}, fmt.Errorf("the form is not well encoded: %w", err)
		}
		body = []byte(text)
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
	case "synchronize", "closed", "reopened", "ready_for_review", "dequeued":
	case "edited":
		if p.Changes.Base == nil {
			return forge.Ignored("a new title or description"), nil
		}
	default:
		return forge.Ignored("pull request %.64q", p.Action), nil
	}
	id, err := f.pullID(p.Repository.FullName, p.Number)
	return forge.Delivery{Kind: kind, Pull: id, Sender: p.Sender.Login}, err
}

// groupRef is the only place where a merge group's webhook names its pull request.
var groupRef = regexp.MustCompile(`gh-readonly-queue/.+/pr-(\d{1,18})-[0-9a-f]+$`)

func (f *Forge) groupDelivery(p *payload) (forge.Delivery, error) {
	match := groupRef.FindStringSubmatch(p.MergeGroup.HeadRef)
	if p.Action != "checks_requested" || match == nil {
		return forge.Ignored("merge group %.64q on %.200q", p.Action, p.MergeGroup.HeadRef), nil
	}
	number, _ := strconv.ParseInt(match[1], 10, 64) // the pattern has checked it
	id, err := f.pullID(p.Repository.FullName, number)
	return forge.Delivery{Kind: forge.Changed, Pull: id, Sender: p.Sender.Login}, err
}

func (f *Forge) commentDelivery(p *payload) (forge.Delivery, error) {
	c := p.Comment
	switch {
	case p.Action != "created":
		return forge.Ignored("comment %.64q", p.Action), nil
	case p.Issue.Number > 0 && p.Issue.PullRequest == nil:
		return forge.Ignored("a comment on an issue"), nil
	case c.ID <= 0 || c.User.Login == "" || c.Created.IsZero():
		return forge.Delivery{}, errors.New("the comment has no id, no author or no time")
	}
	id, err := f.pullID(p.Repository.FullName, p.Issue.Number)
	return forge.Delivery{
		Kind: forge.Commented, Pull: id, Sender: c.User.Login,
		Comment: forge.Comment{ID: c.ID, Pull: id, Author: c.User.Login, Body: c.Body, Written: c.Created},
	}, err
}

// pullID takes the host from the configuration, because the token must not be
// sent to the URLs in a payload.
func (f *Forge) pullID(repo string, number int64) (fsm.PullID, error) {
	if _, err := parseRepoPath(repo); err != nil {
		return fsm.PullID{}, err
	}
	if number <= 0 {
		return fsm.PullID{}, errors.New("it names no pull request")
	}
	return fsm.PullID{Repo: fsm.Repo{Host: f.Host(), Name: repo}, Number: number}, nil
}
