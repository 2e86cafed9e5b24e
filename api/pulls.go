package api

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

func (s *server) pullRoutes() {
	handleRead(s, route{"GET /v1/pulls", "list-pulls", "List the pull requests that are open, or were closed within a week"},
		func(v *fsm.View, q *wire.PullQuery) (wire.List[wire.Pull], error) {
			keep := func(_ fsm.Scope, p fsm.Pull) bool { return q.State == "" || p.State.Open == (q.State == "open") }
			if q.Sort == "activity" {
				return s.pullsByActivity(v, q.Query, keep)
			}
			return listOf(s, v, q.Query, v.AllPulls, keep, func(p fsm.Pull) wire.Pull { return pullToWire(v, p) })
		})
	handleRead(s, route{"GET /v1/review", "show-review", "Show a pull request's projects in layers, each with its last two plans"}, s.showReview)
	handleJSON(s, byMethod, route{"GET /v1/why", "why", "Say what a pull request is waiting for"}, s.why)
	handleRead(s, route{"GET /v1/audit", "list-audit", "List who planned, applied, unlocked or changed what"},
		func(v *fsm.View, q *wire.AuditQuery) (wire.List[wire.AuditEntry], error) {
			keep := func(_ fsm.Scope, e fsm.AuditRecord) bool {
				return matches(q.User, e.User) && matches(q.Action, e.Action)
			}
			return listOf(s, v, q.Query, v.Audit, keep, auditToWire)
		})
}

// pullsByActivity sorts maxScan pull requests at a time, because no index has this order. Its
// cursor has a position among those, and the cursor at which they begin.
func (s *server) pullsByActivity(v *fsm.View, q wire.Query, keep func(fsm.Scope, fsm.Pull) bool) (out wire.List[wire.Pull], _ error) {
	var position string
	position, q.Cursor, _ = strings.Cut(cmp.Or(q.Cursor, "0."), ".")
	skip, err := strconv.Atoi(position)
	if err != nil || skip < 0 {
		return out, problem(http.StatusBadRequest, "%v", errCursor)
	}
	page, terms, err := s.firstPage(v, q)
	if err != nil {
		return out, err
	}
	page.Limit = maxScan
	listing := v.AllPulls(page)
	pulls := slices.DeleteFunc(listing.Items, func(p fsm.Pull) bool { return !keep(page.Scope, p) || !terms.finds(p) })
	lastJob := make(map[fsm.PullID]fsm.JobID, len(pulls))
	for _, p := range pulls {
		lastJob[p.ID] = v.LastJob(p.ID)
	}
	slices.SortStableFunc(pulls, func(a, b fsm.Pull) int {
		if page.Reverse {
			a, b = b, a
		}
		return cmp.Compare(lastJob[a.ID], lastJob[b.ID])
	})
	pulls, out.Items = pulls[min(skip, len(pulls)):], []wire.Pull{}
	for _, p := range pulls[:min(q.Limit, len(pulls))] {
		out.Items = append(out.Items, pullToWire(v, p))
	}
	if len(pulls) > q.Limit {
		out.Next = strconv.Itoa(skip+q.Limit) + "." + q.Cursor
	} else if len(listing.Next) > 0 {
		out.Next = "0." + cursors.EncodeToString(listing.Next)
	}
	return out, nil
}

// discoveryError says why the last attempt to find the projects at a pull request's head has failed, if it has.
func discoveryError(v *fsm.View, p fsm.Pull, newestFirst []fsm.Job) string {
	for _, job := range newestFirst {
		runs := v.JobRuns(job.ID, fsm.Page{Limit: 1}).Items
		switch {
		case job.State.Head != p.State.Head || len(runs) == 0:
		case runs[0].State == fsm.RunFailed && job.Verb == fsm.VerbPlan && job.Selector.All(): // otherwise the command may be at fault
			return reasonText(runs[0].Reason, p.ID)
		case runs[0].State == fsm.RunSucceeded:
			return ""
		}
	}
	return ""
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
	// Some jobs, such as a refused command, have no runs.
	if recent := v.Jobs(fsm.Page{Scope: fsm.Scope(p.ID), Reverse: true, Limit: 20}).Items; len(recent) > 0 {
		out.Updated, out.Error = recent[0].Created, discoveryError(v, p, recent)
	}
	return out
}

func auditToWire(e fsm.AuditRecord) wire.AuditEntry {
	return wire.AuditEntry{ID: id(e.ID), Time: e.Time, User: e.User, Action: e.Action, Target: e.Target, Subject: subject(e.Pull), Job: id(e.Job), Commit: string(e.Commit)}
}
