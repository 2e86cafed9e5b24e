package dispatch

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
)

// Filter decides what reaches the log. Webhooks and catch-up share it, so it
// makes no difference which of them brings an event.
type Filter struct {
	Allowlist config.Allowlist
	// SilenceAllowlist leaves other repositories unanswered.
	SilenceAllowlist bool
	// Grammar lacks the Bot, which is each forge's own.
	Grammar comment.Parser
}

// Decision is what to do with a delivery.
type Decision struct {
	// Event is to be queued, if it has a Kind.
	Event fsm.Event
	// Ignored says why the delivery causes no work, if it does not.
	Ignored string
}

// Decide reduces a delivery that was heard at the given time.
func (f Filter) Decide(from forge.Forge, d forge.Delivery, heard time.Time) Decision {
	if d.Kind == forge.Irrelevant {
		return Decision{Ignored: d.Reason}
	}
	e := fsm.Event{Kind: fsm.EventSync, Pull: d.Pull, User: d.Sender, Received: heard.UTC()}
	if d.Kind == forge.Commented {
		f.Grammar.Bot = from.Login()
		request, err := f.Grammar.Parse(d.Comment.Body)
		switch _, forbidden := errors.AsType[comment.Forbidden](err); {
		case d.Comment.Edited || errors.Is(err, comment.ErrNotCommand):
			return Decision{Ignored: "the comment is not a command"}
		case forbidden:
			e.Request.Refusal = fsm.Reason{Cause: fsm.CauseForbidden, Text: err.Error()}
		case err != nil:
			e.Request.Refusal = fsm.Reason{Cause: fsm.CauseUsage, Text: err.Error()}
		default:
			e.Request = request
			if d.Comment.MaybeEdited {
				e.Request.Refusal = fsm.Reason{Cause: fsm.CauseMaybeEdited}
			}
		}
		// A replayed webhook has a new delivery id, but the same comment.
		e.Kind, e.Key = fsm.EventComment, "comment/"+strconv.FormatInt(int64(d.Comment.ID), 10)
		e.User, e.Comment, e.Written, e.Access = d.Comment.Author, d.Comment.ID, d.Comment.Written.UTC(), d.Access
	}
	if f.Allowlist.Allows(d.Pull.Repo) {
		return Decision{Event: e}
	}
	v := Decision{Ignored: fmt.Sprintf("%s is not in --repo-allowlist", d.Pull.Repo)}
	if d.Kind == forge.Opened {
		e.Key = "opened"
	}
	if e.Key != "" && !f.SilenceAllowlist { // a person is waiting for an answer
		v.Event = fsm.Event{Kind: fsm.EventDenied, Pull: e.Pull, Key: e.Key, User: e.User}
	}
	return v
}
