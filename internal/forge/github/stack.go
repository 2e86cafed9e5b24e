package github

import (
	"context"
	"errors"

	"github.com/atoll/atoll/fsm"
)

// stack is a pull request's place among others that are each based on the one before.
type stack struct {
	// base is the branch whose rules hold for all of them. It is empty if there is no stack.
	base string
	// below are the open pull requests that its merge would merge too.
	below []int64
}

// A stack has at most a hundred pull requests.
var stackFields = selection{name: "Stack", fields: `stackEntry { position }
	stack { baseRefName entries(first: 100) { nodes { position pullRequest { number state } } } }`}

func (c *call) stack(ctx context.Context, number int64) (s stack, _ error) {
	type entry struct {
		Position    int
		PullRequest struct {
			Number int64
			State  string
		}
	}
	pull, _, err := askPull[struct {
		StackEntry entry
		Stack      struct {
			BaseRefName string
			Entries     connection[entry]
		}
	}](ctx, c, number, stackFields, nil)
	if errors.Is(err, errUnknownField) { // an Enterprise Server without stacks
		return s, nil
	}
	s.base = pull.Stack.BaseRefName
	for _, e := range pull.Stack.Entries.items() {
		if e.Position < pull.StackEntry.Position && e.PullRequest.State == "OPEN" {
			s.below = append(s.below, e.PullRequest.Number)
		}
	}
	return s, err
}

// Below implements forge.Forge.
func (f *Forge) Below(ctx context.Context, id fsm.PullID) (below []fsm.PullID, _ error) {
	c, err := f.begin(ctx, "read the pull request's stack", id.Repo)
	if err != nil {
		return nil, err
	}
	s, err := c.stack(ctx, id.Number)
	for _, number := range s.below {
		below = append(below, fsm.PullID{Repo: id.Repo, Number: number})
	}
	return below, err
}
