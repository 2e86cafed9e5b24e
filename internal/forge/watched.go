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

// Watch returns the same forges, with their failures noted in t.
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

func (w watched) saw(ctx context.Context, place fmt.Stringer, call string, err error) error {
	if ctx.Err() == nil {
		w.errors.note(w.Host(), subject{place.String(), call}, err)
	}
	return err
}

// Parse does not forget a bad webhook for a good one: they may have different senders.
func (w watched) Parse(header http.Header, body []byte) (Delivery, error) {
	d, err := w.Forge.Parse(header, body)
	if err != nil {
		w.errors.note(w.Host(), subject{w.Host(), fmt.Sprint(callParse, errors.Is(err, ErrSignature))}, fmt.Errorf("a webhook was not taken: %w", err))
	}
	return d, err
}

func (w watched) Ping(ctx context.Context) error {
	err := w.Forge.Ping(ctx)
	if ctx.Err() == nil {
		w.errors.note(w.Host(), subject{w.Host(), "credential"}, err)
	}
	return err
}

func (w watched) Pull(ctx context.Context, id fsm.PullID) (Pull, error) {
	pull, err := w.Forge.Pull(ctx, id)
	return pull, w.saw(ctx, id, "pull", err)
}

func (w watched) OpenPulls(ctx context.Context, repo fsm.Repo) ([]Pull, time.Time, error) {
	pulls, now, err := w.Forge.OpenPulls(ctx, repo)
	return pulls, now, w.saw(ctx, repo, "pulls", err)
}

func (w watched) CommentsSince(ctx context.Context, repo fsm.Repo, since time.Time) ([]Comment, error) {
	comments, err := w.Forge.CommentsSince(ctx, repo, since)
	return comments, w.saw(ctx, repo, "comments", err)
}

func (w watched) CanWrite(ctx context.Context, repo fsm.Repo, user string, hint fsm.Access) (bool, error) {
	allowed, err := w.Forge.CanWrite(ctx, repo, user, hint)
	return allowed, w.saw(ctx, repo, "access", err)
}

func (w watched) Teams(ctx context.Context, repo fsm.Repo, user string, wanted []string) ([]string, error) {
	teams, err := w.Forge.Teams(ctx, repo, user, wanted)
	return teams, w.saw(ctx, repo, "teams", err)
}

func (w watched) Approved(ctx context.Context, id fsm.PullID, head fsm.Commit) (bool, error) {
	approved, err := w.Forge.Approved(ctx, id, head)
	return approved, w.saw(ctx, id.Repo, "reviews", err)
}

func (w watched) Mergeable(ctx context.Context, id fsm.PullID) (bool, error) {
	mergeable, err := w.Forge.Mergeable(ctx, id)
	return mergeable, w.saw(ctx, id.Repo, "mergeable", err)
}

func (w watched) DismissApprovals(ctx context.Context, id fsm.PullID) error {
	return w.saw(ctx, id.Repo, "dismiss", w.Forge.DismissApprovals(ctx, id))
}

func (w watched) Merge(ctx context.Context, id fsm.PullID, head fsm.Commit, order fsm.MergeOptions) error {
	return w.saw(ctx, id, "merge", w.Forge.Merge(ctx, id, head, order))
}

func (w watched) PostComment(ctx context.Context, id fsm.PullID, body string) (fsm.CommentID, error) {
	posted, err := w.Forge.PostComment(ctx, id, body)
	return posted, w.saw(ctx, id, "comment", err)
}

func (w watched) SetStatus(ctx context.Context, id fsm.PullID, status Status) (time.Time, error) {
	at, err := w.Forge.SetStatus(ctx, id, status)
	if status.Minor && Is(err, RateLimited) {
		return at, err // that is how it is meant to be
	}
	return at, w.saw(ctx, id.Repo, "status", err)
}

func (w watched) Remote(ctx context.Context, repo fsm.Repo) (Remote, error) {
	remote, err := w.Forge.Remote(ctx, repo)
	return remote, w.saw(ctx, repo, callRemote, err)
}
