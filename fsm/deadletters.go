package fsm

import "time"

// DeadLetter is an event, a message, a status or an outbox task that Atoll has stopped
// retrying, so that it does not block those behind it. Exactly one of the four is set.
type DeadLetter struct {
	ID      uint64       `json:"id"`
	Pull    PullID       `json:"pull"`
	Error   string       `json:"error"`
	Time    time.Time    `json:"time"`
	Event   *QueuedEvent `json:"event,omitempty"`
	Message *Message     `json:"message,omitempty"`
	Status  *Status      `json:"status,omitempty"`
	Task    *OutboxTask  `json:"errand,omitempty"`
}

var deadLetters = newTable[DeadLetter]("set_aside")

const (
	lastDeadLetter  counter = "aside"
	deadLetterCount counter = "set_aside"
)

// DeadLetters lists the dead letters, oldest first. Each is kept for jobRetention.
func (v *View) DeadLetters(p Page) Listing[DeadLetter] { return deadLetters.page(v, nil, p) }

// DeadLetterCount is the length of that list.
func (v *View) DeadLetterCount() int { return int(deadLetterCount.value(v)) }

func (tx *txn) putDeadLetter(letter DeadLetter) {
	letter.ID, letter.Time = lastDeadLetter.next(tx), tx.now
	deadLetters.put(tx, idKey(letter.ID), letter)
	deadLetterCount.add(tx, 1)
	tx.expireAfter(jobRetention, deadLetters.name, idKey(letter.ID))
}

// DeadLetter returns a dead letter.
func (v *View) DeadLetter(id uint64) (DeadLetter, bool) { return deadLetters.get(v, idKey(id)) }

func (tx *txn) dropDeadLetter(k key) {
	if _, ok := deadLetters.get(&tx.View, k); ok {
		deadLetters.delete(tx, k)
		deadLetterCount.add(tx, -1)
	}
}
