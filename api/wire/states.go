package wire

import "time"

// State is a Terraform state that the cluster keeps.
type State struct {
	// Name is HOST/REPO:PATH for a project's state, with the path that it would have in a checkout.
	Name string `json:"name"`
	// Latest is absent if someone has locked the state, and not yet written it.
	Latest *StateVersion `json:"latest,omitempty"`
	Lock   *StateLock    `json:"lock,omitempty"`
	// Unconfirmed is set by a restore or a recovery. Nothing is written until it is confirmed or replaced.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

// StateVersion is one change of a state.
type StateVersion struct {
	Version uint64 `json:"version"`
	// Action is move_out or delete if the version has no content.
	Action  string `json:"action" enum:"write,seed,replace,roll_back,move_in,move_out,delete"`
	Size    int64  `json:"size"`
	Serial  uint64 `json:"serial"`
	Lineage string `json:"lineage,omitempty"`
	// Resources counts the instances of managed resources. It is 0 if OpenTofu has encrypted the state.
	Resources int  `json:"resources"`
	Encrypted bool `json:"encrypted,omitempty"`
	// Other is the state at the other end of a move.
	Other string `json:"other,omitempty"`
	User  string `json:"user,omitempty"`
	// Run, Pull and Commit are set if a run wrote it.
	Run    string    `json:"run,omitempty"`
	Pull   *Subject  `json:"pull,omitempty"`
	Commit string    `json:"commit,omitempty"`
	Time   time.Time `json:"time"`
}

// StateLock is the lock on a state.
type StateLock struct {
	ID        string `json:"id"`
	Operation string `json:"operation,omitempty"`
	// Who is what the holder's Terraform calls itself, and User is whose credential it used.
	Who     string    `json:"who,omitempty"`
	User    string    `json:"user,omitempty"`
	Run     string    `json:"run,omitempty"`
	Created time.Time `json:"created"`
}

// StateQuery is the query of the list of states.
type StateQuery struct {
	Page
	Prefix string `query:"prefix" doc:"The start of the names."`
}

// StateVersionQuery is the query of the list of a state's versions.
type StateVersionQuery struct {
	Page
	State string `query:"state" required:"true"`
}

// StateDiffQuery names two versions of a state.
type StateDiffQuery struct {
	State string `query:"state" required:"true"`
	From  uint64 `query:"from" doc:"By default, the version before to."`
	To    uint64 `query:"to" doc:"By default, the latest."`
}

// StateDiff lists the addresses of the resources and outputs that differ between two versions. It has no values.
type StateDiff struct {
	// From is 0 if To is the first version.
	From    uint64   `json:"from"`
	To      uint64   `json:"to"`
	Added   []string `json:"added"`
	Changed []string `json:"changed"`
	Removed []string `json:"removed"`
}

// ConfirmState names a state that a person has found to be current.
type ConfirmState struct {
	State string `json:"state"`
	// IfLatest, if set, refuses the request unless that version is the latest.
	IfLatest uint64 `json:"if_latest,omitempty"`
}

// UnlockState releases the lock with that id.
type UnlockState struct {
	State string `json:"state"`
	ID    string `json:"id" minLength:"1"`
}

// MoveState gives a state another name.
type MoveState struct {
	State string `json:"state"`
	To    string `json:"to"`
	// IfLatest, if set, refuses the request unless that version is the latest.
	IfLatest uint64 `json:"if_latest,omitempty"`
}

// RollBackState makes an earlier version's content the latest.
type RollBackState struct {
	State   string `json:"state"`
	Version uint64 `json:"version"`
	// IfLatest, if set, refuses the request unless that version is the latest.
	IfLatest uint64 `json:"if_latest,omitempty"`
}

// AdoptState makes a rescued file the latest version of a state.
type AdoptState struct {
	// State is by default the one for the path at which the file was found.
	State string `json:"state,omitempty"`
	// Force takes any serial and lineage.
	Force bool `json:"force,omitempty"`
}
