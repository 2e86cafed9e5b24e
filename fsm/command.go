package fsm

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Op is what a command does. The types in this package that implement it are
// the whole vocabulary of the log.
type Op interface {
	// name is the op's name in the log. It never changes.
	name() string
	apply(tx *txn) Result
}

// NameOf is an op's name in the log.
func NameOf(op Op) string { return op.name() }

// opDecoders has every op, by name. It is made at first use, which spares each run's process the work.
var opDecoders = sync.OnceValue(func() map[string]opDecoder {
	return decoders(operatorOps, maintenanceOps, recoveryOps, refOps, []opDecoder{
		decoder[Enqueue], decoder[Admit], decoder[GiveUpEvent], decoder[CaughtUp],
		decoder[Assign], decoder[Decline], decoder[Start], decoder[KeepLog], decoder[GiveBack], decoder[Finish], decoder[ResolveRun],
		decoder[Relocate], decoder[TaskDone], decoder[SetApplyLock],
		decoder[ClaimMessage], decoder[MessagePosted], decoder[MessageRefused], decoder[StatusSent],
		decoder[AcquireLease], decoder[AbandonLease], decoder[RenewLease], decoder[ReleaseLease], decoder[ExpireLease],
		decoder[Register], decoder[LoseNode], decoder[SetVoters], decoder[Expel], decoder[SetCordon], decoder[ClearCordon],
		decoder[DiscardRescue], decoder[Expire],
	})
})

type opDecoder func(args []byte) (Op, error)

func decoder[O Op](args []byte) (Op, error) {
	var op O
	err := json.Unmarshal(args, &op)
	return op, err
}

func decoders(lists ...[]opDecoder) map[string]opDecoder {
	byName := map[string]opDecoder{}
	for _, decode := range slices.Concat(lists...) {
		zero, _ := decode([]byte("{}"))
		byName[zero.name()] = decode
	}
	return byName
}

// leaderOnly is embedded by the ops that carry a leader's decision.
type leaderOnly struct{}

func (leaderOnly) needsTerm() {}

// Command is one entry of the log.
type Command struct {
	// Key makes the command idempotent: for an hour, another command with the
	// same key changes nothing and gets the first one's result.
	Key string
	// Time is the leader's clock when it appended the command.
	Time time.Time
	// Term is the term of the leader that decided the op, or 0 if any node may
	// propose it. The command is refused if it is logged in another term.
	Term uint64
	Op   Op
	// Audit, if set, enters the audit trail unless the command is refused.
	Audit *AuditEntry
}

type envelope struct {
	Format int             `json:"format"`
	Key    string          `json:"key"`
	Time   time.Time       `json:"time,omitzero"`
	Term   uint64          `json:"term,omitempty"`
	Op     string          `json:"op"`
	Args   json.RawMessage `json:"args"`
	Audit  *AuditEntry     `json:"deed,omitempty"`
}

// Encode returns the command's form in the log.
func (c Command) Encode() ([]byte, error) {
	args, err := json.Marshal(c.Op)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", c.Op.name(), err)
	}
	return json.Marshal(envelope{Format, c.Key, c.Time.UTC(), c.Term, c.Op.name(), args, c.Audit})
}

// ErrNewerFormat means that a later version of Atoll wrote what was read.
var ErrNewerFormat = errors.New("written by a newer version of Atoll: upgrade this node")

func newerFormat(what string, format int) error {
	return fmt.Errorf("%s has format %d and this build reads up to %d: %w", what, format, Format, ErrNewerFormat)
}

// DecodeCommand reverses Command.Encode.
func DecodeCommand(data []byte) (Command, error) {
	var e envelope
	err := json.Unmarshal(data, &e)
	if e.Format > Format {
		return Command{}, newerFormat("a command", e.Format)
	}
	if err != nil {
		return Command{}, fmt.Errorf("decode command: %w", err)
	}
	decode, ok := opDecoders()[e.Op]
	if e.Op == "" {
		return Command{}, errors.New("the command names no op")
	} else if !ok { // to skip it would be to part ways with the nodes that know it
		return Command{}, fmt.Errorf("unknown command %q: %w", e.Op, ErrNewerFormat)
	}
	if e.Key == "" || len(e.Key) > 256 {
		return Command{}, fmt.Errorf("command %s needs an idempotency key of 1 to 256 bytes", e.Op)
	}
	op, err := decode(e.Args)
	if err != nil {
		return Command{}, fmt.Errorf("decode %s: %w", e.Op, err)
	}
	return Command{Key: e.Key, Time: e.Time.UTC(), Term: e.Term, Op: op, Audit: e.Audit}, nil
}

// Result is a command's answer.
type Result struct {
	// Refusal is set if the command changed nothing, and says why.
	Refusal *Refusal `json:"refusal,omitempty"`
	// Queued counts the events of an Enqueue that were new.
	Queued int `json:"queued,omitempty"`
	// Repeats are the places in an Enqueue of those that were not.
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
}

func (r *Refusal) Error() string { return r.Message }

func refuse(code RefusalCode, format string, args ...any) *Refusal {
	return &Refusal{code, fmt.Sprintf(format, args...)}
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

// execute runs a command that was logged in the given term.
func (tx *txn) execute(c Command, term uint64) Result {
	if result, ok := results.get(&tx.View, strKey(c.Key)); ok {
		return result
	}
	var result Result
	if _, needsTerm := c.Op.(interface{ needsTerm() }); (needsTerm || c.Term != 0) && c.Term != term {
		result = refused(Fenced, "decided in term %d, but logged in term %d", c.Term, term)
	} else {
		if c.Audit != nil {
			tx.audit(*c.Audit)
		}
		result = c.Op.apply(tx)
	}
	if tx.refused != nil {
		result = Result{Refusal: tx.refused}
	}
	if result.Refusal != nil {
		tx.rollback()
	}
	results.put(tx, strKey(c.Key), result)
	tx.expireAfter(resultRetention, results.name, strKey(c.Key))
	return result
}

// Topic is a part of the state that can be watched.
type Topic uint8

// The topics.
const (
	// TopicQueue: a pull request may have an event to admit.
	TopicQueue Topic = iota + 1
	// TopicOutbox: something is owed to a pull request.
	TopicOutbox
	// TopicRuns: a run changed.
	TopicRuns
	// TopicNodes: a node's record changed.
	TopicNodes
	// TopicBlobs: a blob gained its first reference.
	TopicBlobs
	// TopicLeases: a lease changed.
	TopicLeases
	// TopicTasks: a pull request has an errand that may be due.
	TopicTasks
	// TopicMaintenance: a maintenance slot changed.
	TopicMaintenance
)

// Change tells a watcher where to look.
type Change struct {
	Topic Topic
	// Pull is set for TopicQueue, TopicOutbox and TopicTasks.
	Pull PullID
	// Lease is set for TopicLeases.
	Lease string
}

func (tx *txn) changed(c Change) { tx.changes = append(tx.changes, c) }
