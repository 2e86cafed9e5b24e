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
	Search string `query:"search" maxLength:"256" doc:"Words that must all occur, in any case, in an item's repository, project, title, user or the like. infra#5 and #5 name a pull request."`
}

// RunQuery is the query of the list of runs.
type RunQuery struct {
	Query
	Job     uint64 `query:"job"`
	State   string `query:"state" enum:"open,ended,queued,running,succeeded,failed,cancelled,interrupted" doc:"open is queued or running, and ended is any other."`
	Kind    string `query:"kind" enum:"resolve,plan,apply,import,state_rm,force_unlock,version,post_hooks"`
	Node    string `query:"node"`
	Project string `query:"project" doc:"Part of a project's name, or of its DIR/WORKSPACE, in any case."`
	// Quiet keeps the list to what people asked for.
	Quiet bool `query:"quiet" doc:"Leave out the runs that only found projects, unless they failed."`
}

// PullQuery is the query of the list of pull requests.
type PullQuery struct {
	Query
	State string `query:"state" enum:"open,closed"`
	Sort  string `query:"sort" enum:"number,activity" doc:"activity orders them by their last jobs."`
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
	// HeaderLogState is one of the states below. An answer that follows an unfinished log lacks it.
	HeaderLogState = "Atoll-Log-State"
)

// The states of a run's log.
const (
	// LogWaiting: the run has not started.
	LogWaiting = "waiting"
	LogLive    = "live"
	// LogStalled: the run's node does not answer, so this is only the part that is stored.
	LogStalled = "stalled"
	// LogPaused: the offset is past the part that can be read before the run has ended.
	LogPaused   = "paused"
	LogComplete = "complete"
	// LogIncomplete: the run has ended, and the end of its log was never stored.
	LogIncomplete = "incomplete"
)
