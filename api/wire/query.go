package wire

// Page is the query of a list.
type Page struct {
	Cursor string `query:"cursor" doc:"The next of the page before."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
	Order  string `query:"order" enum:"asc,desc" default:"asc"`
}

// Scope narrows a list to a repository, or to one of its pull requests.
type Scope struct {
	Repo string `query:"repo" doc:"A path such as ops/infra."`
	Host string `query:"host" doc:"The forge's host, where several forges have that path."`
	Pull int64  `query:"pull" doc:"A pull request's number. It needs repo."`
}

// Query is the query of a list that has a Scope.
type Query struct {
	Page
	Scope
}

// RunQuery is the query of the list of runs.
type RunQuery struct {
	Query
	Job   uint64 `query:"job"`
	State string `query:"state" enum:"open,queued,running,succeeded,failed,cancelled,interrupted" doc:"open is queued or running."`
	Kind  string `query:"kind" enum:"resolve,plan,apply,import,state_rm,force_unlock,version,post_hooks"`
	Node  string `query:"node"`
	// Quiet keeps the list to what people asked for.
	Quiet bool `query:"quiet" doc:"Leave out the runs that only found projects, unless they failed."`
}

// PullQuery is the query of the list of pull requests.
type PullQuery struct {
	Query
	State string `query:"state" enum:"open,closed"`
}

// AuditQuery is the query of the audit trail.
type AuditQuery struct {
	Query
	User   string `query:"user"`
	Action string `query:"action"`
}

// The headers of a run's log.
const (
	// HeaderAttempt says which attempt of the run the log belongs to. Each attempt's log
	// starts at offset 0.
	HeaderAttempt = "Atoll-Log-Attempt"
	// HeaderComplete is "true" if nothing will follow this answer's body.
	HeaderComplete = "Atoll-Log-Complete"
)
