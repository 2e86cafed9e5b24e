package fsm

// Node is what a member has registered about itself. Raft's configuration, not this
// record, decides who is a member.
type Node struct {
	ID      NodeID `json:"id"`
	Name    string `json:"name"`
	Version string `json:"version"`
	// Boot differs with each start of the node's server.
	Boot string `json:"boot,omitempty"`
	// MaxFormat is the newest format that the node offers. It is 0 in a placeholder.
	MaxFormat Format `json:"format"`
	MaxRuns   int    `json:"slots"`
	Site      Site   `json:"site"`
	Labels    Labels `json:"labels,omitempty"`
	// Reserved is set on a node that takes only runs that ask for one of its labels.
	Reserved bool   `json:"reserved,omitempty" format:"2"`
	Zone     string `json:"zone,omitempty"`
	// FleetLockID is another name by which the machine may ask for maintenance.
	FleetLockID string `json:"fleetlock_id,omitempty"`
	// NeverVotes is set on a node that is not to be promoted.
	NeverVotes bool `json:"never_votes,omitempty"`
	// Stopping is set from the node's SIGTERM to its next start.
	Stopping bool `json:"stopping,omitempty"`
	// Config is a digest of the settings that all nodes should share.
	Config string `json:"config,omitempty"`
	// ForgeErrors has a line for each of the node's forge calls that is failing.
	ForgeErrors string `json:"troubles,omitempty"`
	// Unschedulable says why the node takes no runs at present, if it does not.
	Unschedulable string `json:"unfit,omitempty"`
}

var nodes = newTable[Node]("nodes")

const wantedVoters counter = "voters"

// Node returns a node's record.
func (v *View) Node(id NodeID) (Node, bool) { return nodes.get(v, strKey(id)) }

// Nodes lists the nodes by id.
func (v *View) Nodes() []Node { return nodes.list(v, nil) }

// Voters is the number of voters that the cluster should have, or 0 before
// its first leader has recorded it.
func (v *View) Voters() int { return int(wantedVoters.value(v)) }

// Register records or updates a node.
type Register struct {
	Node Node `json:"node"`
	// Placeholder is set when the leader registers a node that has not yet registered itself.
	// A placeholder never replaces an existing record.
	Placeholder bool `json:"hearsay,omitempty"`
}

func (Register) name() string { return "register" }

func (op Register) apply(tx *txn) Result {
	if op.Node.ID == "" || op.Node.Name == "" {
		return refused(Invalid, "a node needs an id and a name")
	}
	if _, known := tx.Node(op.Node.ID); known && op.Placeholder {
		return Result{}
	}
	nodes.put(tx, strKey(op.Node.ID), op.Node)
	tx.changed(Change{Topic: TopicNodes})
	return Result{}
}

// SetVoters sets the number of voters that the cluster should have.
type SetVoters struct {
	Voters int `json:"voters"`
}

func (SetVoters) name() string { return "set_voters" }

func (op SetVoters) apply(tx *txn) Result {
	if op.Voters < 1 {
		return refused(Invalid, "a cluster needs a voter")
	}
	wantedVoters.set(tx, uint64(op.Voters))
	tx.changed(Change{Topic: TopicNodes})
	return Result{}
}

var expelled = newTable[struct{}]("expelled")

// Expelled reports whether an operator has removed the node within jobRetention.
func (v *View) Expelled(id NodeID) bool {
	_, ok := expelled.get(v, strKey(id))
	return ok
}

// Expel records that a node is to be removed, and not let in again.
type Expel struct {
	leaderOnly
	Node NodeID `json:"node"`
}

func (Expel) name() string { return "expel" }

func (op Expel) apply(tx *txn) Result {
	if op.Node == "" {
		return refused(Invalid, "no node is named")
	}
	expelled.put(tx, strKey(op.Node), struct{}{})
	tx.expireAfter(jobRetention, expelled.name, strKey(op.Node))
	tx.changed(Change{Topic: TopicNodes})
	return Result{}
}

// Loss says how lost the leader considers a node to be.
type Loss string

// The degrees of loss. Each includes those before it.
const (
	// LossSilent takes back the runs that have not started, which is always safe.
	LossSilent Loss = "silent"
	// LossTimedOut also queues the node's plans again, and puts its applies in doubt.
	LossTimedOut Loss = "timed_out"
	// LossRemoved also forgets the node.
	LossRemoved Loss = "removed"
)

// LoseNode takes runs away from a node that the leader cannot reach.
type LoseNode struct {
	leaderOnly
	Node NodeID `json:"node"`
	Loss Loss   `json:"loss"`
	// Failure, if set, fails the plans that the node had started, which then are not queued again.
	Failure string `json:"failure,omitempty" format:"2"`
}

func (LoseNode) name() string { return "lose_node" }

func (op LoseNode) apply(tx *txn) Result {
	for _, placed := range tx.RunsOn(op.Node) {
		run, _ := tx.Run(placed.ID) // an earlier iteration may have ended it
		switch {
		case run.State.Ended(), run.State == RunRunning && op.Loss == LossSilent:
		case run.State == RunRunning && run.Kind.Mutates():
			job, _ := tx.Job(run.Job)
			run.InDoubt = true
			tx.endRun(job, run, RunInterrupted, Reason{Cause: CauseNodeLost, Text: run.NodeName})
			tx.stopJob(job.ID, Reason{Cause: CauseInterrupted})
		case run.State == RunRunning && op.Failure != "" && !run.Stop:
			job, _ := tx.Job(run.Job)
			tx.endRun(job, run, RunFailed, Reason{Cause: CauseError, Text: op.Failure})
			tx.advance(job.ID)
		default:
			tx.requeue(run)
		}
	}
	if op.Loss == LossRemoved {
		node, _ := tx.Node(op.Node)
		nodes.delete(tx, strKey(op.Node))
		if !tx.hasNodeNamed(node.Name) {
			cordons.delete(tx, strKey(node.Name))
		}
		tx.changed(Change{Topic: TopicNodes})
	}
	return Result{}
}
