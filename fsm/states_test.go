package fsm

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// stateRig is a refRig in format 2.
type stateRig struct{ *refRig }

func newStateRig(t *testing.T) stateRig {
	r := stateRig{newRefRig(t, AfterPlan{Apply: true})}
	r.format = Format2
	return r
}

func content(lineage string, serial uint64) StateContent {
	return StateContent{Blob: BlobID(fmt.Sprint(lineage, serial)), Lineage: lineage, Serial: serial}
}

// want proposes an op, which must be refused with a code, or accepted if that is empty.
func (r stateRig) want(code RefusalCode, op Op) {
	r.Helper()
	if refusal := r.do(op).Refusal; (refusal == nil) != (code == "") || refusal != nil && refusal.Code != code {
		r.Fatalf("%T%+[1]v: got %v, want %q", op, refusal, code)
	}
}

// wantKept checks the versions of a state, and that the blobs of states are exactly theirs.
func (r stateRig) wantKept(name StateName, count int, oldest, latest BlobID) {
	r.Helper()
	check(r, r.Read(func(v *View) {
		got := []any{0, BlobID(""), v.State(name).Latest.Blob}
		for i, version := range v.StateVersions(name, Page{Limit: 1000}).Items {
			if got[0] = i + 1; i == 0 {
				got[1] = version.Blob
			}
			if version.Blob != "" && !v.RefersTo(version.Blob) {
				r.Errorf("nothing refers to %s", version.Blob)
			}
		}
		if diff := cmp.Diff([]any{count, oldest, latest}, got); diff != "" {
			r.Errorf("the number of versions, the oldest and the latest (-want +got):\n%s", diff)
		}
	}))
}

func (r stateRig) wait(d time.Duration) {
	r.now = r.now.Add(d)
	r.do(Expire{})
}

func TestStateVersionsHaveABoundAndARetention(t *testing.T) {
	r := newStateRig(t)
	for serial := range uint64(120) {
		r.want("", WriteState{Name: "s", Content: content("l", serial+1)})
	}
	r.wantKept("s", 100, "l21", "l120")
	r.wait(stateRetention)
	r.wantKept("s", 1, "l120", "l120")

	// However old a version is, it can be had back for 90 days after it was replaced.
	r.wait(10 * stateRetention)
	for _, op := range []Op{
		DeleteState{Name: "s", IfLatest: 1}, RollBackState{Name: "s", Version: 120, IfLatest: 1}, MoveState{From: "s", To: "t", IfLatest: 1}, ConfirmState{Name: "s", IfLatest: 1},
	} {
		r.want(Conflict, op)
	}
	r.want("", DeleteState{Name: "s"})
	r.wait(stateRetention - time.Hour)
	r.want("", RollBackState{Name: "s", Version: 120})
	r.wait(stateRetention)
	r.wantKept("s", 1, "l120", "l120")

	r.want("", MoveState{From: "s", To: "t"})
	r.want(Conflict, WriteState{Name: "s", Content: content("new", 1)})
	r.want(Conflict, LockState{Name: "s", Lock: StateLock{ID: "a"}})
	r.want("", DeleteState{Name: "t"})
	r.wait(stateRetention)
	check(t, r.Read(func(v *View) {
		if existing, _ := v.StateCounts(); existing > 0 || len(v.AllStates("")) > 0 || v.RefersTo("l120") || v.RefersTo("l1") || v.TimeWithoutBackup(r.now) != 0 {
			t.Errorf("%d states are left: %+v", existing, v.AllStates(""))
		}
	}))
}

func TestRunWritesOnlyTheStateThatItFound(t *testing.T) {
	r, name := newStateRig(t), StateAt(testRepo, "terraform.tfstate")
	r.want("", WriteState{Name: name, Content: content("l", 1)})
	found := StateRef{name, "l1"}
	r.finish(1)
	r.want(Invalid, SaveRunState{Run: 2, Found: found, Content: content("l", 2)})
	r.finish(2, 3)
	r.do(Assign{Placements: []Placement{{4, "n"}}})
	var apply Run
	check(t, r.Read(func(v *View) { apply, _ = v.Run(4) }))
	if !r.do(Start{apply.Assignment(), []StateRef{found}}).Started {
		t.Fatalf("the apply has not started: %+v", apply)
	}

	r.want(Conflict, WriteState{Name: name, Content: content("l", 9), Replace: true})
	r.want(Conflict, UnlockState{Name: name})
	r.want("", SaveRunState{Run: 4, Found: found, Content: content("l", 2)})
	r.want("", SaveRunState{Run: 4, Found: found, Content: content("l", 4)})
	r.want(Conflict, SaveRunState{Run: 4, Found: found, Content: content("l", 3)})
	r.want(Conflict, SaveRunState{Run: 4, Found: found, Content: content("other", 5)})
	r.want(Invalid, SaveRunState{Run: 4, Found: StateRef{Name: StateAt(Repo{"h", "other"}, "terraform.tfstate")}, Content: content("l", 5)})
	r.wantKept(name, 2, "l1", "l4")

	// The lock lasts while the apply is in doubt. After that, only an unchanged state takes its writes.
	r.do(LoseNode{Node: "n", Loss: LossTimedOut})
	r.want(Conflict, LockState{Name: name, Lock: StateLock{ID: "a"}})
	r.want("", ResolveRun{Run: 4, User: "u"})
	r.want("", SaveRunState{Run: 4, Found: found, Content: content("l", 5)})
	r.want("", WriteState{Name: name, Content: content("l", 6)})
	r.want(Fenced, SaveRunState{Run: 4, Found: found, Content: content("l", 7)})
	r.wantKept(name, 3, "l1", "l6")
}

func TestDoubtedStateTakesNoWriteUntilItIsConfirmedOrReplaced(t *testing.T) {
	r := newStateRig(t)
	for _, name := range []StateName{"confirmed", "replaced", "moved"} {
		r.want("", WriteState{Name: name, Content: content("l", 1)})
	}
	r.want("", DoubtStates{})
	r.want("", MoveState{From: "moved", To: "elsewhere"})
	r.want("", ConfirmState{Name: "confirmed"})
	r.want("", WriteState{Name: "replaced", Content: content("l", 1), Replace: true})
	for name, code := range map[StateName]RefusalCode{"confirmed": "", "replaced": "", "elsewhere": Conflict} {
		r.want(code, WriteState{Name: name, Content: content("l", 2)})
		r.want(code, LockState{Name: name, Lock: StateLock{ID: "a"}})
	}
}
