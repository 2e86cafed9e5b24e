package fsm

import "time"

// ApplyLock stops every apply, import and state rm in the cluster from starting.
type ApplyLock struct {
	User   string    `json:"user"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
}

var (
	applyLock    = newTable[ApplyLock]("apply_lock")
	applyLockKey = strKey("all")
)

// ApplyLock returns the global apply lock, if it is set.
func (v *View) ApplyLock() (ApplyLock, bool) { return applyLock.get(v, applyLockKey) }

func (v *View) applyLocked() Reason {
	if lock, ok := v.ApplyLock(); ok {
		return Reason{Cause: CauseApplyLock, Text: lock.Reason}
	}
	return Reason{}
}

// SetApplyLock sets or clears the global apply lock. Applies that have started continue.
type SetApplyLock struct {
	Locked bool   `json:"locked"`
	User   string `json:"user"`
	Reason string `json:"reason,omitempty"`
	// IfUnset refuses the command while the lock is set, and IfSince unless it is the lock that was set at that time.
	IfUnset bool      `json:"if_unset,omitempty" format:"2"`
	IfSince time.Time `json:"if_since,omitzero" format:"2"`
}

// Check returns a refusal unless the lock is as the command expects it.
func (op SetApplyLock) Check(v *View) *Refusal {
	switch lock, set := v.ApplyLock(); {
	case !op.IfUnset && op.IfSince.IsZero(), op.IfSince.Equal(lock.Since):
		return nil
	case set:
		return refuse(Conflict, "the global apply lock has changed: %s has set it since", lock.User)
	}
	return refuse(Conflict, "the global apply lock has changed: it has been cleared since")
}

func (SetApplyLock) name() string { return "set_apply_lock" }

func (op SetApplyLock) apply(tx *txn) Result {
	if refusal := op.Check(&tx.View); refusal != nil {
		return Result{Refusal: refusal}
	}
	if op.Locked {
		applyLock.put(tx, applyLockKey, ApplyLock{User: op.User, Reason: op.Reason, Since: tx.now})
	} else {
		applyLock.delete(tx, applyLockKey)
	}
	return Result{}
}
