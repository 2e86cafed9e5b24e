package wire

import "time"

// Pull is a pull request that is open, or was closed within a week.
type Pull struct {
	Subject
	// State is "open", "closed" or "merged".
	State string `json:"state"`
	// Title is as it was at the last push or command.
	Title  string `json:"title"`
	Author string `json:"author"`
	URL    string `json:"url"`
	Commit string `json:"commit"`
	Branch string `json:"branch"`
	Base   string `json:"base"`
	// Job is the id of its unfinished job, if it has one.
	Job string `json:"job,omitempty"`
	// Projects counts its workspaces by their state.
	Projects map[string]int `json:"projects"`
	// Updated is when its last job began, if one is on record.
	Updated time.Time `json:"updated,omitzero"`
	// Error says why its projects could not be found, as when its config is invalid.
	Error string `json:"error,omitempty"`
}

// Why says what a pull request is waiting for.
type Why struct {
	Subject
	// Reasons are whole sentences, the most pressing first. There is always one.
	Reasons []string `json:"reasons"`
}

// Job is one command on one pull request.
type Job struct {
	ID string `json:"id"`
	Subject
	Command string `json:"command"`
	User    string `json:"user"`
	Commit  string `json:"commit"`
	// State is "running", "finished", "stopped" or "refused". Its runs say how it went.
	State string `json:"state"`
	// Cause and Detail say why it was stopped or refused, and Reason says it in words.
	Cause    string    `json:"cause,omitempty"`
	Detail   string    `json:"detail,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Created  time.Time `json:"created"`
	Finished time.Time `json:"finished,omitzero"`
}

// Summary counts what a plan would do, or what an apply did.
type Summary struct {
	Add     int `json:"add"`
	Change  int `json:"change"`
	Destroy int `json:"destroy"`
	Import  int `json:"import"`
	Forget  int `json:"forget"`
	// Move counts the resources that get a new address, Outputs the output values that
	// change, and Invoke the actions that are invoked.
	Move    int `json:"move,omitempty"`
	Outputs int `json:"outputs,omitempty"`
	Invoke  int `json:"invoke,omitempty"`
	// Unknown is set if no plan could be read. The counts then mean nothing.
	Unknown   bool `json:"unknown,omitempty"`
	NoChanges bool `json:"no_changes"`
	// Partial is set on a plan that leaves some resources out, as with -target or -exclude.
	Partial bool `json:"partial,omitempty"`
}

// Owed is an item in the outbox: something that Atoll has yet to send.
type Owed struct {
	ID string `json:"id"`
	// Kind is "comment", "status", "merge" or "notice".
	Kind string `json:"kind"`
	Subject
	// About says in a few words what it is.
	About   string    `json:"about"`
	Created time.Time `json:"created,omitzero"`
	// WaitsFor says in a few words what has to happen first.
	WaitsFor string `json:"waits_for"`
}

// AuditEntry is something that somebody did.
type AuditEntry struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// User is a login on the forge, or for the admin API "api-secret", "token:NAME" or "web:NAME".
	// It is empty for what Atoll did by itself, such as a plan when a lock came free.
	User string `json:"user"`
	// Action is a comment's command, or an operationId of the admin API.
	Action string `json:"action"`
	Target string `json:"target,omitempty"`
	Subject
	Job    string `json:"job,omitempty"`
	Commit string `json:"commit,omitempty"`
}

// The roles of callers.
const (
	RoleReader = "read-only"
	RoleAdmin  = "admin"
	// RoleState may only read, write and lock some Terraform states.
	RoleState = "state"
)

// Caller is who a request comes from.
type Caller struct {
	Name string `json:"name"`
	Role string `json:"role"`
}

// NewToken asks for a token.
type NewToken struct {
	Name string `json:"name" pattern:"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"`
	Role string `json:"role" enum:"read-only,admin,state"`
	// States limits a token of the role "state". Each is a name, or the start of names followed by "*". By default it may use all.
	States []string `json:"states,omitempty" maxItems:"100"`
}

// Token is a named credential.
type Token struct {
	Name    string    `json:"name"`
	Role    string    `json:"role"`
	Creator string    `json:"creator"`
	Created time.Time `json:"created"`
	// States is set for the role "state".
	States []string `json:"states,omitempty"`
	// Suspended is set by a restore or a recovery. The token is refused until it is confirmed.
	Suspended bool `json:"suspended,omitempty"`
	// Secret is in the answer that creates the token, and nowhere else.
	Secret string `json:"secret,omitempty"`
}
