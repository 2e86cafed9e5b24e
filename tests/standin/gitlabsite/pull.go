package gitlabsite

import (
	"net/http"
	"slices"
	"time"

	"github.com/atoll/atoll/tests/standin/model"
)

// touchInterval is how old updated_at must be for a note to move it.
const touchInterval = time.Minute

func state(p *model.Pull) string {
	switch {
	case p.Merged:
		return "merged"
	case p.Open:
		return "opened"
	}
	return "closed"
}

func title(text string, draft bool) string {
	if draft {
		return "Draft: " + text
	}
	return text
}

func updated(p *model.Pull) time.Time {
	at := p.Created
	for _, e := range p.Timeline {
		if touch := e.Comment != nil || e.Kind == model.Reviewed; !touch || e.At.Sub(at) > touchInterval {
			at = e.At
		}
	}
	return at
}

func (f *front) prepared(p *model.Pull) bool { return time.Since(p.Created) >= f.lags.Diff }

// basicPull is a merge request as lists have it.
func (f *front) basicPull(p *model.Pull) object {
	o := object{
		"id": p.ID, "iid": p.Number, "project_id": p.Repo.ID, "target_project_id": p.Repo.ID, "source_project_id": nil,
		"title": title(p.Title, p.Draft), "description": nil, "draft": p.Draft, "state": state(p), "labels": append([]string{}, p.Labels...),
		"source_branch": p.Branch, "target_branch": p.BaseBranch, "sha": nil, "author": user(p.Author), "web_url": f.PullURL(p),
		"created_at": stamp(p.Created), "updated_at": stamp(updated(p)), "detailed_merge_status": "unchecked",
		"squash": f.boxes[p].squash, "merge_when_pipeline_succeeds": f.boxes[p].autoMerge && p.Open,
		"blocking_discussions_resolved": !f.settings(p.Repo).UnresolvedThreads,
	}
	if !p.Source.Deleted {
		o["source_project_id"] = p.Source.ID
	}
	if p.Merged {
		o["merged_at"], o["merge_commit_sha"], o["merge_user"] = stamp(p.MergedAt), p.MergeCommit, user(p.MergedBy)
	}
	if f.prepared(p) {
		o["sha"] = p.ShownHead()
	}
	return o
}

func (c *call) getPull() {
	p, verdict := c.pull, c.verdict(c.pull)
	o := c.basicPull(p)
	o["detailed_merge_status"], o["has_conflicts"] = verdict, verdict == "conflict"
	o["diff_refs"], o["changes_count"], o["head_pipeline"] = nil, nil, nil
	if c.prepared(p) {
		o["diff_refs"], o["changes_count"] = object{"base_sha": p.FirstBase, "start_sha": p.FirstBase, "head_sha": p.ShownHead()}, "1"
	}
	if head := c.headPipeline(p); head != nil {
		o["head_pipeline"] = object{"id": head.id, "project_id": p.Repo.ID, "sha": head.sha, "ref": head.ref, "source": head.source, "status": head.status()}
	}
	c.reply(http.StatusOK, o)
}

func (c *call) listPulls() {
	var after time.Time
	if text := c.query("updated_after"); text != "" && after.UnmarshalText([]byte(text)) != nil {
		c.invalid("updated_after is invalid")
		return
	}
	var items []object
	for _, p := range c.repo.Pulls {
		if p.Seen() && slices.Contains([]string{"", "all", state(p)}, c.query("state")) && !updated(p).Before(after) {
			items = append(items, c.basicPull(p))
		}
	}
	c.sortedPage(items)
}

// listVersions answers newest first.
func (c *call) listVersions() {
	var items []object
	p, head := c.pull, c.pull.Head
	for i, e := range slices.Backward(p.Timeline) {
		built := c.prepared(p) && (len(items) > 0 || head == p.ShownHead())
		if built && (e.Kind == model.Opened || e.Kind == model.Pushed || e.Kind == model.Retargeted) {
			items = append(items, object{"id": i + 1, "merge_request_id": p.ID, "head_commit_sha": head, "created_at": stamp(e.At), "state": "collected"})
		}
		if e.Kind == model.Pushed {
			head = e.Before
		}
	}
	c.page(items)
}

func (c *call) listStateEvents() {
	var items []object
	for i, e := range c.pull.Timeline {
		if name, ok := map[model.EventKind]string{model.Closed: "closed", model.Reopened: "reopened"}[e.Kind]; ok {
			items = append(items, object{"id": i + 1, "state": name, "user": user(e.Actor), "created_at": stamp(e.At), "resource_type": "MergeRequest"})
		}
	}
	c.page(items)
}
