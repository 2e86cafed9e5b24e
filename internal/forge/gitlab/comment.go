package gitlab

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// OwnComments implements forge.Forge.
func (f *Forge) OwnComments(ctx context.Context, id fsm.PullID) ([]forge.Comment, error) {
	t, err := f.begin(ctx, "list the comments", id.Repo)
	if err != nil {
		return nil, err
	}
	self, err := f.self(ctx)
	if err != nil {
		return nil, err
	}
	notes, err := t.notesSince(id.Number, time.Time{})
	if err != nil {
		return nil, t.failedOnPull(id.Number, err)
	}
	var comments []forge.Comment
	for _, n := range notes {
		if !n.System && n.Author.ID == self {
			comments = append(comments, toComment(id, n))
		}
	}
	return comments, nil
}

// notesSince lists the notes, GitLab's own among them, that were written at or
// after since, oldest first.
func (t task) notesSince(number int64, since time.Time) (notes []*sdk.Note, err error) {
	listed, _, err := listing[sdk.Note]{
		id: func(n *sdk.Note) int64 { return n.ID },
		page: func(page sdk.ListOptions) ([]*sdk.Note, *sdk.Response, error) {
			return t.api.Notes.ListMergeRequestNotes(t.project, number, &sdk.ListMergeRequestNotesOptions{
				ListOptions: page, OrderBy: new("created_at"), Sort: new("desc"),
			}, t.withContext)
		},
		stopAt: func(n *sdk.Note) bool { return before(n.CreatedAt, since) },
	}.read(t)
	for _, n := range listed {
		if notBefore(n.CreatedAt, since) {
			notes = append(notes, n)
		}
	}
	return notes, err
}

// toComment converts a note, whose CreatedAt must be set.
func toComment(pull fsm.PullID, n *sdk.Note) forge.Comment {
	hidden := forge.Folded(n.Body)
	return forge.Comment{
		ID: fsm.CommentID(n.ID), Pull: pull, Author: n.Author.Username, Body: n.Body, Written: *n.CreatedAt,
		Hidden: hidden, Edited: hidden,
		// An emoji, or resolving its thread, moves updated_at just as an edit does.
		MaybeEdited: !hidden && (n.UpdatedAt == nil || n.UpdatedAt.After(*n.CreatedAt)),
	}
}

// PostComment implements forge.Forge.
func (f *Forge) PostComment(ctx context.Context, id fsm.PullID, body string) (fsm.CommentID, error) {
	t, err := f.begin(ctx, "post a comment", id.Repo)
	if err != nil {
		return 0, err
	}
	if strings.TrimSpace(body) == "" {
		return 0, t.refused("it is empty")
	}
	made, resp, err := f.api.Notes.CreateMergeRequestNote(t.project, id.Number, &sdk.CreateMergeRequestNoteOptions{Body: new(escapeQuickActions(body))}, t.withContext)
	if err != nil {
		return 0, t.failedOnPull(id.Number, t.failed(resp, err))
	}
	if made == nil || made.ID <= 0 {
		return 0, t.broken("the answer names no comment")
	}
	return fsm.CommentID(made.ID), nil
}

var quickAction = regexp.MustCompile(`(?m)^/\w+(\s|$)`)

// escapeQuickActions indents lines such as "/merge", which GitLab would run as
// the token's account. Code fences are no protection, because some versions of
// GitLab disagree with Markdown on where one ends. Every "\r" is dropped first,
// as GitLab does.
func escapeQuickActions(body string) string {
	return quickAction.ReplaceAllString(strings.ReplaceAll(body, "\r", ""), " $0")
}

// DeleteComment implements forge.Forge. Deleting a comment twice is no error.
func (f *Forge) DeleteComment(ctx context.Context, id fsm.PullID, comment fsm.CommentID) error {
	t, err := f.begin(ctx, "delete a comment", id.Repo)
	if err != nil {
		return err
	}
	switch resp, err := f.api.Notes.DeleteMergeRequestNote(t.project, id.Number, int64(comment), t.withContext); {
	case err == nil:
		return nil
	case gotStatus(resp, http.StatusNotFound):
		_, err := t.mergeRequest(id.Number)
		return err
	default:
		return t.failed(resp, err)
	}
}

// HideComment implements forge.Forge.
func (f *Forge) HideComment(ctx context.Context, c forge.Comment) error {
	t, err := f.begin(ctx, "hide a comment", c.Pull.Repo)
	if err != nil {
		return err
	}
	change := &sdk.UpdateMergeRequestNoteOptions{Body: new(escapeQuickActions(forge.Fold(c.Body)))}
	if _, resp, err := f.api.Notes.UpdateMergeRequestNote(t.project, c.Pull.Number, int64(c.ID), change, t.withContext); err != nil {
		return t.failed(resp, err)
	}
	return nil
}

// React implements forge.Forge. Reacting twice is no error.
func (f *Forge) React(ctx context.Context, id fsm.PullID, comment fsm.CommentID, emoji string) error {
	t, err := f.begin(ctx, "react to a comment", id.Repo)
	if err != nil {
		return err
	}
	_, resp, err := f.api.AwardEmoji.CreateMergeRequestAwardEmojiOnNote(t.project, id.Number, int64(comment), &sdk.CreateAwardEmojiOptions{Name: emoji}, t.withContext)
	if err != nil && !errorContains(err, "already been taken") {
		return t.failed(resp, err)
	}
	return nil
}
