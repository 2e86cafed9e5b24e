package github

import (
	"context"
	"fmt"
)

// requirements are what a base branch's protection and rulesets require of a
// pull request.
type requirements struct {
	checks []requiredCheck
	// workflows are the paths of their files.
	workflows       []string
	approvals       int
	resolvedThreads bool
	// specificReviewers is set if it matters who approves, which only GitHub can judge.
	specificReviewers bool
	// reviewDecision is GitHub's own view of the reviews, or empty if it has none.
	reviewDecision string
}

type requiredCheck struct {
	Context string
	// IntegrationID, if set, is the App that must create the check.
	IntegrationID int64
}

// Only admins see branchProtectionRule, and refUpdateRule leaves out what they may bypass.
var protection = selection{name: "Protection", fields: `reviewDecision baseRef {
	refUpdateRule { requiredStatusCheckContexts requiresConversationResolution }
	branchProtectionRule { requiredStatusCheckContexts requiresConversationResolution }
}`}

type protectionRule struct {
	RequiredStatusCheckContexts    []string
	RequiresConversationResolution bool
}

const rulesFields = `part: baseRef { list: rules(` + pageArgs + `) {` + pageInfo + `nodes { parameters {
	... on RequiredStatusChecksParameters { requiredStatusChecks { context integrationId } }
	... on PullRequestParameters { requiredApprovingReviewCount requiredReviewThreadResolution requireCodeOwnerReview requireLastPushApproval %s }
	... on WorkflowsParameters { workflows { path } }
} } } }`

// rule is one rule of an active ruleset.
type rule struct {
	Parameters struct {
		RequiredStatusChecks                            []requiredCheck
		RequiredApprovingReviewCount                    int
		RequiredReviewThreadResolution                  bool
		RequireCodeOwnerReview, RequireLastPushApproval bool
		RequiredReviewers                               []struct{ MinimumApprovals int }
		Workflows                                       []struct{ Path string }
	}
}

func (c *call) requirements(ctx context.Context, number int64) (requirements, error) {
	pull, _, err := askPull[struct {
		ReviewDecision string
		BaseRef        struct{ RefUpdateRule, BranchProtectionRule protectionRule }
	}](ctx, c, number, protection, nil)
	if err != nil {
		return requirements{}, err
	}
	d := requirements{reviewDecision: pull.ReviewDecision}
	for _, p := range []protectionRule{pull.BaseRef.RefUpdateRule, pull.BaseRef.BranchProtectionRule} {
		d.resolvedThreads = d.resolvedThreads || p.RequiresConversationResolution
		for _, name := range p.RequiredStatusCheckContexts {
			d.checks = append(d.checks, requiredCheck{Context: name})
		}
	}
	recent := ""
	if c.forge.site.hosted { // an Enterprise Server may not know the field
		recent = "requiredReviewers { minimumApprovals }"
	}
	rules, err := listOfPull[rule](ctx, c, number, "Rules", fmt.Sprintf(rulesFields, recent))
	for _, r := range rules {
		p := r.Parameters
		d.checks = append(d.checks, p.RequiredStatusChecks...)
		d.approvals = max(d.approvals, p.RequiredApprovingReviewCount)
		d.resolvedThreads = d.resolvedThreads || p.RequiredReviewThreadResolution
		d.specificReviewers = d.specificReviewers || p.RequireCodeOwnerReview || p.RequireLastPushApproval || len(p.RequiredReviewers) > 0
		for _, workflow := range p.Workflows {
			d.workflows = append(d.workflows, workflow.Path)
		}
	}
	return d, err
}
