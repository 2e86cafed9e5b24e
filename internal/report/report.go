// Package report sends the outbox to the forges: comments, commit statuses and
// automerges, and also apply notices. It reports drift in an issue and in notices. It runs on the leader.
//
// On each pull request, comments are sent in order and before any status, so a job's
// answer appears before its final status, and pull requests never wait for each other.
// Only a rate limit on comments changes that: they then wait in line, and statuses go ahead.
package report

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/logs"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
)

// Config configures the reporter.
type Config struct {
	Forges forge.Set
	// Grammar formats the commands that answers suggest.
	Grammar comment.Parser
	Style
	Notices Notices
	// NoAutomergeLabel is a pull request label that cancels a pending automerge.
	NoAutomergeLabel string
	// StatusName is the prefix of status contexts.
	StatusName string
	// BaseURL is where people reach the cluster, without a final slash, or empty.
	BaseURL string
	// GitCredentials is set if runs get the forge's credential.
	GitCredentials bool
	Log            *slog.Logger
}

// Style is how the operator wants comments to look.
type Style struct {
	// HideOutdated hides a plan's comment when another replaces it.
	HideOutdated bool
	// HideUnchanged leaves out the output of plans without changes.
	HideUnchanged bool
	// QuietPolicies leaves out the policy checks that passed.
	QuietPolicies bool
	// NoFolding shows every output open.
	NoFolding bool
	// ColourNested moves the signs of nested changes to the margin too.
	ColourNested bool
}

const (
	workers = 16
	// maxFailures is how many times in a row an item may fail, while the forge is
	// otherwise healthy, before it becomes a dead letter. That takes about a quarter of
	// an hour.
	maxFailures = 120
)

type reporter struct {
	Config
	leader *store.Leader
	store  *store.Store
	quiet  *slog.Logger

	outbox   *workqueue.Queue[fsm.PullID]
	lines    commentLines
	failures workqueue.FailureCount[fsm.PullID]
	// inherited holds the pull requests that had items in the outbox when this node
	// became leader. The previous leader's writes to them may still be in flight until
	// inFlightUntil.
	inherited     map[fsm.PullID]bool
	inFlightUntil time.Time
}

// Run sends the outbox until ctx ends. The caller cancels ctx when the leadership ends.
func Run(ctx context.Context, leader *store.Leader, cfg Config) {
	r := &reporter{Config: cfg, leader: leader, store: leader.Store(), quiet: logs.Quiet(cfg.Log)}
	r.inherited, r.inFlightUntil = map[fsm.PullID]bool{}, time.Now().Add(inFlightWait)
	_ = r.store.View(func(v *fsm.View) { // a failed read also ends the leadership
		for _, id := range v.PullsInOutbox() {
			r.inherited[id] = true
		}
	})
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { r.runTasks(ctx) })
	tasks.Go(func() { r.keepDriftIssues(ctx) })
	tasks.Go(func() { r.sendDriftNotices(ctx) })
	r.outbox, r.lines.byOwner = workqueue.New(ctx, workers, r.process), map[fsm.Repo]*commentLine{}
	defer r.outbox.Wait()
	r.store.Follow(ctx, fsm.TopicOutbox, func(v *fsm.View) (changes []fsm.Change) {
		for _, id := range v.PullsInOutbox() {
			changes = append(changes, fsm.Change{Pull: id})
		}
		return changes
	}, func(c fsm.Change) { r.outbox.Add(c.Pull) })
}

// process sends a pull request's pending comments, and then its pending statuses.
func (r *reporter) process(ctx context.Context, id fsm.PullID, failures int) workqueue.Again {
	f, err := r.Forges.For(id.Repo)
	var again workqueue.Again
	var held bool
	if err == nil {
		again.After, held, err = r.sendComments(ctx, f, id, func() { failures = 0; r.failures.Clear(id) })
	}
	// If it were sent earlier, the previous leader's older status could overwrite it.
	next := time.Until(r.inFlightUntil) + time.Millisecond
	if err == nil && (!r.inherited[id] || next <= 0) {
		next, err = r.sendStatuses(ctx, f, id, held)
	}
	if next > 0 && (again.After == 0 || next < again.After) {
		again.After = next
	}
	if err == nil || ctx.Err() != nil {
		if !held { // or a comment that is denied would never be given up
			r.failures.Clear(id)
		}
		return again
	}
	r.quiet.Warn("cannot report to the forge yet", "pull", id.String(), "error", err)
	// Unlike a Retry, this pause ends as soon as there is something new to send.
	if forge.Denied(err) {
		return workqueue.Again{After: forge.DenialPause(r.failures.Count(id))}
	}
	return workqueue.Retry(failures, pauseAfter(err))
}

// sendComments sends a pull request's comments, and calls sent after each. If a rate limit
// holds one back, wait is as that of commentLines.join.
func (r *reporter) sendComments(ctx context.Context, f forge.Forge, id fsm.PullID, sent func()) (wait time.Duration, held bool, err error) {
	for {
		var m fsm.Message
		var pending bool
		if err := r.store.View(func(v *fsm.View) { m, pending = v.NextMessage(id) }); err != nil {
			return 0, false, err
		}
		if pending {
			if wait, held = r.lines.join(id); held {
				return wait, true, nil
			}
			if err = r.deliver(ctx, f, m); forge.Is(err, forge.RateLimited) {
				r.quiet.Warn("comments wait for a rate limit", "repo", id.Repo.String(), "error", err)
				r.lines.hold(id, max(forge.RetryAfter(err), 10*time.Millisecond))
				continue
			}
		}
		if next, ok := r.lines.leave(id); ok {
			r.outbox.Add(next)
		}
		if err != nil || !pending {
			return 0, false, err
		}
		sent()
	}
}

// shouldGiveUp reports whether to stop retrying a call that failed. countFailure
// records the failure, and returns how many there have been in a row.
func shouldGiveUp(ctx context.Context, f forge.Forge, err error, countFailure func() int) bool {
	fault := forge.ConfirmFault(ctx, f, err)
	if fault == forge.Refused && forge.Denied(err) {
		return countFailure() >= forge.MaxDenials
	}
	return fault == forge.Refused || fault == forge.Gone || fault == forge.Broken && countFailure() >= maxFailures
}

// failureCounter returns a function that records one failure for the pull request,
// however often it is called, and returns the count.
func (r *reporter) failureCounter(id fsm.PullID) (countFailure func() int) {
	return sync.OnceValue(func() int { return r.failures.Add(id) })
}

// withGracePeriod returns a context that ends inFlightWait after the leadership does.
// Only the sender can learn whether a write to the forge succeeded, so it should finish
// the write and record the result.
func withGracePeriod(leadership context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(leadership))
	stop := context.AfterFunc(leadership, func() {
		workqueue.Sleep(ctx, inFlightWait)
		cancel()
	})
	return ctx, func() { stop(); cancel() }
}

// record proposes the result of a write to the forge. It works even if this node has
// just lost the leadership.
func (r *reporter) record(ctx context.Context, op fsm.Op) error {
	ctx, cancel := withGracePeriod(ctx)
	defer cancel()
	_, err := r.store.Propose(ctx, op)
	return err
}
