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

// commandKey is empty unless the caller gave an idempotency key.
func commandKey(ctx context.Context, op fsm.Op) string {
	if key := callOf(ctx).key; key != "" {
		return "api-" + key + "-" + fsm.NameOf(op)
	}
	return ""
}

// command proposes an op under the caller's idempotency key.
func (s *server) command(ctx context.Context, op fsm.Op, deed *fsm.AuditEntry) (fsm.Result, error) {
	c := fsm.Command{Key: commandKey(ctx, op), Op: op, Audit: deed}
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	return s.Store.Command(ctx, c)
}

// auditEntry is the audit trail's entry for the call.
func auditEntry(ctx context.Context) *fsm.AuditEntry {
	c := callOf(ctx)
	return &fsm.AuditEntry{User: c.name, Action: c.action, Target: c.target[:min(len(c.target), 256)]}
}

// auditEntryOn is deed with a better name for its target.
func auditEntryOn(ctx context.Context, pull fsm.PullID, target string) *fsm.AuditEntry {
	d := auditEntry(ctx)
	d.Pull, d.Target = pull, target
	return d
}

// perform proposes an op whose success needs no words, and has it audited.
func (s *server) perform(ctx context.Context, op fsm.Op, d *fsm.AuditEntry) error {
	_, err := s.command(ctx, op, d)
	return err
}

// audit has something audited that changed no record.
func (s *server) audit(ctx context.Context, d *fsm.AuditEntry) error {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	_, err := s.Store.Command(ctx, fsm.Command{Op: fsm.AuditOnly{}, Audit: d})
	return err
}

// performOn is perform for an op that has to look its subject up. If that is
// gone, the request may be a repeat of the one that removed it.
func (s *server) performOn(ctx context.Context, look func(*fsm.View) (fsm.Op, *fsm.AuditEntry, error)) error {
	var op fsm.Op
	var d *fsm.AuditEntry
	var missing error
	err := s.read(ctx, func(v *fsm.View) {
		if op, d, missing = look(v); missing != nil && v.Succeeded(commandKey(ctx, op)) {
			op, missing = nil, nil
		}
	})
	if err != nil || missing != nil || op == nil {
		return cmp.Or(err, missing)
	}
	return s.perform(ctx, op, d)
}
