package maintenance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
)

// triesAfterAbort limits the tries of each step after an abort, because a person is
// waiting for the abort to finish.
const triesAfterAbort = 3

// runPhase does the leader's work for a slot's current phase and step. ctx ends when
// the slot leaves them.
func (c *coordinator) runPhase(ctx context.Context, s fsm.Slot) {
	if s.Halted {
		c.log.Error("maintenance halted", "group", s.Group, "machine", s.Machine, "at", s.Note, "output", s.Output)
		return
	}
	c.log.Info("maintenance slot", "group", s.Group, "machine", s.Machine, "slot", s.ID, "phase", s.Phase, "step", s.Step+1)
	switch s.Phase {
	case fsm.SlotDraining:
		c.await(ctx, s, s.Procedure.DrainTimeout, "did not drain", func(ctx context.Context) error { return c.checkDrained(ctx, s.Machine) })
	case fsm.SlotBefore, fsm.SlotAfter:
		c.runStep(ctx, s)
	case fsm.SlotReady:
		c.approveRequests(ctx, s.SlotRef)
	case fsm.SlotDown:
		if workqueue.Sleep(ctx, s.Procedure.ReturnTimeout) {
			c.halt(ctx, s, fmt.Sprintf("%s did not report back within %s", s.Machine, s.Procedure.ReturnTimeout), "")
		}
	case fsm.SlotReturning:
		graceEnds := time.Now().Add(s.Grace)
		c.await(ctx, s, s.Grace+s.Procedure.ReturnTimeout, "did not return", func(ctx context.Context) error { return c.checkReturned(ctx, s, graceEnds) })
	case fsm.SlotSettling:
		c.note(ctx, &s, fmt.Sprintf("a pause of %s", s.Procedure.Settle), "")
		if workqueue.Sleep(ctx, s.Procedure.Settle) {
			c.propose(ctx, fsm.AdvanceSlot{SlotRef: s.SlotRef})
		}
	}
}

func (c *coordinator) halt(ctx context.Context, s fsm.Slot, note, output string) {
	c.propose(ctx, fsm.NoteSlot{SlotRef: s.SlotRef, Note: note, Output: output, Halt: true})
}

// await advances a slot once check returns nil, or halts it after limit.
func (c *coordinator) await(ctx context.Context, s fsm.Slot, limit time.Duration, failure string, check func(context.Context) error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := check(limited)
		if err == nil {
			c.propose(ctx, fsm.AdvanceSlot{SlotRef: s.SlotRef})
			return
		}
		c.note(ctx, &s, err.Error(), "")
		if !workqueue.Sleep(limited, pollInterval/2) {
			c.halt(ctx, s, fmt.Sprintf("%s %s within %s: %v", s.Machine, failure, limit, err), "")
			return
		}
	}
}

// runStep tries a slot's current step until it passes or times out.
func (c *coordinator) runStep(ctx context.Context, s fsm.Slot) {
	check := s.Checks()[s.Step]
	step := fmt.Sprintf("step %d of %s, %s,", s.Step+1, s.Phase, describe(check))
	limited, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	c.note(ctx, &s, step+" is running", "")
	var output string
	var failure error
	for tries := 1; ; tries++ {
		tryOutput, err := tryStep(limited, check, s, c.env)
		if err == nil {
			c.propose(ctx, fsm.AdvanceSlot{SlotRef: s.SlotRef})
			return
		}
		// If the timeout cut this try short, the previous error is more useful.
		if failure == nil || limited.Err() == nil {
			output, failure = tryOutput, err
		}
		c.note(ctx, &s, fmt.Sprintf("%s is failing: %v", step, failure), output)
		if s.Outcome == fsm.SlotAborted && tries == triesAfterAbort || !workqueue.Sleep(limited, workqueue.Backoff(tries-1)) {
			break
		}
	}
	if s.Outcome == "" {
		c.halt(ctx, s, fmt.Sprintf("%s did not pass within %s: %v", step, check.Timeout, failure), output)
	} else if ctx.Err() == nil {
		c.log.Warn("a failing maintenance step was skipped", "machine", s.Machine, "step", step, "error", failure, "output", output)
		c.propose(ctx, fsm.AdvanceSlot{SlotRef: s.SlotRef, Remark: fmt.Sprintf("%s never passed: %v: %q", step, failure, tail(output, 200))})
	}
}

// approveRequests checks again, for each new request, whether the machine can go down now.
func (c *coordinator) approveRequests(ctx context.Context, ref fsm.SlotRef) {
	c.watchSlots(ctx, func(open []fsm.Slot) {
		for _, s := range open {
			if s.SlotRef != ref || s.Cleared == s.Asks || c.sinceLastRequest(s) > requestActiveFor {
				continue
			}
			if err := c.approve(ctx, s); err != nil && !store.RefusedAs(err, fsm.Fenced) {
				c.note(ctx, &s, err.Error(), "")
				workqueue.Sleep(ctx, pollInterval/2) // the note triggers the watch, so pause to avoid a busy loop
			}
		}
	})
}

func (c *coordinator) approve(ctx context.Context, s fsm.Slot) error {
	if group, err := c.Group(s.Group); err == nil && !group.Window.Open(c.store.Now()) {
		_, err := c.leader.Propose(ctx, fsm.LapseSlot{SlotRef: s.SlotRef, Ask: s.Asks, Why: "the window closed before the machine was ready"})
		return err
	}
	if s.IsNode {
		if err := c.checkDrained(ctx, s.Machine); err != nil {
			return err
		}
	}
	voters, err := c.checkCanTakeDown(ctx, s.Machine)
	if err != nil {
		return err
	}
	_, err = c.leader.Propose(ctx, fsm.ClearSlot{SlotRef: s.SlotRef, Ask: s.Asks, Voters: voters})
	return err
}

// checkReturned returns an error that says why a node is not back in service yet, or nil.
func (c *coordinator) checkReturned(ctx context.Context, s fsm.Slot, graceEnds time.Time) error {
	var restarted, running, known bool
	err := c.store.View(func(v *fsm.View) {
		restarted = v.Restarted(s)
		for _, n := range v.NodesNamed(s.Machine) {
			known, running = true, running || !n.Stopping && c.leader.InTouch(n.ID)
		}
	})
	switch {
	case err != nil:
		return err
	case !known:
		return errors.New("it is not a member of the cluster")
	case !running:
		return errors.New("it is stopping or down")
	case !restarted && time.Now().Before(graceEnds):
		return errors.New("it has yet to restart")
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	if err := c.leader.AwaitCaughtUp(ctx, s.Machine); err != nil {
		return fmt.Errorf("it has yet to catch up: %w", err)
	}
	return nil
}
