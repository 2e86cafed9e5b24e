package gitlab

import (
	"context"
	"slices"
	"strings"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
)

// Approved implements forge.Forge. The project's approval rules must be
// satisfied too. GitLab does not record which commit was approved, so an
// approval counts for head if it was given since head became the head.
func (f *Forge) Approved(ctx context.Context, id fsm.PullID, head fsm.Commit) (bool, error) {
	t, err := f.begin(ctx, "list the approvals", id.Repo)
	if err != nil {
		return false, err
	}
	mr, err := t.mergeRequest(id.Number)
	if err != nil || fsm.Commit(mr.SHA) != head || mr.DetailedMergeStatus == "requested_changes" {
		return false, err
	}
	approvals, resp, err := f.api.MergeRequestApprovals.GetConfiguration(t.project, id.Number, t.withContext)
	if err != nil {
		return false, t.failed(resp, err)
	}
	if approvals == nil || approvals.ApprovalsLeft > 0 || len(approvals.ApprovedBy) == 0 {
		return false, nil
	}
	approvers, err := t.approversOf(id.Number, head, approvals.ApprovedBy)
	if err != nil {
		return false, err
	}
	if approved, err := t.anyCounts(mr, approvers); !approved {
		return false, err
	}
	changeRequesters, err := t.changeRequesters(id.Number)
	if err != nil {
		return false, err
	}
	changesRequested, err := t.anyCounts(mr, changeRequesters)
	return err == nil && !changesRequested, err
}

// anyCounts reports whether one of users may write, and is not the author.
func (t task) anyCounts(mr *mergeRequest, users []string) (bool, error) {
	for _, user := range users {
		if strings.EqualFold(user, login(mr.Author)) {
			continue
		}
		if writes, err := t.writes(user); writes || err != nil {
			return writes, err
		}
	}
	return false, nil
}

// approversOf names those whose standing approvals were given for head.
func (t task) approversOf(number int64, head fsm.Commit, approvals []*sdk.MergeRequestApproverUser) (users []string, err error) {
	since, ok, err := t.headSince(number, head)
	if !ok {
		return nil, err
	}
	approvals = slices.DeleteFunc(approvals, func(a *sdk.MergeRequestApproverUser) bool { return a == nil || a.User == nil })
	// Older versions of GitLab give the time only in the note that they write.
	var notes []*sdk.Note
	if slices.ContainsFunc(approvals, func(a *sdk.MergeRequestApproverUser) bool { return a.ApprovedAt == nil }) {
		if notes, err = t.notesSince(number, since); err != nil {
			return nil, err
		}
	}
	for _, a := range approvals {
		noted := func(n *sdk.Note) bool {
			return n.System && n.Author.ID == a.User.ID && n.Body == "approved this merge request"
		}
		if notBefore(a.ApprovedAt, since) || a.ApprovedAt == nil && slices.ContainsFunc(notes, noted) {
			users = append(users, a.User.Username)
		}
	}
	return users, nil
}

// headSince returns the time since which head has continuously been the head.
// ok is false if it is not the head now.
func (t task) headSince(number int64, head fsm.Commit) (since time.Time, ok bool, err error) {
	other := func(v *sdk.MergeRequestDiffVersion) bool {
		return fsm.Commit(v.HeadCommitSHA) != head || v.CreatedAt == nil
	}
	versions, err := t.versions(number, other)
	for _, v := range slices.Backward(versions) {
		if other(v) {
			break
		}
		since, ok = *v.CreatedAt, true
	}
	return since, ok, err
}

// changeRequesters lists the reviewers who request changes.
func (t task) changeRequesters(number int64) (users []string, err error) {
	reviewers, _, err := listing[sdk.MergeRequestReviewer]{
		id: func(r *sdk.MergeRequestReviewer) int64 {
			if r.User == nil {
				return 0
			}
			return r.User.ID
		},
		page: func(page sdk.ListOptions) ([]*sdk.MergeRequestReviewer, *sdk.Response, error) {
			return t.api.MergeRequests.GetMergeRequestReviewers(t.project, number, sdk.WithOffsetPaginationParameters(page.Page), t.withContext)
		},
	}.read(t)
	for _, r := range reviewers {
		if r.State == "requested_changes" {
			users = append(users, login(r.User))
		}
	}
	return users, err
}

// DismissApprovals implements forge.Forge.
func (f *Forge) DismissApprovals(ctx context.Context, id fsm.PullID) error {
	t, err := f.begin(ctx, "reset the approvals", id.Repo)
	if err != nil {
		return err
	}
	if resp, err := f.api.MergeRequestApprovals.ResetApprovalsOfMergeRequest(t.project, id.Number, t.withContext); err != nil {
		return t.failedOnPull(id.Number, t.failedPermission(ctx, resp, err, "GitLab allows that only to a project's or a group's access token, and only until the merge"))
	}
	return nil
}
