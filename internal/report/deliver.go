package report

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/store"
)

// inFlightWait is how long to wait for a write with an unknown result to take effect,
// before it is repeated or replaced. The wait is needed because no forge accepts an
// idempotency key for comments or statuses.
const inFlightWait = 5 * time.Second

var (
	errInFlight   = errors.New("an earlier leader's post may still be under way")
	errStaleClaim = errors.New("this node was delayed for so long that another may have posted")
)

func pauseAfter(err error) time.Duration {
	if failure, ok := errors.AsType[*forge.Error](err); ok && failure.InDoubt() {
		return inFlightWait
	}
	return forge.RetryAfter(err)
}

// marker returns the hidden text that identifies a message's comment on the forge. It
// includes the creation time, because message ids repeat between clusters and after a
// restore. It also names the comment that is being answered, for anyone who audits the
// pull request.
func marker(m fsm.Message) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d/%d", m.ID, m.Created.UnixNano()))
	id := hex.EncodeToString(sum[:10])
	if m.Answers != 0 {
		id += fmt.Sprintf("-answers-%d", m.Answers)
	}
	return comment.Marker(id)
}

// deliver posts a message as exactly one comment, or makes it a dead letter if the
// forge keeps rejecting it.
func (r *reporter) deliver(ctx context.Context, f forge.Forge, m fsm.Message) error {
	id, err := r.post(ctx, f, m)
	if err != nil {
		if !shouldGiveUp(ctx, f, err, r.failureCounter(m.Pull)) {
			return err
		}
		r.Log.Error("comment set aside", "pull", m.Pull.String(), "error", err)
		_, err = r.leader.Propose(ctx, fsm.MessageRefused{MessageRef: m.Ref(), Error: err.Error()})
		return ignoreAlreadyDone(err)
	}
	r.Log.Info("comment posted", "pull", m.Pull.String(), "job", m.Job, "comment", id)
	err = r.record(ctx, fsm.MessagePosted{MessageRef: m.Ref(), Comment: id})
	if m.Claims > 0 || err != nil {
		r.removeDuplicates(ctx, f, m)
	}
	if r.HideOutdated && err == nil {
		r.hideOutdated(ctx, f, m, id)
	}
	return ignoreAlreadyDone(err)
}

// ignoreAlreadyDone returns nil for the refusal that means that the item has already
// left the outbox, as when another leader has sent it.
func ignoreAlreadyDone(err error) error {
	if store.RefusedAs(err, fsm.NotFound) {
		return nil
	}
	return err
}

// post returns the id of the message's comment. Each try is recorded as a claim before
// the comment is posted, so if there are claims, post first looks for a comment that an
// earlier try made.
func (r *reporter) post(ctx context.Context, f forge.Forge, m fsm.Message) (fsm.CommentID, error) {
	if m.Claims > 0 {
		switch comments, err := findComments(ctx, f, m); {
		case err != nil:
			return 0, err
		case len(comments) > 0:
			return comments[0], nil
		case r.inherited[m.Pull] && time.Now().Before(r.inFlightUntil):
			return 0, errInFlight
		}
	}
	body, err := r.render(ctx, f, m)
	if err != nil {
		return 0, err
	}
	claimed := time.Now()
	if _, err := r.leader.Propose(ctx, fsm.ClaimMessage{MessageRef: m.Ref()}); err != nil {
		return 0, err
	}
	if time.Since(claimed) > inFlightWait/2 {
		return 0, errStaleClaim
	}
	ctx, cancel := withGracePeriod(ctx)
	defer cancel()
	return f.PostComment(ctx, m.Pull, body)
}

func findComments(ctx context.Context, f forge.Forge, m fsm.Message) (ids []fsm.CommentID, err error) {
	own, err := f.OwnComments(ctx, m.Pull)
	for _, c := range own {
		if strings.HasSuffix(strings.TrimSpace(c.Body), marker(m)) {
			ids = append(ids, c.ID)
		}
	}
	return ids, err
}

// removeDuplicates deletes all but the first comment of a message. A duplicate can
// appear only if a post was delayed for longer than inFlightWait, as when a leader is
// frozen while posting. That leader gets here when it resumes.
func (r *reporter) removeDuplicates(ctx context.Context, f forge.Forge, m fsm.Message) {
	ctx, cancel := withGracePeriod(ctx)
	defer cancel()
	comments, err := findComments(ctx, f, m)
	for i := 1; i < len(comments) && err == nil; i++ {
		err = f.DeleteComment(ctx, m.Pull, comments[i])
	}
	if err != nil {
		r.quiet.Warn("cannot check for a duplicate comment", "pull", m.Pull.String(), "error", err)
	}
}
