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

// triesAfterAbort is how often a step is tried while a person waits to get on.
const triesAfterAbort = 3

// attend does the leader's part of one turn of a slot. ctx ends with the turn.
func (k *keeper) attend(ctx context.Context, s fsm.Slot) {
	if s.Halted {
		k.log.Error("maintenance halted", "group", s.Group, "machine", s.Machine, "at", s.Note, "output", s.Output)
		return
	}
	k.log.Info("maintenance slot", "group", s.Group, "machine", s.Machine, "slot", s.ID, "phase", s.Phase, "step", s.Step+1)
	switch s.Phase {
	case fsm.SlotDraining:
		k.await(ctx, s, s.Procedure.DrainTimeout, "did not drain", func(ctx context.Context) error { return k.drained(ctx, s.Machine) })
	case fsm.SlotBefore, fsm.SlotAfter:
		k.pass(ctx, s)
	case fsm.SlotReady:
		k.clearRequests(ctx, s.SlotRef)
	case fsm.SlotDown:
		if workqueue.Sleep(ctx, s.Procedure.ReturnTimeout) {
			k.halt(ctx, s, fmt.Sprintf("%s did not report back within %s", s.Machine, s.Procedure.ReturnTimeout), "")
		}
	case fsm.SlotReturning:
		graceEnds := time.Now().Add(s.Grace)
		k.await(ctx, s, s.Grace+s.Procedure.ReturnTimeout, "did not return", func(ctx context.Context) error { return k.returned(ctx, s, graceEnds) })
	case fsm.SlotSettling:
		k.note(ctx, &s, fmt.Sprintf("a pause of %s", s.Procedure.Settle), "")
		if workqueue.Sleep(ctx, s.Procedure.Settle) {
			k.propose(ctx, fsm.AdvanceSlot{SlotRef: s.SlotRef})
		}
	}
}

func (k *keeper) halt(ctx context.Context, s fsm.Slot, note, output string) {
	k.propose(ctx, fsm.NoteSlot{SlotRef: s.SlotRef, Note: note, Output: output, Halt: true})
}

// await advances a slot once nothing is in its way, or halts it at the limit.
func (k *keeper) await(ctx context.Context, s fsm.Slot, limit time.Duration, failure string, obstacle func(context.Context) error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := obstacle(limited)
		if err == nil {
			k.propose(ctx, fsm.AdvanceSlot{SlotRef: s.SlotRef})
			return
		}
		k.note(ctx, &s, err.Error(), "")
		if !workqueue.Sleep(limited, lookInterval/2) {
			k.halt(ctx, s, fmt.Sprintf("%s %s within %s: %v", s.Machine, failure, limit, err), "")
			return
		}
	}
}

// pass tries a slot's present step until it passes or its time is up.
func (k *keeper) pass(ctx context.Context, s fsm.Slot) {
	check := s.Checks()[s.Step]
	step := fmt.Sprintf("step %d of %s, %s,", s.Step+1, s.Phase, describe(check))
	limited, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	k.note(ctx, &s, step+" is running", "")
	var output string
	var failure error
	for tries := 1; ; tries++ {
		said, err := try(limited, check, s, k.env)
		if err == nil {
			k.propose(ctx, fsm.AdvanceSlot{SlotRef: s.SlotRef})
			return
		}
		if failure == nil || limited.Err() == nil { // a try that was cut short says less than the one before
			output, failure = said, err
		}
		k.note(ctx, &s, fmt.Sprintf("%s is failing: %v", step, failure), output)
		if s.Outcome == fsm.SlotAborted && tries == triesAfterAbort || !workqueue.Sleep(limited, workqueue.Backoff(tries-1)) {
			break
		}
	}
	if s.Outcome == "" {
		k.halt(ctx, s, fmt.Sprintf("%s did not pass within %s: %v", step, check.Timeout, failure), output)
	} else if ctx.Err() == nil {
		k.log.Warn("a maintenance step was passed over", "machine", s.Machine, "step", step, "error", failure, "output", output)
		k.propose(ctx, fsm.AdvanceSlot{SlotRef: s.SlotRef, Remark: fmt.Sprintf("%s never passed: %v: %q", step, failure, tail(output, 200))})
	}
}

// clearRequests looks anew, after each request, whether the machine can go down.
func (k *keeper) clearRequests(ctx context.Context, ref fsm.SlotRef) {
	k.follow(ctx, func(open []fsm.Slot) {
		for _, s := range open {
			if s.SlotRef != ref || s.Cleared == s.Asks || k.silence(s) > presentFor {
				continue
			}
			if err := k.clear(ctx, s); err != nil && !store.RefusedAs(err, fsm.Fenced) {
				k.note(ctx, &s, err.Error(), "")
				workqueue.Sleep(ctx, lookInterval/2) // the note is a change too
			}
		}
	})
}

func (k *keeper) clear(ctx context.Context, s fsm.Slot) error {
	if group, err := k.Group(s.Group); err == nil && !group.Window.Open(k.store.Now()) {
		_, err := k.leader.Propose(ctx, fsm.LapseSlot{SlotRef: s.SlotRef, Ask: s.Asks, Why: "the window closed before the machine was ready"})
		return err
	}
	if s.IsNode {
		if err := k.drained(ctx, s.Machine); err != nil {
			return err
		}
	}
	voters, err := k.spare(ctx, s.Machine)
	if err != nil {
		return err
	}
	_, err = k.leader.Propose(ctx, fsm.ClearSlot{SlotRef: s.SlotRef, Ask: s.Asks, Voters: voters})
	return err
}

// returned says why a node is not yet back at work.
func (k *keeper) returned(ctx context.Context, s fsm.Slot, graceEnds time.Time) error {
	var restarted, running, known bool
	err := k.store.View(func(v *fsm.View) {
		restarted = v.Restarted(s)
		for _, n := range v.NodesNamed(s.Machine) {
			known, running = true, running || !n.Stopping && k.leader.InTouch(n.ID)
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
	if err := k.leader.AwaitCaughtUp(ctx, s.Machine); err != nil {
		return fmt.Errorf("it has yet to catch up: %w", err)
	}
	return nil
}
