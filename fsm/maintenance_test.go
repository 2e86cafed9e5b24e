package fsm

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// slotWorld is a machine with the voters n1, n2 and so on.
type slotWorld struct {
	t       *testing.T
	m       *Machine
	index   uint64
	voters  []string
	changes []Change
}

var twoSteps = Procedure{Before: []Check{{Run: "a"}, {Run: "b"}}, After: []Check{{Run: "c"}, {Run: "d"}}, Settle: time.Minute}

func newSlotWorld(t *testing.T, voters int) *slotWorld {
	w := &slotWorld{t: t, m: newMachine(t)}
	for i := range voters {
		name := fmt.Sprint("n", i+1)
		w.voters = append(w.voters, name)
		w.must(Register{Node: Node{ID: NodeID(name), Name: name, FleetLockID: "id of " + name, Boot: "first"}})
	}
	return w
}

func (w *slotWorld) try(op Op) *Refusal {
	w.index++
	data, err := Command{Key: fmt.Sprint(w.index), Time: epoch, Term: 1, Op: op}.Encode()
	check(w.t, err)
	results, changes, err := w.m.Apply([]Entry{{w.index, 1, data}})
	check(w.t, err)
	w.changes = changes
	return results[0].Refusal
}

func (w *slotWorld) must(op Op) {
	w.t.Helper()
	if refusal := w.try(op); refusal != nil {
		w.t.Fatalf("%s: %v", op.name(), refusal)
	}
}

func (w *slotWorld) refuses(op Op, code RefusalCode) {
	w.t.Helper()
	if refusal := w.try(op); refusal == nil || refusal.Code != code {
		w.t.Fatalf("%s: got %v, want a refusal as %s", op.name(), refusal, code)
	}
}

func (w *slotWorld) view(fn func(*View)) { check(w.t, w.m.Read(fn)) }

// slot is the machine's open slot, or else its last.
func (w *slotWorld) slot(machine string) (last Slot) {
	w.view(func(v *View) {
		for _, s := range slices.Concat(v.EndedSlots(), v.OpenSlots()) {
			if s.Machine == machine {
				last = s
			}
		}
	})
	return last
}

func (w *slotWorld) expect(machine string, phase SlotPhase, step int, held bool) {
	w.t.Helper()
	s := w.slot(machine)
	w.view(func(v *View) {
		if s.Phase != phase || s.Step != step || v.UnderMaintenance(machine) != held {
			w.t.Errorf("%s is at %s %d, held: %t; want %s %d, held: %t", machine, s.Phase, s.Step, v.UnderMaintenance(machine), phase, step, held)
		}
	})
}

func (w *slotWorld) ask(machine, group string) Op {
	return AskSlot{Machine: machine, Group: group, Holder: "test"}
}

func (w *slotWorld) grant(machine string, slots int) Op {
	return GrantSlot{SlotRef: w.slot(machine).SlotRef, Slots: slots, Procedure: twoSteps, Voters: w.voters}
}

func (w *slotWorld) advance(machine string) Op { return AdvanceSlot{SlotRef: w.slot(machine).SlotRef} }

func (w *slotWorld) halt(machine string) Op {
	return NoteSlot{SlotRef: w.slot(machine).SlotRef, Note: "stuck", Halt: true}
}

func (w *slotWorld) clear(machine string) Op {
	s := w.slot(machine)
	return ClearSlot{SlotRef: s.SlotRef, Ask: s.Asks, Voters: w.voters}
}

func (w *slotWorld) use(machine string) Op {
	s := w.slot(machine)
	return UseSlot{s.SlotRef, s.Asks}
}

func (w *slotWorld) ready(machine, group string, slots int) {
	w.t.Helper()
	w.must(w.ask(machine, group))
	w.must(w.grant(machine, slots))
	for w.slot(machine).Phase != SlotReady {
		w.must(w.advance(machine))
	}
	w.must(w.clear(machine))
}

func TestMaintenanceSlotPassesThroughEveryPhase(t *testing.T) {
	w := newSlotWorld(t, 3)
	w.must(w.ask("id of n1", "g"))
	w.must(w.ask("n1", "g"))
	w.must(w.ask("other", "g"))
	w.refuses(w.ask("n1", "h"), Conflict)
	w.expect("n1", SlotWaiting, 0, false)
	w.must(w.grant("n1", 1))
	if !slices.Contains(w.changes, Change{Topic: TopicNodes}) {
		t.Error("the cordon was not announced")
	}
	w.expect("n1", SlotDraining, 0, true)
	late := w.advance("n1")
	w.must(late)
	w.refuses(late, Fenced)
	w.must(w.advance("n1"))
	w.expect("n1", SlotBefore, 1, true)
	w.must(w.advance("n1"))
	w.refuses(w.use("n1"), Conflict)
	w.must(w.clear("n1"))
	w.must(w.ask("n1", "g"))
	w.refuses(w.use("n1"), Conflict) // the clearance is older than the request
	w.must(w.clear("n1"))
	w.must(w.use("n1"))
	w.must(w.halt("n1"))
	w.expect("n1", SlotDown, 0, true)
	w.must(Register{Node: Node{ID: "wiped", Name: "n1", Boot: "second"}})
	w.refuses(EndSlot{Machine: "n1", Holder: FleetLockHolder}, NotFound)
	w.must(EndSlot{Machine: "id of n1"})
	w.expect("n1", SlotReturning, 0, true)
	for range 3 {
		w.must(w.advance("n1"))
	}
	w.expect("n1", SlotSettling, 0, false)
	w.refuses(w.grant("other", 1), Conflict)
	w.must(w.advance("n1"))
	if s := w.slot("n1"); s.Outcome != SlotDone || !s.Restarted || s.Halted {
		t.Errorf("it ended as %+v", s)
	}
	w.must(w.grant("other", 1))
	w.expect("other", SlotBefore, 0, false)
}

func TestHaltStopsAGroupUntilAnAbortHasRunAfter(t *testing.T) {
	w := newSlotWorld(t, 3)
	w.ready("early", "g", 3)
	w.must(w.ask("n1", "g"))
	w.must(w.grant("n1", 3))
	w.must(w.advance("n1"))
	w.must(w.halt("n1"))
	w.expect("n1", SlotBefore, 0, false)
	w.must(w.ask("late", "g"))
	w.refuses(w.grant("late", 3), Conflict)
	w.refuses(w.use("early"), Conflict)
	w.must(EndSlot{Machine: "n1"})
	w.refuses(w.advance("n1"), Fenced)

	w.must(AbortSlot{Machine: "n1"})
	w.expect("n1", SlotAfter, 0, false)
	w.must(w.advance("n1"))
	w.must(AbortSlot{Machine: "n1"})
	w.expect("n1", SlotAfter, 1, false)
	w.must(w.advance("n1"))
	w.must(AskSlot{Machine: "n1", Group: "g", Holder: "test", ID: w.slot("n1").ID})
	if s := w.slot("n1"); s.Phase != SlotEnded || s.Outcome != SlotAborted {
		t.Errorf("it ended as %+v", s)
	}
	w.must(w.grant("late", 3))
	w.must(w.use("early"))
}

func TestRecoveryAbortsEverySlot(t *testing.T) {
	w := newSlotWorld(t, 3)
	w.ready("n1", "g", 1)
	w.must(w.ask("waiter", "g"))
	use := w.use("n1")
	w.must(Recover{})
	w.refuses(use, Fenced)
	w.expect("n1", SlotAfter, 0, false)
	w.expect("waiter", SlotEnded, 0, false)
	if a, b := w.slot("n1").Outcome, w.slot("waiter").Outcome; a != SlotAborted || b != SlotAborted {
		t.Errorf("the outcomes are %q and %q", a, b)
	}
}

func TestSlotLapsesOnlyBeforeItsMachineIsToldToGo(t *testing.T) {
	w := newSlotWorld(t, 3)
	w.ready("n1", "g", 1)
	s := w.slot("n1")
	w.must(w.ask("n1", "g"))
	w.refuses(LapseSlot{SlotRef: s.SlotRef, Ask: s.Asks}, Fenced)
	w.must(LapseSlot{SlotRef: s.SlotRef, Ask: s.Asks + 1})
	w.expect("n1", SlotAfter, 0, false)
	w.ready("n2", "h", 1)
	w.must(w.use("n2"))
	s = w.slot("n2")
	w.refuses(LapseSlot{SlotRef: s.SlotRef, Ask: s.Asks}, Fenced)
}

func TestSlotsAreBoundedAndTheirNamesPlain(t *testing.T) {
	t.Parallel()
	w := newSlotWorld(t, 1)
	for _, name := range []string{"", "-v", "two words", "a/b", "a:1", "a\n", "é"} {
		w.refuses(w.ask(name, "g"), Invalid)
	}
	w.must(Register{Node: Node{ID: "n2", Name: "n2", FleetLockID: "id of n1"}})
	w.refuses(w.ask("id of n1", "g"), Conflict)
	for i := range maxOpenSlots {
		w.must(w.ask(fmt.Sprint("m", i), "g"))
	}
	w.refuses(w.ask("more", "g"), Full)
	for i := range maxEndedSlots + 1 {
		w.must(AbortSlot{Machine: fmt.Sprint("m", i)})
	}
	w.must(w.ask("more", "g"))
	w.view(func(v *View) {
		if ended := v.EndedSlots(); len(ended) != maxEndedSlots || ended[0].Machine != "m1" {
			t.Errorf("%d slots are kept, from %s", len(ended), ended[0].Machine)
		}
	})
}

// The leader here checks nothing, so the state machine alone keeps the count.
func TestOneAtATimeInAnyHistory(t *testing.T) {
	t.Parallel()
	for voters, mayBeDown := range map[int]int{1: 1, 2: 0, 3: 1, 4: 1, 5: 2} {
		w, r, most := newSlotWorld(t, voters), rand.New(rand.NewPCG(1, uint64(voters))), 0
		machines := append([]string{"x"}, w.voters...)
		for range 600 {
			m := machines[r.IntN(len(machines))]
			ops := []Op{w.ask(m, fmt.Sprint("g", r.IntN(3))), w.grant(m, 2), w.advance(m), w.advance(m), w.clear(m), w.use(m)}
			if r.IntN(10) == 0 {
				ops = []Op{EndSlot{Machine: m}, AbortSlot{Machine: m}, w.halt(m)}
			}
			_ = w.try(ops[r.IntN(len(ops))])
			w.view(func(v *View) {
				most = max(most, len(slices.DeleteFunc(slices.Clone(w.voters), func(name string) bool { return !v.UnderMaintenance(name) })))
				held := map[string]int{}
				for _, s := range v.OpenSlots() {
					if s.Phase != SlotWaiting {
						held[s.Group]++
					}
					if held[s.Group] > 2 {
						t.Errorf("group %s has granted a third of two slots", s.Group)
					}
				}
			})
		}
		if most != mayBeDown {
			t.Errorf("of %d voters, %d were under maintenance at once; want %d", voters, most, mayBeDown)
		}
	}
}
