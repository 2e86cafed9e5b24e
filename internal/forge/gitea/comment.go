package gitea

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// CommentsSince implements forge.Forge. Gitea keeps whole seconds, so all of
// since's second is included, and an edit in a comment's first second leaves no trace.
func (f *Forge) CommentsSince(ctx context.Context, repo fsm.Repo, since time.Time) ([]forge.Comment, error) {
	const op = "list recent comments"
	at, err := f.locate(repo)
	if err != nil {
		return nil, forge.Refusal(op, err)
	}
	since = since.UTC().Truncate(time.Second)
	listed, _, err := listAll(f, op,
		func(c *sdk.Comment) int64 { return c.ID },
		func(page sdk.ListOptions) ([]*sdk.Comment, *sdk.Response, error) {
			return f.api(ctx).ListRepoIssueComments(at.owner, at.name, sdk.ListIssueCommentOptions{ListOptions: page, Since: since})
		})
	if err != nil {
		return nil, err
	}
	var comments []forge.Comment
	for _, raw := range listed {
		// Gitea adds comments on issues, and older ones that were edited since.
		if raw.PRURL == "" || raw.Created.Before(since) {
			continue
		}
		number, err := strconv.ParseInt(path.Base(raw.PRURL), 10, 64)
		if err != nil {
			return nil, forge.BadResponse(op, fmt.Errorf("%.200q is not the URL of a pull request", raw.PRURL))
		}
		comments = append(comments, toComment(fsm.PullID{Repo: repo, Number: number}, raw))
	}
	return comments, nil
}

// OwnComments implements forge.Forge.
func (f *Forge) OwnComments(ctx context.Context, id fsm.PullID) ([]forge.Comment, error) {
	const op = "list the comments"
	at, err := f.locate(id.Repo)
	if err != nil {
		return nil, forge.Refusal(op, err)
	}
	self, err := f.self(ctx, at)
	if err != nil {
		return nil, err
	}
	// This endpoint has no pages. Page -1 asks for all items in case that
	// changes.
	listed, resp, err := f.api(ctx).ListIssueComments(at.owner, at.name, id.Number, sdk.ListIssueCommentOptions{
		ListOptions: sdk.ListOptions{Page: -1},
	})
	if err != nil {
		return nil, f.failedOnPull(ctx, op, id, resp, err)
	}
	var comments []forge.Comment
	for _, raw := range listed {
		if raw != nil && raw.Poster != nil && raw.Poster.ID == self {
			comments = append(comments, toComment(id, raw))
		}
	}
	slices.SortFunc(comments, func(a, b forge.Comment) int { return cmp.Compare(a.ID, b.ID) })
	return comments, nil
}

// PostComment implements forge.Forge.
func (f *Forge) PostComment(ctx context.Context, id fsm.PullID, body string) (fsm.CommentID, error) {
	const op = "post a comment"
	at, err := f.locate(id.Repo)
	if err != nil {
		return 0, forge.Refusal(op, err)
	}
	if body == "" {
		return 0, forge.Refusal(op, errors.New("it is empty"))
	}
	made, resp, err := f.api(ctx).CreateIssueComment(at.owner, at.name, id.Number, sdk.CreateIssueCommentOption{Body: body})
	if err != nil {
		return 0, f.failedOnPull(ctx, op, id, resp, err)
	}
	if made.ID <= 0 {
		return 0, forge.BadResponse(op, errors.New("the answer names no comment"))
	}
	return fsm.CommentID(made.ID), nil
}

// DeleteComment implements forge.Forge. Deleting a comment twice is no error.
func (f *Forge) DeleteComment(ctx context.Context, id fsm.PullID, comment fsm.CommentID) error {
	const op = "delete a comment"
	at, err := f.locate(id.Repo)
	if err != nil {
		return forge.Refusal(op, err)
	}
	switch resp, err := f.api(ctx).DeleteIssueComment(at.owner, at.name, int64(comment)); {
	case err == nil:
		return nil
	case gotStatus(resp, http.StatusNotFound):
		return f.checkVisible(ctx, op, at)
	default:
		return f.failed(op, resp, err)
	}
}

// HideComment implements forge.Forge.
func (f *Forge) HideComment(ctx context.Context, c forge.Comment) error {
	const op = "hide a comment"
	at, err := f.locate(c.Pull.Repo)
	if err != nil {
		return forge.Refusal(op, err)
	}
	if _, resp, err := f.api(ctx).EditIssueComment(at.owner, at.name, int64(c.ID), sdk.EditIssueCommentOption{Body: forge.Fold(c.Body)}); err != nil {
		return f.failed(op, resp, err)
	}
	return nil
}

// React implements forge.Forge.
func (f *Forge) React(ctx context.Context, id fsm.PullID, comment fsm.CommentID, emoji string) error {
	const op = "react to a comment"
	at, err := f.locate(id.Repo)
	if err != nil {
		return forge.Refusal(op, err)
	}
	if _, resp, err := f.api(ctx).PostIssueCommentReaction(at.owner, at.name, int64(comment), emoji); err != nil {
		return f.failed(op, resp, err)
	}
	return nil
}

// failedOnPull is failed for the comment endpoints, which answer 500 when the
// pull request does not exist.
func (f *Forge) failedOnPull(ctx context.Context, op string, id fsm.PullID, resp *sdk.Response, err error) *forge.Error {
	failure := f.failed(op, resp, err)
	if failure.Status == http.StatusInternalServerError || failure.Status == http.StatusNotFound {
		_, pullErr := f.Pull(ctx, id)
		if cause, ok := errors.AsType[*forge.Error](pullErr); ok && cause.Fault == forge.Gone {
			cause.Op = op
			return cause
		}
	}
	return failure
}

func toComment(pull fsm.PullID, raw *sdk.Comment) forge.Comment {
	return forge.Comment{
		ID:      fsm.CommentID(raw.ID),
		Pull:    pull,
		Author:  login(raw.Poster),
		Body:    raw.Body,
		Written: raw.Created,
		Hidden:  forge.Folded(raw.Body),
		// A comment that is written just as the second changes can get two
		// times that are a second apart.
		Edited:      raw.Updated.Sub(raw.Created) > time.Second,
		MaybeEdited: raw.Updated.Sub(raw.Created) == time.Second,
	}
}
