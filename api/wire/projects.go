package wire

import "time"

// ProjectRecord is what the cluster knows of what is deployed for a project.
type ProjectRecord struct {
	ID   string `json:"id"`
	Host string `json:"host"`
	Repo string `json:"repo"`
	Project
	State string `json:"state" enum:"in_sync,unapplied,unmerged,drifted,failed,unknown"`
	// Branch is the one that its changes are merged into, once that is known.
	Branch string `json:"branch,omitempty"`
	// Applied is its last successful apply, and Checked its last check for drift.
	Applied *ProjectEvent `json:"applied,omitempty"`
	Checked *ProjectEvent `json:"checked,omitempty"`
	// Unapplied is the latest merge that has not been applied, and Unmerged the apply whose code is not merged.
	Unapplied *ProjectEvent `json:"unapplied,omitempty"`
	Unmerged  *ProjectEvent `json:"unmerged,omitempty"`
	// History has the last 20 events, oldest first. A list leaves it out.
	History []ProjectEvent `json:"history,omitempty"`
}

// ProjectEvent is something that happened to a project.
type ProjectEvent struct {
	Action string `json:"action" enum:"applied,apply_failed,merged,closed_unmerged,no_changes,drifted,check_failed"`
	// Pull is negative for a Plan or a check: it is that one's id, negated.
	Pull    int64     `json:"pull,omitempty"`
	Commit  string    `json:"commit,omitempty"`
	User    string    `json:"user,omitempty"`
	Run     string    `json:"run,omitempty"`
	Summary Summary   `json:"summary,omitzero"`
	Time    time.Time `json:"time"`
}

// ProjectQuery is the query of the list of projects.
type ProjectQuery struct {
	Query
	State string `query:"state" enum:"in_sync,unapplied,unmerged,drifted,failed,unknown"`
}

// NewCheck asks for a check for drift.
type NewCheck struct {
	Repo string `json:"repo"`
	Host string `json:"host,omitempty"`
}
