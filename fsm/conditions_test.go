package fsm

import (
	"testing"
	"time"
)

func expectConflict(t *testing.T, w *world, op Op, want bool) {
	t.Helper()
	if refusal := w.propose(op).Refusal; (refusal != nil) != want || want && refusal.Code != Conflict {
		t.Errorf("%+v ended with %v", op, refusal)
	}
}

func TestApplyLockThatHasChangedIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	since := func() time.Time {
		return read(w, func(v *View) time.Time { lock, _ := v.ApplyLock(); return lock.Since })
	}
	expectConflict(t, w, SetApplyLock{Locked: true, User: "ada", IfUnset: true}, false)
	first := since()
	expectConflict(t, w, SetApplyLock{Locked: true, User: "bob", IfUnset: true}, true)
	expectConflict(t, w, SetApplyLock{Locked: true, User: "bob"}, false)
	expectConflict(t, w, SetApplyLock{IfSince: first}, true)
	second := since()
	expectConflict(t, w, SetApplyLock{IfSince: second}, false)
	expectConflict(t, w, SetApplyLock{IfSince: second}, true)
	expectConflict(t, w, SetApplyLock{}, false)
}

func TestAbortOfAnEndedSlotSparesTheNext(t *testing.T) {
	w := newWorld(t)
	ask := func() SlotID {
		w.propose(AskSlot{Machine: "db1", Group: "default", Holder: "test"})
		return read(w, func(v *View) SlotID { slot, _ := v.SlotOf("db1"); return slot.ID })
	}
	first := ask()
	expectConflict(t, w, AbortSlot{Machine: "db1"}, false)
	second := ask()
	expectConflict(t, w, AbortSlot{Machine: "db1", Slot: first}, true)
	expectConflict(t, w, AbortSlot{Machine: "db1", Slot: second}, false)
}

func TestCordonThatHasChangedIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.propose(Register{Node: Node{ID: "z", Name: "z"}})
	set := SetCordon{Cordon: Cordon{Name: "z"}, IfUnset: true}
	expectConflict(t, w, set, false)
	first := read(w, func(v *View) time.Time { c, _ := v.Cordon("z"); return c.Since })
	expectConflict(t, w, set, true)
	expectConflict(t, w, SetCordon{Cordon: set.Cordon}, false)
	expectConflict(t, w, ClearCordon{Name: "z", IfSince: first}, true)
	expectConflict(t, w, ClearCordon{Name: "z"}, false)
}

func TestUploadDoesNotReplaceAVersionThatItHasNotSeen(t *testing.T) {
	w := newWorld(t)
	w.unchecked = true
	upload := func(blob BlobID, ifLatest uint64) *Refusal {
		return w.propose(WriteState{Name: "net", Content: StateContent{Blob: blob, Lineage: "l", Size: 1}, Replace: true, IfLatest: ifLatest}).Refusal
	}
	if first, second, stale := upload("a", 0), upload("b", 1), upload("c", 1); first != nil || second != nil || stale == nil || stale.Code != Conflict {
		t.Errorf("want only the last refused, got %v, %v and %v", first, second, stale)
	}
}
