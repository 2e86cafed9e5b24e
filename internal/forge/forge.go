// Package forge states what Atoll needs of a code host. Each subpackage
// adapts one kind of host to it.
package forge

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
)

// Forge is one code host, reached with one credential. Its methods are safe for
// concurrent use. Those that take a context never retry, read every page of a
// list, and fail with an *Error that holds no secret.
type Forge interface {
	// Host is the Host of every repository on this forge.
	Host() string
	// Kind is "gitea", "github" or "gitlab".
	Kind() string
	// Login is the configured account, which comments may address as @Login.
	Login() string
	Limits() Limits
	Usage() Usage

	// Sent reports whether a webhook's headers are those of this kind of forge.
	Sent(header http.Header) bool
	// Parse authenticates a webhook and extracts what Atoll needs from it. It
	// makes no call, and its errors wrap ErrSignature or ErrMalformed.
	Parse(header http.Header, body []byte) (Delivery, error)

	// Ping checks that the forge answers and accepts the credential.
	Ping(ctx context.Context) error
	// Examine checks the credential, and its rights on the given repositories,
	// without changing anything. It is for a person who is setting Atoll up.
	Examine(ctx context.Context, repos []fsm.Repo) []Finding
	// Repository looks up a repository by a name that a person gave.
	Repository(ctx context.Context, repo fsm.Repo) (Repository, error)
	// Pull returns a pull request's present state. It fails with Gone only if
	// the repository is visible and has no such pull request, or was renamed. The
	// Base is empty if its branch has been deleted.
	Pull(ctx context.Context, id fsm.PullID) (Pull, error)
	// OpenPulls lists a repository's open pull requests, and the forge's time
	// at the first page.
	OpenPulls(ctx context.Context, repo fsm.Repo) ([]Pull, time.Time, error)
	// MergedSince lists the pull requests that were merged at or after since.
	MergedSince(ctx context.Context, repo fsm.Repo, since time.Time) ([]fsm.PullID, error)
	// ChangedSince reports whether a pull request was pushed to, retargeted or
	// reopened at or after since.
	ChangedSince(ctx context.Context, id fsm.PullID, since time.Time) (bool, error)
	// CanWrite reports whether user may push to repo. The hint comes from a
	// signed webhook, and is used if the forge does not show permissions to
	// this credential. If there is no way to know, the error wraps
	// ErrAccessUnknown.
	CanWrite(ctx context.Context, repo fsm.Repo, user string, hint fsm.Access) (bool, error)

	// Teams lists the teams of repo's owner that user is in, directly or
	// through another team. It may leave out teams that are not in wanted,
	// unless wanted is nil. If there is no way to know, the error wraps
	// ErrAccessUnknown.
	Teams(ctx context.Context, repo fsm.Repo, user string, wanted []string) ([]string, error)

	// Approved reports whether a reviewer's approval of head still stands and
	// no reviewer requests changes. Only reviewers who have write access and
	// are not the author count.
	Approved(ctx context.Context, id fsm.PullID, head fsm.Commit) (bool, error)
	// DismissApprovals withdraws every approval of a pull request.
	DismissApprovals(ctx context.Context, id fsm.PullID) error
	// Mergeable reports whether the forge would merge a pull request. It waits
	// briefly if the forge is still computing that.
	Mergeable(ctx context.Context, id fsm.PullID) (bool, error)
	// Merge merges a pull request if head is still its head, or adds it to the
	// merge queue if its base has one. It succeeds if that is done already. It
	// fails with Broken if the pull request is not ready yet but may be soon.
	Merge(ctx context.Context, id fsm.PullID, head fsm.Commit, options fsm.MergeOptions) (queued bool, err error)
	// Below lists the other pull requests that Merge would merge too.
	Below(ctx context.Context, id fsm.PullID) ([]fsm.PullID, error)

	// CommentsSince lists the comments on a repository's pull requests that
	// were written at or after since, oldest first.
	CommentsSince(ctx context.Context, repo fsm.Repo, since time.Time) ([]Comment, error)
	// OwnComments lists what this credential wrote on a pull request, oldest first.
	OwnComments(ctx context.Context, id fsm.PullID) ([]Comment, error)
	PostComment(ctx context.Context, id fsm.PullID, body string) (fsm.CommentID, error)
	DeleteComment(ctx context.Context, id fsm.PullID, comment fsm.CommentID) error
	// HideComment marks one of OwnComments as outdated. It leaves the end of its body as it is.
	HideComment(ctx context.Context, comment Comment) error
	// React adds an emoji, named as in "eyes", to a comment.
	React(ctx context.Context, id fsm.PullID, comment fsm.CommentID, emoji string) error
	// SetStatus returns the status's time by the forge's clock.
	SetStatus(ctx context.Context, id fsm.PullID, status Status) (time.Time, error)

	// OwnIssues lists the open issues that this credential has opened, oldest first.
	OwnIssues(ctx context.Context, repo fsm.Repo) ([]Issue, error)
	// OpenIssue returns the new issue's number. It fails with Refused if the
	// repository has issues turned off. The body's limit is that of a comment.
	OpenIssue(ctx context.Context, repo fsm.Repo, title, body string) (int64, error)
	// EditIssue replaces an issue's title and body. It never reopens one.
	EditIssue(ctx context.Context, repo fsm.Repo, issue Issue) error

	// Remote says how git reaches a repository now.
	Remote(ctx context.Context, repo fsm.Repo) (Remote, error)
	// HeadRef is the ref of a pull request's head in its base repository.
	HeadRef(number int64) string
}

// Finding is the result of one check of a forge.
type Finding struct {
	// Check says what was looked at, and Seen what was found.
	Check, Seen string
	// Remedy is empty if the check passed, and otherwise says how to fix the
	// problem.
	Remedy string
	// Now is the forge's clock, if this check read it.
	Now time.Time
}

// Repository is a repository as the forge has it.
type Repository struct {
	// Name is spelt as in webhooks. Any other spelling would have locks of its own.
	Name          string
	DefaultBranch string
}

// Limits are a forge's caps on text, in bytes.
type Limits struct {
	Comment           int
	StatusDescription int
}

// DeliveryKind says what a webhook means to Atoll.
type DeliveryKind int

// The kinds of delivery.
const (
	// Irrelevant deliveries include edited and deleted comments.
	Irrelevant DeliveryKind = iota
	// Opened is a new pull request.
	Opened
	// Changed is anything else that may have moved a pull request's head or
	// base, or closed or reopened it.
	Changed
	// Commented is a new comment on a pull request.
	Commented
)

// Delivery is what Atoll needs to know of a webhook.
type Delivery struct {
	Kind DeliveryKind
	// Reason says why an Irrelevant delivery is ignored.
	Reason string
	Pull   fsm.PullID
	Sender string
	// Access is the sender's, on a Commented delivery.
	Access  fsm.Access
	Comment Comment
}

// Pull is a pull request as the forge has it.
type Pull struct {
	ID    fsm.PullID
	State fsm.PullState
	// Merge is set by Pull if State.Merged, as far as the forge says.
	Merge Merged
	// Queue is set if it is in a merge queue. OpenPulls leaves out who is ahead.
	Queue *fsm.QueuePlace
	// Dequeued and DequeuedAt are set by Pull, if the forge says why and when it last left the queue.
	Dequeued   string
	DequeuedAt time.Time
	// Draft prevents the autoplan.
	Draft  bool
	Labels []string
	// Created and Updated are by the forge's clock. Updated is the time of the
	// latest activity of any kind.
	Created, Updated time.Time
	// Now is the forge's clock when it answered, or ours if it did not say.
	Now time.Time
}

// Merged says how a pull request was merged.
type Merged struct {
	// Commit is the base branch's head just afterwards. Base is a commit of that branch that lacks the change.
	Commit, Base fsm.Commit
	By           string
	// At is by the forge's clock.
	At time.Time
}

// Check returns an error unless each commit is empty or an id.
func (m Merged) Check() error {
	for _, commit := range []fsm.Commit{m.Commit, m.Base} {
		if err := CheckCommit(string(commit)); commit != "" && err != nil {
			return err
		}
	}
	return nil
}

// Labelled reports whether the pull request has a label, ignoring case. It is
// false for the empty label.
func (p Pull) Labelled(label string) bool {
	return label != "" && slices.ContainsFunc(p.Labels, func(l string) bool { return strings.EqualFold(l, label) })
}

// Comment is a comment on a pull request.
type Comment struct {
	ID      fsm.CommentID
	Pull    fsm.PullID
	Author  string
	Body    string
	Written time.Time
	Edited  bool
	// MaybeEdited is set if the forge does not show whether the comment was
	// edited.
	MaybeEdited bool
	// Hidden is set by OwnComments on those that HideComment has hidden.
	Hidden bool
}

// Issue is an issue in a repository.
type Issue struct {
	Number      int64
	Title, Body string
	// Close makes EditIssue close it.
	Close bool
}

// State is the state of a commit status.
type State string

// The states, which adapters translate.
const (
	Pending State = "pending"
	Success State = "success"
	Failure State = "failure"
)

// Status is a commit status.
type Status struct {
	Commit      fsm.Commit
	Context     string
	State       State
	Description string
	URL         string
	// Minor is set on the status of a project or a hook. An adapter with a
	// write budget delays these first, with RateLimited, to leave room for
	// other writes.
	Minor bool
}

// Remote is a git URL and its credential. The URL never contains the
// credential, and ends in the repository's name and ".git". The credential
// stays valid for at least five minutes.
type Remote struct {
	URL      string
	User     string
	Password string
}

// Set holds a node's forges in the order in which they are asked whether they
// sent a webhook.
type Set []Forge

// For returns the forge that hosts repo.
func (s Set) For(repo fsm.Repo) (Forge, error) {
	for _, f := range s {
		if f.Host() == repo.Host {
			return f, nil
		}
	}
	return nil, fmt.Errorf("this node has no forge configured for %s", repo.Host)
}
