package github

import (
	"context"
	"sync"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

const minimize = `mutation Hide($id: ID!) { minimizeComment(input: {subjectId: $id, classifier: OUTDATED}) { clientMutationId } }`

// HideComment implements forge.Forge.
func (f *Forge) HideComment(ctx context.Context, comment forge.Comment) error {
	c, err := f.begin(ctx, "hide a comment", comment.Pull.Repo)
	if err != nil {
		return err
	}
	node := f.nodeIDs.get(comment.ID)
	if node == "" {
		raw, resp, err := c.api.Issues.GetComment(ctx, c.owner, c.name, int64(comment.ID))
		if err != nil {
			return c.failed(resp, err)
		}
		node = raw.GetNodeID()
	}
	return c.mutate(ctx, minor, minimize, node)
}

const maxNodeIDs = 10_000

// nodeIDs remembers the GraphQL ids of the comments that OwnComments has
// listed, so that hiding one takes a single call.
type nodeIDs struct {
	mu  sync.Mutex
	ids map[fsm.CommentID]string
}

func (n *nodeIDs) put(comment fsm.CommentID, node string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ids == nil || len(n.ids) >= maxNodeIDs {
		n.ids = map[fsm.CommentID]string{}
	}
	n.ids[comment] = node
}

func (n *nodeIDs) get(comment fsm.CommentID) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ids[comment]
}
