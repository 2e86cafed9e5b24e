package forge

import (
	"context"
	"time"

	"github.com/atoll/atoll/fsm"
)

// Review is an approval or a request for changes, by a reviewer who counts for
// Forge.Approved.
type Review struct {
	Author    string
	Commit    fsm.Commit
	Approves  bool
	Dismissed bool
}

// Approves is the rule of Forge.Approved, over reviews from oldest to newest.
// Only each person's latest review counts.
func Approves(reviews []Review, head fsm.Commit) (approved bool) {
	last := map[string]Review{}
	for _, r := range reviews {
		last[r.Author] = r
	}
	for _, r := range last {
		if !r.Dismissed && !r.Approves {
			return false
		}
		approved = approved || !r.Dismissed && r.Commit == head
	}
	return approved
}

// Poll calls check, with growing pauses, until it is done or the timeout has
// passed. Forges compute some values only after they are first requested, and
// send no webhook when they finish.
func Poll(ctx context.Context, timeout time.Duration, check func() (done bool, err error)) error {
	deadline := time.Now().Add(timeout)
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 4*time.Second) {
		if done, err := check(); done || err != nil || time.Now().Add(pause).After(deadline) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return NewError("wait for the forge", nil, ctx.Err())
		}
	}
}
