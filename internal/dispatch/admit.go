package dispatch

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
)

const (
	admitWorkers = 32
	// admitBatchSize is how many events one look at the forge serves.
	admitBatchSize = 20
	// maxEventFailures in a row, while the forge is otherwise well, set an
	// event aside. With the pauses between them that takes about half a minute.
	maxEventFailures = 8
	// maxTimeouts take about a quarter of an hour.
	maxTimeouts = 120
	// goneAfter is how many failures confirm that a known pull request was deleted.
	goneAfter = 3
)

func (d *dispatcher) admitEvents(ctx context.Context) {
	in := &admitter{dispatcher: d}
	defer in.reactions.Wait()
	q := workqueue.New(ctx, admitWorkers, in.process)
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
}

// process admits a pull request's events. Admitting one is a change that brings
// the pull request here again.
func (in *admitter) process(ctx context.Context, id fsm.PullID, failures int) workqueue.Again {
	event, err := in.admitBatch(ctx, id)
	if err != nil && ctx.Err() == nil && in.isEventsFault(ctx, id, err) && in.failures.Add(id) >= failureLimit(err) {
		in.Log.Error("event set aside", "pull", id.String(), "event", event, "error", err)
		_, err = in.leader.Propose(ctx, fsm.GiveUpEvent{Pull: id, Event: event, Error: err.Error()})
	}
	if err == nil || ctx.Err() != nil {
		in.failures.Clear(id)
		return workqueue.Again{}
	}
	in.quiet.Warn("cannot admit an event yet", "pull", id.String(), "error", err)
	if forge.Denied(err) { // anything new is worth a try at once
		return workqueue.Again{After: forge.DenialPause(in.failures.Count(id))}
	}
	return workqueue.Retry(failures, forge.RetryAfter(err))
}

// failureLimit is the number of failures at which an event is set aside.
func failureLimit(err error) int {
	switch failure, ok := errors.AsType[*forge.Error](err); {
	case forge.Denied(err):
		return forge.MaxDenials
	case ok && failure.InDoubt(): // part of the forge may be down
		return maxTimeouts
	}
	return maxEventFailures
}

// isEventsFault tells an event that fails from a forge or a cluster that is down.
func (in *admitter) isEventsFault(ctx context.Context, id fsm.PullID, err error) bool {
	if errors.Is(err, store.ErrUnavailable) {
		return false
	}
	if _, ok := errors.AsType[*forge.Error](err); !ok {
		return true
	}
	f, _ := in.Forges.For(id.Repo)
	return forge.Blame(ctx, f, err) != forge.Unavailable
}

// admitBatch returns, with an error, the event that met it.
func (in *admitter) admitBatch(ctx context.Context, id fsm.PullID) (event fsm.EventID, err error) {
	defer func() {
		// The event would still be there for the next leader to crash on.
		if r := recover(); r != nil {
			in.Log.Error("panic while admitting an event", "panic", r, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", r)
		}
	}()
	var events []fsm.QueuedEvent
	var record fsm.Pull
	var known []fsm.Project
	err = in.store.View(func(v *fsm.View) {
		events = v.Admissible(id, admitBatchSize)
		record, _ = v.Pull(id)
		if slices.ContainsFunc(events, func(e fsm.QueuedEvent) bool { return e.Request.Selector.Pattern }) {
			known = v.ProjectsOf(id)
		}
	})
	if err != nil {
		return 0, err
	}
	// The forge is read after the events, so it reflects every one of them.
	look := sync.OnceValues(func() (forge.Pull, error) { return in.fetchPull(ctx, id, record) })
	for _, e := range events {
		event = e.ID
		op := fsm.Admit{Pull: id, Event: e.ID}
		if e.Kind != fsm.EventDenied {
			pull, err := look()
			if err != nil {
				return event, err
			}
			op.State, op.Skew = pull.State, pull.Now.Sub(in.store.Now())
			if err := in.decideEvent(ctx, &op, pullEvent{e, pull, record, known}); err != nil {
				return event, err
			}
		}
		if _, err := in.leader.Propose(ctx, op); err != nil && !store.RefusedAs(err, fsm.NotFound) { // a cancel drops events
			return event, err
		}
		if e.Kind == fsm.EventComment && !e.Examined && !op.Ignore && in.Gate.Emoji != "" {
			in.reactions.Go(func() { in.react(ctx, e) })
		}
		in.Log.Debug("event admitted", "pull", id.String(), "kind", e.Kind, "verb", e.Request.Verb)
	}
	return 0, nil
}

func (in *admitter) fetchPull(ctx context.Context, id fsm.PullID, record fsm.Pull) (forge.Pull, error) {
	f, err := in.Forges.For(id.Repo)
	if err != nil {
		return forge.Pull{}, err
	}
	pull, err := f.Pull(ctx, id)
	if forge.Is(err, forge.Gone) && record.ID == id && in.failures.Count(id) >= goneAfter {
		record.State.Open = false
		return forge.Pull{ID: id, State: record.State, Now: in.store.Now()}, nil
	}
	return pull, err
}

// react is a courtesy, so it is tried once.
func (in *admitter) react(ctx context.Context, e fsm.QueuedEvent) {
	f, err := in.Forges.For(e.Pull.Repo)
	if err == nil {
		err = f.React(ctx, e.Pull, e.Comment, in.Gate.Emoji)
	}
	if err != nil && ctx.Err() == nil {
		in.quiet.Warn("cannot react to a command (--emoji-reaction)", "pull", e.Pull.String(), "error", err)
	}
}
