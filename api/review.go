package api

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

func (s *server) showReview(v *fsm.View, q *wire.Scope) (out wire.Review, _ error) {
	if q.Repo == "" || q.Pull == 0 {
		return out, problem(http.StatusBadRequest, "name a pull request, with repo and pull")
	}
	scope, err := s.scope(v, *q)
	if err != nil {
		return out, err
	}
	all := v.WorkspacesOf(fsm.PullID(scope))
	layers := layersOf(all)
	plans, applied := lastPlans(v, scope, all)
	out.Projects = []wire.ReviewProject{}
	for _, ws := range all {
		p, last := wire.ReviewProject{Workspace: workspaceToWire(ws), Layer: layers[ws.Project]}, plans[ws.Project]
		for _, dependency := range ws.DependsOn {
			p.DependsOn = append(p.DependsOn, wire.Project(dependency))
		}
		if len(last) > 0 {
			p.Plan = new(runToWire(last[0]))
		}
		if len(last) > 1 {
			p.Before, p.Comparison = new(runToWire(last[1])), comparison(last[1].Output.Changes, last[0].Output.Changes)
			p.BeforeApplied = applied[last[1].ID]
		}
		out.Projects = append(out.Projects, p)
	}
	slices.SortStableFunc(out.Projects, func(a, b wire.ReviewProject) int { return cmp.Compare(a.Layer, b.Layer) })
	return out, nil
}

func comparison(before, now fsm.BlobID) string {
	switch {
	case before == "" || now == "":
		return ""
	case fsm.SameChanges(before, now):
		return "same"
	}
	return "different"
}

// lastPlans finds each project's last two plans that succeeded, newest first, among the pull request's recent runs.
func lastPlans(v *fsm.View, scope fsm.Scope, all []fsm.Workspace) (plans map[fsm.Project][]fsm.Run, applied map[fsm.RunID]bool) {
	plans, applied = make(map[fsm.Project][]fsm.Run, len(all)), map[fsm.RunID]bool{}
	for _, ws := range all {
		plans[ws.Project] = nil
	}
	page := fsm.Page{Scope: scope, Reverse: true, Limit: 100}
	for missing, scanned := 2*len(all), 0; missing > 0 && scanned < maxScan+2*len(all); scanned += page.Limit {
		runs := v.Runs(page)
		for _, run := range runs.Items {
			if last, wanted := plans[run.Project]; wanted && len(last) < 2 && run.Kind == fsm.RunPlan && run.State == fsm.RunSucceeded {
				plans[run.Project], missing = append(last, run), missing-1
			} else if run.Kind == fsm.RunApply && run.Attempt > 0 {
				applied[run.Plan] = true
			}
		}
		if page.After = runs.Next; len(runs.Next) == 0 {
			break
		}
	}
	return plans, applied
}

// layersOf puts each project in the first layer that is above its dependencies and all lower execution order groups.
func layersOf(all []fsm.Workspace) map[fsm.Project]int {
	byProject, layers := map[fsm.Project]fsm.Workspace{}, map[fsm.Project]int{}
	for _, ws := range all {
		byProject[ws.Project] = ws
	}
	lowest, highest := 1, 0
	var place func(fsm.Project) int
	place = func(p fsm.Project) int {
		if ws, inPull := byProject[p]; inPull && layers[p] == 0 {
			layers[p] = lowest // before the dependencies, so that a cycle ends
			for _, dependency := range ws.DependsOn {
				layers[p] = max(layers[p], place(dependency)+1)
			}
			highest = max(highest, layers[p])
		}
		return layers[p]
	}
	byGroup := slices.SortedStableFunc(slices.Values(all), func(a, b fsm.Workspace) int { return cmp.Compare(a.Group, b.Group) })
	for i, ws := range byGroup {
		if i > 0 && ws.Group != byGroup[i-1].Group {
			lowest = highest + 1
		}
		place(ws.Project)
	}
	return layers
}
