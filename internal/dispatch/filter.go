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

// Filter decides which deliveries from a forge become queued events. Webhooks and
// catch-up both use it, so an event is the same whichever of them found it.
type Filter struct {
	Allowlist config.Allowlist
	// SilenceAllowlist turns off the comment that says a repository is not in the allowlist.
	SilenceAllowlist bool
	// Grammar parses comments. Its Bot field is left empty, because Decide sets it for each forge.
	Grammar comment.Parser
}

// Decision is what to do with a delivery.
type Decision struct {
	// Event is the event to queue. Its Kind is empty if there is none.
	Event fsm.Event
	// Ignored is the reason why the delivery starts no job. It is empty otherwise.
	Ignored string
}

// Decide turns a delivery that was received at the given time into an event, or says
// why it is ignored. format is the cluster's.
func (f Filter) Decide(from forge.Forge, d forge.Delivery, received time.Time, format fsm.Format) Decision {
	if d.Kind == forge.Irrelevant {
		return Decision{Ignored: d.Reason}
	}
	e := fsm.Event{Kind: fsm.EventPullChanged, Pull: d.Pull, User: d.Sender, Received: received.UTC()}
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
		case request.Format() > format:
			e.Request.Refusal = fsm.Reason{Cause: fsm.CauseForbidden, Text: fsm.RequireFormat("This command", request.Format(), format).Error() + "."}
		default:
			e.Request = request
			if d.Comment.MaybeEdited {
				e.Request.Refusal = fsm.Reason{Cause: fsm.CauseMaybeEdited}
			}
		}
		// The deduplication key is the comment's id, because a replayed webhook has a
		// new delivery id.
		e.Kind, e.Key = fsm.EventComment, "comment/"+strconv.FormatInt(int64(d.Comment.ID), 10)
		e.User, e.Comment, e.Written, e.Access = d.Comment.Author, d.Comment.ID, d.Comment.Written.UTC(), d.Access
	}
	if f.Allowlist.Allows(d.Pull.Repo) {
		return Decision{Event: e}
	}
	decision := Decision{Ignored: fmt.Sprintf("%s is not in --repo-allowlist", d.Pull.Repo)}
	if d.Kind == forge.Opened {
		e.Key = "opened"
	}
	if e.Key != "" && !f.SilenceAllowlist { // a person is waiting for an answer
		decision.Event = fsm.Event{Kind: fsm.EventDenied, Pull: e.Pull, Key: e.Key, User: e.User}
	}
	return decision
}
