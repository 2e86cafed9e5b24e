package wire

import "time"

// Cluster is the members, as one node sees them.
type Cluster struct {
	// Leader is a node's name, or empty if none is known.
	Leader string `json:"leader"`
	// Voters is how many nodes should vote.
	Voters int `json:"voters"`
	// Tolerance is how many more voters may fail. It is negative without a quorum.
	Tolerance int `json:"tolerance"`
	// Format is the version of the log and the state. It rises when every member offers the next.
	Format int    `json:"format"`
	Nodes  []Node `json:"nodes"`
}

// Node is a member of the cluster.
type Node struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	Addr    string `json:"addr"`
	Version string `json:"version"`
	// MaxFormat is the newest format that the node offers, or 0 while it is joining.
	MaxFormat int    `json:"max_format"`
	Zone      string `json:"zone"`
	Voter     bool   `json:"voter"`
	Alive     bool   `json:"alive"`
	// Cordoned is set if a person or a maintenance slot keeps new runs off the node.
	Cordoned     bool   `json:"cordoned"`
	CordonReason string `json:"cordon_reason,omitempty"`
	// CordonSince is when a person cordoned it.
	CordonSince time.Time `json:"cordon_since,omitzero"`
	// Draining is set if it also gives up its plans and its leadership, as when it stops.
	Draining bool `json:"draining"`
	// Applying is set while stopping it would cut an apply short.
	Applying bool `json:"applying"`
	Slots    int  `json:"slots"`
	// Running counts the runs that the node has. Slots is its number of run slots, which is
	// how many it takes at once.
	Running int `json:"running"`
	// Labels have the form key=value.
	Labels []string `json:"labels"`
	// Reserved is set if the node takes only runs that ask for one of its labels.
	Reserved bool `json:"reserved,omitempty"`
	// Config is a digest of the settings that all nodes should share.
	Config string `json:"config"`
	// Unfit says why the node takes no runs, if it does not.
	Unfit string `json:"unfit,omitempty"`
}

// Cordon keeps new runs off a node.
type Cordon struct {
	// Drain also takes its plans and its leadership away. Its applies go on.
	Drain  bool   `json:"drain,omitempty"`
	Reason string `json:"reason,omitempty" maxLength:"1024"`
	// IfUnset refuses the request if a person has cordoned the node already.
	IfUnset bool `json:"if_unset,omitempty"`
}

// Voters sets how many nodes should vote.
type Voters struct {
	Voters int `json:"voters"`
}

// TransferLeader moves the leadership.
type TransferLeader struct {
	// To is a voter's name. Without one the leader chooses.
	To string `json:"to,omitempty"`
}
