package model

import "time"

// EventKind says what happened.
type EventKind int

// The kinds of event.
const (
	// BranchPushed has no Pull.
	BranchPushed EventKind = iota
	Opened
	// Pushed is a new head; Before is the old one.
	Pushed
	// Closed is also a merge.
	Closed
	Reopened
	// Retargeted has the old base branch in Before.
	Retargeted
	// Retitled has the old title in Before.
	Retitled
	Labelled
	Drafted
	Readied
	Reviewed
	// Commented has no Pull if the comment is on an issue, and so with the next two.
	Commented
	CommentEdited
	CommentDeleted
	// ForcePushed follows the Pushed of a head that lacks the old one.
	ForcePushed
	// GroupMade has the merge group's Branch, and Dequeued its reason in Before.
	GroupMade
	Dequeued
)

// Event is something that a forge may send a webhook about.
type Event struct {
	Kind    EventKind
	At      time.Time
	Actor   *Account
	Repo    *Repo
	Pull    *Pull
	Comment *Comment
	// Branch is set on BranchPushed.
	Branch string
	Before string
}

// Hook is a place to which a repository's events are sent.
type Hook struct {
	URL, Secret string
	// Form asks for a form-encoded body, where the forge has that.
	Form bool
}

func (r *Repo) happen(e Event) {
	e.At, e.Repo = time.Now(), r
	if e.Pull != nil {
		e.Pull.Updated = e.At
		e.Pull.Timeline = append(e.Pull.Timeline, e)
	}
	r.world.Notify(e)
}
