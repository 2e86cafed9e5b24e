package gitlab

import (
	"context"
	"slices"
	"strings"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

const (
	// targetTTL is how long a statusTarget is cached, and so how long statuses
	// can miss a pipeline that someone has run again.
	targetTTL = time.Minute
	// pipelineLag is how long to wait after a push for its pipeline to appear.
	pipelineLag = 2 * time.Second
)

type pullCommit struct {
	pull   fsm.PullID
	commit fsm.Commit
}

// statusTarget is where a commit's statuses go. Only the head pipeline is shown
// on a merge request, and only it can block the merge.
type statusTarget struct {
	// pipeline is 0 to use the commit's newest pipeline on ref. GitLab creates
	// one if there is none.
	pipeline int64
	ref      string
	commit   fsm.Commit
	project  int64

	seen time.Time
	// merged is a head pipeline that may belong to the result of merging the
	// commit into the base.
	merged *sdk.Pipeline
	// expected is set if there are signs that CI is about to start a pipeline.
	expected bool
	// external is set if the head pipeline was created by a status. Such a
	// pipeline may hide CI's.
	external bool
	// final is set once the pipeline has been looked up for a final status,
	// which is a success or a failure.
	final bool
	// used is set once a status has gone there.
	used bool
}

// targetOf derives a statusTarget from a merge request, without any call.
func (t task) targetOf(mr *mergeRequest, commit fsm.Commit) statusTarget {
	p := statusTarget{ref: mr.SourceBranch, commit: commit, project: mr.TargetProjectID, seen: time.Now()}
	if fromFork(&mr.BasicMergeRequest) {
		p.ref = t.HeadRef(mr.IID) // a branch of the same name here is another branch
	}
	switch head := mr.HeadPipeline; {
	case head == nil:
		p.expected = mr.SHA == "" || mr.mergeStatus() == "preparing"
	case head.Source == "external":
		p.external = true
	case head.ProjectID != 0 && head.ProjectID != mr.TargetProjectID:
	case fsm.Commit(head.SHA) == commit:
		p.pipeline, p.ref = head.ID, head.Ref
	default:
		p.expected = true
		if ofMergedResult(head) {
			p.merged = head
		}
	}
	return p
}

// findTarget finds where a status goes. Usually Pull has just cached that.
// While CI has no pipeline for the commit, it looks again: after a pause if a
// pipeline is expected, for each pending status, and once more for the first
// final status. This matters because a status on the external pipeline would
// make that the head pipeline in place of CI's.
func (t task) findTarget(ctx context.Context, key pullCommit, isFinal bool) (p statusTarget, err error) {
	p, known := t.statusTargets.get(key)
	switch {
	case !known || time.Since(p.seen) > targetTTL || p.used && p.pipeline == 0 && !isFinal:
		p, err = t.fetchTarget(key)
		p.final = isFinal
	default:
		p, err = t.choosePipeline(key, p)
	}
	if err == nil && p.pipeline == 0 && (p.expected || isFinal && !p.final) {
		if p.expected {
			select {
			case <-time.After(pipelineLag - time.Since(p.seen)):
			case <-ctx.Done():
				return statusTarget{}, forge.NewError(t.op, nil, ctx.Err())
			}
		}
		p, err = t.fetchTarget(key)
		p.expected, p.final = false, isFinal
	}
	if err != nil {
		return statusTarget{}, err
	}
	p.used = true
	t.statusTargets.put(key, p)
	return p, nil
}

func (t task) fetchTarget(key pullCommit) (statusTarget, error) {
	mr, err := t.mergeRequest(key.pull.Number)
	if err != nil {
		return statusTarget{}, err
	}
	p := t.targetOf(mr, key.commit)
	p.expected = p.expected && (mr.SHA == "" || fsm.Commit(mr.SHA) == key.commit) // CI starts no pipeline for a former head
	return t.choosePipeline(key, p)
}

// ciPipeline returns the pipeline that CI has made for a commit, or nil if
// there is none.
func (t task) ciPipeline(number int64, commit fsm.Commit) (*sdk.Pipeline, error) {
	listed, resp, err := t.api.MergeRequests.ListMergeRequestPipelines(t.project, number, t.withContext)
	if err != nil {
		return nil, t.failed(resp, err)
	}
	// The newest pipelines come first, so the commit's come before those of
	// earlier heads.
	i := slices.IndexFunc(listed, func(p *sdk.PipelineInfo) bool { return p != nil && p.Source != "external" })
	if i < 0 {
		return nil, nil
	}
	found := &sdk.Pipeline{ID: listed[i].ID, ProjectID: listed[i].ProjectID, Status: listed[i].Status, Ref: listed[i].Ref, SHA: listed[i].SHA}
	if current, err := t.isPipelineFor(found, commit); !current {
		return nil, err
	}
	return found, nil
}

// choosePipeline switches the target to CI's hidden pipeline, or to that of a
// merged result, if that pipeline is for the commit.
func (t task) choosePipeline(key pullCommit, p statusTarget) (statusTarget, error) {
	if p.external {
		found, err := t.ciPipeline(key.pull.Number, p.commit)
		if p.external = false; found != nil && (found.ProjectID == 0 || found.ProjectID == p.project) {
			p.pipeline, p.ref, p.commit = found.ID, found.Ref, fsm.Commit(found.SHA)
		}
		return p, err
	}
	if p.merged == nil {
		return p, nil
	}
	current, err := t.isPipelineFor(p.merged, p.commit)
	if current {
		p.pipeline, p.ref, p.commit = p.merged.ID, p.merged.Ref, fsm.Commit(p.merged.SHA)
	}
	p.merged = nil
	return p, err
}

func ofMergedResult(p *sdk.Pipeline) bool {
	return strings.HasPrefix(p.Ref, "refs/merge-requests/") && strings.HasSuffix(p.Ref, "/merge") && isCommit(p.SHA)
}

// isPipelineFor reports whether a pipeline ran on commit, or on commit merged
// into the base.
func (t task) isPipelineFor(p *sdk.Pipeline, commit fsm.Commit) (bool, error) {
	if !ofMergedResult(p) {
		return fsm.Commit(p.SHA) == commit, nil
	}
	merge, resp, err := t.api.Commits.GetCommit(t.project, p.SHA, &sdk.GetCommitOptions{Stats: new(false)}, t.withContext)
	if err != nil && !errorContains(err, "Commit Not Found") {
		return false, t.failed(resp, err)
	}
	return merge != nil && slices.Contains(merge.ParentIDs, string(commit)), nil
}
