package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// requirements are what a branch's protection and rulesets require of a pull request.
type requirements struct {
	checks          []requiredCheck
	workflows       []requiredWorkflow
	approvals       int
	resolvedThreads bool
	// specificReviewers is set if it matters who approves, which only GitHub can judge.
	specificReviewers bool
	// methods are those that are allowed, the preferred one first.
	methods []fsm.MergeMethod
	// queue is set if the branch has a merge queue.
	queue bool
}

type requiredCheck struct {
	Context string
	// IntegrationID, if positive, is the App that must create the check.
	IntegrationID int64
}

// Only admins see branchProtectionRule, and refUpdateRule leaves out what they may bypass.
var protection = selection{"Protection", ", $branch: String!, $ref: String!", `mergeCommitAllowed rebaseMergeAllowed squashMergeAllowed
	mergeQueue(branch: $branch) { id }
	ref(qualifiedName: $ref) {
		refUpdateRule { requiresConversationResolution requiresLinearHistory }
		branchProtectionRule { requiresConversationResolution requiresLinearHistory }
	}`}

type protectionRule struct{ RequiresConversationResolution, RequiresLinearHistory bool }

const rulesFields = `ref(qualifiedName: $ref) { rules(` + pageArgs + `) {` + pageInfo + `nodes { type repositoryRuleset { enforcement } parameters {
	... on RequiredStatusChecksParameters { requiredStatusChecks { context integrationId } }
	... on PullRequestParameters { requiredApprovingReviewCount requiredReviewThreadResolution requireCodeOwnerReview requireLastPushApproval %s }
	... on WorkflowsParameters { workflows { path repositoryId sha } }
} } } }`

// rule is one rule of a ruleset.
type rule struct {
	Type              string
	RepositoryRuleset struct{ Enforcement string }
	Parameters        struct {
		RequiredStatusChecks                            []requiredCheck
		RequiredApprovingReviewCount                    int
		RequiredReviewThreadResolution                  bool
		RequireCodeOwnerReview, RequireLastPushApproval bool
		RequiredReviewers                               []struct{ MinimumApprovals int }
		AllowedMergeMethods                             []string
		Workflows                                       []requiredWorkflow
	}
}

// requirements leaves out the checks that a branch's protection asks for: see protectedChecks.
func (c *call) requirements(ctx context.Context, branch string) (d requirements, _ error) {
	repo, _, err := askRepo[struct {
		MergeCommitAllowed, RebaseMergeAllowed, SquashMergeAllowed bool
		MergeQueue                                                 *struct{}
		Ref                                                        struct{ RefUpdateRule, BranchProtectionRule protectionRule }
	}](ctx, c, protection, variables{"branch": branch, "ref": "refs/heads/" + branch})
	if err != nil {
		return d, err
	}
	allowed := map[fsm.MergeMethod]bool{fsm.MergeCommit: repo.MergeCommitAllowed, fsm.MergeRebase: repo.RebaseMergeAllowed, fsm.MergeSquash: repo.SquashMergeAllowed}
	for _, p := range []protectionRule{repo.Ref.RefUpdateRule, repo.Ref.BranchProtectionRule} {
		d.resolvedThreads = d.resolvedThreads || p.RequiresConversationResolution
		allowed[fsm.MergeCommit] = allowed[fsm.MergeCommit] && !p.RequiresLinearHistory
	}
	rules, err := c.rules(ctx, branch)
	for _, r := range rules {
		p := r.Parameters
		d.checks, d.workflows = append(d.checks, p.RequiredStatusChecks...), append(d.workflows, p.Workflows...)
		d.approvals = max(d.approvals, p.RequiredApprovingReviewCount)
		d.resolvedThreads = d.resolvedThreads || p.RequiredReviewThreadResolution
		d.specificReviewers = d.specificReviewers || p.RequireCodeOwnerReview || p.RequireLastPushApproval || len(p.RequiredReviewers) > 0
		for method := range allowed {
			listed := len(p.AllowedMergeMethods) == 0 || slices.Contains(p.AllowedMergeMethods, strings.ToUpper(string(method)))
			allowed[method] = allowed[method] && listed && (method != fsm.MergeCommit || r.Type != "REQUIRED_LINEAR_HISTORY")
		}
	}
	d.methods = slices.DeleteFunc([]fsm.MergeMethod{fsm.MergeCommit, fsm.MergeRebase, fsm.MergeSquash}, func(m fsm.MergeMethod) bool { return !allowed[m] })
	d.queue = repo.MergeQueue != nil
	return d, err
}

// rules lists the rules that are enforced on a branch. An Enterprise Server may lack their newer fields.
func (c *call) rules(ctx context.Context, branch string) (rules []rule, err error) {
	for _, newer := range []string{"allowedMergeMethods requiredReviewers { minimumApprovals }", "allowedMergeMethods", ""} {
		rules, err = readAll(c, func(page variables) (connection[rule], error) {
			data, _, err := askRepo[struct {
				Ref struct{ Rules connection[rule] }
			}](ctx, c, selection{"Rules", pageParams + ", $ref: String!", fmt.Sprintf(rulesFields, newer)}, page.with(variables{"ref": "refs/heads/" + branch}))
			return data.Ref.Rules, err
		})
		if !errors.Is(err, errUnknownField) {
			break
		}
	}
	return slices.DeleteFunc(rules, func(r rule) bool {
		return r.RepositoryRuleset.Enforcement == "EVALUATE" || r.RepositoryRuleset.Enforcement == "DISABLED"
	}), err
}

// protectedChecks lists the checks that a branch's protection asks for. REST shows them to any reader,
// and with their Apps, whereas what GraphQL shows depends on who asks.
func (c *call) protectedChecks(ctx context.Context, branch string) (checks []requiredCheck, _ error) {
	// The SDK's own method has no timeout, and drops GitHub's reason for refusing.
	req, err := c.api.NewRequest(ctx, http.MethodGet, "repos/"+c.fullName()+"/branches/"+url.PathEscape(branch), nil)
	if err != nil {
		return nil, forge.Refusal(c.op, err)
	}
	var raw sdk.Branch
	if resp, err := c.api.Do(req, &raw); err != nil {
		return nil, c.failed(resp, err)
	}
	required := raw.GetProtection().GetRequiredStatusChecks()
	for _, name := range required.GetContexts() {
		checks = append(checks, requiredCheck{Context: name})
	}
	for _, k := range required.GetChecks() {
		checks = append(checks, requiredCheck{k.Context, k.GetAppID()})
	}
	return checks, nil
}
