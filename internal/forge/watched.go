package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/atoll/atoll/fsm"
)

const (
	callParse  = "webhook"
	callRemote = "remote"
)

// Watch wraps forges so that their failures are recorded in the log.
func (t *ErrorLog) Watch(forges Set) (watchedSet Set) {
	for _, f := range forges {
		watchedSet = append(watchedSet, watched{f, t})
	}
	return watchedSet
}

type watched struct {
	Forge
	errors *ErrorLog
}

func (w watched) observe(ctx context.Context, target fmt.Stringer, call string, err error) error {
	if ctx.Err() == nil {
		w.errors.record(w.Host(), errorKey{target.String(), call}, err)
	}
	return err
}

// Parse keeps a webhook's failure even after a good webhook, since the two may
// have different senders.
func (w watched) Parse(header http.Header, body []byte) (Delivery, error) {
	d, err := w.Forge.Parse(header, body)
	if err != nil {
		w.errors.record(w.Host(), errorKey{w.Host(), fmt.Sprint(callParse, errors.Is(err, ErrSignature))}, fmt.Errorf("a webhook was rejected: %w", err))
	}
	return d, err
}

func (w watched) Ping(ctx context.Context) error {
	err := w.Forge.Ping(ctx)
	if ctx.Err() == nil {
		w.errors.record(w.Host(), errorKey{w.Host(), "credential"}, err)
	}
	return err
}

func (w watched) Pull(ctx context.Context, id fsm.PullID) (Pull, error) {
	pull, err := w.Forge.Pull(ctx, id)
	return pull, w.observe(ctx, id, "pull", err)
}

func (w watched) OpenPulls(ctx context.Context, repo fsm.Repo) ([]Pull, time.Time, error) {
	pulls, now, err := w.Forge.OpenPulls(ctx, repo)
	return pulls, now, w.observe(ctx, repo, "pulls", err)
}

func (w watched) MergedSince(ctx context.Context, repo fsm.Repo, since time.Time) ([]fsm.PullID, error) {
	merged, err := w.Forge.MergedSince(ctx, repo, since)
	return merged, w.observe(ctx, repo, "merges", err)
}

func (w watched) CommentsSince(ctx context.Context, repo fsm.Repo, since time.Time) ([]Comment, error) {
	comments, err := w.Forge.CommentsSince(ctx, repo, since)
	return comments, w.observe(ctx, repo, "comments", err)
}

func (w watched) CanWrite(ctx context.Context, repo fsm.Repo, user string, hint fsm.Access) (bool, error) {
	allowed, err := w.Forge.CanWrite(ctx, repo, user, hint)
	return allowed, w.observe(ctx, repo, "access", err)
}

func (w watched) Teams(ctx context.Context, repo fsm.Repo, user string, wanted []string) ([]string, error) {
	teams, err := w.Forge.Teams(ctx, repo, user, wanted)
	return teams, w.observe(ctx, repo, "teams", err)
}

func (w watched) Approved(ctx context.Context, id fsm.PullID, head fsm.Commit) (bool, error) {
	approved, err := w.Forge.Approved(ctx, id, head)
	return approved, w.observe(ctx, id.Repo, "reviews", err)
}

func (w watched) Mergeable(ctx context.Context, id fsm.PullID) (bool, error) {
	mergeable, err := w.Forge.Mergeable(ctx, id)
	return mergeable, w.observe(ctx, id.Repo, "mergeable", err)
}

func (w watched) DismissApprovals(ctx context.Context, id fsm.PullID) error {
	return w.observe(ctx, id.Repo, "dismiss", w.Forge.DismissApprovals(ctx, id))
}

func (w watched) Merge(ctx context.Context, id fsm.PullID, head fsm.Commit, options fsm.MergeOptions) (bool, error) {
	queued, err := w.Forge.Merge(ctx, id, head, options)
	return queued, w.observe(ctx, id, "merge", err)
}

func (w watched) PostComment(ctx context.Context, id fsm.PullID, body string) (fsm.CommentID, error) {
	posted, err := w.Forge.PostComment(ctx, id, body)
	return posted, w.observe(ctx, id, "comment", err)
}

func (w watched) SetStatus(ctx context.Context, id fsm.PullID, status Status) (time.Time, error) {
	at, err := w.Forge.SetStatus(ctx, id, status)
	if status.Minor && Is(err, RateLimited) {
		return at, err // minor statuses are meant to be delayed
	}
	return at, w.observe(ctx, id.Repo, "status", err)
}

func (w watched) OwnIssues(ctx context.Context, repo fsm.Repo) ([]Issue, error) {
	issues, err := w.Forge.OwnIssues(ctx, repo)
	return issues, w.observe(ctx, repo, "issues", err)
}

func (w watched) OpenIssue(ctx context.Context, repo fsm.Repo, title, body string) (int64, error) {
	number, err := w.Forge.OpenIssue(ctx, repo, title, body)
	return number, w.observe(ctx, repo, "issue", err)
}

func (w watched) EditIssue(ctx context.Context, repo fsm.Repo, issue Issue) error {
	return w.observe(ctx, repo, "issue", w.Forge.EditIssue(ctx, repo, issue))
}

func (w watched) Remote(ctx context.Context, repo fsm.Repo) (Remote, error) {
	remote, err := w.Forge.Remote(ctx, repo)
	return remote, w.observe(ctx, repo, callRemote, err)
}
