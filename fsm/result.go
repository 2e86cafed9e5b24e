package fsm

import (
	"cmp"
	"fmt"
)

// Result is a command's answer.
type Result struct {
	// Refusal is set if the command changed nothing, and says why.
	Refusal *Refusal `json:"refusal,omitempty"`
	// Queued counts the events of an Enqueue that were new.
	Queued int `json:"queued,omitempty"`
	// Repeats are the indexes of the events of an Enqueue that were not new.
	Repeats []int `json:"repeats,omitempty"`
	// Started reports whether a Start lets its run begin.
	Started bool `json:"started,omitempty"`
	// Job is the job that a PlanRef made.
	Job JobID `json:"job,omitempty"`
	// Lock is the lock that a lease command was about, after the command.
	Lock *Lock `json:"lock,omitempty"`
}

// RefusalCode is the kind of a refusal.
type RefusalCode string

// The kinds of refusal.
const (
	// Invalid: the command could never be accepted.
	Invalid RefusalCode = "invalid"
	// NotFound: its subject does not exist, or no longer.
	NotFound RefusalCode = "not_found"
	// Fenced: its token or term has been superseded.
	Fenced RefusalCode = "fenced"
	// Conflict: its subject is not in a state that allows it.
	Conflict RefusalCode = "conflict"
	// Full: a table is at its bound.
	Full RefusalCode = "full"
)

// Refusal is the state machine's reason for not carrying out a command.
type Refusal struct {
	Code    RefusalCode `json:"code"`
	Message string      `json:"message"`
	// format1Message is Message as format 1 words it.
	format1Message string
}

func (r *Refusal) Error() string { return r.Message }

func refuse(code RefusalCode, format string, args ...any) *Refusal {
	return &Refusal{code, fmt.Sprintf(format, args...), fmt.Sprintf(cmp.Or(format1Wording[format], format), args...)}
}

func refused(code RefusalCode, format string, args ...any) Result {
	return Result{Refusal: refuse(code, format, args...)}
}

var results = newTable[Result]("results")

// Succeeded reports whether a command with that key was carried out within the last hour.
func (v *View) Succeeded(key string) bool {
	result, ok := results.get(v, strKey(key))
	return ok && result.Refusal == nil
}

// remember stores a command's result under its idempotency key. Of a refusal it
// stores only the code, so that builds which word it differently keep equal states.
func (tx *txn) remember(c Command, result Result) {
	if r := result.Refusal; r != nil {
		result.Refusal = &Refusal{Code: r.Code}
		if c.Format < Format2 {
			result.Refusal.Message = r.format1Message
		}
	}
	results.put(tx, strKey(c.Key), result)
	tx.expireAfter(resultRetention, results.name, strKey(c.Key))
}

// execute runs a command that was logged in the given term, unless its key has been used.
func (tx *txn) execute(c Command, term uint64) Result {
	first, repeated := results.get(&tx.View, strKey(c.Key))
	if !repeated {
		result := tx.attempt(c, term)
		if result.Refusal != nil {
			tx.rollback()
		}
		tx.remember(c, result)
		return result
	}
	if first.Refusal != nil && first.Refusal.Message == "" {
		// The message was not stored. A dry run gives it again, unless the state has changed.
		first.Refusal.Message = fmt.Sprintf("the request was refused (%s) when it was first sent", first.Refusal.Code)
		if again := tx.attempt(c, term).Refusal; again != nil && again.Code == first.Refusal.Code {
			first.Refusal = again
		}
		tx.rollback()
	}
	return first
}

// attempt makes a command's changes, which the caller rolls back after a refusal.
func (tx *txn) attempt(c Command, term uint64) Result {
	if _, needsTerm := c.Op.(interface{ needsTerm() }); (needsTerm || c.Term != 0) && c.Term != term {
		return refused(Fenced, "decided in term %d, but logged in term %d", c.Term, term)
	}
	if c.Audit != nil {
		tx.audit(*c.Audit)
	}
	result := c.Op.apply(tx)
	tx.refreshGroups()
	if tx.refused != nil {
		return Result{Refusal: tx.refused}
	}
	return result
}
