package contract

import (
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin/model"
)

// secret is the webhook secret of every adapter.
const secret = "webhook-secret"

// driver is a forge as people use it.
type driver interface {
	Traits() traits
	// Connect returns an adapter. Its pages should be as small as can be.
	Connect(t *testing.T, as credential) forge.Forge
	// Author is who acts where no user is named, and Bot whom atollsOwn writes as.
	Author() harness.User
	Bot() harness.User
	NewUser(t harness.T, name string) harness.User
	// NewRepo makes a private repository in a new organisation.
	NewRepo(t *testing.T) repo
}

// credential is a kind of credential that an adapter may be given.
type credential int

const (
	// atollsOwn has the least that the manual asks for, on every repository.
	atollsOwn credential = iota
	// privileged may also see teams and dismiss reviews.
	privileged
	// outsider is valid, and may see no repository.
	outsider
	// invalid is not accepted at all.
	invalid
)

// traits are the ways in which forges may differ within the contract.
type traits struct {
	// NoObjections is set if a review cannot be model.RequestChanges.
	NoObjections bool
	// ListsNoBase is set if OpenPulls leaves State.Base empty.
	ListsNoBase bool
	// HidesForks is set if State.HeadRepo is empty for a private fork.
	HidesForks bool
	// TeamPaths is set if a team's name begins with its organisation's and a slash.
	TeamPaths bool
}

// repo is a repository, with a commit on its main branch.
type repo interface {
	ID() fsm.Repo
	Grant(t harness.T, user harness.User, right model.Right)
	AddToTeam(t harness.T, name string, users ...harness.User)
	AddHook(t harness.T, target, secret string)
	Push(t harness.T, branch string, files map[string]string) string
	// Tip is empty if there is no such branch.
	Tip(t harness.T, branch string) string
	CommentOnIssue(t harness.T, body string)
	Rename(t harness.T, name string)
	OpenPull(t harness.T, branch string, files map[string]string) pull
	OpenForkPull(t harness.T, user harness.User, branch string, files map[string]string) pull
}

// pull is a pull request.
type pull interface {
	harness.Page
	ID() fsm.PullID
	// Link is the URL of its page.
	Link() string
	Head(t harness.T) string
	Push(t harness.T, files map[string]string) string
	Close(t harness.T)
	Reopen(t harness.T)
	Merge(t harness.T)
	Merged(t harness.T) bool
	Retarget(t harness.T, base string)
	Retitle(t harness.T, title string)
	Label(t harness.T, name string)
	SetDraft(t harness.T, draft bool)
	// DeleteFork deletes the fork that it is from.
	DeleteFork(t harness.T)
	Review(t harness.T, user harness.User, opinion model.Opinion) int64
	Dismiss(t harness.T, review int64)
	CommentAs(t harness.T, user harness.User, body string) int64
	EditComment(t harness.T, id int64, body string)
	DeleteComment(t harness.T, id int64)
	Reactions(t harness.T, id int64) []string
	StatusHistory(t harness.T, commit string) []harness.Status
}
