package fsm

import (
	"cmp"
	"regexp"
	"slices"
	"sync"
	"time"
)

// A maintenance slot is a machine's permission to go down, for example to reboot. Each
// group of machines has a limited number. In this package, "slot" always means a
// maintenance slot.

// SlotID numbers maintenance slots in the order in which they were requested.
type SlotID uint64

// SlotPhase is how far a machine has got with its maintenance.
type SlotPhase string

// The phases, in order. A slot skips those that have nothing to do.
const (
	// SlotWaiting: the machine has asked, and holds nothing yet.
	SlotWaiting SlotPhase = "waiting"
	// SlotDraining: a node finishes its applies and gives up leadership.
	SlotDraining SlotPhase = "draining"
	// SlotBefore: the steps of Procedure.Before run.
	SlotBefore SlotPhase = "before"
	// SlotReady: the machine will be told to go down when it next asks.
	SlotReady SlotPhase = "ready"
	// SlotDown: it has been told to go down, and has yet to report back.
	SlotDown SlotPhase = "down"
	// SlotReturning: an Atoll node is catching up with the log.
	SlotReturning SlotPhase = "returning"
	// SlotAfter: the steps of Procedure.After run.
	SlotAfter SlotPhase = "after"
	// SlotSettling: the pause before the next machine.
	SlotSettling SlotPhase = "settling"
	// SlotEnded: the slot is over, and is kept only as a record.
	SlotEnded SlotPhase = "ended"
)

// Asking reports whether the machine has yet to be told that it may go down.
func (p SlotPhase) Asking() bool {
	return p == SlotWaiting || p == SlotDraining || p == SlotBefore || p == SlotReady
}

// SlotOutcome is how a slot ended, or will end once its last steps have run.
type SlotOutcome string

// The outcomes.
const (
	SlotDone SlotOutcome = "done"
	// SlotAborted: a person gave up on it.
	SlotAborted SlotOutcome = "aborted"
	// SlotLapsed: the machine was never told to go down, and is no longer expected to.
	SlotLapsed SlotOutcome = "lapsed"
)

// FleetLockHolder is the Holder of the slots that machines ask for by FleetLock.
const FleetLockHolder = "fleetlock"

// Check is a step before or after a restart. It has either Run or HTTP.
type Check struct {
	Run  string `json:"run,omitempty"`
	HTTP string `json:"http,omitempty"`
	// Timeout covers all of its tries.
	Timeout time.Duration `json:"timeout"`
}

// Procedure is what a group does before and after each restart. A slot keeps the procedure
// that it was granted with, even if the settings change, so that its After steps undo the
// Before steps that ran.
type Procedure struct {
	Before        []Check       `json:"before,omitempty"`
	After         []Check       `json:"after,omitempty"`
	Settle        time.Duration `json:"settle,omitempty"`
	DrainTimeout  time.Duration `json:"drain_timeout,omitempty"`
	ReturnTimeout time.Duration `json:"return_timeout,omitempty"`
}

// SlotRef names a slot at one step, so that a command meant for an earlier step is refused.
type SlotRef struct {
	Machine string `json:"machine"`
	ID      SlotID `json:"id"`
	// Turn grows whenever the slot moves to another step, or halts.
	Turn uint64 `json:"turn"`
}

// Slot is one machine's maintenance. A machine has at most one that has not ended.
type Slot struct {
	SlotRef
	// Alias is the name by which the machine asked.
	Alias string `json:"alias"`
	Group string `json:"group"`
	// Holder identifies who asked, since several callers may ask for the same machine.
	Holder string `json:"holder"`
	// IsNode is set if the machine is an Atoll node. It does not change after the grant.
	IsNode    bool      `json:"is_node,omitempty"`
	Procedure Procedure `json:"procedure,omitzero"`

	Phase SlotPhase `json:"phase"`
	Since time.Time `json:"since"`
	// Step is an index into the checks of the phase.
	Step int `json:"step,omitempty"`
	// Asks counts the machine's requests. Cleared is the number of the last request after
	// which the leader found it safe for the machine to go down.
	Asks    uint64 `json:"asks"`
	Cleared uint64 `json:"cleared,omitempty"`
	// Used is set once the machine has been told to go down.
	Used bool `json:"used,omitempty"`
	// Boots are the node's Boot values when it was told to go down. A new one shows that it has restarted.
	Boots []string `json:"boots,omitempty"`
	// Grace is how long to wait for the restart of a node that is reported back, but has not
	// restarted yet.
	Grace time.Duration `json:"grace,omitempty"`
	// Restarted is set if the node was seen to have restarted.
	Restarted bool `json:"restarted,omitempty"`

	// Note says what the slot waits for or has halted at, and Output what that step printed.
	Note   string `json:"note,omitempty"`
	Output string `json:"output,omitempty"`
	Halted bool   `json:"halted,omitempty"`

	Outcome SlotOutcome `json:"outcome,omitempty"`
	// Remarks say why the slot was cut short, and which steps it then skipped.
	Remarks []string `json:"remarks,omitempty"`
}

// Checks returns the steps of the slot's phase.
func (s Slot) Checks() []Check {
	switch s.Phase {
	case SlotBefore:
		return s.Procedure.Before
	case SlotAfter:
		return s.Procedure.After
	}
	return nil
}

// holdsNode reports whether the slot keeps an Atoll node out of service. If the slot halts
// or is aborted before the node was told to go down, the node takes runs again.
func (s Slot) holdsNode() bool {
	switch s.Phase {
	case SlotDraining, SlotBefore, SlotReady:
		return s.IsNode && !s.Halted
	case SlotDown, SlotReturning, SlotAfter:
		return s.IsNode && s.Used
	}
	return false
}

// Bounds on slots.
const (
	maxOpenSlots  = 1000
	maxEndedSlots = 500
)

var (
	openSlots  = newTable[Slot]("maintenance")       // by machine
	endedSlots = newTable[Slot]("maintenance_ended") // in the order in which they ended
	// slotAliases has the machine of each open slot by its Alias, since a node
	// that returns wiped has no FleetLock id for a while.
	slotAliases = newTable[string]("maintenance_aliases")
)

const (
	lastSlot       counter = "slot"
	openSlotCount  counter = "open_slots"
	endedSlotCount counter = "ended_slots"
)

var plainName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`) })

// PlainNameRule says what IsPlainName accepts.
const PlainNameRule = `up to 253 letters, digits, ".", "_" and "-", starting with a letter or a digit`

// IsPlainName reports whether a name is safe to use unquoted in a shell command or a URL.
func IsPlainName(name string) bool { return plainName().MatchString(name) }

// OpenSlots lists the slots that have not ended, oldest first.
func (v *View) OpenSlots() []Slot {
	return slices.SortedFunc(slices.Values(openSlots.list(v, nil)), func(a, b Slot) int { return cmp.Compare(a.ID, b.ID) })
}

// EndedSlots lists the last slots to end, in that order.
func (v *View) EndedSlots() []Slot { return endedSlots.list(v, nil) }

// Slot returns a slot, open or ended.
func (v *View) Slot(id SlotID) (Slot, bool) {
	for _, t := range []table[Slot]{openSlots, endedSlots} {
		for _, s := range t.scan(v, nil, nil) {
			if s.ID == id {
				return s, true
			}
		}
	}
	return Slot{}, false
}

// SlotOf returns the open slot of a machine, by its name or its FleetLock id.
func (v *View) SlotOf(alias string) (Slot, bool) {
	asked, _ := slotAliases.get(v, strKey(alias))
	for _, name := range append(v.namesForAlias(alias), asked) {
		if s, ok := openSlots.get(v, strKey(name)); ok {
			return s, true
		}
	}
	return Slot{}, false
}

// namesForAlias lists the names of the nodes that have alias as their name or FleetLock
// id. If there are none, it returns the alias itself.
func (v *View) namesForAlias(alias string) (names []string) {
	for _, n := range v.Nodes() {
		if n.Name == alias {
			return []string{alias}
		} else if alias != "" && n.FleetLockID == alias && !slices.Contains(names, n.Name) {
			names = append(names, n.Name)
		}
	}
	if names == nil {
		return []string{alias}
	}
	return names
}

// NodesNamed lists the node records with that name. A node that was wiped has two for a while.
func (v *View) NodesNamed(name string) []Node {
	return slices.DeleteFunc(v.Nodes(), func(n Node) bool { return n.Name != name })
}

// UnderMaintenance reports whether a maintenance slot keeps the node of that name out of service.
func (v *View) UnderMaintenance(name string) bool {
	s, _ := openSlots.get(v, strKey(name))
	return s.holdsNode()
}

// Restarted reports whether a slot's node has restarted since it was told to go down.
func (v *View) Restarted(s Slot) bool {
	if s.Phase != SlotDown && s.Phase != SlotReturning {
		return s.Restarted
	}
	return slices.ContainsFunc(v.NodesNamed(s.Machine), func(n Node) bool { return n.Boot != "" && !slices.Contains(s.Boots, n.Boot) })
}

func (tx *txn) putSlot(s Slot) {
	if tx.UnderMaintenance(s.Machine) != s.holdsNode() {
		tx.changed(Change{Topic: TopicNodes})
	}
	tx.changed(Change{Topic: TopicMaintenance})
	if s.Phase != SlotEnded {
		openSlots.put(tx, strKey(s.Machine), s)
		return
	}
	s.Procedure, s.Boots = Procedure{}, nil
	tx.dropSlot(s)
	n := endedSlotCount.next(tx)
	endedSlots.put(tx, idKey(n), s)
	if n > maxEndedSlots {
		endedSlots.delete(tx, idKey(n-maxEndedSlots))
	}
}

func (tx *txn) dropSlot(s Slot) {
	openSlots.delete(tx, strKey(s.Machine))
	slotAliases.delete(tx, strKey(s.Alias))
	openSlotCount.add(tx, -1)
	tx.changed(Change{Topic: TopicMaintenance})
}

// moveSlot moves a slot to that step of that phase, or past it if there is nothing to do there.
func (tx *txn) moveSlot(s Slot, phase SlotPhase, step int) {
	s.Restarted = tx.Restarted(s)
	s.Phase, s.Step, s.Since, s.Turn = phase, step, tx.now, s.Turn+1
	s.Note, s.Output, s.Halted = "", "", false
	switch stepsLeft := step < len(s.Checks()); {
	case phase == SlotDraining && !s.IsNode:
		tx.moveSlot(s, SlotBefore, 0)
	case phase == SlotBefore && !stepsLeft:
		tx.moveSlot(s, SlotReady, 0)
	case phase == SlotReturning && !s.IsNode:
		tx.moveSlot(s, SlotAfter, 0)
	case phase == SlotAfter && !stepsLeft:
		tx.moveSlot(s, SlotSettling, 0)
	case phase == SlotSettling && (s.Outcome != "" || s.Procedure.Settle == 0):
		tx.moveSlot(s, SlotEnded, 0)
	case phase == SlotEnded:
		s.Outcome = cmp.Or(s.Outcome, SlotDone)
		fallthrough
	default:
		tx.putSlot(s)
	}
}

// lapse ends a slot whose machine was never told to go down.
func (tx *txn) lapse(s Slot, why string) {
	if s.Phase == SlotWaiting {
		tx.dropSlot(s)
		return
	}
	s.Outcome, s.Remarks = SlotLapsed, append(s.Remarks, why)
	tx.moveSlot(s, SlotAfter, 0)
}
