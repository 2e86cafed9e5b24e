package github

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"time"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// pullLink matches the URL of a comment on a pull request. Nothing else
// distinguishes it from a comment on an issue.
var pullLink = regexp.MustCompile(`/pull/(\d{1,18})#[^/]*$`)

// CommentsSince implements forge.Forge. GitHub keeps whole seconds, so all of
// since's second is included, and an edit in a comment's first second leaves no trace.
func (f *Forge) CommentsSince(ctx context.Context, repo fsm.Repo, since time.Time) (comments []forge.Comment, err error) {
	c, err := f.begin(ctx, "list recent comments", repo)
	if err != nil {
		return nil, err
	}
	since = since.UTC().Truncate(time.Second)
	listed, err := c.commentsUpdated(ctx, since)
	if err != nil {
		return nil, err
	}
	listed = slices.DeleteFunc(listed, func(raw *sdk.IssueComment) bool {
		return !pullLink.MatchString(raw.GetHTMLURL()) || raw.GetCreatedAt().Before(since)
	})
	edited, err := c.edited(ctx, listed)
	if err != nil {
		return nil, err
	}
	for _, raw := range listed {
		number, _ := strconv.ParseInt(pullLink.FindStringSubmatch(raw.GetHTMLURL())[1], 10, 64) // the pattern has checked it
		comments = append(comments, forge.Comment{
			ID: fsm.CommentID(raw.GetID()), Pull: fsm.PullID{Repo: repo, Number: number},
			Author: raw.GetUser().GetLogin(), Body: raw.GetBody(), Written: raw.GetCreatedAt().Time, Edited: edited[raw.GetNodeID()],
		})
	}
	return comments, nil
}

func (c *call) commentsUpdated(ctx context.Context, since time.Time) ([]*sdk.IssueComment, error) {
	options := sdk.IssueListCommentsOptions{Sort: new("created"), Direction: new("asc")}
	if since.Unix() > 0 {
		// GitHub's "since" is documented as "after".
		options.Since = new(since.Add(-time.Second))
	}
	return listAll(c, (*sdk.IssueComment).GetID, func(page sdk.ListOptions) ([]*sdk.IssueComment, *sdk.Response, error) {
		options.ListOptions = page
		return c.api.Issues.ListComments(ctx, c.owner, c.name, 0, &options)
	})
}

// edited finds, by their node ids, the comments whose text has been changed.
// REST's time of update also moves for other reasons, such as hiding.
func (c *call) edited(ctx context.Context, comments []*sdk.IssueComment) (map[string]bool, error) {
	edited := map[string]bool{}
	var candidates []string
	for _, raw := range comments {
		if !raw.GetUpdatedAt().Equal(raw.GetCreatedAt()) {
			candidates, edited[raw.GetNodeID()] = append(candidates, raw.GetNodeID()), true
		}
	}
	for ids := range slices.Chunk(candidates, maxPageSize) {
		var data connection[struct {
			ID           string
			LastEditedAt time.Time
		}]
		const query = `query Edits($ids: [ID!]!) { nodes(ids: $ids) { ... on IssueComment { id lastEditedAt } } }`
		if _, err := c.graphql(ctx, query, variables{"ids": ids}, &data); err != nil {
			return nil, err
		}
		for _, node := range data.items() {
			edited[node.ID] = !node.LastEditedAt.IsZero()
		}
	}
	return edited, nil
}
