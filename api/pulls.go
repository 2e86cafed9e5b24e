package api

import (
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

func (s *server) pullRoutes() {
	handleRead(s, route{"GET /v1/pulls", "list-pulls", "List the pull requests that are open, or were closed within a week"},
		func(v *fsm.View, q *wire.PullQuery) (wire.List[wire.Pull], error) {
			keep := func(_ fsm.Scope, p fsm.Pull) bool { return q.State == "" || p.State.Open == (q.State == "open") }
			return listOf(s, v, q.Query, v.AllPulls, keep, func(p fsm.Pull) wire.Pull { return pullToWire(v, p) })
		})
	handleJSON(s, byMethod, route{"GET /v1/why", "why", "Say what a pull request is waiting for"}, s.why)
	handleRead(s, route{"GET /v1/audit", "list-audit", "List who planned, applied, unlocked or changed what"},
		func(v *fsm.View, q *wire.AuditQuery) (wire.List[wire.AuditEntry], error) {
			keep := func(_ fsm.Scope, e fsm.AuditRecord) bool {
				return matches(q.User, e.User) && matches(q.Action, e.Action)
			}
			return listOf(s, v, q.Query, v.Audit, keep, auditToWire)
		})
}

func pullToWire(v *fsm.View, p fsm.Pull) wire.Pull {
	out := wire.Pull{
		Subject: subject(p.ID), State: "closed", Title: p.State.Title, Author: p.State.Author, URL: p.State.URL,
		Commit: string(p.State.Head), Branch: p.State.HeadBranch, Base: p.State.BaseBranch, Job: id(p.Job), Projects: map[string]int{},
	}
	if p.State.Open {
		out.State = "open"
	} else if p.State.Merged {
		out.State = "merged"
	}
	for _, ws := range v.WorkspacesOf(p.ID) {
		out.Projects[string(ws.State)]++
	}
	return out
}

func auditToWire(e fsm.AuditRecord) wire.AuditEntry {
	return wire.AuditEntry{ID: id(e.ID), Time: e.Time, User: e.User, Action: e.Action, Target: e.Target, Subject: subject(e.Pull), Job: id(e.Job), Commit: string(e.Commit)}
}
