package gitlab

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// mergeStatusTimeout is how long GitLab may take to compute the merge status.
const mergeStatusTimeout = 15 * time.Second

// mergeStatus returns detailed_merge_status, or its equivalent on an older
// GitLab.
func (mr *mergeRequest) mergeStatus() string {
	switch {
	case mr.DetailedMergeStatus != "":
		return mr.DetailedMergeStatus
	case mr.MergeStatus != "can_be_merged":
		return mr.MergeStatus
	case mr.ApprovalsBeforeMerge > 0:
		return "not_approved"
	}
	return "ci_must_pass" // the old status says nothing about the pipeline
}

// undecided reports whether GitLab is still computing the merge status.
func undecided(mergeStatus string) bool {
	return slices.Contains([]string{"preparing", "unchecked", "checking", "approvals_syncing", "cannot_be_merged_recheck"}, mergeStatus)
}

// dependsOnlyOnPipeline reports whether nothing but the pipeline can prevent
// the merge.
func dependsOnlyOnPipeline(mergeStatus string) bool {
	return slices.Contains([]string{"mergeable", "ci_still_running", "ci_must_pass"}, mergeStatus)
}

// Mergeable implements forge.Forge. Atoll's own statuses are part of the
// pipeline, so if the pipeline must succeed, it checks the other jobs one by
// one.
func (f *Forge) Mergeable(ctx context.Context, id fsm.PullID) (bool, error) {
	t, err := f.begin(ctx, "ask whether the merge request can be merged", id.Repo)
	if err != nil {
		return false, err
	}
	var mr *mergeRequest
	err = forge.Poll(ctx, mergeStatusTimeout, func() (_ bool, err error) {
		mr, err = t.mergeRequest(id.Number)
		return err == nil && (mr.Draft || mr.State != "opened" || !undecided(mr.mergeStatus())), err
	})
	switch {
	case err != nil:
		return false, err
	case mr.Draft || mr.State != "opened":
		return false, nil
	case undecided(mr.mergeStatus()):
		return false, t.broken("GitLab is still computing the merge status (%s)", mr.mergeStatus())
	case !dependsOnlyOnPipeline(mr.mergeStatus()) || mr.HasConflicts || !mr.BlockingDiscussionsResolved:
		return false, nil
	}
	return t.pipelineAllows(mr)
}

func (t task) pipelineAllows(mr *mergeRequest) (bool, error) {
	project, err := t.settings()
	if err != nil {
		return false, err
	}
	pipeline := mr.HeadPipeline
	if pipeline != nil && pipeline.Source == "external" && project.OnlyAllowMergeIfPipelineSucceeds {
		// In this case GitLab's merge status does not reflect the CI pipeline.
		found, err := t.ciPipeline(mr.IID, fsm.Commit(mr.SHA))
		if err != nil {
			return false, err
		}
		pipeline = cmp.Or(found, pipeline)
	}
	switch {
	case pipeline != nil && pipeline.Status == "skipped":
		return project.AllowMergeOnSkippedPipeline, nil
	case !project.OnlyAllowMergeIfPipelineSucceeds:
		return true, nil
	case pipeline == nil || pipeline.YamlErrors != "":
		return false, nil
	}
	if current, err := t.isPipelineFor(pipeline, fsm.Commit(mr.SHA)); !current {
		return false, err
	}
	jobs, _, err := listing[sdk.CommitStatus]{
		id: func(s *sdk.CommitStatus) int64 { return s.ID },
		page: func(page sdk.ListOptions) ([]*sdk.CommitStatus, *sdk.Response, error) {
			return t.api.Commits.GetCommitStatuses(cmp.Or(pipeline.ProjectID, mr.TargetProjectID), pipeline.SHA,
				&sdk.GetCommitStatusesOptions{ListOptions: page, Ref: &pipeline.Ref, PipelineID: &pipeline.ID}, t.withContext)
		},
	}.read(t)
	if err != nil {
		return false, err
	}
	// Older versions of GitLab list the commit's other pipelines too.
	jobs = slices.DeleteFunc(jobs, func(job *sdk.CommitStatus) bool { return job.PipelineID != 0 && job.PipelineID != pipeline.ID })
	// A pipeline that was skipped succeeds as soon as one of Atoll's statuses does.
	ran := pipeline.Source == "external" || slices.ContainsFunc(jobs, func(job *sdk.CommitStatus) bool { return !t.ignores(job) && job.Status != "skipped" })
	return len(jobs) > 0 && (ran || project.AllowMergeOnSkippedPipeline) && !slices.ContainsFunc(jobs, t.blocks), nil
}

func (t task) ignores(job *sdk.CommitStatus) bool {
	service, _, _ := strings.Cut(job.Name, "/")
	return strings.HasPrefix(job.Name, t.config.StatusName+"/") || slices.Contains(t.config.IgnoreStatusNames, service)
}

// blocks reports whether a job or a status keeps its pipeline from succeeding.
func (t task) blocks(job *sdk.CommitStatus) bool {
	return !t.ignores(job) && !job.AllowFailure && job.Status != "success" && job.Status != "skipped"
}

func (t task) settings() (*sdk.Project, error) {
	project, resp, err := t.api.Projects.GetProject(t.project, nil, t.withContext)
	if err != nil {
		return nil, t.failed(resp, err)
	}
	if project == nil || project.ID <= 0 {
		return nil, t.broken("the answer describes no project")
	}
	return project, nil
}
