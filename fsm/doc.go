// Package fsm is Atoll's replicated state machine: the records, the commands
// that change them, and their storage in bbolt.
//
// It has no clock, network or goroutine. Time arrives inside commands and ids
// come from counters in the state, so the same log gives the same bytes on
// every node. Format says how that stays true across versions.
//
// A command is atomic. One that is refused changes nothing but the record of
// its idempotency key. A failed disk write or an unknown format is not a
// refusal: Apply returns it as an error, and the node must stop.
//
// # The life of a job
//
// A job is one command on one pull request, such as "apply". A run is one piece
// of a job that one node executes. The files job_1 to job_6 follow a job in order:
//
//  1. Admit: a queued event becomes a job. An apply selects its plans here.
//  2. Discover: a first run reads the configs, and each project gets a run.
//  3. Assign: the leader gives each run to a node, under a fencing token.
//  4. Start: the node asks whether it may execute the run. An apply uses up its plan here.
//  5. Finish: the node commits the run's outcome.
//  6. Conclude: the job's comment and statuses go into the outbox.
//
// checks.go lists everything that decides whether an apply may run.
//
// # What keeps applies apart
//
// A pull request has at most one unfinished job, which orders its plans and
// applies. A Lock orders the pull requests that want the same project. A Guard
// marks a project on which an apply may be running, and keeps a second apply
// off it even if the lock has been released.
package fsm
