package wire

import "time"

// Maintenance is the groups and their maintenance slots.
type Maintenance struct {
	// Groups are as the answering node's --maintenance-config has them.
	Groups []MaintenanceGroup `json:"groups"`
	// Slots are those that have not ended, in the order in which they were asked for.
	Slots []Slot `json:"slots"`
	// Ended are the last 500 to end, in that order.
	Ended []Slot `json:"ended"`
}

// MaintenanceGroup is a set of machines that restart in turn.
type MaintenanceGroup struct {
	Name          string  `json:"name"`
	Slots         int     `json:"slots"`
	SettleSeconds float64 `json:"settle_seconds"`
	// Window describes when machines may go down, and Open says whether that is now.
	Window string `json:"window"`
	Open   bool   `json:"open"`
	Halted bool   `json:"halted"`
}

// The phases of a maintenance slot, in order.
const (
	PhaseWaiting   = "waiting"
	PhaseDraining  = "draining"
	PhaseBefore    = "before"
	PhaseReady     = "ready"
	PhaseDown      = "down"
	PhaseReturning = "returning"
	PhaseAfter     = "after"
	PhaseSettling  = "settling"
	PhaseEnded     = "ended"
)

// The outcomes of a maintenance slot.
const (
	OutcomeDone    = "done"
	OutcomeAborted = "aborted"
	OutcomeLapsed  = "lapsed"
)

// Slot is a maintenance slot: one machine's turn to go down. The machine may go down when the phase is
// "down" and the slot has not halted.
type Slot struct {
	ID      uint64 `json:"id"`
	Machine string `json:"machine"`
	Group   string `json:"group"`
	Holder  string `json:"holder"`
	// AtollNode is set if the machine is a member of the cluster, and Restarted
	// if its server has restarted since it was told to go down.
	AtollNode bool      `json:"atoll_node"`
	Restarted bool      `json:"restarted"`
	Phase     string    `json:"phase"`
	Since     time.Time `json:"since"`
	Halted    bool      `json:"halted"`
	// Note says what the slot waits for or has halted at, and Output what that step printed.
	Note   string `json:"note,omitempty"`
	Output string `json:"output,omitempty"`
	// Outcome is set when the slot has ended, or been cut short.
	Outcome string `json:"outcome,omitempty"`
	// Remarks say why it was cut short, and which steps then never passed.
	Remarks []string `json:"remarks,omitempty"`
}

// BeginMaintenance requests a maintenance slot. Repeat it until the machine may go down.
type BeginMaintenance struct {
	// Machine is a name, or a node's --fleetlock-id.
	Machine string `json:"machine"`
	// Group is "default" if it is empty.
	Group string `json:"group,omitempty"`
	// Holder names the caller, and is "operator" if it is empty. Callers that share a name share the slot.
	Holder string `json:"holder,omitempty"`
	// Slot is the id from the last answer. With it, a slot that was aborted is not requested again.
	Slot uint64 `json:"slot,omitempty"`
}

// EndMaintenance reports that a machine is back, or withdraws its request.
type EndMaintenance struct {
	Machine string `json:"machine"`
	// Holder, if set, must be the slot's.
	Holder string `json:"holder,omitempty"`
	// GraceSeconds is how long to wait for an Atoll node's restart, if it has not been seen yet.
	GraceSeconds float64 `json:"grace_seconds,omitempty"`
}

// AbortMaintenance abandons a maintenance slot.
type AbortMaintenance struct {
	Machine string `json:"machine"`
	// Slot, if set, refuses the request if the machine has another slot by now.
	Slot uint64 `json:"slot,omitempty"`
}

// FleetLockRequest is the body of both FleetLock calls.
type FleetLockRequest struct {
	ClientParams struct {
		ID    string `json:"id"`
		Group string `json:"group"`
	} `json:"client_params"`
}

// FleetLockError is the body of every FleetLock answer but 200.
type FleetLockError struct {
	Kind  string `json:"kind"`
	Value string `json:"value"`
}
