package fsm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Op is what a command does. Only the types of this package implement it.
type Op interface {
	// name is the op's name in the log. It never changes.
	name() string
	apply(tx *txn) Result
}

// NameOf is an op's name in the log.
func NameOf(op Op) string { return op.name() }

// opType describes one kind of op.
type opType struct {
	decode opDecoder
	// since is the format that added the op.
	since Format
}

// opTypes has every op, by name. It is built at first use, because the helper process of a run never needs it.
var opTypes = sync.OnceValue(func() map[string]opType {
	added := map[Format][]opDecoder{
		Format1: slices.Concat(operatorOps, maintenanceOps, recoveryOps, refOps, []opDecoder{
			decoder[Enqueue], decoder[Admit], decoder[GiveUpEvent], decoder[CaughtUp],
			decoder[Assign], decoder[FailUnplaceable], decoder[Start], decoder[KeepLog], decoder[GiveBack], decoder[Finish], decoder[ResolveRun],
			decoder[UnpinJob], decoder[TaskDone], decoder[SetApplyLock],
			decoder[ClaimMessage], decoder[MessagePosted], decoder[MessageRefused], decoder[StatusSent],
			decoder[AcquireLease], decoder[AbandonLease], decoder[RenewLease], decoder[ReleaseLease], decoder[ExpireLease],
			decoder[Register], decoder[LoseNode], decoder[SetVoters], decoder[Expel], decoder[SetCordon], decoder[ClearCordon],
			decoder[DiscardRescue], decoder[Expire],
		}),
		Format2: slices.Concat(stateOps, driftOps, []opDecoder{
			decoder[RaiseFormat], decoder[SuspendAPITokens], decoder[ConfirmAPIToken], decoder[EndSession],
			decoder[AddSigningKey], decoder[RetireSigningKey],
		}),
	}
	byName := map[string]opType{}
	for since, decoders := range added {
		for _, decode := range decoders {
			zero, _ := decode([]byte("{}"), false)
			byName[zero.name()] = opType{decode, since}
		}
	}
	return byName
})

// opDecoder decodes an op's arguments. If it is strict, an unknown field is an error.
type opDecoder func(args []byte, strict bool) (Op, error)

func decoder[O Op](args []byte, strict bool) (Op, error) {
	var op O
	if !strict {
		err := json.Unmarshal(args, &op)
		return op, err
	}
	d := json.NewDecoder(bytes.NewReader(args))
	d.DisallowUnknownFields()
	err := d.Decode(&op)
	return op, err
}

// leaderOnly is embedded by the ops that carry a leader's decision.
type leaderOnly struct{}

func (leaderOnly) needsTerm() {}

// Command is one entry of the log.
type Command struct {
	// Format is the cluster's format when the command was written. 0 stands for Format1.
	Format Format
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
	Format Format          `json:"format"`
	Key    string          `json:"key"`
	Time   time.Time       `json:"time,omitzero"`
	Term   uint64          `json:"term,omitempty"`
	Op     string          `json:"op"`
	Args   json.RawMessage `json:"args"`
	Audit  *AuditEntry     `json:"deed,omitempty"`
}

// Encode returns the command's form in the log. It returns a *Refusal if the op,
// or a field that is set in it, is newer than the command's format: an older
// build would stop at that op, and silently drop that field.
func (c Command) Encode() ([]byte, error) {
	name, format := c.Op.name(), max(c.Format, Format1)
	if format < MaxFormat {
		needed := max(opTypes()[name].since, formatOfFields(reflect.ValueOf(c.Op)), formatOfFields(reflect.ValueOf(c.Audit)))
		if refusal := RequireFormat("this "+name+" command", needed, format); refusal != nil {
			return nil, refusal
		}
	}
	args, err := json.Marshal(c.Op)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", name, err)
	}
	return json.Marshal(envelope{format, c.Key, c.Time.UTC(), c.Term, name, args, c.Audit})
}

// DecodeCommand reverses Command.Encode. It returns ErrNewerFormat for a format,
// op or field that this build does not know, since a node that skipped it would
// end up with another state than the nodes that know it.
func DecodeCommand(data []byte) (Command, error) {
	var e envelope
	err := json.Unmarshal(data, &e)
	if err := CheckFormat("a command", e.Format); err != nil {
		return Command{}, err
	}
	if err != nil {
		return Command{}, fmt.Errorf("decode command: %w", err)
	}
	format := max(e.Format, Format1)
	kind, known := opTypes()[e.Op]
	switch {
	case e.Op == "":
		return Command{}, errors.New("the command names no op")
	case !known || kind.since > format:
		return Command{}, fmt.Errorf("unknown command %q: %w", e.Op, ErrNewerFormat)
	case e.Key == "" || len(e.Key) > 256:
		return Command{}, fmt.Errorf("command %s needs an idempotency key of 1 to 256 bytes", e.Op)
	}
	op, err := kind.decode(e.Args, format >= Format2)
	if err != nil {
		if _, lenientErr := kind.decode(e.Args, false); lenientErr == nil {
			return Command{}, fmt.Errorf("command %s: %w: %w", e.Op, err, ErrNewerFormat)
		}
		return Command{}, fmt.Errorf("decode %s: %w", e.Op, err)
	}
	return Command{Format: format, Key: e.Key, Time: e.Time.UTC(), Term: e.Term, Op: op, Audit: e.Audit}, nil
}
