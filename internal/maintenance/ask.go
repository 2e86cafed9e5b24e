package maintenance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

// answerWithin is how long a request waits for a yes. It is less than presentFor.
const answerWithin = 2 * time.Second

// Ask makes one request for a slot, on any node, and returns the slot as it is
// a moment later. The machine may go down if its phase is then SlotDown and it
// has not halted.
func Ask(ctx context.Context, st *store.Store, op fsm.AskSlot) (fsm.Slot, error) {
	watch := st.Watch(fsm.TopicMaintenance)
	defer watch.Close()
	if _, err := st.Propose(ctx, op); err != nil {
		return fsm.Slot{}, err
	}
	var s fsm.Slot
	var found bool
	look := func(v *fsm.View) {
		if op.ID != 0 {
			s, found = v.Slot(op.ID)
		} else {
			s, found = v.SlotOf(op.Machine)
			op.ID = s.ID
		}
	}
	err := st.Read(ctx, look)
	if err == nil && found && s.Phase == fsm.SlotDown && !s.Halted {
		return s, confirm(ctx, st, s)
	}
	first, patience := s, time.After(answerWithin)
	for ; err == nil && found && s.Phase.Asking() && !s.Halted; err = st.View(look) {
		if s.Phase == fsm.SlotReady && s.Cleared >= first.Asks {
			if _, err := st.Propose(ctx, fsm.UseSlot{SlotRef: s.SlotRef, Ask: first.Asks}); err == nil {
				err = st.Read(ctx, look)
				return s, err
			} else if !store.Refused(err) {
				return s, err
			}
		}
		select {
		case <-watch.Ready():
			watch.Take()
		case <-patience:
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

// confirm looks at the quorum again before a node that has yet to restart gets a
// second yes, since other voters may have died after the first.
func confirm(ctx context.Context, st *store.Store, s fsm.Slot) error {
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
