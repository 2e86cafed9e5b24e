package github

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/atoll/atoll/internal/forge"
)

// blockedOnlyByApply reports whether all that keeps a pull request from being
// merged is a status that only an apply can give. GitHub does not say why it
// blocks, so this goes through the reasons that can be read.
func (c *call) blockedOnlyByApply(ctx context.Context, number int64, v mergeability) (bool, error) {
	stack, err := c.stack(ctx, number)
	if err != nil {
		return false, err
	}
	base := cmp.Or(stack.base, v.BaseRefName)
	d, err := c.requirements(ctx, base)
	if err != nil || v.ReviewDecision != "APPROVED" && (v.ReviewDecision != "" || d.specificReviewers) {
		return false, err
	}
	if ok, err := c.lacksOnlyExemptChecks(ctx, number, base, d); !ok {
		return false, err
	}
	if d.approvals > 0 {
		reviews, err := c.reviews(ctx, number)
		if err != nil || !enoughApprovals(reviewsByWriters(reviews), d.approvals) {
			return false, err
		}
	}
	if !d.resolvedThreads {
		return true, nil
	}
	type thread struct{ IsResolved bool }
	threads, err := listOfPull[thread](ctx, c, number, "Threads", `list: reviewThreads(`+pageArgs+`) {`+pageInfo+`nodes { isResolved } }`)
	return err == nil && !slices.Contains(threads, thread{IsResolved: false}), err
}

func (f *Forge) exempt(name string) bool {
	prefix, _, _ := strings.Cut(name, "/")
	return strings.HasPrefix(name, f.config.StatusName+"/apply") || slices.Contains(f.config.IgnoreStatusNames, prefix)
}

// lacksOnlyExemptChecks reports whether some required checks have not passed, and all of
// those are exempt. If all have passed, the pull request is blocked for an unknown reason.
func (c *call) lacksOnlyExemptChecks(ctx context.Context, number int64, base string, d requirements) (bool, error) {
	protected, err := c.protectedChecks(ctx, base)
	if err != nil {
		return false, err
	}
	checks, err := c.checks(ctx, number)
	if err != nil {
		return false, err
	}
	for _, want := range d.workflows {
		if passed, err := c.workflowPassed(ctx, want, checks); !passed {
			return false, err
		}
	}
	lacking := slices.DeleteFunc(append(protected, d.checks...), func(want requiredCheck) bool { return hasPassed(checks, want) })
	return len(lacking) > 0 && !slices.ContainsFunc(lacking, func(want requiredCheck) bool { return !c.forge.exempt(want.Context) }), nil
}

// enoughApprovals counts approvals as a ruleset does. It ignores their commits,
// because GitHub itself dismisses approvals of older commits if they should not
// count.
func enoughApprovals(reviews []forge.Review, needed int) bool {
	last := map[string]forge.Review{}
	for _, r := range reviews {
		last[r.Author] = r
	}
	for _, r := range last {
		if r.Approves {
			needed--
		} else if !r.Dismissed {
			return false
		}
	}
	return needed <= 0
}
