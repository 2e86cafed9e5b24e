package github

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// transientRefusal matches the reasons for refusing a merge that may go away
// without any action.
var transientRefusal = regexp.MustCompile(`(?i)base branch was modified|already in progress|(is|are) (expected|pending|queued|in progress)`)

// Merge implements forge.Forge. The default method is the first that the
// repository allows of merge, rebase and squash.
func (f *Forge) Merge(ctx context.Context, id fsm.PullID, head fsm.Commit, options fsm.MergeOptions) error {
	const op = "merge the pull request"
	if err := forge.CheckCommit(string(head)); err != nil {
		return forge.Refusal(op, err)
	}
	c, err := f.begin(ctx, op, id.Repo)
	if err != nil {
		return err
	}
	pull, _, err := askPull[struct {
		pullHead
		Repository methods
	}](ctx, c, id.Number, selection{name: "Merge", fields: headFields + "repository { mergeCommitAllowed rebaseMergeAllowed }"}, nil)
	switch {
	case err != nil:
	case pull.merged():
	case pull.head() != head: // GitHub's own check may not have seen a recent push yet
		err = forge.Refusal(op, errors.New("it has a new head"))
	default:
		err = c.merge(ctx, id.Number, head, cmp.Or(options.Method, pull.Repository.first()))
	}
	if err != nil || !options.DeleteBranch || pull.IsCrossRepository {
		return err
	}
	c.op = "delete the merged branch"
	// A branch that is protected, or gone already, does not undo the merge.
	if err := c.deleteBranch(ctx, pull.HeadRefName, head); !forge.Is(err, forge.Refused) {
		return err
	}
	return nil
}

// methods are the merge methods that a repository allows. It allows at least
// one.
type methods struct{ MergeCommitAllowed, RebaseMergeAllowed bool }

func (m methods) first() fsm.MergeMethod {
	switch {
	case m.MergeCommitAllowed:
		return fsm.MergeCommit
	case m.RebaseMergeAllowed:
		return fsm.MergeRebase
	}
	return fsm.MergeSquash
}

func (c *call) merge(ctx context.Context, number int64, head fsm.Commit, method fsm.MergeMethod) error {
	err := c.write(major, func() error {
		_, resp, err := c.api.PullRequests.Merge(ctx, c.owner, c.name, int(number), "", &sdk.PullRequestOptions{SHA: string(head), MergeMethod: string(method)})
		return c.outcome(resp, err)
	})
	failure, _ := errors.AsType[*forge.Error](err)
	if failure == nil || failure.Status != http.StatusMethodNotAllowed && failure.Status != http.StatusConflict {
		return err
	}
	switch v, err := c.mergeability(ctx, number); {
	case err != nil || v.merged():
		return err
	case v.open() && v.head() == head && (!v.settled() || wasEarly(failure, v)):
		return retryable(failure)
	}
	return failure
}

// wasEarly reports whether a merge of the current head was refused only because
// it came too soon. GitHub may have finished computing mergeability since the
// refusal.
func wasEarly(refusal *forge.Error, v mergeability) bool {
	reason := refusal.Err.Error()
	return refusal.Status == http.StatusConflict || transientRefusal.MatchString(reason) ||
		v.Mergeable == "MERGEABLE" && strings.Contains(reason, "not mergeable")
}

var branchUse = selection{"BranchUse", ", $branch: String!, $ref: String!", `ref(qualifiedName: $ref) { target { oid } }
	pullRequests(baseRefName: $branch, states: OPEN, first: 1) { totalCount }`}

// deleteBranch keeps a branch that has unmerged commits, or that is the base of
// other pull requests, which GitHub would close.
func (c *call) deleteBranch(ctx context.Context, branch string, merged fsm.Commit) error {
	use, _, err := askRepo[struct {
		Ref          ref
		PullRequests struct{ TotalCount int }
	}](ctx, c, branchUse, variables{"branch": branch, "ref": "refs/heads/" + branch})
	if err != nil || use.Ref.Target.OID != merged || use.PullRequests.TotalCount > 0 {
		return err
	}
	return c.write(major, func() error { return c.outcome(c.api.Git.DeleteRef(ctx, c.owner, c.name, "heads/"+branch)) })
}
