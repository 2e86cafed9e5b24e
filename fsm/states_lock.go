package fsm

import (
	"fmt"
	"slices"
	"time"
)

// StateLock is Terraform's lock on a state. It has no expiry.
type StateLock struct {
	// ID, Operation and Who are as Terraform gave them.
	ID        string `json:"id"`
	Operation string `json:"operation,omitempty"`
	Who       string `json:"who,omitempty"`
	// User is whose credential took it.
	User string `json:"user,omitempty"`
	// Run is set on the lock of a run, which lasts as long as that run's guard.
	Run     RunID     `json:"run,omitempty"`
	Created time.Time `json:"created"`
}

func (s State) refuseLocked() *Refusal {
	return refuse(Conflict, "state %s is locked by %s, with id %s", s.Name, s.Lock.User, s.Lock.ID)
}

// checkHolder refuses a change unless id is that of the state's lock, or there is neither.
func (s State) checkHolder(id string) *Refusal {
	switch {
	case s.Lock == nil && id != "":
		return refuse(Fenced, "lock %s on state %s has been released", id, s.Name)
	case s.Lock != nil && (s.Lock.ID != id || s.Lock.Run != 0):
		return s.refuseLocked()
	}
	return nil
}

// LockState takes a state's lock for a person's Terraform. A repeat succeeds.
type LockState struct {
	Name StateName `json:"name"`
	Lock StateLock `json:"lock"`
}

func (LockState) name() string { return "lock_state" }

func (op LockState) apply(tx *txn) Result {
	switch s := tx.State(op.Name); {
	case op.Lock.ID == "" || op.Lock.Run != 0:
		return refused(Invalid, "a lock needs an id")
	case s.Lock != nil:
		return Result{Refusal: s.checkHolder(op.Lock.ID)}
	// Terraform would otherwise change the infrastructure first, and be refused when it writes.
	case s.Unconfirmed:
		return Result{Refusal: s.refuseUnconfirmed()}
	case s.Latest.Action == StateMovedOut:
		return Result{Refusal: s.refuseMoved()}
	default:
		op.Lock.Created, s.Lock = tx.now, &op.Lock
		tx.putState(s)
		return Result{}
	}
}

// UnlockState releases a person's lock. Without an ID it releases whichever there is,
// because Terraform's force-unlock sends none.
type UnlockState struct {
	Name StateName `json:"name"`
	ID   string    `json:"id,omitempty"`
}

func (UnlockState) name() string { return "unlock_state" }

func (op UnlockState) apply(tx *txn) Result {
	switch s := tx.State(op.Name); {
	case s.Lock == nil, op.ID != s.Lock.ID && slices.Contains(s.Released, op.ID):
	case s.Lock.Run != 0:
		return refused(Conflict, "run %d holds the lock on state %s until it has ended, or a person has resolved it", s.Lock.Run, s.Name)
	case op.ID != "" && op.ID != s.Lock.ID:
		return Result{Refusal: s.refuseLocked()}
	default:
		const remembered = 8
		s.Released, s.Lock = append(s.Released[max(len(s.Released)+1-remembered, 0):], s.Lock.ID), nil
		tx.putState(s)
	}
	return Result{}
}

// whyNotWritable says why a run may not start to change the states that it has found.
func (v *View) whyNotWritable(found []StateRef) Reason {
	for _, ref := range found {
		switch s := v.State(ref.Name); {
		case s.Unconfirmed:
			return Reason{Cause: CauseStateUnconfirmed, Text: string(s.Name)}
		case s.Lock != nil:
			return Reason{Cause: CauseStateLocked, Text: string(s.Name), Run: s.Lock.Run}
		case s.Latest.Blob != ref.Blob || s.Latest.Action == StateMovedOut:
			return Reason{Cause: CauseStateChanged, Text: string(s.Name)}
		}
	}
	return Reason{}
}

func (tx *txn) lockStatesFor(job Job, run Run, found []StateRef) (names []StateName) {
	for _, ref := range found {
		s := tx.State(ref.Name)
		s.Lock = &StateLock{ID: fmt.Sprint("run-", run.ID), Operation: string(run.Kind), Who: run.Pull.String(), User: job.User, Run: run.ID, Created: tx.now}
		tx.putState(s)
		names = append(names, s.Name)
	}
	return names
}

func (tx *txn) unlockStatesOf(g Guard) {
	for _, name := range g.States {
		s := tx.State(name)
		s.Lock = nil
		tx.putState(s)
	}
}
