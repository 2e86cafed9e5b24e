package fsm

import (
	"slices"
	"strings"
)

// Verdict is the result of checking a plan against one policy set.
type Verdict struct {
	Set    string `json:"set"`
	Passed bool   `json:"passed,omitempty"`
	// NotRun is set if the check gave no result, which does not count as passing.
	NotRun bool `json:"not_run,omitempty"`
	// Needed is how many owners must approve to waive a failure.
	Needed    int      `json:"needed"`
	Approvals []string `json:"approvals,omitempty"`
	// Items are short hashes of the findings, sorted. They are recorded only for a set with
	// sticky approvals, which carry over to a new plan if it has no new finding.
	Items []string `json:"items,omitempty"`
}

// Cleared reports whether the set lets the plan be applied.
func (v Verdict) Cleared() bool { return v.Passed || len(v.Approvals) >= max(v.Needed, 1) }

// blockingPolicy names the first set that is not cleared, if there is one.
func blockingPolicy(verdicts []Verdict) string {
	for _, v := range verdicts {
		if !v.Cleared() {
			return v.Set
		}
	}
	return ""
}

// keepStickyApprovals copies sticky approvals from the earlier verdicts to each new one
// that has no new finding.
func keepStickyApprovals(verdicts, earlier []Verdict) []Verdict {
	verdicts = slices.Clone(verdicts)
	for i, v := range verdicts {
		verdicts[i].Approvals = nil
		for _, old := range earlier {
			hasNewItem := slices.ContainsFunc(v.Items, func(item string) bool { return !slices.Contains(old.Items, item) })
			if old.Set == v.Set && len(v.Items) > 0 && !v.NotRun && !hasNewItem {
				verdicts[i].Approvals = old.Approvals
			}
		}
	}
	return verdicts
}

// Waiver is a project's verdict after an approve_policies command has changed its approvals.
type Waiver struct {
	Project Project `json:"project"`
	Verdict Verdict `json:"verdict"`
}

// approve adds a user's approval to the failed sets that the user owns, or clears their
// approvals. Like an apply, an approval covers only plans that were shown before it was
// written.
func (tx *txn) approve(job Job) {
	planned := false
	for _, ws := range tx.WorkspacesOf(job.Pull) {
		if ws.Plan == nil || !job.selects(ws.Project) {
			continue
		}
		if planned = true; !ws.Plan.shownBefore(job) && !job.ClearApprovals {
			job.Skipped = append(job.Skipped, Skip{ws.Project, Reason{Cause: CauseNotShown}})
			continue
		}
		before := len(job.Waivers)
		for i, v := range ws.Verdicts {
			switch user := strings.ToLower(job.User); {
			case v.Passed || job.PolicySet != "" && v.Set != job.PolicySet:
				continue
			case !slices.Contains(job.OwnedPolicySets, v.Set):
				job.Skipped = append(job.Skipped, Skip{ws.Project, Reason{Cause: CauseNotOwner, Text: v.Set}})
				continue
			case job.ClearApprovals:
				v.Approvals = nil
			case !slices.Contains(v.Approvals, user):
				v.Approvals = append(v.Approvals, user)
			}
			ws.Verdicts[i] = v
			v.Items = nil
			job.Waivers = append(job.Waivers, Waiver{ws.Project, v})
		}
		if len(job.Waivers) > before {
			tx.putWorkspace(ws)
			tx.setPolicyStatus(job, ws)
		}
	}
	if len(job.Waivers) > 0 {
		_, policy, apply := tx.countProjects(job)
		tx.setStatus(job.combined(StagePolicyCheck, policy))
		tx.updateApplyStatus(job, apply)
	}
	if !planned && job.QuietIfEmpty {
		tx.finishJob(job)
	} else {
		tx.finishAndComment(job)
	}
}

// setPolicyStatus sets a planned project's policy status.
func (tx *txn) setPolicyStatus(job Job, ws Workspace) {
	if !ws.HasPolicies {
		return
	}
	s := job.status(StagePolicyCheck, StatusSuccess)
	s.Project, s.Run = ws.Project, ws.Plan.Run
	if set := blockingPolicy(ws.Verdicts); set != "" {
		s.State, s.Reason = StatusFailure, Reason{Cause: CausePolicy, Text: set}
	}
	tx.setStatus(s)
}
