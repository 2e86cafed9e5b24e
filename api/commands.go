package api

import (
	"cmp"
	"context"
	"time"

	"github.com/atoll/atoll/fsm"
)

// quorumTimeout is how long an admin call waits for a leader.
const quorumTimeout = 5 * time.Second

// read is a linearizable read.
func (s *server) read(ctx context.Context, fn func(*fsm.View)) error {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	return s.Store.Read(ctx, fn)
}

// commandKey returns the idempotency key for an op, or "" if the caller sent none.
func commandKey(ctx context.Context, op fsm.Op) string {
	if key := callOf(ctx).key; key != "" {
		return "api-" + key + "-" + fsm.NameOf(op)
	}
	return ""
}

// command proposes an op under the caller's idempotency key.
func (s *server) command(ctx context.Context, op fsm.Op, entry *fsm.AuditEntry) (fsm.Result, error) {
	c := fsm.Command{Key: commandKey(ctx, op), Op: op, Audit: entry}
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	return s.Store.Command(ctx, c)
}

// auditEntry returns the audit trail's entry for the current call.
func auditEntry(ctx context.Context) *fsm.AuditEntry {
	c := callOf(ctx)
	return &fsm.AuditEntry{User: c.name, Action: c.action, Target: c.target[:min(len(c.target), 256)]}
}

// auditEntryOn is like auditEntry, but names the pull request and the target explicitly.
func auditEntryOn(ctx context.Context, pull fsm.PullID, target string) *fsm.AuditEntry {
	entry := auditEntry(ctx)
	entry.Pull, entry.Target = pull, target
	return entry
}

// perform is like command, for an op whose result is not needed.
func (s *server) perform(ctx context.Context, op fsm.Op, entry *fsm.AuditEntry) error {
	_, err := s.command(ctx, op, entry)
	return err
}

// audit records an action that changes no state, such as a download, in the audit trail.
func (s *server) audit(ctx context.Context, entry *fsm.AuditEntry) error {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	_, err := s.Store.Command(ctx, fsm.Command{Op: fsm.AuditOnly{}, Audit: entry})
	return err
}

// performOn is like perform, for an op that build makes from a record in the state. If
// the record is gone because an earlier request with the same idempotency key removed
// it, performOn succeeds.
func (s *server) performOn(ctx context.Context, build func(*fsm.View) (fsm.Op, *fsm.AuditEntry, error)) error {
	var op fsm.Op
	var entry *fsm.AuditEntry
	var missing error
	err := s.read(ctx, func(v *fsm.View) {
		if op, entry, missing = build(v); missing != nil && v.Succeeded(commandKey(ctx, op)) {
			op, missing = nil, nil
		}
	})
	if err != nil || missing != nil || op == nil {
		return cmp.Or(err, missing)
	}
	return s.perform(ctx, op, entry)
}

// conditionalOp is an op that can name the state which its caller has seen.
type conditionalOp interface {
	fsm.Op
	Check(*fsm.View) *fsm.Refusal
}

// inFormat returns op if the cluster's format can carry its condition. Otherwise it checks the
// condition in a read, and returns plain, which is the same op without it.
func (s *server) inFormat(ctx context.Context, op conditionalOp, plain fsm.Op) (fsm.Op, error) {
	if s.Store.Format() >= fsm.Format2 {
		return op, nil
	}
	return find(ctx, s, op, func(v *fsm.View, op conditionalOp) (fsm.Op, error) {
		if refusal := op.Check(v); refusal != nil && !v.Succeeded(commandKey(ctx, op)) {
			return nil, refusal
		}
		return plain, nil
	})
}

// performIf is like perform, for the op that inFormat chooses.
func (s *server) performIf(ctx context.Context, op conditionalOp, plain fsm.Op, entry *fsm.AuditEntry) error {
	chosen, err := s.inFormat(ctx, op, plain)
	if err != nil {
		return err
	}
	return s.perform(ctx, chosen, entry)
}
