package githubsite

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/model"
)

// CheckRun is a job of Actions, or else a check of some private App.
type CheckRun struct {
	Name     string
	Workflow Workflow
	// Conclusion is as in GraphQL, such as "SUCCESS", or empty while it runs.
	Conclusion string
	// Suite is that of its whole workflow, if it differs. "RUNNING" stands for none.
	Suite      string
	PrivateApp bool

	started time.Time
}

func (run CheckRun) suiteConclusion() string {
	return strings.TrimSuffix(cmp.Or(run.Suite, run.Conclusion), "RUNNING")
}

// AddCheckRun adds one to a pull request's head. It replaces any of its name.
func (s *Site) AddCheckRun(p *standin.Pull, run CheckRun) {
	s.Do(func() {
		runs := s.hub.checkRuns[p.Model.Head]
		run.started = p.Model.Created.Add(time.Duration(len(runs)) * time.Second)
		s.hub.checkRuns[p.Model.Head] = append(runs, run)
	})
}

// SetThreads gives a pull request review threads, each resolved or not.
func (s *Site) SetThreads(p *standin.Pull, resolved ...bool) {
	s.Do(func() { s.hub.threads[p.Model] = resolved })
}

// results says, by name, whether each check on the head has passed.
func (h *hub) results(p *model.Pull) map[string]bool {
	passed := map[string]bool{}
	for name, s := range p.Repo.NewestStatuses(p.Head) {
		passed[name] = s.State == "success"
	}
	for _, run := range h.checkRuns[p.Head] {
		passed[run.Name] = slices.Contains([]string{"SUCCESS", "SKIPPED", "NEUTRAL"}, run.Conclusion)
	}
	return passed
}

// block is GitHub's reason not to merge, if the base's rules give one.
func (h *hub) block(p *model.Pull) string {
	rules, results := h.rulesOf(p.Repo, h.rulesBranch(p)), h.results(p)
	needed := max(rules.Approvals, p.Repo.Protections[h.rulesBranch(p)].Approvals)
	if approvals, objections := p.Standing(); needed > 0 && (approvals < needed || objections > 0) {
		return fmt.Sprintf("At least %d approving review is required by reviewers with write access.", needed)
	}
	if rules.ResolvedThreads && slices.Contains(h.threads[p], false) {
		return "A conversation must be resolved before this pull request can be merged."
	}
	for _, want := range rules.Workflows {
		if !slices.ContainsFunc(h.checkRuns[p.Head], func(run CheckRun) bool {
			return run.Workflow == Workflow{want.Repo, want.Path, cmp.Or(want.Commit, run.Workflow.Commit)} && run.suiteConclusion() == "SUCCESS"
		}) {
			return "Required workflow has not passed."
		}
	}
	required := h.requiredChecks(p)
	lacking := filter(required, func(name string) bool { return !results[name] })
	failing := filter(lacking, func(name string) bool { _, reported := results[name]; return reported })
	switch {
	case len(lacking) == 0:
		return ""
	case len(required) == 1:
		return fmt.Sprintf("Required status check %q is %s.", lacking[0], []string{"expected", "failing"}[len(failing)])
	case len(failing) > 0:
		return fmt.Sprintf("%d of %d required status checks have not succeeded: %d failing.", len(lacking), len(required), len(failing))
	}
	return fmt.Sprintf("%d of %d required status checks have not succeeded: %[1]d expected.", len(lacking), len(required))
}

// verdict is GraphQL's mergeable and mergeStateStatus.
func (h *hub) verdict(p *model.Pull) (mergeable, state string) {
	switch conflicts, known := p.Conflicts(); {
	case !known || !p.Open:
		return "UNKNOWN", "UNKNOWN"
	case conflicts:
		return "CONFLICTING", "DIRTY"
	case h.block(p) != "":
		return "MERGEABLE", "BLOCKED"
	}
	for _, passed := range h.results(p) {
		if !passed {
			return "MERGEABLE", "UNSTABLE"
		}
	}
	return "MERGEABLE", "CLEAN"
}

// whyNotMerge takes the empty method for the merge queue's.
func (h *hub) whyNotMerge(p *model.Pull, method model.Method) string {
	rules := h.rulesOf(p.Repo, h.rulesBranch(p))
	linear := rules.LinearHistory || p.Repo.Protections[h.rulesBranch(p)].LinearHistory
	switch mergeable, state := h.verdict(p); {
	case mergeable != "MERGEABLE":
		return "Pull Request is not mergeable"
	case p.Draft:
		return "Pull Request is still a draft"
	case state == "BLOCKED":
		return h.block(p)
	case method == "":
	case method == model.MergeCommit && linear:
		return "Merge commits are not allowed on this repository."
	case !slices.Contains(p.Repo.Methods, method), rules.Methods != nil && !slices.Contains(rules.Methods, method):
		return fmt.Sprintf("The method %s is not allowed on this repository.", method)
	}
	return ""
}

func (h *hub) merge(r *request) reply {
	var body struct {
		SHA    string
		Method model.Method `json:"merge_method"`
	}
	p := r.repo.Pull(r.number("pull_number"))
	if p == nil || r.right(r.repo) < model.Write {
		return notFound
	}
	if !r.decode(&body) {
		return notJSON
	}
	method := cmp.Or(body.Method, model.MergeCommit)
	switch reason := h.whyNotMerge(p, method); {
	case body.SHA != "" && body.SHA != p.ShownHead():
		return refusal(http.StatusConflict, "Head branch was modified. Review and try the merge again.")
	case h.stacks[p] != nil:
		return refusal(http.StatusForbidden, "Merging stacked pull requests via this endpoint is not supported.")
	case h.rulesOf(p.Repo, p.BaseBranch).MergeQueue:
		return refusal(http.StatusMethodNotAllowed, "Changes must be made through the merge queue")
	case reason != "":
		return refusal(http.StatusMethodNotAllowed, reason)
	}
	if err := p.Merge(r.account, method); err != nil {
		return refusal(http.StatusInternalServerError, err.Error())
	}
	return reply{http.StatusOK, object{"sha": p.MergeCommit, "merged": true, "message": "Pull Request successfully merged"}}
}
