package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/store/blob"
)

const (
	// retryLimit is how long a run waits for a forge or a peer that is away, before
	// it answers with the error.
	retryLimit = 30 * time.Minute
	// downloadRetryLimit is short, since a node may never be meant to reach the makers.
	downloadRetryLimit = 20 * time.Second
)

// isTransient reports whether waiting may mend an error.
func isTransient(err error) bool {
	return forge.Is(err, forge.Unavailable) || forge.Is(err, forge.RateLimited) ||
		slices.ContainsFunc([]error{checkout.ErrUnreachable, workflow.ErrUnreachable, store.ErrUnavailable, blob.ErrCorrupt},
			func(kind error) bool { return errors.Is(err, kind) })
}

// retry calls try until it succeeds, or fails in a way that waiting does not mend.
func (a *attempt) retry(limit time.Duration, try func(context.Context) error) error {
	const maxBroken, maxDenied = 4, 8
	deadline := time.Now().Add(limit)
	for failures := 0; ; failures++ {
		err := try(a.wanted)
		again := isTransient(err) || forge.Is(err, forge.Broken) && failures < maxBroken || checkout.Denied(err) && failures < maxDenied
		if !again || time.Now().After(deadline) {
			return err
		}
		a.r.quiet.Warn("a run cannot get ready yet", "run", a.Run, "error", err)
		if !workqueue.Sleep(a.wanted, max(workqueue.Backoff(failures), forge.RetryAfter(err))) {
			return err
		}
	}
}
