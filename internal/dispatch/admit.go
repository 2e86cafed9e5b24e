package dispatch

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
)

const (
	admitWorkers = 32
	// admitBatchSize is how many events can share one fetch of their pull request.
	admitBatchSize = 20
	// maxEventFailures is how many times in a row an event may fail, while the forge is
	// otherwise healthy, before it becomes a dead letter. With backoff that takes about
	// half a minute.
	maxEventFailures = 8
	// maxTimeouts is the same limit for requests that got no answer. It takes about a
	// quarter of an hour.
	maxTimeouts = 120
	// goneAfter is how many failures it takes to conclude that a known pull request was deleted.
	goneAfter = 3
)

// admitEvents processes the event queue until ctx ends. To admit an event is to check
// it against the forge and the server's settings, and to propose the result: the state
// machine then starts a job, refuses the command or drops the event.
func (d *dispatcher) admitEvents(ctx context.Context) {
	a := &admitter{dispatcher: d}
	defer a.reactions.Wait()
	q := workqueue.New(ctx, admitWorkers, a.process)
	defer q.Wait()
	d.store.Follow(ctx, fsm.TopicQueue, func(v *fsm.View) (changes []fsm.Change) {
		for _, id := range v.PullsWithEvents() {
			changes = append(changes, fsm.Change{Pull: id})
		}
		return changes
	}, func(c fsm.Change) { q.Add(c.Pull) })
}

type admitter struct {
	*dispatcher
	failures  workqueue.FailureCount[fsm.PullID]
	reactions sync.WaitGroup
	// merging is held from when a merge is found to be next until it is admitted.
	merging sync.Mutex
}

// process admits one batch of a pull request's events. Admitting an event changes the
// queue, so process is called again if there are more.
func (a *admitter) process(ctx context.Context, id fsm.PullID, failures int) workqueue.Again {
	event, err := a.admitBatch(ctx, id)
	if errors.Is(err, errEarlierMerge) {
		return workqueue.Again{After: time.Second}
	}
	if err != nil && ctx.Err() == nil && a.isSpecificToEvent(ctx, id, err) && a.failures.Add(id) >= failureLimit(err) {
		err = a.giveUp(ctx, id, event, err)
	}
	if err == nil || ctx.Err() != nil {
		a.failures.Clear(id)
		return workqueue.Again{}
	}
	a.quiet.Warn("cannot admit an event yet", "pull", id.String(), "error", err)
	// Unlike a Retry, this pause ends as soon as a new event arrives.
	if forge.Denied(err) {
		return workqueue.Again{After: forge.DenialPause(a.failures.Count(id))}
	}
	return workqueue.Retry(failures, forge.RetryAfter(err))
}

// giveUp turns an event into a dead letter, and stops whatever the event may have been meant to stop.
func (a *admitter) giveUp(ctx context.Context, id fsm.PullID, event fsm.EventID, cause error) error {
	op := fsm.GiveUpEvent{Pull: id, Event: event, Error: cause.Error(), AssumeStop: a.store.Format() >= fsm.Format2}
	var mustStay bool
	if err := a.store.View(func(v *fsm.View) { mustStay = !op.AssumeStop && v.HoldsBackChanges(id) }); err != nil || mustStay {
		return cause
	}
	a.Log.Error("event set aside", "pull", id.String(), "event", event, "error", cause)
	_, err := a.leader.Propose(ctx, op)
	return err
}

// failureLimit returns the number of failures after which an event becomes a dead letter.
func failureLimit(err error) int {
	switch failure, ok := errors.AsType[*forge.Error](err); {
	case forge.Denied(err):
		return forge.MaxDenials
	case ok && failure.InDoubt(): // part of the forge may be down
		return maxTimeouts
	}
	return maxEventFailures
}

// isSpecificToEvent reports whether err is specific to this event. It is false during an
// outage of the forge or the cluster, which does not count against the event.
func (a *admitter) isSpecificToEvent(ctx context.Context, id fsm.PullID, err error) bool {
	if errors.Is(err, store.ErrUnavailable) {
		return false
	}
	if _, ok := errors.AsType[*forge.Error](err); !ok {
		return true
	}
	f, _ := a.Forges.For(id.Repo)
	return forge.ConfirmFault(ctx, f, err) != forge.Unavailable
}

// admitBatch admits a pull request's next events in order. If one fails, it returns
// that event's id with the error.
func (a *admitter) admitBatch(ctx context.Context, id fsm.PullID) (event fsm.EventID, err error) {
	defer func() {
		// The event stays in the queue, so a panic here would crash every later leader too.
		if r := recover(); r != nil {
			a.Log.Error("panic while admitting an event", "panic", r, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", r)
		}
	}()
	var events []fsm.QueuedEvent
	var stored fsm.Pull
	var projects []fsm.Project
	var wasQueued bool
	err = a.store.View(func(v *fsm.View) {
		events = v.Admissible(id, admitBatchSize)
		stored, _ = v.Pull(id)
		_, wasQueued = v.QueuedPull(id)
		if slices.ContainsFunc(events, func(e fsm.QueuedEvent) bool { return e.Request.IsMatched() }) {
			projects = v.ProjectsOf(id)
		}
	})
	if err != nil {
		return 0, err
	}
	// The pull request is fetched after the events were read, so its state is at least
	// as new as every one of them.
	fetchOnce := sync.OnceValues(func() (forge.Pull, error) { return a.fetchPull(ctx, id, stored) })
	mergeIsKnown := stored.Merge != nil || a.store.Format() < fsm.Format2
	for _, e := range events {
		event = e.ID
		op := fsm.Admit{Pull: id, Event: e.ID}
		if e.Kind != fsm.EventDenied {
			pull, err := fetchOnce()
			if err != nil {
				return event, err
			}
			op.State, op.Skew = pull.State, pull.Now.Sub(a.store.Now())
			op.Retargeted = pull.State.Open && stored.State.BaseBranch != "" && stored.State.BaseBranch != pull.State.BaseBranch && a.store.Format() >= fsm.Format2
			if a.store.Format() >= fsm.Format2 {
				op.Queue, op.Dequeued = a.Gate.queuePlace(pull, wasQueued), pull.Dequeued
			}
			if err := a.decideEvent(ctx, &op, pullEvent{e, pull, stored, projects}); err != nil {
				return event, err
			}
			if pull.State.Merged && !mergeIsKnown {
				mergeIsKnown = true
				a.merging.Lock()
				defer a.merging.Unlock()
				if err := a.decideMerge(ctx, &op, pullEvent{e, pull, stored, projects}); err != nil {
					return event, err
				}
			}
		}
		if _, err := a.leader.Propose(ctx, op); err != nil && !store.RefusedAs(err, fsm.NotFound) { // NotFound means that a cancel dropped the event
			return event, err
		}
		if e.Kind == fsm.EventComment && !e.Examined && !op.Ignore && a.Gate.Emoji != "" {
			a.reactions.Go(func() { a.react(ctx, e) })
		}
		a.Log.Debug("event admitted", "pull", id.String(), "kind", e.Kind, "verb", e.Request.Verb)
	}
	return 0, nil
}

// fetchPull gets a pull request's current state from the forge. One that has been
// deleted is returned as closed.
func (a *admitter) fetchPull(ctx context.Context, id fsm.PullID, stored fsm.Pull) (forge.Pull, error) {
	f, err := a.Forges.For(id.Repo)
	if err != nil {
		return forge.Pull{}, err
	}
	pull, err := f.Pull(ctx, id)
	if forge.Is(err, forge.Gone) && stored.ID == id && a.failures.Count(id) >= goneAfter {
		stored.State.Open = false
		return forge.Pull{ID: id, State: stored.State, Now: a.store.Now()}, nil
	}
	return pull, err
}

// react adds the emoji reaction to a command's comment. Nothing depends on the
// reaction, so it is not retried.
func (a *admitter) react(ctx context.Context, e fsm.QueuedEvent) {
	f, err := a.Forges.For(e.Pull.Repo)
	if err == nil {
		err = f.React(ctx, e.Pull, e.Comment, a.Gate.Emoji)
	}
	if err != nil && ctx.Err() == nil {
		a.quiet.Warn("cannot react to a command (--emoji-reaction)", "pull", e.Pull.String(), "error", err)
	}
}
