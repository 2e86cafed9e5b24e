package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/identity"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/store/blob"
)

const (
	// retryLimit is how long a run retries an unreachable forge or peer before it fails.
	retryLimit = 30 * time.Minute
	// downloadRetryLimit is short, because a node may have no internet access by design.
	downloadRetryLimit = 20 * time.Second
)

// isTransient reports whether an error may go away on a retry.
func isTransient(err error) bool {
	return forge.Is(err, forge.Unavailable) || forge.Is(err, forge.RateLimited) ||
		slices.ContainsFunc([]error{checkout.ErrUnreachable, workflow.ErrUnreachable, store.ErrUnavailable, blob.ErrCorrupt, identity.ErrNoKey},
			func(kind error) bool { return errors.Is(err, kind) })
}

// retry calls try until it succeeds, fails with a permanent error, or limit has passed.
func (a *attempt) retry(limit time.Duration, try func(context.Context) error) error {
	const maxBroken, maxDenied, maxMissing = 4, 8, 20
	deadline := time.Now().Add(limit)
	for failures := 0; ; failures++ {
		err := try(a.assigned)
		again := isTransient(err) || forge.Is(err, forge.Broken) && failures < maxBroken || checkout.Denied(err) && failures < maxDenied ||
			checkout.Missing(err) && a.fromFork.Load() && failures < maxMissing
		if !again || time.Now().After(deadline) {
			return err
		}
		a.runner.quiet.Warn("cannot prepare a run yet", "run", a.Run, "error", err)
		if !workqueue.Sleep(a.assigned, max(workqueue.Backoff(failures), forge.RetryAfter(err))) {
			return err
		}
	}
}
