package githubsite

import (
	"net/http"
	"slices"
	"strings"

	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/model"
)

// Ruleset holds for a repository's main branch, beside its model.Protection.
type Ruleset struct {
	// Checks are the names of statuses or check runs. Evaluated are those of another ruleset, which is not enforced.
	Checks, Evaluated []string
	// ChecksApp, if set, is the App that must make Checks.
	ChecksApp       int64
	Workflows       []Workflow
	Approvals       int
	ResolvedThreads bool
	// CodeOwners is only reported: the site has no code owners.
	CodeOwners bool
	// Methods, if set, are the only ones that are allowed.
	Methods                   []model.Method
	LinearHistory, MergeQueue bool
}

// Workflow is a file of Actions, at a commit. A rule may leave the commit open.
type Workflow struct {
	Repo         *standin.Repo
	Path, Commit string
}

// SetRuleset replaces a repository's rulesets.
func (s *Site) SetRuleset(r *standin.Repo, rules Ruleset) {
	s.Do(func() { s.hub.rulesets[r.Model] = rules })
}

// rulesBranch is the branch whose rules hold for a pull request.
func (h *hub) rulesBranch(p *model.Pull) string {
	if stack := h.stacks[p]; stack != nil {
		return stack[0].BaseBranch
	}
	return p.BaseBranch
}

func (h *hub) rulesOf(r *model.Repo, branch string) Ruleset {
	if branch != model.MainBranch {
		return Ruleset{}
	}
	return h.rulesets[r]
}

func (h *hub) requiredChecks(p *model.Pull) []string {
	return slices.Concat(p.Repo.Protections[h.rulesBranch(p)].Contexts, h.rulesOf(p.Repo, h.rulesBranch(p)).Checks)
}

// graphRules are a ruleset's rules in GraphQL.
func graphRules(rules Ruleset) []object {
	rule := func(kind, enforcement string, parameters any) object {
		return object{"type": kind, "repositoryRuleset": object{"enforcement": enforcement}, "parameters": parameters}
	}
	checks := func(names []string) object {
		listed := []any{}
		for _, name := range names {
			check := object{"context": name, "integrationId": nil}
			if listed = append(listed, check); rules.ChecksApp != 0 {
				check["integrationId"] = rules.ChecksApp
			}
		}
		return object{"__typename": "RequiredStatusChecksParameters", "requiredStatusChecks": listed}
	}
	workflows, methods := []any{}, []any{}
	for _, w := range rules.Workflows {
		workflows = append(workflows, object{"path": w.Path, "repositoryId": w.Repo.Model.ID, "sha": orNull(w.Commit)})
	}
	for _, method := range rules.Methods {
		methods = append(methods, strings.ToUpper(string(method)))
	}
	all := []object{
		rule("PULL_REQUEST", "ACTIVE", object{
			"__typename": "PullRequestParameters", "requiredApprovingReviewCount": rules.Approvals, "requiredReviewThreadResolution": rules.ResolvedThreads,
			"requireCodeOwnerReview": rules.CodeOwners, "requireLastPushApproval": false, "requiredReviewers": nil, "allowedMergeMethods": methods,
		}),
		rule("WORKFLOWS", "ACTIVE", object{"__typename": "WorkflowsParameters", "workflows": workflows}),
		rule("REQUIRED_STATUS_CHECKS", "ACTIVE", checks(rules.Checks)),
		rule("REQUIRED_STATUS_CHECKS", "EVALUATE", checks(rules.Evaluated)),
	}
	if rules.LinearHistory {
		all = append(all, rule("REQUIRED_LINEAR_HISTORY", "ACTIVE", nil))
	}
	return all
}

func (h *hub) getBranch(r *request) reply {
	name := r.PathValue("branch")
	tip := r.repo.Branches[name]
	if tip == "" {
		return refusal(http.StatusNotFound, "Branch not found")
	}
	rule, protected := r.repo.Protections[name]
	self, checks := h.apiURL(r.repo, "branches"), []object{}
	for _, context := range rule.Contexts {
		checks = append(checks, object{"context": context, "app_id": nil})
	}
	return reply{http.StatusOK, object{
		"name": name, "protected": protected, "protection_url": self, "_links": object{"self": self, "html": self},
		"protection": object{"enabled": protected, "required_status_checks": object{"contexts": append([]string{}, rule.Contexts...), "checks": checks}},
		"commit": object{
			"sha": tip, "node_id": tip, "url": self, "html_url": self, "comments_url": self, "author": nil, "committer": nil, "parents": []object{},
			"commit": object{"url": self, "author": nil, "committer": nil, "message": "", "comment_count": 0, "tree": object{"sha": tip, "url": self}},
		},
	}}
}
