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

var (
	transientRefusal = regexp.MustCompile(`(?i)base branch was modified|already in progress|(is|are) (expected|pending|queued|in progress)|have not succeeded`)
	failedCheck      = regexp.MustCompile(`(?i)(is|are|\d) (failing|errored|cancell?ed)`)
	refusedMethod    = regexp.MustCompile(`(?i)(merges?|commits) (are|is) not allowed|must not contain merge commits`)
)

// isTransient reports whether a reason for refusing a merge may go away without any action.
func isTransient(reason string) bool {
	return transientRefusal.MatchString(reason) && !failedCheck.MatchString(reason)
}

type pullToMerge struct {
	pullHead
	ID, BaseRefName string
	IsInMergeQueue  bool
}

// Merge implements forge.Forge. The default method is the first that the
// base allows of merge, rebase and squash.
func (f *Forge) Merge(ctx context.Context, id fsm.PullID, head fsm.Commit, options fsm.MergeOptions) (queued bool, _ error) {
	const op = "merge the pull request"
	if err := forge.CheckCommit(string(head)); err != nil {
		return false, forge.Refusal(op, err)
	}
	c, err := f.begin(ctx, op, id.Repo)
	if err != nil {
		return false, err
	}
	pull, _, err := askPull[pullToMerge](ctx, c, id.Number, selection{name: "Merge", fields: headFields + "id baseRefName isInMergeQueue"}, nil)
	switch {
	case err != nil:
	case pull.merged():
	case pull.head() != head: // GitHub's own check may not have seen a recent push yet
		err = forge.Refusal(op, errors.New("it has a new head"))
	case pull.IsInMergeQueue:
		queued = true
	default:
		queued, err = c.mergeAsAllowed(ctx, id.Number, pull, options.Method)
	}
	if err != nil || queued || !options.DeleteBranch || pull.IsCrossRepository {
		return queued, err
	}
	c.op = "delete the merged branch"
	// A branch that is protected, or gone already, does not undo the merge.
	if err := c.deleteBranch(ctx, pull.HeadRefName, head); !forge.Is(err, forge.Refused) {
		return false, err
	}
	return false, nil
}

// mergeAsAllowed merges in the way that the base's rules ask for.
func (c *call) mergeAsAllowed(ctx context.Context, number int64, pull pullToMerge, method fsm.MergeMethod) (queued bool, _ error) {
	stack, err := c.stack(ctx, number)
	if err != nil {
		return false, err
	}
	d, err := c.requirements(ctx, cmp.Or(stack.base, pull.BaseRefName))
	switch {
	case err != nil:
		return false, err
	case d.queue:
		if queued, err = c.mergeAsync(ctx, number, pull.head(), ""); !errors.Is(err, errNoAsyncMerge) {
			return queued, err
		}
		err = c.enqueue(ctx, pull.ID, pull.head())
		return err == nil, err
	case method != "" || len(d.methods) == 0: // GitHub says why if it does not allow it
		d.methods = []fsm.MergeMethod{cmp.Or(method, fsm.MergeCommit)}
	}
	// A rule that this credential cannot see may still rule a method out.
	for _, method := range d.methods {
		if stack.base != "" {
			_, err = c.mergeAsync(ctx, number, pull.head(), method)
		}
		if stack.base == "" || errors.Is(err, errNoAsyncMerge) {
			err = c.merge(ctx, number, pull.head(), method)
		}
		if !forge.Is(err, forge.Refused) || !refusedMethod.MatchString(err.Error()) {
			break
		}
	}
	return false, err
}

func (c *call) merge(ctx context.Context, number int64, head fsm.Commit, method fsm.MergeMethod) error {
	err := c.write(decisive, func() error {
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
	return refusal.Status == http.StatusConflict || isTransient(reason) ||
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
