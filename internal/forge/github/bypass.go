package github

import (
	"context"
	"slices"
	"strings"

	"github.com/atoll/atoll/internal/forge"
)

// blockedOnlyByApply reports whether all that keeps a pull request from being
// merged is a status that only an apply can give. GitHub does not say why it
// blocks, so this goes through the reasons that can be read.
func (c *call) blockedOnlyByApply(ctx context.Context, number int64) (bool, error) {
	d, err := c.requirements(ctx, number)
	if err != nil || d.reviewDecision != "APPROVED" && (d.reviewDecision != "" || d.specificReviewers) {
		return false, err
	}
	checks, err := c.checks(ctx, number)
	if err != nil || !d.missingOnly(c.forge.exempt, checks) {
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

// missingOnly reports whether some required checks have not passed, and all of
// those are exempt. If all have passed, the pull request is blocked for an
// unknown reason.
func (d requirements) missingOnly(exempt func(name string) bool, checks []check) bool {
	var lacking []string
	for _, want := range d.checks {
		if !allPassed(checks, func(k check) bool {
			return k.Name == want.Context && (want.IntegrationID == 0 || k.app() == 0 || k.app() == want.IntegrationID)
		}) {
			lacking = append(lacking, want.Context)
		}
	}
	for _, k := range checks {
		if k.IsRequired && !k.passed() {
			lacking = append(lacking, k.Name)
		}
	}
	for _, path := range d.workflows {
		if !allPassed(checks, func(k check) bool { return k.workflow() == path }) {
			return false
		}
	}
	return len(lacking) > 0 && len(slices.DeleteFunc(lacking, exempt)) == 0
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
