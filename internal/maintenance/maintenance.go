// Package maintenance grants maintenance slots, which let machines restart in turn, and
// runs the checks before and after each restart. It runs on the leader.
//
// It keeps nothing in memory that the next leader would need. Every wait is timed on
// the monotonic clock from when this leader first saw it, so an election can extend a
// pause or a time limit but never shorten one. A step that was running during an
// election is run again.
package maintenance

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/logs"
	"github.com/atoll/atoll/store"
)

const (
	// pollInterval is how often clocks and peers are checked, since no watch covers them.
	pollInterval = 500 * time.Millisecond
	// requestActiveFor is how long after a request its sender is assumed to be waiting
	// for the answer.
	requestActiveFor = 5 * time.Second
	// pollerTimeout takes the place of the group's ask timeout for callers of the admin
	// API, because they ask continuously.
	pollerTimeout = time.Minute
)

type coordinator struct {
	Config
	leader     *store.Leader
	store      *store.Store
	env        []string
	log, quiet *slog.Logger

	mu sync.Mutex
	// requests holds the latest request for each open slot.
	requests map[fsm.SlotID]request
}

type request struct {
	number uint64
	seen   time.Time
}

// task is the goroutine that handles a slot's current phase and step.
type task struct {
	fsm.SlotRef
	cancel context.CancelFunc
	done   chan struct{}
}

// Run advances slots until ctx ends. The caller cancels ctx when the leadership ends.
// env is the environment of the checks.
func Run(ctx context.Context, leader *store.Leader, cfg Config, env []string, log *slog.Logger) {
	c := &coordinator{Config: cfg, leader: leader, store: leader.Store(), env: env, log: log, quiet: logs.Quiet(log)}
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { c.watchSlots(ctx, func(open []fsm.Slot) { c.grantNext(ctx, open) }) })

	tasks := map[string]task{}
	c.watchSlots(ctx, func(open []fsm.Slot) {
		current := map[string]task{}
		for _, s := range open {
			c.expireIfAbandoned(ctx, s)
			if s.Phase == fsm.SlotWaiting {
				continue
			}
			if previous, ok := tasks[s.Machine]; ok && previous.SlotRef == s.SlotRef {
				current[s.Machine] = previous
				continue
			} else if ok {
				// A step must have ended before the step that undoes it starts.
				previous.cancel()
				<-previous.done
			}
			taskCtx, cancel := context.WithCancel(ctx)
			t := task{s.SlotRef, cancel, make(chan struct{})}
			current[s.Machine] = t
			workers.Go(func() {
				defer close(t.done)
				c.runPhase(taskCtx, s)
			})
		}
		for machine, t := range tasks {
			if _, ok := current[machine]; !ok {
				t.cancel()
				c.log.Info("maintenance slot ended", "machine", machine, "slot", t.ID)
			}
		}
		tasks = current
	})
}

// watchSlots calls visit with the open slots whenever they change, and at intervals
// while there are any.
func (c *coordinator) watchSlots(ctx context.Context, visit func([]fsm.Slot)) {
	watch := c.store.Watch(fsm.TopicMaintenance)
	defer watch.Close()
	for tick := (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-watch.Ready():
		case <-tick:
		}
		watch.Take()
		open, err := c.openSlots()
		if err != nil {
			return // a failed read also ends the leadership
		}
		visit(open)
		if tick = nil; len(open) > 0 {
			tick = time.After(pollInterval)
		}
	}
}

// openSlots returns the open slots, and records when each new request was first seen.
func (c *coordinator) openSlots() (open []fsm.Slot, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err = c.store.View(func(v *fsm.View) { open = v.OpenSlots() })
	requests := make(map[fsm.SlotID]request, len(open))
	for _, s := range open {
		if requests[s.ID] = c.requests[s.ID]; requests[s.ID].number != s.Asks {
			requests[s.ID] = request{s.Asks, time.Now()}
		}
	}
	c.requests = requests
	return open, err
}

// sinceLastRequest returns the time since a slot was last asked for.
func (c *coordinator) sinceLastRequest(s fsm.Slot) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.requests[s.ID].seen)
}

// expireIfAbandoned ends a slot whose machine has stopped asking before it got
// permission to go down.
func (c *coordinator) expireIfAbandoned(ctx context.Context, s fsm.Slot) {
	limit := pollerTimeout
	if group, err := c.Group(s.Group); err == nil && s.Holder == fsm.FleetLockHolder {
		limit = group.AskTimeout
	}
	if s.Phase.Asking() && !s.Halted && c.sinceLastRequest(s) > limit {
		c.propose(ctx, fsm.LapseSlot{SlotRef: s.SlotRef, Ask: s.Asks, Why: fmt.Sprintf("it was not asked for again within %s", limit)})
	}
}

// grantNext grants a slot to the machine that has waited longest and can have one. It
// considers only machines that are asking right now, so one that has stopped asking
// does not block the others.
func (c *coordinator) grantNext(ctx context.Context, open []fsm.Slot) {
	for _, s := range open {
		if s.Phase != fsm.SlotWaiting || c.sinceLastRequest(s) > requestActiveFor {
			continue
		}
		err := c.grant(ctx, s, open)
		if err == nil {
			return // the grant triggers the next round
		}
		c.note(ctx, &s, err.Error(), "")
	}
}

func (c *coordinator) grant(ctx context.Context, s fsm.Slot, open []fsm.Slot) error {
	group, err := c.Group(s.Group)
	if err != nil {
		return fmt.Errorf("the leader's %w", err)
	}
	if refusal := fsm.NoRoom(group.Name, group.Slots, open); refusal != nil {
		return refusal
	}
	if !group.Window.Open(c.store.Now()) {
		return fmt.Errorf("group %s is outside its window, %s", group.Name, group.Window)
	}
	voters, err := c.checkCanTakeDown(ctx, s.Machine)
	if err != nil {
		return err
	}
	_, err = c.leader.Propose(ctx, fsm.GrantSlot{SlotRef: s.SlotRef, Slots: group.Slots, Procedure: group.Procedure, Voters: voters})
	return err
}

// note records what a slot is waiting for, if that has changed.
func (c *coordinator) note(ctx context.Context, s *fsm.Slot, note, output string) {
	if s.Note != note || s.Output != output {
		s.Note, s.Output = note, output
		c.propose(ctx, fsm.NoteSlot{SlotRef: s.SlotRef, Note: note, Output: output})
	}
}

// propose returns no error, because a proposal fails only if the slot has changed or
// the leadership has ended. Either way the decision no longer applies.
func (c *coordinator) propose(ctx context.Context, op fsm.Op) {
	if ctx.Err() != nil {
		return
	}
	if _, err := c.leader.Propose(ctx, op); store.Refused(err) && !store.RefusedAs(err, fsm.Fenced) {
		c.quiet.Warn("cannot advance a maintenance slot", "error", err)
	}
}
