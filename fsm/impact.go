package fsm

import (
	"cmp"
	"slices"
)

// What a pull request affects, planned or not. Its apply status succeeds, and it is
// automerged, only when each of these projects is done.

// MaxAffected is the most projects that one pull request may affect.
const MaxAffected = 4000

// Impact is what a discovery run found of its pull request as a whole, whichever projects its command selects.
type Impact struct {
	// Projects replace those that the pull request had on record.
	Projects []Affected `json:"projects,omitempty"`
	Findings
}

// Findings are the parts of an Impact that are only told to the pull request.
type Findings struct {
	Moved []Move `json:"moved,omitempty"`
	// Unselected are the first of the changed Terraform files that belong to no project.
	Unselected      []string `json:"unselected,omitempty"`
	UnselectedCount int      `json:"unselected_count,omitempty"`
}

// Move is a project whose files have gone to another directory, and whose state has not changed.
type Move struct {
	From Project `json:"from"`
	To   string  `json:"to"`
}

// Affected is a project that a pull request changes, deletes, or has begun to apply.
type Affected struct {
	Project Project `json:"project"`
	// Head is the commit of the discovery run that listed it. The state machine sets it.
	Head Commit `json:"head,omitempty"`
	// DeletedFrom is set if the pull request deletes its files. It is a commit that still has them.
	DeletedFrom Commit `json:"deleted_from,omitempty"`
	// NamesBranch is set if its config says that it is deployed from the pull request's base branch.
	NamesBranch bool `json:"names_branch,omitempty"`
	// OnlyInBase is set if it uses the changed files on the base branch, and not yet on the pull request's.
	OnlyInBase bool `json:"only_in_base,omitempty"`
	// AppliedFrom is the commit from which the pull request last changed its state.
	// If a push takes that change out again, the project is still affected.
	AppliedFrom Commit `json:"applied_from,omitempty"`
	// ChangedOutputs is set if one of its applies may have changed an output, which affects its dependents too.
	ChangedOutputs bool `json:"changed_outputs,omitempty"`
	// Destroyed is set if that last change left the state empty.
	Destroyed bool `json:"destroyed,omitempty"`
	// GivenUpBy is who has said that the pull request may merge without applying it.
	GivenUpBy string `json:"given_up_by,omitempty"`
}

var affected = newTable[Affected]("affected")

// AffectedBy lists the projects that a pull request affects.
func (v *View) AffectedBy(id PullID) []Affected { return affected.list(v, pullKey(id)) }

func (tx *txn) putAffected(id PullID, a Affected) {
	affected.put(tx, pullKey(id).project(a.Project), a)
}

func (tx *txn) replaceAffected(id PullID, head Commit, projects []Affected) {
	for _, a := range tx.AffectedBy(id) {
		affected.delete(tx, pullKey(id).project(a.Project))
	}
	for _, a := range projects {
		a.Head = head
		tx.putAffected(id, a)
	}
}

// noteApplied records that a run is about to change a project's state.
func (tx *txn) noteApplied(run Run, from Commit) {
	if a, ok := affected.get(&tx.View, pullKey(run.Pull).project(run.Project)); ok {
		a.AppliedFrom, a.Destroyed, a.ChangedOutputs = from, false, a.ChangedOutputs || len(run.Dependents) > 0
		tx.putAffected(run.Pull, a)
	}
}

// noteIfDestroyed records that a workspace's destroy is done, so that a later push need not repeat it.
func (tx *txn) noteIfDestroyed(ws Workspace) {
	if !ws.Destroy || !ws.done() {
		return
	}
	for _, a := range affected.list(&tx.View, pullKey(ws.Pull).str(ws.Project.Dir).str(ws.Project.Workspace)) {
		// A deleted project has no name if only a config that a hook generates gives it one.
		if a.Project == ws.Project || a.Project.Name == "" && a.DeletedFrom != "" {
			a.Destroyed = true
			tx.putAffected(ws.Pull, a)
		}
	}
}

// progress is where one project stands at a pull request's head. It has a workspace, is affected, or both.
type progress struct {
	project Project
	ws      *Workspace
	Affected
}

func (v *View) progressOf(job Job) (all []progress) {
	at := map[Project]int{}
	for _, a := range v.AffectedBy(job.Pull) {
		at[a.Project], all = len(all), append(all, progress{project: a.Project, Affected: a})
	}
	for _, ws := range v.WorkspacesOf(job.Pull) {
		if i, listed := at[ws.Project]; ws.isFor(job.State) && listed {
			all[i].ws = &ws
		} else if ws.isFor(job.State) {
			all = append(all, progress{project: ws.Project, ws: &ws})
		}
	}
	return all
}

func (p progress) done() bool {
	if p.DeletedFrom != "" {
		return p.Destroyed || p.GivenUpBy != ""
	}
	return p.ws != nil && p.ws.done() || p.GivenUpBy != "" && p.whyOutstanding().IsSet()
}

// whyOutstanding is set if a project is not done, although no plan of it waits and none has failed.
func (p progress) whyOutstanding() Reason {
	switch {
	case p.DeletedFrom != "":
		return refuseIf(p.ws == nil || p.ws.Plan == nil || !p.ws.Destroy, Reason{Cause: CauseDeleted})
	case p.ws == nil && p.OnlyInBase:
		return Reason{Cause: CauseOnlyInBase}
	case p.ws == nil:
		return Reason{Cause: CauseNotPlanned}
	}
	usedUp := p.ws.State == WorkspaceApplied || p.ws.Plan != nil && p.ws.Plan.NoChanges
	return refuseIf(usedUp && p.ws.Partial, Reason{Cause: CausePartial})
}

// Outstanding lists the projects that keep a pull request from being done, and that an apply would not finish.
func (v *View) Outstanding(id PullID, state PullState) (skips []Skip) {
	for _, p := range v.progressOf(Job{Pull: id, State: state}) {
		if why := p.whyOutstanding(); why.IsSet() && !p.done() {
			skips = append(skips, Skip{p.project, why})
		}
	}
	slices.SortStableFunc(skips, func(a, b Skip) int { return cmp.Compare(a.Reason.Cause, b.Reason.Cause) })
	return skips[:min(len(skips), MaxProjects)]
}

// giveUp lets the pull request be done without the projects that an unlock names.
// That is only for those that an apply would not finish. Unlocking an ordinary plan,
// as to let another pull request go first, must not make this one look applied.
func (tx *txn) giveUp(job Job) (given []Project) {
	for _, p := range tx.progressOf(job) {
		mayGiveUp := p.Head == job.State.Head && (p.DeletedFrom != "" || p.whyOutstanding().IsSet())
		if !job.selects(p.project) || !mayGiveUp || p.done() {
			continue
		}
		p.GivenUpBy, given = job.User, append(given, p.project)
		tx.putAffected(job.Pull, p.Affected)
		if p.DeletedFrom != "" && p.ws != nil {
			tx.deleteWorkspace(*p.ws)
			tx.setPlanStatuses(job)
		}
	}
	return given
}
