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

// inFlight is how long a write whose fate is unknown is given to land, before
// it is made again or replaced. No forge takes an idempotency key for these.
const inFlight = 5 * time.Second

var (
	errInFlight   = errors.New("an earlier leader's post may still be under way")
	errStaleClaim = errors.New("this node was held up for so long that another may have posted")
)

func pauseAfter(err error) time.Duration {
	if failure, ok := errors.AsType[*forge.Error](err); ok && failure.InDoubt() {
		return inFlight
	}
	return forge.RetryAfter(err)
}

// marker differs between clusters, and after a restore, where ids repeat. It
// also names the command that it answers, for whoever audits a pull request.
func marker(m fsm.Message) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d/%d", m.ID, m.Created.UnixNano()))
	id := hex.EncodeToString(sum[:10])
	if m.Answers != 0 {
		id += fmt.Sprintf("-answers-%d", m.Answers)
	}
	return comment.Marker(id)
}

// deliver gets a message onto the forge once, or sets it aside.
func (r *reporter) deliver(ctx context.Context, f forge.Forge, m fsm.Message) error {
	id, err := r.post(ctx, f, m)
	if err != nil {
		if !shouldGiveUp(ctx, f, err, r.attempt(m.Pull)) {
			return err
		}
		r.Log.Error("comment set aside", "pull", m.Pull.String(), "error", err)
		_, err = r.leader.Propose(ctx, fsm.MessageRefused{MessageRef: m.Ref(), Error: err.Error()})
		return unlessSettled(err)
	}
	r.Log.Info("comment posted", "pull", m.Pull.String(), "job", m.Job, "comment", id)
	err = r.record(ctx, fsm.MessagePosted{MessageRef: m.Ref(), Comment: id})
	if m.Claims > 0 || err != nil {
		r.removeCopies(ctx, f, m)
	}
	if r.HideOutdated && err == nil {
		r.hideOutdated(ctx, f, m, id)
	}
	return unlessSettled(err)
}

// unlessSettled drops the refusal that means that another leader got there first.
func unlessSettled(err error) error {
	if store.RefusedAs(err, fsm.NotFound) {
		return nil
	}
	return err
}

// post returns the message's comment, which it makes unless it finds one.
func (r *reporter) post(ctx context.Context, f forge.Forge, m fsm.Message) (fsm.CommentID, error) {
	if m.Claims > 0 {
		switch copies, err := copiesOf(ctx, f, m); {
		case err != nil:
			return 0, err
		case len(copies) > 0:
			return copies[0], nil
		case r.inherited[m.Pull] && time.Now().Before(r.landed):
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
	if time.Since(claimed) > inFlight/2 {
		return 0, errStaleClaim
	}
	ctx, cancel := linger(ctx)
	defer cancel()
	return f.PostComment(ctx, m.Pull, body)
}

func copiesOf(ctx context.Context, f forge.Forge, m fsm.Message) (ids []fsm.CommentID, err error) {
	own, err := f.OwnComments(ctx, m.Pull)
	for _, c := range own {
		if strings.HasSuffix(strings.TrimSpace(c.Body), marker(m)) {
			ids = append(ids, c.ID)
		}
	}
	return ids, err
}

// removeCopies deletes all but the first comment of a message. A second one
// needs a post that was held up for longer than inFlight, such as that of a
// leader frozen in the act, which finds out here when it wakes.
func (r *reporter) removeCopies(ctx context.Context, f forge.Forge, m fsm.Message) {
	ctx, cancel := linger(ctx)
	defer cancel()
	copies, err := copiesOf(ctx, f, m)
	for i := 1; i < len(copies) && err == nil; i++ {
		err = f.DeleteComment(ctx, m.Pull, copies[i])
	}
	if err != nil {
		r.quiet.Warn("cannot check for a doubled comment", "pull", m.Pull.String(), "error", err)
	}
}
