// Package wire has the JSON types of Atoll's HTTP API. Fields are only ever added.
package wire

import "time"

// Problem is an RFC 9457 problem document, the body of every error.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }

// GetStatus is the answer's status.
func (p *Problem) GetStatus() int { return p.Status }

// ContentType is the answer's media type.
func (*Problem) ContentType(string) string { return "application/problem+json" }

// List is one page of a list. Pass Next as the query parameter "cursor" to
// get the following page; it is empty on the last.
type List[Item any] struct {
	Items []Item `json:"items"`
	Next  string `json:"next"`
}

// Health answers /healthz and /readyz.
type Health struct {
	Status string `json:"status"`
}

// Receipt answers a webhook.
type Receipt struct {
	// Result is "queued", "duplicate", "spooled" or "ignored".
	Result string `json:"result"`
	Reason string `json:"reason,omitempty"`
}

// Status is one node's view of the cluster.
type Status struct {
	Node    string `json:"node"`
	Version string `json:"version"`
	Cluster
	// Index is that of the last log entry which this node has applied.
	Index       uint64 `json:"index"`
	QueueDepth  int    `json:"queue_depth"`
	OutboxDepth int    `json:"outbox_depth"`
	// Spooled counts the events on this node's disk that await a quorum.
	Spooled int `json:"spooled"`
	// Warnings say what needs a person.
	Warnings []string `json:"warnings"`
	// ForgeErrors are those of the warnings that are about calls of a forge.
	ForgeErrors []string `json:"forge_errors,omitempty"`
}

// Subject is the pull request that an item is about.
type Subject struct {
	Host string `json:"host"`
	// Repo is the path on the forge, such as "ops/infra".
	Repo string `json:"repo"`
	// Pull is negative for a Plan, which has no pull request: it is the plan's id, negated.
	Pull int64 `json:"pull"`
}

// Project is the project that an item is about.
type Project struct {
	Dir       string `json:"dir"`
	Workspace string `json:"workspace"`
	// Name is empty unless a config names the project.
	Name string `json:"project"`
}

// Lock is a pull request's lock on a project.
type Lock struct {
	// ID names this grant. The next holder's lock has another.
	ID string `json:"id"`
	Subject
	Project
	Token uint64    `json:"token"`
	Since time.Time `json:"since"`
	// Applied is set once an apply has started under the lock.
	Applied bool `json:"applied"`
	// Waiters are pull request numbers, in the order in which they will be served.
	Waiters []int64 `json:"waiters"`
}

// Run is one stage of one project.
type Run struct {
	ID  string `json:"id"`
	Job string `json:"job"`
	// Kind is "resolve" (which finds a job's projects), "plan",
	// "apply", "import", "state_rm", "force_unlock", "version" or "post_hooks".
	Kind string `json:"kind"`
	// State is "queued", "running", "succeeded", "failed", "cancelled" or "interrupted".
	State string `json:"state"`
	// Node is a name. A queued run has one while that node gets ready.
	Node string `json:"node"`
	Subject
	Project
	// Attempt counts the times that the run was started.
	Attempt int `json:"attempt"`
	// KeptFrom is set on a plan that was not executed, because a push changed nothing that this earlier run had read.
	KeptFrom string `json:"kept_from,omitempty"`
	// InDoubt is set while an interrupted apply may still be running.
	InDoubt bool `json:"in_doubt"`
	// Cause and Detail say why a run did not succeed.
	Cause  string `json:"cause,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Reason says the same in words.
	Reason string `json:"reason,omitempty"`
	// Stopping is set from when a run is asked to stop until it has ended.
	Stopping bool `json:"stopping,omitempty"`
	// HasChanges is set on a plan whose Changes can be fetched.
	HasChanges bool `json:"has_changes,omitempty"`
	// Note is something else that a person should know.
	Note string `json:"note,omitempty"`
	// LogStored is set once the log is stored in the cluster, and so no longer depends on its
	// node. For a running apply, that covers only the start of the log.
	LogStored bool `json:"log_stored"`
	// Summary is set on a plan or an apply that succeeded.
	Summary  *Summary  `json:"summary,omitempty"`
	Created  time.Time `json:"created"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
}

// Event is a waiting event.
type Event struct {
	ID string `json:"id"`
	// Kind is "sync", "comment", "grant" or "denied".
	Kind string `json:"kind"`
	Subject
	User     string    `json:"user,omitempty"`
	Command  string    `json:"command,omitempty"`
	Enqueued time.Time `json:"enqueued"`
	// WaitsFor says in a few words what has to happen first.
	WaitsFor string `json:"waits_for"`
}

// Workspace is one project in one pull request.
type Workspace struct {
	ID string `json:"id"`
	Subject
	Project
	State  string `json:"state"`
	Commit string `json:"commit"`
	Base   string `json:"base"`
	// Run is the id of the last run that set State, if any has.
	Run string `json:"run"`
	// Plan is the id of the run whose plan can be applied. It and the four
	// fields after it are empty if there is no such plan.
	Plan     string    `json:"plan"`
	Node     string    `json:"node"`
	Path     string    `json:"path"`
	Platform string    `json:"platform"`
	Bundle   string    `json:"bundle"`
	Updated  time.Time `json:"updated"`
	// Doubtful is set if the plan is from before a restore or a recovery, and may already have been applied.
	Doubtful bool `json:"doubtful"`
}

// Aside is a dead letter: something that kept failing, and that Atoll has stopped retrying.
type Aside struct {
	ID string `json:"id"`
	// Kind is "event", "comment", "status" or "notice".
	Kind string `json:"kind"`
	Subject
	Error string    `json:"error"`
	Time  time.Time `json:"time"`
}

// RescuedState is a state file that an apply left in its checkout.
type RescuedState struct {
	ID  string `json:"id"`
	Run string `json:"run"`
	Subject
	Project
	Path string    `json:"path"`
	Time time.Time `json:"time"`
}

// Lease is a named lock that has a holder.
type Lease struct {
	Name   string `json:"name"`
	Holder string `json:"holder"`
	// Token is greater for each new holder. Give it to whatever the lease
	// protects, which should refuse tokens below the greatest that it has seen.
	Token      uint64    `json:"token"`
	TTLSeconds float64   `json:"ttl_seconds"`
	Since      time.Time `json:"since"`
	// Waiters are listed when a lease is read, in the order in which they will be served.
	Waiters []string `json:"waiters,omitempty"`
}

// AcquireLease asks for a lease.
type AcquireLease struct {
	// Holder names the caller. Callers that share a name share the lease.
	Holder     string  `json:"holder"`
	TTLSeconds float64 `json:"ttl_seconds"`
	// WaitSeconds is how long to wait if the lease is held.
	WaitSeconds float64 `json:"wait_seconds,omitempty"`
}

// LeaseToken renews or releases a lease.
type LeaseToken struct {
	Token uint64 `json:"token"`
}

// SetApplyLock sets the global apply lock.
type SetApplyLock struct {
	Reason string `json:"reason,omitempty" maxLength:"1024"`
	// IfUnset refuses the request if the lock is set already.
	IfUnset bool `json:"if_unset,omitempty"`
}

// ApplyLock is the global apply lock.
type ApplyLock struct {
	Locked bool   `json:"locked"`
	User   string `json:"user,omitempty"`
	// Reason is shown to whoever is refused.
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}
