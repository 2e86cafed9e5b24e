package fsm

import (
	"time"
)

// How long records are kept once they are no longer in use.
const (
	resultRetention = time.Hour
	statusRetention = time.Hour
	// EventRetention is how long a consumed event is recognised again.
	EventRetention = 7 * 24 * time.Hour
	pullRetention  = EventRetention
	// jobRetention is how long a finished job, its runs and their logs stay.
	jobRetention = 30 * 24 * time.Hour
)

// expiry schedules a record for deletion. It is never cancelled. Instead, when its time
// comes, Expire checks whether the record is still needed.
type expiry struct {
	At    time.Time `json:"at"`
	Table string    `json:"table"`
	Key   key       `json:"key"`
}

var expiries = newTable[expiry]("expiries")

func (e expiry) key() key {
	return append(idKey(uint64(max(e.At.Unix(), 0))).str(e.Table), e.Key...)
}

func (tx *txn) expireAfter(d time.Duration, table string, k key) {
	e := expiry{tx.now.Add(d), table, k}
	expiries.put(tx, e.key(), e)
}

// ExpiryDue reports whether an Expire stamped now would have work to do.
func (v *View) ExpiryDue(now time.Time) bool {
	e, ok := expiries.first(v, nil, nil)
	return ok && !e.At.After(now)
}

// Expire removes some of the records whose retention has ended.
type Expire struct{ leaderOnly }

func (Expire) name() string { return "expire" }

// expireBatch keeps one transaction short.
const expireBatch = 1000

func (Expire) apply(tx *txn) Result {
	var due []expiry
	for _, e := range expiries.scan(&tx.View, nil, nil) {
		if len(due) == expireBatch || e.At.After(tx.now) {
			break
		}
		due = append(due, e)
	}
	for _, e := range due {
		expiries.delete(tx, e.key())
		switch e.Table {
		case results.name:
			results.delete(tx, e.Key)
		case seenEvents.name:
			seenEvents.delete(tx, e.Key)
		case auditTrail.name:
			tx.dropAudit(e.Key)
		case expelled.name:
			expelled.delete(tx, e.Key)
		case endedSessions.name:
			endedSessions.delete(tx, e.Key)
		case deadLetters.name:
			tx.dropDeadLetter(e.Key)
		case sentStatuses.name:
			tx.expireStatus(e.Key)
		case pulls.name:
			tx.expirePull(e.Key)
		case jobs.name:
			tx.expireJob(e.Key)
		case repos.name:
			tx.expireRepo(e.Key)
		case stateVersions.name:
			tx.dropVersion(e.Key)
		case states.name:
			tx.expireState(e.Key)
		}
	}
	return Result{}
}
