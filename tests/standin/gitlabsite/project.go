package gitlabsite

import (
	"net/http"
	"strings"

	"github.com/atoll/atoll/tests/standin/model"
)

func (f *front) settings(r *model.Repo) Project {
	settings := f.projects[r]
	for _, rule := range r.Protections {
		settings.PipelinesMustSucceed = settings.PipelinesMustSucceed || len(rule.Contexts) > 0
	}
	return settings
}

func (c *call) getProject() {
	kind, settings := "user", c.settings(c.repo)
	if c.repo.Owner.Kind == model.Organisation {
		kind = "group"
	}
	c.reply(http.StatusOK, object{
		"id": c.repo.ID, "path": c.repo.Name, "path_with_namespace": c.repo.FullName(), "web_url": c.projectURL(c.repo),
		"namespace":      object{"id": c.repo.Owner.ID, "kind": kind, "full_path": c.repo.Owner.Name},
		"default_branch": model.MainBranch, "visibility": "private", "archived": false,
		"merge_method": "merge", "merge_requests_access_level": "enabled",
		"only_allow_merge_if_pipeline_succeeds": settings.PipelinesMustSucceed,
		"merge_trains_enabled":                  settings.MergeTrains,
		"allow_merge_on_skipped_pipeline":       settings.SkippedSucceeds,
	})
}

func (c *call) getBranch() {
	name := c.r.PathValue("branch")
	tip, ok := c.repo.Branches[name]
	if !ok {
		c.fail(http.StatusNotFound, "404 Branch Not Found")
		return
	}
	c.reply(http.StatusOK, object{"name": name, "commit": object{"id": tip}, "web_url": c.projectURL(c.repo) + "/-/tree/" + name})
}

// commit returns the one in the path, or answers.
func (c *call) commit() (string, bool) {
	sha := c.r.PathValue("sha")
	return sha, c.repo.Has(sha) || c.fail(http.StatusNotFound, "404 Commit Not Found")
}

func (c *call) getCommit() {
	if sha, ok := c.commit(); ok {
		parents, _ := c.repo.Git("rev-parse", sha+"^@")
		c.reply(http.StatusOK, object{"id": sha, "parent_ids": strings.Fields(parents)})
	}
}
