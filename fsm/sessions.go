package fsm

import "time"

// SessionLifetime is how long a login to the web UI lasts at most.
const SessionLifetime = 12 * time.Hour

// endedSessionRetention leaves room for clocks that differ.
const endedSessionRetention = 2 * SessionLifetime

// endedSessions has the logins that were logged out, until their cookies have expired.
var endedSessions = newTable[struct{}]("ended_sessions")

// SessionEnded reports whether a login was logged out.
func (v *View) SessionEnded(id string) bool {
	_, ok := endedSessions.get(v, strKey(id))
	return ok
}

// EndSession records a logout.
type EndSession struct {
	ID string `json:"id"`
}

func (EndSession) name() string { return "end_session" }

func (op EndSession) apply(tx *txn) Result {
	if op.ID == "" {
		return refused(Invalid, "no session is named")
	}
	if !tx.SessionEnded(op.ID) {
		endedSessions.put(tx, strKey(op.ID), struct{}{})
		tx.expireAfter(endedSessionRetention, endedSessions.name, strKey(op.ID))
	}
	return Result{}
}
