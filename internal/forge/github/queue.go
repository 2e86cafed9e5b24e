package github

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// queueEntry is a pull request in a merge queue. HeadCommit is its group, once GitHub has made that.
type queueEntry struct {
	Position    int
	HeadCommit  struct{ OID fsm.Commit }
	PullRequest struct {
		Number     int64
		HeadRefOid fsm.Commit
	}
}

const removalFields = ` removals: timelineItems(last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT]) {
	nodes { ... on RemovedFromMergeQueueEvent { reason createdAt } } } `

// removal is why and when a pull request has left the queue.
type removal struct {
	Reason    string
	CreatedAt time.Time
}

// addTo treats one that has left to be merged as still queued, since the merge follows a moment later.
func (r removal) addTo(pull *forge.Pull) {
	pull.Dequeued, pull.DequeuedAt = forge.Title(r.Reason), r.CreatedAt
	if pull.Queue == nil && strings.EqualFold(strings.TrimSuffix(r.Reason, "d"), "merge") {
		pull.Queue = &fsm.QueuePlace{}
	}
}

// queuePlace reads a pull request's group together with who is in it, since both change when GitHub makes it anew.
func (c *call) queuePlace(ctx context.Context, number int64) (*fsm.QueuePlace, error) {
	// GitHub makes groups for at most the first hundred. In a stack, the queue is not that of the pull request's own base.
	pull, _, err := askPull[struct {
		MergeQueueEntry struct {
			MergeQueue struct{ Entries connection[queueEntry] }
		}
	}](ctx, c, number, selection{name: "Queue", fields: `mergeQueueEntry { mergeQueue {
		entries(first: 100) { nodes { position headCommit { oid } pullRequest { number headRefOid } } } } }`}, nil)
	entries, place := pull.MergeQueueEntry.MergeQueue.Entries.items(), &fsm.QueuePlace{}
	for _, own := range entries {
		if own.PullRequest.Number != number || forge.CheckCommit(string(own.HeadCommit.OID)) != nil {
			continue
		}
		place.Group = own.HeadCommit.OID
		for _, e := range entries {
			// One without a group is not in those behind it either, as when it has a conflict.
			if e.Position < own.Position && e.HeadCommit.OID != "" {
				place.Ahead = append(place.Ahead, fsm.PullHead{Number: e.PullRequest.Number, Head: e.PullRequest.HeadRefOid})
			}
		}
	}
	return place, err
}

// asyncMergeTimeout is how long one call of Merge waits for the result. The next call takes it up again.
const asyncMergeTimeout = 20 * time.Second

var errNoAsyncMerge = errors.New("this GitHub has no asynchronous merges")

// mergeAsync merges a stack, or adds a pull request to the merge queue if method is empty.
func (c *call) mergeAsync(ctx context.Context, number int64, head fsm.Commit, method fsm.MergeMethod) (queued bool, _ error) {
	order := sdk.PullRequestMergeAsyncRequest{SHA: new(string(head)), MergeAction: new("merge_queue")}
	if method != "" {
		order.MergeAction, order.MergeMethod = new("direct_merge"), new(string(method))
	}
	var result *sdk.PullRequestMergeAsyncResult
	err := c.write(decisive, func() (err error) {
		var resp *sdk.Response
		result, resp, err = c.api.PullRequests.MergeAsync(ctx, c.owner, c.name, int(number), order)
		switch {
		case gotStatus(resp, http.StatusNotFound):
			return errNoAsyncMerge
		case gotStatus(resp, http.StatusAccepted):
			if accepted, ok := errors.AsType[*sdk.AcceptedError](err); ok {
				err = json.Unmarshal(accepted.Raw, &result)
			}
		case gotStatus(resp, http.StatusBadRequest): // the reason is where the SDK does not look
			if json.NewDecoder(resp.Body).Decode(&result) == nil && result.GetStatus() == "failed" {
				return nil
			}
		case gotStatus(resp, http.StatusConflict): // an earlier request is still under way
			return retryable(c.failed(resp, err))
		}
		return c.outcome(resp, err)
	})
	if err != nil {
		return false, err
	}
	err = forge.Poll(ctx, asyncMergeTimeout, func() (bool, error) {
		if result.GetStatus() != "pending" {
			return true, nil
		}
		next, resp, err := c.api.PullRequests.GetMergeAsyncResult(ctx, c.owner, c.name, int(number), result.GetDetails().GetUUID())
		result = next
		return result.GetStatus() != "pending", c.outcome(resp, err)
	})
	reason := errors.New(forge.SanitizeText(result.GetDetails().GetMessage(), c.token))
	switch status := result.GetStatus(); {
	case err != nil || status == "merged" || status == "enqueued":
		return status == "enqueued", err
	case status == "failed" && !isTransient(reason.Error()):
		return false, forge.Refusal(c.op, reason)
	}
	return false, forge.BadResponse(c.op, reason)
}

const enqueue = `mutation Enqueue($id: ID!, $head: GitObjectID!) {
	enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}`

// enqueue is for a GitHub without asynchronous merges.
func (c *call) enqueue(ctx context.Context, id string, head fsm.Commit) error {
	err := c.write(decisive, func() error {
		_, err := c.graphql(ctx, enqueue, variables{"id": id, "head": head}, &struct{}{})
		return err
	})
	if failure, ok := errors.AsType[*forge.Error](err); ok && isTransient(failure.Err.Error()) {
		return retryable(failure)
	}
	return err
}
