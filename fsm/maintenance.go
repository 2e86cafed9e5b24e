package fsm

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

var maintenanceOps = []opDecoder{
	decoder[AskSlot], decoder[UseSlot], decoder[EndSlot], decoder[AbortSlot],
	decoder[GrantSlot], decoder[AdvanceSlot], decoder[ClearSlot], decoder[NoteSlot], decoder[LapseSlot],
}

// AskSlot requests a maintenance slot for a machine, or repeats the request to keep it alive.
type AskSlot struct {
	// Machine is a name, or a node's FleetLock id.
	Machine string `json:"machine"`
	Group   string `json:"group"`
	Holder  string `json:"holder"`
	// ID, if set, makes the command do nothing unless that maintenance slot is still being
	// requested. So a caller that polls does not undo an abort.
	ID SlotID `json:"id,omitempty"`
}

func (AskSlot) name() string { return "ask_slot" }

func (op AskSlot) apply(tx *txn) Result {
	names := tx.namesForAlias(op.Machine)
	s, open := tx.SlotOf(op.Machine)
	switch {
	case len(names) > 1:
		return refused(Conflict, "nodes %s have the same --fleetlock-id; give each its own", strings.Join(names, " and "))
	case !IsPlainName(names[0]):
		return refused(Invalid, "a machine's name must be %s, not %.80q", PlainNameRule, names[0])
	case !IsPlainName(op.Group) || !IsPlainName(op.Holder):
		return refused(Invalid, "the names of a group and a holder must be %s", PlainNameRule)
	case op.ID != 0 && (s.ID != op.ID || !s.Phase.Asking()):
		return Result{}
	case open && !s.Phase.Asking() && s.Phase != SlotDown:
		return refused(Conflict, "the last slot of %s has yet to end: its phase is %q", s.Machine, s.Phase)
	case open && (s.Group != op.Group || s.Holder != op.Holder):
		return refused(Conflict, "%s has a slot in group %s already, for %s", s.Machine, s.Group, s.Holder)
	case !open:
		if openSlotCount.next(tx) > maxOpenSlots {
			return refused(Full, "%d machines hold or await a maintenance slot, which is the limit", maxOpenSlots)
		}
		s = Slot{
			SlotRef: SlotRef{Machine: names[0], ID: SlotID(lastSlot.next(tx))}, Alias: op.Machine, Group: op.Group, Holder: op.Holder,
			IsNode: len(tx.NodesNamed(names[0])) > 0, Phase: SlotWaiting, Since: tx.now,
		}
		slotAliases.put(tx, strKey(s.Alias), s.Machine)
	}
	s.Asks++
	tx.putSlot(s)
	return Result{}
}

// slot returns the maintenance slot, unless it has changed since ref was taken, has
// halted, or is in none of the given phases.
func (ref SlotRef) slot(tx *txn, phases ...SlotPhase) (Slot, *Refusal) {
	s, open := openSlots.get(&tx.View, strKey(ref.Machine))
	if !open || s.SlotRef != ref || s.Halted || len(phases) > 0 && !slices.Contains(phases, s.Phase) {
		return s, refuse(Fenced, "slot %d of %s is in another phase by now", ref.ID, ref.Machine)
	}
	return s, nil
}

// UseSlot records that a machine is being told to go down.
type UseSlot struct {
	SlotRef
	// Ask is the number of the request that is being answered. A ClearSlot must have covered it.
	Ask uint64 `json:"ask"`
}

func (UseSlot) name() string { return "use_slot" }

func (op UseSlot) apply(tx *txn) Result {
	s, refusal := op.slot(tx, SlotReady)
	if refusal = cmp.Or(refusal, refuseIfHalted(s.Group, tx.OpenSlots()), tx.refuseIfApplying(s)); refusal != nil {
		return Result{Refusal: refusal}
	}
	if s.Cleared < max(op.Ask, 1) {
		return refused(Conflict, "the leader has yet to confirm that %s can go down", s.Machine)
	}
	s.Used = true
	for _, n := range tx.NodesNamed(s.Machine) {
		s.Boots = append(s.Boots, n.Boot)
	}
	tx.moveSlot(s, SlotDown, 0)
	return Result{}
}

func (v *View) refuseIfApplying(s Slot) *Refusal {
	if s.IsNode && v.Applying(s.Machine) {
		return refuse(Conflict, "%s has an apply to finish", s.Machine)
	}
	return nil
}

// Applying reports whether the node of that name is Busy.
func (v *View) Applying(name string) bool {
	return slices.ContainsFunc(v.NodesNamed(name), func(n Node) bool { return v.Busy(n.ID) })
}

// EndSlot reports that a machine is back. If the machine was never told to go down, it
// withdraws the request.
type EndSlot struct {
	Machine string `json:"machine"`
	// Group and Holder, if set, must be the slot's.
	Group  string `json:"group,omitempty"`
	Holder string `json:"holder,omitempty"`
	// Grace is how long to wait for a node's restart, if it has not been seen yet.
	Grace time.Duration `json:"grace,omitempty"`
}

func (EndSlot) name() string { return "end_slot" }

func (op EndSlot) apply(tx *txn) Result {
	switch s, open := tx.SlotOf(op.Machine); {
	case !open || cmp.Or(op.Group, s.Group) != s.Group || cmp.Or(op.Holder, s.Holder) != s.Holder:
		return refused(NotFound, "%.80q has no maintenance slot", op.Machine)
	case s.Phase == SlotDown: // if the machine was overdue, this also ends the halt that it caused
		s.Grace = op.Grace
		tx.moveSlot(s, SlotReturning, 0)
	case s.Halted && s.Phase == SlotReturning:
		tx.moveSlot(s, SlotReturning, 0)
	case s.Phase.Asking() && !s.Halted:
		tx.lapse(s, "the request was withdrawn")
	}
	return Result{}
}

// AbortSlot abandons a maintenance slot. If the slot was granted, the remaining steps of
// Procedure.After still run, but their failure no longer halts it, and the pause at the
// end is skipped.
type AbortSlot struct {
	Machine string `json:"machine"`
	// Slot, if set, refuses the command if the machine has another slot by now.
	Slot SlotID `json:"slot,omitempty" format:"2"`
}

// Check returns a refusal if the machine has another slot than the command names.
func (op AbortSlot) Check(v *View) *Refusal {
	if s, open := v.SlotOf(op.Machine); open && op.Slot != 0 && op.Slot != s.ID {
		return refuse(Conflict, "slot %d has ended, and %s has slot %d by now", op.Slot, s.Machine, s.ID)
	}
	return nil
}

func (AbortSlot) name() string { return "abort_slot" }

func (op AbortSlot) apply(tx *txn) Result {
	if refusal := op.Check(&tx.View); refusal != nil {
		return Result{Refusal: refusal}
	}
	s, open := tx.SlotOf(op.Machine)
	if !open {
		return refused(NotFound, "%.80q has no maintenance slot", op.Machine)
	} else if s.Outcome == SlotAborted {
		return Result{}
	}
	if s.Halted {
		s.Remarks = append(s.Remarks, "it had halted: "+s.Note)
	}
	switch s.Outcome = SlotAborted; s.Phase {
	case SlotSettling: // only the pause was left
		s.Outcome, s.Remarks = SlotDone, append(s.Remarks, "its pause was cut short")
		tx.moveSlot(s, SlotEnded, 0)
	case SlotWaiting:
		tx.moveSlot(s, SlotEnded, 0)
	case SlotAfter:
		tx.moveSlot(s, SlotAfter, s.Step)
	default:
		tx.moveSlot(s, SlotAfter, 0)
	}
	return Result{}
}

// GrantSlot gives a waiting machine one of its group's maintenance slots. If the machine
// is an Atoll node, it is under maintenance from then on.
type GrantSlot struct {
	leaderOnly
	SlotRef
	// Slots is how many maintenance slots the group has.
	Slots     int       `json:"slots"`
	Procedure Procedure `json:"procedure"`
	// Voters are the names of Raft's voters.
	Voters []string `json:"voters"`
}

func (GrantSlot) name() string { return "grant_slot" }

func (op GrantSlot) apply(tx *txn) Result {
	s, refusal := op.slot(tx, SlotWaiting)
	open := tx.OpenSlots()
	if refusal = cmp.Or(refusal, NoRoom(s.Group, op.Slots, open), tooManyVoters(s.Machine, op.Voters, open)); refusal != nil {
		return Result{Refusal: refusal}
	}
	s.Procedure, s.IsNode = op.Procedure, len(tx.NodesNamed(s.Machine)) > 0 || slices.Contains(op.Voters, s.Machine)
	tx.moveSlot(s, SlotDraining, 0)
	return Result{}
}

// NoRoom returns a refusal if a group with that many maintenance slots cannot grant another.
func NoRoom(group string, slots int, open []Slot) *Refusal {
	var holders []string
	for _, s := range open {
		if s.Group == group && s.Phase != SlotWaiting {
			holders = append(holders, s.Machine)
		}
	}
	if halt := refuseIfHalted(group, open); halt != nil || len(holders) < slots {
		return halt
	}
	return refuse(Conflict, "group %s has no free slot: it waits for %.300s", group, strings.Join(holders, ", "))
}

func refuseIfHalted(group string, open []Slot) *Refusal {
	if i := slices.IndexFunc(open, func(s Slot) bool { return s.Group == group && s.Halted }); i >= 0 {
		return refuse(Conflict, "group %s has halted at %s", group, open[i].Machine)
	}
	return nil
}

// tooManyVoters returns a refusal if taking machine down would cost the quorum, counting
// the voters under maintenance in all groups. The only voter of a cluster may go down,
// since it could otherwise never be maintained.
func tooManyVoters(machine string, voters []string, open []Slot) *Refusal {
	if len(voters) == 1 || !slices.Contains(voters, machine) {
		return nil
	}
	var taken []string
	for _, name := range voters {
		if name == machine || slices.ContainsFunc(open, func(s Slot) bool { return s.Machine == name && s.holdsNode() }) {
			taken = append(taken, name)
		}
	}
	if len(voters)-len(taken) > len(voters)/2 {
		return nil
	}
	return refuse(Conflict, "without %s, the %d voters would have no quorum", strings.Join(taken, " and "), len(voters))
}

// AdvanceSlot ends the leader's present task: a drain, a check, the wait for a node, or the pause.
type AdvanceSlot struct {
	leaderOnly
	SlotRef
	// Remark is kept with the slot.
	Remark string `json:"remark,omitempty"`
}

func (AdvanceSlot) name() string { return "advance_slot" }

func (op AdvanceSlot) apply(tx *txn) Result {
	s, refusal := op.slot(tx, SlotDraining, SlotBefore, SlotReturning, SlotAfter, SlotSettling)
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	if op.Remark != "" {
		s.Remarks = append(s.Remarks, op.Remark)
	}
	switch s.Phase {
	case SlotDraining:
		tx.moveSlot(s, SlotBefore, 0)
	case SlotReturning:
		tx.moveSlot(s, SlotAfter, 0)
	case SlotSettling:
		tx.moveSlot(s, SlotEnded, 0)
	default:
		tx.moveSlot(s, s.Phase, s.Step+1)
	}
	return Result{}
}

// ClearSlot records that, after the request numbered Ask, the leader found it safe for the
// machine to go down. The check at the grant is not enough: minutes can pass before the
// machine is told to go down, and voters can die meanwhile.
type ClearSlot struct {
	leaderOnly
	SlotRef
	Ask    uint64   `json:"ask"`
	Voters []string `json:"voters"`
}

func (ClearSlot) name() string { return "clear_slot" }

func (op ClearSlot) apply(tx *txn) Result {
	s, refusal := op.slot(tx, SlotReady)
	open := tx.OpenSlots()
	if refusal = cmp.Or(refusal, refuseIfHalted(s.Group, open), tooManyVoters(s.Machine, op.Voters, open), tx.refuseIfApplying(s)); refusal != nil {
		return Result{Refusal: refusal}
	}
	s.Cleared, s.Note = op.Ask, ""
	tx.putSlot(s)
	return Result{}
}

// NoteSlot records what a maintenance slot is waiting for. With Halt, it also stops the
// slot at that step, which halts its whole group.
type NoteSlot struct {
	leaderOnly
	SlotRef
	Note   string `json:"note"`
	Output string `json:"output,omitempty"`
	Halt   bool   `json:"halt,omitempty"`
}

func (NoteSlot) name() string { return "note_slot" }

func (op NoteSlot) apply(tx *txn) Result {
	s, refusal := op.slot(tx)
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	if s.Note, s.Output = op.Note, op.Output; op.Halt {
		s.Halted, s.Since, s.Turn = true, tx.now, s.Turn+1
	}
	tx.putSlot(s)
	return Result{}
}

// LapseSlot expires the maintenance slot of a machine that has not been told to go down,
// unless the machine has asked again since the request numbered Ask.
type LapseSlot struct {
	leaderOnly
	SlotRef
	Ask uint64 `json:"ask"`
	Why string `json:"why"`
}

func (LapseSlot) name() string { return "lapse_slot" }

func (op LapseSlot) apply(tx *txn) Result {
	s, refusal := op.slot(tx, SlotWaiting, SlotDraining, SlotBefore, SlotReady)
	if refusal != nil {
		return Result{Refusal: refusal}
	} else if s.Asks != op.Ask {
		return refused(Fenced, "%s has asked for a slot again since then", s.Machine)
	}
	tx.lapse(s, op.Why)
	return Result{}
}
