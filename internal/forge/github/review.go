package github

import (
	"context"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

type review struct {
	ID, State                 string
	Author                    actor
	AuthorCanPushToRepository bool
	Commit                    struct{ OID fsm.Commit }
}

func (r review) approves() bool { return r.State == "APPROVED" }

// reviews lists the approvals and the requests for changes, including dismissed
// ones, oldest first.
func (c *call) reviews(ctx context.Context, number int64) ([]review, error) {
	return listOfPull[review](ctx, c, number, "Reviews", `list: reviews(states: [APPROVED, CHANGES_REQUESTED, DISMISSED], `+pageArgs+`) {`+pageInfo+
		`nodes { id state author { __typename login } authorCanPushToRepository commit { oid } } }`)
}

// reviewsByWriters returns the reviews by people with write access. GitHub does
// not let authors approve or request changes on their own pull requests.
func reviewsByWriters(listed []review) (reviews []forge.Review) {
	for _, r := range listed {
		if r.AuthorCanPushToRepository && r.Author.Login != "" {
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
	return forge.Approves(reviewsByWriters(listed), head), err
}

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
			err = c.mutate(ctx, major, dismiss, r.ID)
		}
	}
	return err
}
