package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// OwnComments implements forge.Forge.
func (f *Forge) OwnComments(ctx context.Context, id fsm.PullID) (comments []forge.Comment, err error) {
	c, err := f.begin(ctx, "list the comments", id.Repo)
	if err != nil {
		return nil, err
	}
	listed, err := listOfPull[struct {
		ID                           string
		FullDatabaseID               fsm.CommentID `json:",string"`
		Author                       actor
		Body                         string
		CreatedAt, LastEditedAt      time.Time
		IsMinimized, ViewerDidAuthor bool
	}](ctx, c, id.Number, "Comments", `list: comments(`+pageArgs+`) {`+pageInfo+
		`nodes { id fullDatabaseId author { __typename login } body createdAt lastEditedAt isMinimized viewerDidAuthor } }`)
	for _, raw := range listed {
		// GitHub does not document who the viewer of an installation is.
		if !raw.ViewerDidAuthor && (f.app == nil || !strings.EqualFold(raw.Author.name(), f.config.AppSlug+botSuffix)) {
			continue
		}
		f.nodeIDs.put(raw.FullDatabaseID, raw.ID)
		comments = append(comments, forge.Comment{
			ID: raw.FullDatabaseID, Pull: id, Author: raw.Author.name(), Body: raw.Body,
			Written: raw.CreatedAt, Edited: !raw.LastEditedAt.IsZero(), Hidden: raw.IsMinimized,
		})
	}
	return comments, err
}

// PostComment implements forge.Forge.
func (f *Forge) PostComment(ctx context.Context, id fsm.PullID, body string) (fsm.CommentID, error) {
	const op = "post a comment"
	if body == "" {
		return 0, forge.Refusal(op, errors.New("it is empty"))
	}
	c, err := f.begin(ctx, op, id.Repo)
	if err != nil {
		return 0, err
	}
	var posted fsm.CommentID
	err = c.write(notifying, func() error {
		made, resp, err := c.api.Issues.CreateComment(ctx, c.owner, c.name, int(id.Number), sdk.IssueCommentRequest{Body: body})
		if posted = fsm.CommentID(made.GetID()); err == nil && posted <= 0 {
			return forge.BadResponse(op, errors.New("the answer names no comment"))
		}
		return c.outcome(resp, err)
	})
	// These are the two errors that GitHub returns for a pull request that does
	// not exist, or is very new.
	if failure, ok := errors.AsType[*forge.Error](err); ok && (failure.Status == http.StatusNotFound || strings.Contains(err.Error(), "Could not resolve to a node")) {
		if _, _, err := askPull[struct{}](ctx, c, id.Number, selection{name: "Exists", fields: "id"}, nil); err != nil {
			return 0, err
		}
		return 0, retryable(failure)
	}
	return posted, err
}

// DeleteComment implements forge.Forge. Deleting a comment twice is no error.
func (f *Forge) DeleteComment(ctx context.Context, id fsm.PullID, comment fsm.CommentID) error {
	c, err := f.begin(ctx, "delete a comment", id.Repo)
	if err != nil {
		return err
	}
	return c.write(major, func() error {
		resp, err := c.api.Issues.DeleteComment(ctx, c.owner, c.name, int64(comment))
		if gotStatus(resp, http.StatusNotFound) {
			return c.checkVisible(ctx)
		}
		return c.outcome(resp, err)
	})
}

var reactions = []string{"+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"}

// React implements forge.Forge.
func (f *Forge) React(ctx context.Context, id fsm.PullID, comment fsm.CommentID, emoji string) error {
	const op = "react to a comment"
	if !slices.Contains(reactions, emoji) {
		return forge.Refusal(op, fmt.Errorf("GitHub has no reaction %.40q, only %s", emoji, strings.Join(reactions, ", ")))
	}
	c, err := f.begin(ctx, op, id.Repo)
	if err != nil {
		return err
	}
	return c.write(minor, func() error {
		_, resp, err := c.api.Reactions.CreateIssueCommentReaction(ctx, c.owner, c.name, int64(comment), emoji)
		return c.outcome(resp, err)
	})
}
