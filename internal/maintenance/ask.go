package maintenance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

// askWait is how long a request waits for permission to go down. It must be less than
// requestActiveFor.
const askWait = 2 * time.Second

// Ask makes one request for a slot, on any node, and returns the slot after waiting at
// most askWait. The machine may go down if the slot's phase is SlotDown and it has not
// halted.
func Ask(ctx context.Context, st *store.Store, op fsm.AskSlot) (fsm.Slot, error) {
	watch := st.Watch(fsm.TopicMaintenance)
	defer watch.Close()
	if _, err := st.Propose(ctx, op); err != nil {
		return fsm.Slot{}, err
	}
	var s fsm.Slot
	var found bool
	readSlot := func(v *fsm.View) {
		if op.ID != 0 {
			s, found = v.Slot(op.ID)
		} else {
			s, found = v.SlotOf(op.Machine)
			op.ID = s.ID
		}
	}
	err := st.Read(ctx, readSlot)
	if err == nil && found && s.Phase == fsm.SlotDown && !s.Halted {
		return s, recheckQuorum(ctx, st, s)
	}
	first, timeout := s, time.After(askWait)
	for ; err == nil && found && s.Phase.Asking() && !s.Halted; err = st.View(readSlot) {
		if s.Phase == fsm.SlotReady && s.Cleared >= first.Asks {
			if _, err := st.Propose(ctx, fsm.UseSlot{SlotRef: s.SlotRef, Ask: first.Asks}); err == nil {
				err = st.Read(ctx, readSlot)
				return s, err
			} else if !store.Refused(err) {
				return s, err
			}
		}
		select {
		case <-watch.Ready():
			watch.Take()
		case <-timeout:
			return s, nil
		case <-ctx.Done():
			return s, nil
		}
	}
	if err == nil && !found {
		err = &fsm.Refusal{Code: fsm.NotFound, Message: "the request was withdrawn or has lapsed; ask again"}
	}
	return s, err
}

// recheckQuorum checks the quorum again when a node that already has permission to go
// down asks again before it restarts. Other voters may have died since the first
// request.
func recheckQuorum(ctx context.Context, st *store.Store, s fsm.Slot) error {
	members, err := st.Members()
	var restarted bool
	if err = errors.Join(err, st.View(func(v *fsm.View) { restarted = v.Restarted(s) })); err != nil || restarted {
		return err
	}
	voters := slices.DeleteFunc(members, func(m store.Member) bool { return !m.Voter })
	if len(voters) == 1 || !slices.ContainsFunc(voters, func(m store.Member) bool { return m.Name == s.Machine }) {
		return nil
	}
	return st.CanTakeDown(ctx, s.Machine)
}
