package fsm

import (
	"cmp"
	"slices"
	"time"
)

// WorkspaceState is where a project stands in a pull request.
type WorkspaceState string

// The states of a workspace. Only WorkspacePlanned has a plan.
const (
	WorkspaceWaiting     WorkspaceState = "waiting"
	WorkspacePlanning    WorkspaceState = "planning"
	WorkspacePlanFailed  WorkspaceState = "plan_failed"
	WorkspacePlanned     WorkspaceState = "planned"
	WorkspaceOutdated    WorkspaceState = "outdated"
	WorkspaceApplying    WorkspaceState = "applying"
	WorkspaceApplied     WorkspaceState = "applied"
	WorkspaceApplyFailed WorkspaceState = "apply_failed"
	WorkspaceInterrupted WorkspaceState = "interrupted"
	// WorkspaceBehind holds its lock, and awaits an update of its branch.
	WorkspaceBehind WorkspaceState = "behind"
	// WorkspaceAwaiting is planned once a project that it depends on has been applied. It needs Format2.
	WorkspaceAwaiting WorkspaceState = "awaiting_dependency"
	// WorkspaceDiscarded lost its plan to an unlock, an import or a state rm.
	// It stays, so that the pull request is not taken to be fully applied.
	WorkspaceDiscarded WorkspaceState = "discarded"
)

// Workspace is one project in one pull request.
type Workspace struct {
	Pull    PullID  `json:"pull"`
	Project Project `json:"project"`
	ProjectSettings
	// Args are those of the command that asked for the plan.
	Args       []string       `json:"args,omitempty"`
	State      WorkspaceState `json:"state"`
	Commit     Commit         `json:"commit"`
	BaseBranch string         `json:"base_branch"`
	// Run is the last run that set State.
	Run  RunID `json:"run,omitempty"`
	Plan *Plan `json:"plan,omitempty"`
	// Verdicts are the policy results of the last plan that was made. They are kept after that
	// plan is gone, so that sticky approvals can carry over.
	Verdicts []Verdict `json:"verdicts,omitempty"`
	Updated  time.Time `json:"updated"`
	// Partial is that of the last plan's Summary, and Destroy that of its Request.
	Partial bool `json:"partial,omitempty"`
	Destroy bool `json:"destroy,omitempty"`
	// Awaits is the dependency that made it WorkspaceAwaiting.
	Awaits Project `json:"awaits,omitzero"`
	// Reviewed is set while its plan is to be made again.
	Reviewed *Review `json:"reviewed,omitempty"`
	// Former is the plan that a push has ended, while it may yet be carried over.
	Former *Plan `json:"former,omitempty"`
}

// Plan is a plan that can be applied.
type Plan struct {
	// Run made the plan, and is its id.
	Run RunID `json:"run"`
	Artifact
	// Inputs are those of the job that made it.
	Inputs    Inputs `json:"inputs,omitzero"`
	Node      NodeID `json:"node"`
	NodeName  string `json:"node_name"`
	NoChanges bool   `json:"no_changes,omitempty"`
	// Changes is the run's Output.Changes, which lasts as long as the plan.
	Changes BlobID `json:"changes,omitempty" format:"2"`
	// Shown is the comment that showed the plan, or 0 until there is one.
	Shown CommentID `json:"shown,omitempty"`
	// ShownAt is used instead of Shown where comments are silenced. It is the time of the
	// project's status, by the forge's clock.
	ShownAt time.Time `json:"shown_at,omitzero"`
	// MaybeApplied is set on a plan from before a Recover, which the lost cluster may have
	// applied. ConfirmedBy is the resolve comment that cleared it.
	MaybeApplied bool      `json:"doubtful,omitempty"`
	ConfirmedBy  CommentID `json:"vouched,omitempty"`
	// Same is set on a plan that Atoll has made again, and that makes the same changes as the one before.
	// Unreviewed is set on such a plan unless those changes were shown before the command, or the merge.
	Same       bool `json:"same,omitempty"`
	Unreviewed bool `json:"unreviewed,omitempty"`
	// Lost is set if a Recover found some of its files missing.
	Lost bool `json:"lost,omitempty"`
}

// shownBefore reports whether a job's author can have seen the plan. Forges count whole
// seconds, so a plan that was shown in the same second does not count. The apply of a ref,
// and that of a merge, have no comment. They are for the very plans that there were.
func (p Plan) shownBefore(job Job) bool {
	if job.Rules().Whole || job.Subject() == SubjectMerged && job.Comment == 0 {
		return !p.Unreviewed
	}
	return p.Shown != 0 && p.Shown < job.Comment ||
		!p.ShownAt.IsZero() && p.ShownAt.Before(job.Written.Truncate(time.Second))
}

// Artifact is what an apply needs from its plan: the files, and the path, platform and
// tool that must match.
type Artifact struct {
	Bundle Bundle `json:"bundle"`
	Site   Site   `json:"site"`
	// Path is the checkout, below Site.WorkDir.
	Path string `json:"path"`
	Tool Tool   `json:"tool"`
	// States are those of the cluster's Terraform states that the plan would change, as it found them.
	States []StateRef `json:"states,omitempty" format:"2"`
	// Reads lists what the plan has used of its checkout. Only a plan that has it can outlast a push.
	Reads BlobID `json:"reads,omitempty" format:"2"`
}

// Site is what two nodes must share for one to apply the other's plans.
type Site struct {
	WorkDir string `json:"work_dir"`
	// Platform is such as "linux/amd64".
	Platform string `json:"platform"`
}

// Distribution is Terraform or OpenTofu.
type Distribution string

// The distributions.
const (
	Terraform Distribution = "terraform"
	OpenTofu  Distribution = "opentofu"
)

// Tool is one release of a distribution.
type Tool struct {
	Distribution Distribution `json:"distribution"`
	Version      string       `json:"version"`
}

var workspaces = newTable[Workspace]("workspaces")

// Workspace returns a project's workspace in a pull request.
func (v *View) Workspace(id PullID, p Project) (Workspace, bool) {
	return workspaces.get(v, pullKey(id).project(p))
}

// Workspaces lists all workspaces, by pull request and project.
func (v *View) Workspaces(p Page) Listing[Workspace] { return workspaces.page(v, p.Scope.key(), p) }

// WorkspacesOf lists a pull request's workspaces.
func (v *View) WorkspacesOf(id PullID) []Workspace { return workspaces.list(v, pullKey(id)) }

// ProjectsOf lists the known projects that a command on a pull request can select: those
// of its workspaces and its locks, and those that are guarded in its repository.
func (v *View) ProjectsOf(id PullID) (projects []Project) {
	for _, ws := range v.WorkspacesOf(id) {
		projects = append(projects, ws.Project)
	}
	for _, c := range v.claimsOf(Owner{Pull: id}) {
		if _, listed := v.Workspace(id, c.Wants.Project); !listed {
			projects = append(projects, c.Wants.Project)
		}
	}
	for _, a := range v.AffectedBy(id) {
		if _, listed := v.Workspace(id, a.Project); !listed {
			projects = append(projects, a.Project)
		}
	}
	for _, g := range guards.scan(v, key{}.repo(id.Repo), nil) {
		projects = append(projects, g.Project)
	}
	return projects
}

// isFor reports whether the workspace is about that head and base branch.
func (w Workspace) isFor(s PullState) bool { return w.Commit == s.Head && w.BaseBranch == s.BaseBranch }

func (w Workspace) resource() Resource { return Resource{Repo: w.Pull.Repo, Project: w.Project} }

func (w Workspace) claim() Claim {
	return Claim{Owner: Owner{Pull: w.Pull}, Resource: w.resource(), Siblings: w.Siblings}
}

// done reports whether nothing is left to apply.
func (w Workspace) done() bool {
	unchanged := w.Plan != nil && w.Plan.NoChanges && !w.Stale && blockingPolicy(w.Verdicts) == ""
	unchanged = unchanged || w.State == WorkspaceOutdated && w.Reviewed != nil && w.Reviewed.Done
	return !w.Partial && (w.State == WorkspaceApplied || unchanged)
}

func (w Workspace) blobs() (ids []BlobID) {
	if p := cmp.Or(w.Plan, w.Former); p != nil {
		ids = slices.Concat(p.Bundle.Blobs(), p.Inputs.blobs(), []BlobID{p.Changes, p.Reads})
	}
	if w.Reviewed != nil {
		ids = append(ids, w.Reviewed.Changes)
	}
	return ids
}

// putWorkspace stores w, without its plan unless it is WorkspacePlanned.
func (tx *txn) putWorkspace(w Workspace) {
	if w.State != WorkspacePlanned {
		w.Plan = nil
	}
	if w.State != WorkspaceOutdated {
		w.Former = nil
	}
	w.Updated, tx.touched = tx.now, append(tx.touched, w.Pull)
	old, _ := tx.Workspace(w.Pull, w.Project)
	tx.refer(w.blobs(), 1)
	tx.refer(old.blobs(), -1)
	workspaces.put(tx, pullKey(w.Pull).project(w.Project), w)
}

func (tx *txn) deleteWorkspace(w Workspace) {
	tx.touched = append(tx.touched, w.Pull)
	tx.refer(w.blobs(), -1)
	workspaces.delete(tx, pullKey(w.Pull).project(w.Project))
}

// invalidatePlans makes a pull request's plans, made or to come, unusable.
// The workspaces stay, so that an apply can be told why.
func (tx *txn) invalidatePlans(id PullID) {
	pull, _ := tx.Pull(id)
	for _, ws := range tx.WorkspacesOf(id) {
		switch ws.State {
		case WorkspaceWaiting, WorkspaceBehind, WorkspacePlanning, WorkspacePlanned, WorkspaceAwaiting:
			if pull.Merge == nil || pull.About == SubjectMerged { // only the merge itself keeps a review
				ws.Reviewed = nil
			}
			if ws.State = WorkspaceOutdated; pull.State.Open && ws.Plan.canBeCarriedOver() {
				ws.Former = ws.Plan
			}
			tx.putWorkspace(ws)
		}
	}
}
