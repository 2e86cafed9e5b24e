// Package report is the leader's work of telling: it renders the outbox and
// sends it to the forges.
//
// On one pull request, comments go out in order and before any status, so a
// job's answer precedes its final status. Pull requests never wait for each other.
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

// Config configures a leader's reporting.
type Config struct {
	Forges forge.Set
	// Grammar writes the commands that answers suggest.
	Grammar comment.Parser
	Style
	Notices Notices
	// NoAutomergeLabel calls off a merge that has yet to happen.
	NoAutomergeLabel string
	// StatusName is the prefix of status contexts.
	StatusName string
	// BaseURL is where people reach the cluster, without a final slash, or empty.
	BaseURL string
	Log     *slog.Logger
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
	// maxFailures is when to give up on something that the forge fails on
	// while it is otherwise well: after about a quarter of an hour.
	maxFailures = 120
)

type reporter struct {
	Config
	leader *store.Leader
	store  *store.Store
	quiet  *slog.Logger

	failures workqueue.FailureCount[fsm.PullID]
	// inherited are the pull requests that were owed something when the term
	// began. An earlier leader's writes to them may be on their way until landed.
	inherited map[fsm.PullID]bool
	landed    time.Time
}

// Run reports until ctx, which is the term's, ends.
func Run(ctx context.Context, leader *store.Leader, cfg Config) {
	r := &reporter{Config: cfg, leader: leader, store: leader.Store(), quiet: logs.Quiet(cfg.Log)}
	r.inherited, r.landed = map[fsm.PullID]bool{}, time.Now().Add(inFlight)
	_ = r.store.View(func(v *fsm.View) { // an error ends the term
		for _, id := range v.PullsInOutbox() {
			r.inherited[id] = true
		}
	})
	var errands sync.WaitGroup
	defer errands.Wait()
	errands.Go(func() { r.runTasks(ctx) })
	q := workqueue.New(ctx, workers, r.process)
	defer q.Wait()
	r.store.Follow(ctx, fsm.TopicOutbox, func(v *fsm.View) (changes []fsm.Change) {
		for _, id := range v.PullsInOutbox() {
			changes = append(changes, fsm.Change{Pull: id})
		}
		return changes
	}, func(c fsm.Change) { q.Add(c.Pull) })
}

// process sends a pull request what it is owed.
func (r *reporter) process(ctx context.Context, id fsm.PullID, failures int) workqueue.Again {
	f, err := r.Forges.For(id.Repo)
	var again workqueue.Again
	for owed := true; owed && err == nil; {
		var m fsm.Message
		var statuses []fsm.Status
		err = r.store.View(func(v *fsm.View) {
			if m, owed = v.NextMessage(id); !owed {
				statuses = v.DueStatuses(id)
			}
		})
		switch {
		case err != nil:
		case owed:
			if err = r.deliver(ctx, f, m); err == nil {
				failures = 0
				r.failures.Clear(id)
			}
		case r.inherited[id] && time.Now().Before(r.landed):
			again.After = time.Until(r.landed) + time.Millisecond // or an older value could land on top
		default:
			again.After, err = r.sendStatuses(ctx, f, statuses, r.attempt(id))
		}
	}
	if err == nil || ctx.Err() != nil {
		r.failures.Clear(id)
		return again
	}
	r.quiet.Warn("cannot report to the forge yet", "pull", id.String(), "error", err)
	if forge.Denied(err) { // anything new is worth a try at once
		return workqueue.Again{After: forge.DenialPause(r.failures.Count(id))}
	}
	return workqueue.Retry(failures, pauseAfter(err))
}

// shouldGiveUp reports whether a call that failed will never succeed. strikes
// counts the attempt, and returns how many in a row have failed.
func shouldGiveUp(ctx context.Context, f forge.Forge, err error, strikes func() int) bool {
	fault := forge.Blame(ctx, f, err)
	if fault == forge.Refused && forge.Denied(err) {
		return strikes() >= forge.MaxDenials
	}
	return fault == forge.Refused || fault == forge.Gone || fault == forge.Broken && strikes() >= maxFailures
}

// attempt counts one strike at most, however many calls fail in it.
func (r *reporter) attempt(id fsm.PullID) (strikes func() int) {
	return sync.OnceValue(func() int { return r.failures.Add(id) })
}

// linger returns a context that outlives the term by a little. Only the sender
// knows what became of a write to the forge, so it should see it through.
func linger(term context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(term))
	stop := context.AfterFunc(term, func() {
		workqueue.Sleep(ctx, inFlight)
		cancel()
	})
	return ctx, func() { stop(); cancel() }
}

func (r *reporter) record(ctx context.Context, op fsm.Op) error {
	ctx, cancel := linger(ctx)
	defer cancel()
	_, err := r.store.Propose(ctx, op)
	return err
}
