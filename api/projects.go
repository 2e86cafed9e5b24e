package api

import (
	"context"
	"strings"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/dispatch"
	"github.com/atoll/atoll/internal/report"
)

func (s *server) projectRoutes() {
	handleRead(s, route{"GET /v1/projects", "list-projects", "List the projects, and whether what is deployed matches what is merged"},
		func(v *fsm.View, q *wire.ProjectQuery) (wire.List[wire.ProjectRecord], error) {
			return listOf(s, v, q.Query, v.ProjectRecords, func(_ fsm.Scope, r fsm.ProjectRecord) bool { return q.State == "" || q.State == string(r.State()) }, projectToWire)
		})
	handleRead(s, route{"GET /v1/projects/{id}", "show-project", "Show a project, with its history"}, func(v *fsm.View, in *byOpaqueID) (wire.ProjectRecord, error) {
		text, _ := cursors.DecodeString(in.ID)
		var record fsm.ProjectRecord
		var ok bool
		if p := strings.Split(string(text), "\x00"); len(p) == 5 {
			record, ok = v.ProjectRecord(fsm.Repo{Host: p[0], Name: p[1]}, fsm.Project{Dir: p[2], Workspace: p[3], Name: p[4]})
		}
		out := projectToWire(record)
		for _, e := range record.History {
			out.History = append(out.History, *eventOfProjectToWire(&e))
		}
		return out, found(ok, "project", in.ID)
	})
	handleJSON(s, byMethod, route{"POST /v1/drift-checks", "check-drift", "Check a repository for drift. The answer is the check's plan, or that of the one under way"}, s.checkDrift)
}

func (s *server) checkDrift(ctx context.Context, in *body[wire.NewCheck]) (wire.Plan, error) {
	if refusal := fsm.RequireFormat("a check for drift", fsm.Format2, s.Store.Format()); refusal != nil {
		return wire.Plan{}, refusal
	}
	_, repo, err := s.forgeOf(in.Body.Host, in.Body.Repo)
	if err == nil {
		err = s.allow(repo)
	}
	if err != nil {
		return wire.Plan{}, err
	}
	asking, cancel := context.WithTimeout(ctx, forgeTimeout)
	defer cancel()
	op, err := dispatch.NewCheck(asking, s.Forges, s.Repos, repo)
	if err != nil {
		return wire.Plan{}, forgeProblem(repo, err)
	}
	op.User = callOf(ctx).name
	result, err := s.command(ctx, op, auditEntryOn(ctx, fsm.PullID{Repo: op.Repo}, op.State.HeadBranch))
	if err != nil {
		return wire.Plan{}, err
	}
	return find(ctx, s, uint64(result.Job), findPlan)
}

func projectToWire(r fsm.ProjectRecord) wire.ProjectRecord {
	var unapplied *fsm.ProjectEvent
	if n := len(r.Unapplied); n > 0 {
		unapplied = &r.Unapplied[n-1]
	}
	return wire.ProjectRecord{
		ID: report.ProjectID(r), Host: r.Repo.Host, Repo: r.Repo.Name, Project: wire.Project(r.Project), State: string(r.State()), Branch: r.Branch,
		Applied: eventOfProjectToWire(r.Applied), Checked: eventOfProjectToWire(r.Checked),
		Unapplied: eventOfProjectToWire(unapplied), Unmerged: eventOfProjectToWire(r.Unmerged),
	}
}

func eventOfProjectToWire(e *fsm.ProjectEvent) *wire.ProjectEvent {
	if e == nil {
		return nil
	}
	return &wire.ProjectEvent{Action: string(e.Action), Pull: e.Pull, Commit: string(e.Commit), User: e.User, Run: id(e.Run), Summary: wire.Summary(e.Summary), Time: e.Time}
}
