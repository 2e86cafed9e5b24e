package api

import (
	"context"
	"net/http"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

func (s *server) lockRoutes() {
	handleList(s, route{"GET /v1/locks", "list-locks", "List the locks on projects, with their waiters"},
		(*fsm.View).Locks, func(l fsm.Lock) fsm.PullID { return l.Owner.Pull }, lockToWire)
	handleRead(s, route{"GET /v1/locks/{id}", "show-lock", "Show a lock"}, func(v *fsm.View, in *byID) (wire.Lock, error) {
		lock, ok := v.LockUnder(fsm.Token(in.ID))
		return lockToWire(lock), found(ok, "lock", in.ID)
	})
	handleAction(s, route{"DELETE /v1/locks/{id}", "release-lock", "Release a lock, discard its plan, and tell the pull request"}, func(ctx context.Context, in *byID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			lock, ok := v.LockUnder(fsm.Token(in.ID))
			op := fsm.Unlock{Pull: lock.Owner.Pull, Project: lock.Resource.Project, Token: lock.Token, User: callOf(ctx).name}
			return op, auditEntryOn(ctx, op.Pull, op.Project.String()), found(ok, "lock", in.ID)
		})
	})

	handleRead(s, route{"GET /v1/apply-lock", "show-apply-lock", "Say whether the global apply lock is set"}, func(v *fsm.View, _ *none) (wire.ApplyLock, error) {
		lock, set := v.ApplyLock()
		return wire.ApplyLock{Locked: set, User: lock.User, Reason: lock.Reason, Since: lock.Since}, nil
	})
	handleAction(s, route{"POST /v1/apply-lock", "set-apply-lock", "Stop every apply, import and state rm from starting"}, func(ctx context.Context, in *body[*wire.SetApplyLock]) error {
		if s.NoApplyLock {
			return problem(http.StatusForbidden, "this node was started with --disable-global-apply-lock")
		}
		op := fsm.SetApplyLock{Locked: true, User: callOf(ctx).name}
		if in.Body != nil {
			op.Reason, op.IfUnset = in.Body.Reason, in.Body.IfUnset
		}
		return s.setApplyLock(ctx, op, auditEntryOn(ctx, fsm.PullID{}, op.Reason))
	})
	handleAction(s, route{"DELETE /v1/apply-lock", "clear-apply-lock", "Let applies start again"}, func(ctx context.Context, in *clearApplyLock) error {
		return s.setApplyLock(ctx, fsm.SetApplyLock{User: callOf(ctx).name, IfSince: in.Since.UTC()}, auditEntry(ctx))
	})
}

type clearApplyLock struct {
	Since time.Time `query:"since" doc:"The lock's since. If it is given, any other lock is left as it is."`
}

func (s *server) setApplyLock(ctx context.Context, op fsm.SetApplyLock, entry *fsm.AuditEntry) error {
	return s.performIf(ctx, op, fsm.SetApplyLock{Locked: op.Locked, User: op.User, Reason: op.Reason}, entry)
}

func lockToWire(l fsm.Lock) wire.Lock {
	out := wire.Lock{
		ID: id(l.Token), Subject: subject(l.Owner.Pull), Project: wire.Project(l.Resource.Project),
		Token: uint64(l.Token), Since: l.Since, Applied: l.Applied, Waiters: []int64{},
	}
	for _, w := range l.Waiters {
		out.Waiters = append(out.Waiters, w.Owner.Pull.Number)
	}
	return out
}
