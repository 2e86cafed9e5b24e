package gitlab

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// mergeRequest replaces the client's type, which lacks the fields that GitLab
// before 15.6 has instead of detailed_merge_status.
type mergeRequest struct {
	sdk.BasicMergeRequest
	// HeadPipeline is the one that the page shows, and may be of an earlier head.
	HeadPipeline         *sdk.Pipeline `json:"head_pipeline"`
	MergeStatus          string        `json:"merge_status"`
	ApprovalsBeforeMerge int           `json:"approvals_before_merge"`
	DiffRefs             struct {
		BaseSHA fsm.Commit `json:"base_sha"`
	} `json:"diff_refs"`

	now time.Time
}

func fromFork(mr *sdk.BasicMergeRequest) bool {
	return mr.SourceProjectID <= 0 || mr.SourceProjectID != mr.TargetProjectID
}

// Pull implements forge.Forge. It reads the head and the base from their
// branches, with one call each. The merge request itself has the base as of the
// last push, and has its head only once a background job has built the diff.
func (f *Forge) Pull(ctx context.Context, id fsm.PullID) (forge.Pull, error) {
	t, err := f.begin(ctx, "get the merge request", id.Repo)
	if err != nil {
		return forge.Pull{}, err
	}
	mr, err := t.mergeRequest(id.Number)
	if err != nil {
		return forge.Pull{}, err
	}
	pull, err := t.toPull(&mr.BasicMergeRequest, mr.now)
	if err != nil {
		return forge.Pull{}, err
	}
	state := &pull.State
	if state.Base, _, err = t.tip(t.project, mr.TargetBranch); err != nil {
		return forge.Pull{}, err
	}
	if state.Merged && mr.MergedAt != nil {
		// A fast-forward makes no merge commit.
		pull.Merge = forge.Merged{Commit: fsm.Commit(cmp.Or(mr.MergeCommitSHA, mr.SquashCommitSHA, mr.SHA)), Base: mr.DiffRefs.BaseSHA, By: login(mr.MergeUser), At: *mr.MergedAt}
	}
	if err := pull.Merge.Check(); err != nil {
		return forge.Pull{}, t.broken("the merge request names a commit that is none")
	} else if !state.Open {
		return pull, nil
	}
	if err := t.followSource(mr, state); err != nil {
		return forge.Pull{}, err
	}
	if state.Head == "" {
		return forge.Pull{}, t.broken("GitLab has not found its head yet, or its source branch %.200q has been deleted", mr.SourceBranch)
	}
	f.statusTargets.put(pullCommit{id, state.Head}, t.targetOf(mr, state.Head))
	return pull, nil
}

// followSource moves the head to the source branch's tip, if that can be seen.
func (t task) followSource(mr *mergeRequest, state *fsm.PullState) error {
	if mr.SourceProjectID <= 0 { // the fork has been deleted
		return nil
	}
	source := t.project
	if state.Fork {
		source = fmt.Sprint(mr.SourceProjectID)
	}
	tip, page, err := t.tip(source, mr.SourceBranch)
	switch {
	case !state.Fork:
		state.Head = cmp.Or(tip, state.Head)
	case forge.Is(err, forge.Refused): // a private fork
		return nil
	case tip != "" && tip != state.Head: // nobody could check it out from the target project
		return t.broken("GitLab has yet to fetch the fork's newest commit")
	default:
		state.HeadRepo = t.projectOfPage(page)
	}
	return err
}

// tip returns a branch's commit and page, which are empty if there is no such branch.
func (t task) tip(project, name string) (commit fsm.Commit, page string, err error) {
	branch, resp, err := t.api.Branches.GetBranch(project, name, t.withContext)
	switch {
	case errorContains(err, "Branch Not Found"):
		return "", "", nil
	case err != nil:
		return "", "", t.failed(resp, err)
	case branch == nil || branch.Commit == nil || !isCommit(branch.Commit.ID):
		return "", "", t.broken("the answer names no commit for the branch %.200q", name)
	}
	return fsm.Commit(branch.Commit.ID), branch.WebURL, nil
}

// projectOfPage extracts a fork's path from the URL of one of its pages. A
// merge request lacks that path, and this saves a call.
func (t task) projectOfPage(page string) string {
	u, err := url.Parse(page)
	if err != nil {
		return ""
	}
	path, _, ok := strings.Cut(strings.TrimPrefix(u.Path, t.base.Path+"/"), "/-/")
	if !ok || !isProjectPath(path) {
		return ""
	}
	return path
}

func (t task) mergeRequest(number int64) (*mergeRequest, error) {
	path := fmt.Sprintf("projects/%s/merge_requests/%d", sdk.PathEscape(t.project), number)
	req, err := t.api.NewRequest(http.MethodGet, path, nil, []sdk.RequestOptionFunc{t.withContext})
	if err != nil {
		return nil, t.refused("%w", err)
	}
	var mr mergeRequest
	resp, err := t.api.Do(req, &mr)
	if err != nil {
		return nil, t.classifyNotFound(number, t.failed(resp, err))
	}
	if mr.IID != number || mr.TargetBranch == "" || mr.SourceBranch == "" {
		return nil, t.broken("the answer describes no merge request")
	}
	t.missing.forget(fsm.PullID{Repo: t.repo, Number: number})
	mr.now = forge.ServerTime(resp.Header)
	return &mr, nil
}

func (t task) toPull(mr *sdk.BasicMergeRequest, now time.Time) (forge.Pull, error) {
	if mr.IID <= 0 || mr.State == "" || mr.CreatedAt == nil || mr.UpdatedAt == nil || mr.SHA != "" && !isCommit(mr.SHA) {
		return forge.Pull{}, t.broken("the answer describes no merge request")
	}
	pull := forge.Pull{
		ID: fsm.PullID{Repo: t.repo, Number: mr.IID},
		State: fsm.PullState{
			// It is locked while a merge is under way, which may yet fail.
			Open:       mr.State == "opened" || mr.State == "locked",
			Merged:     mr.State == "merged",
			Fork:       fromFork(mr),
			Head:       fsm.Commit(mr.SHA),
			HeadBranch: mr.SourceBranch,
			BaseBranch: mr.TargetBranch,
			Author:     login(mr.Author),
			URL:        mr.WebURL,
			Title:      forge.Title(mr.Title),
		},
		Draft:   mr.Draft,
		Created: *mr.CreatedAt,
		Updated: *mr.UpdatedAt,
		Now:     now,
	}
	if mr.MergeWhenPipelineSucceeds || mr.State == "locked" { // a merge train needs no statuses of its own
		pull.Queue = &fsm.QueuePlace{}
	}
	pull.Labels = append(pull.Labels, mr.Labels...)
	return pull, nil
}
