package github

import (
	"context"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

type review struct {
	ID, State                 string
	Author                    actor
	AuthorCanPushToRepository bool
	SubmittedAt               time.Time
	Commit                    struct{ OID fsm.Commit }
}

func (r review) approves() bool { return r.State == "APPROVED" }

// reviews lists the approvals and the requests for changes, including dismissed
// ones, oldest first.
func (c *call) reviews(ctx context.Context, number int64) ([]review, error) {
	return listOfPull[review](ctx, c, number, "Reviews", `list: reviews(states: [APPROVED, CHANGES_REQUESTED, DISMISSED], `+pageArgs+`) {`+pageInfo+
		`nodes { id state author { __typename login } authorCanPushToRepository submittedAt commit { oid } } }`)
}

// reviewsByWriters returns the reviews by people with write access. GitHub does
// not let authors approve or request changes on their own pull requests. An App is
// no person: a pull request's own workflow could have it approve.
func reviewsByWriters(listed []review) (reviews []forge.Review) {
	for _, r := range listed {
		if r.AuthorCanPushToRepository && r.Author.Login != "" && !strings.HasSuffix(r.Author.name(), botSuffix) {
			reviews = append(reviews, forge.Review{Author: r.Author.name(), Commit: r.Commit.OID, Approves: r.approves(), Dismissed: r.State == "DISMISSED"})
		}
	}
	return reviews
}

// Approved implements forge.Forge.
func (f *Forge) Approved(ctx context.Context, id fsm.PullID, head fsm.Commit) (bool, error) {
	c, err := f.begin(ctx, "list the reviews", id.Repo)
	if err != nil {
		return false, err
	}
	listed, err := c.reviews(ctx, id.Number)
	if err != nil || !forge.Approves(reviewsByWriters(listed), head) {
		return false, err
	}
	// After a force-push GitHub can give an older review the new head as its commit.
	pull, _, err := askPull[struct {
		TimelineItems connection[struct{ CreatedAt time.Time }]
	}](ctx, c, id.Number, lastForcePush, nil)
	for _, push := range pull.TimelineItems.items() {
		for i, r := range listed {
			if !r.SubmittedAt.After(push.CreatedAt) {
				listed[i].Commit.OID = ""
			}
		}
	}
	return err == nil && forge.Approves(reviewsByWriters(listed), head), err
}

var lastForcePush = selection{name: "ForcePush", fields: `timelineItems(last: 1, itemTypes: [HEAD_REF_FORCE_PUSHED_EVENT]) {
	nodes { ... on HeadRefForcePushedEvent { createdAt } } }`}

const dismiss = `mutation Dismiss($id: ID!) {
	dismissPullRequestReview(input: {pullRequestReviewId: $id, message: "A new plan needs a new approval."}) { clientMutationId }
}`

// DismissApprovals implements forge.Forge.
func (f *Forge) DismissApprovals(ctx context.Context, id fsm.PullID) error {
	c, err := f.begin(ctx, "dismiss the approvals", id.Repo)
	if err != nil {
		return err
	}
	listed, err := c.reviews(ctx, id.Number)
	for _, r := range listed {
		if r.approves() && err == nil {
			err = c.mutate(ctx, decisive, dismiss, r.ID)
		}
	}
	return err
}
