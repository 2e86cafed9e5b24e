package fsm

import (
	"slices"
	"time"
)

// Cordon keeps new runs off a node. It goes by the node's name, not its id, so it still
// applies after the node's disk has been wiped.
type Cordon struct {
	Name string `json:"name"`
	// Drain also moves the node's running plans and its leadership to other nodes.
	Drain  bool      `json:"drain,omitempty"`
	User   string    `json:"user"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
}

var cordons = newTable[Cordon]("cordons")

// Cordon returns the cordon that a person has put on a node.
func (v *View) Cordon(name string) (Cordon, bool) { return cordons.get(v, strKey(name)) }

// Cordoned reports whether a person or a maintenance slot keeps runs off a node.
func (v *View) Cordoned(name string) bool {
	_, set := v.Cordon(name)
	return set || v.UnderMaintenance(name)
}

// Availability says which runs a node may be given.
type Availability int

// The levels of availability. Even a cordoned node is given some runs, because a job that
// hooks have pinned to it cannot continue on another node.
const (
	Available Availability = iota
	// PinnedOnly: only the runs of jobs that are pinned to the node.
	PinnedOnly
	// Draining: only the runs of pinned jobs that change infrastructure.
	Draining
)

// Availability says which runs a node is given.
func (v *View) Availability(n Node) Availability {
	switch cordon, set := v.Cordon(n.Name); {
	case n.Stopping || cordon.Drain || v.Expelled(n.ID):
		return Draining
	case set || v.UnderMaintenance(n.Name):
		return PinnedOnly
	}
	return Available
}

// Allows reports whether a node with this availability may be given the run.
func (i Availability) Allows(r Run) bool {
	return i == Available || r.Pin != "" && (i == PinnedOnly || r.Urgent)
}

// Busy reports whether stopping a node would interrupt a job that changes infrastructure:
// a run of such a job is on the node, or is pinned to it. An apply in doubt counts.
func (v *View) Busy(id NodeID) bool {
	if slices.ContainsFunc(v.RunsOn(id), func(r Run) bool { return r.Urgent }) {
		return true
	}
	for first := range v.ReadyRuns() {
		if !first.Urgent || first.Pin == id {
			return first.Urgent
		}
	}
	return false
}

func (v *View) hasNodeNamed(name string) bool {
	return slices.ContainsFunc(v.Nodes(), func(n Node) bool { return n.Name == name })
}

// SetCordon puts a cordon on a node.
type SetCordon struct {
	Cordon Cordon `json:"cordon"`
	// IfUnset refuses the command if the node has a cordon already.
	IfUnset bool `json:"if_unset,omitempty" format:"2"`
}

// Check returns a refusal unless the node's cordon is as the command expects it.
func (op SetCordon) Check(v *View) *Refusal {
	if c, set := v.Cordon(op.Cordon.Name); set && op.IfUnset {
		return refuse(Conflict, "%s has cordoned %s since", c.User, c.Name)
	}
	return nil
}

func (SetCordon) name() string { return "set_cordon" }

func (op SetCordon) apply(tx *txn) Result {
	if !tx.hasNodeNamed(op.Cordon.Name) {
		return refused(NotFound, "there is no node %.100q", op.Cordon.Name)
	} else if refusal := op.Check(&tx.View); refusal != nil {
		return Result{Refusal: refusal}
	}
	op.Cordon.Since = tx.now
	cordons.put(tx, strKey(op.Cordon.Name), op.Cordon)
	tx.changed(Change{Topic: TopicNodes})
	return Result{}
}

// ClearCordon undoes SetCordon.
type ClearCordon struct {
	Name string `json:"name"`
	// IfSince, if set, refuses the command if the node has a cordon from another time.
	IfSince time.Time `json:"if_since,omitzero" format:"2"`
}

// Check returns a refusal unless the node's cordon is as the command expects it.
func (op ClearCordon) Check(v *View) *Refusal {
	if c, set := v.Cordon(op.Name); set && !op.IfSince.IsZero() && !op.IfSince.Equal(c.Since) {
		return refuse(Conflict, "%s has cordoned %s since", c.User, c.Name)
	}
	return nil
}

func (ClearCordon) name() string { return "clear_cordon" }

func (op ClearCordon) apply(tx *txn) Result {
	if !tx.hasNodeNamed(op.Name) {
		return refused(NotFound, "there is no node %.100q", op.Name)
	} else if refusal := op.Check(&tx.View); refusal != nil {
		return Result{Refusal: refusal}
	}
	cordons.delete(tx, strKey(op.Name))
	tx.changed(Change{Topic: TopicNodes})
	return Result{}
}
