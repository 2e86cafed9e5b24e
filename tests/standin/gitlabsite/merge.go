package gitlabsite

import (
	"net/http"

	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/model"
)

// verdict is detailed_merge_status, which names the pipeline only if nothing else is amiss.
func (f *front) verdict(p *model.Pull) string {
	switch {
	case !p.Open:
		return "not_open"
	case !f.prepared(p):
		return "preparing"
	}
	settings := f.settings(p.Repo)
	switch conflicts, known := p.Conflicts(); {
	case !known:
		return "checking"
	case p.Draft:
		return "draft_status"
	case conflicts:
		return "conflict"
	case settings.UnresolvedThreads:
		return "discussions_not_resolved"
	case approvalsLeft(p) > 0:
		return "not_approved"
	case !settings.PipelinesMustSucceed:
		return "mergeable"
	}
	switch head := f.headPipeline(p); {
	case head == nil || head.of != p.ShownHead():
	case head.status() == "running":
		return "ci_still_running"
	case head.status() == "success", head.status() == "skipped" && settings.SkippedSucceeds:
		return "mergeable"
	}
	return "ci_must_pass"
}

// checkBoxes are a merge request's own choices.
type checkBoxes struct{ squash, autoMerge bool }

// TickSquash ticks a merge request's box for squashing.
func (s *Site) TickSquash(p *standin.Pull) {
	s.Do(func() { s.front.boxes[p.Model] = checkBoxes{squash: true} })
}

// LeaveTrain takes a merge request off its train, and reports whether it was on one.
func (s *Site) LeaveTrain(p *standin.Pull) (was bool) {
	s.Do(func() { was, s.front.boxes[p.Model] = s.front.boxes[p.Model].autoMerge, checkBoxes{} })
	return was
}

func (c *call) merge() {
	var order struct {
		SHA          string `json:"sha"`
		Squash       bool   `json:"squash"`
		AutoMerge    bool   `json:"auto_merge"`
		RemoveSource bool   `json:"should_remove_source_branch"`
	}
	switch p := c.pull; {
	case !c.read(&order):
	case c.role < Developer, c.role < Maintainer && c.settings(c.repo).OnlyMaintainersMerge:
		c.fail(http.StatusUnauthorized, "401 Unauthorized")
	case !order.AutoMerge && (c.verdict(p) != "mergeable" || c.settings(c.repo).MergeTrains):
		c.fail(http.StatusMethodNotAllowed, "405 Method Not Allowed")
	case order.SHA != "" && order.SHA != p.Head:
		c.fail(http.StatusConflict, "SHA does not match HEAD of source branch: "+p.Head)
	case order.AutoMerge:
		c.boxes[p] = checkBoxes{squash: c.boxes[p].squash || order.Squash, autoMerge: true}
		c.getPull()
	default:
		method := model.MergeCommit
		if order.Squash || c.boxes[p].squash {
			method = model.Squash
		}
		err := p.Merge(c.who, method)
		if err == nil && order.RemoveSource && p.Source == p.Repo {
			err = p.Repo.DeleteBranch(c.who, p.Branch)
		}
		if err != nil {
			c.fail(http.StatusUnprocessableEntity, "Branch cannot be merged")
			return
		}
		c.getPull()
	}
}
