package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// violated returns the verdicts of the policy sets that block the plan from being applied.
func (r result) violated() []fsm.Verdict {
	return slices.DeleteFunc(slices.Clone(r.Verdicts), fsm.Verdict.Cleared)
}

// policyWarning returns one warning for all projects, so that it is kept even when the
// comment is shortened.
func (a answer) policyWarning() string {
	n := a.count(func(r result) bool { return len(r.violated()) > 0 })
	if n == 0 {
		return ""
	}
	return alert("WARNING", "**The policy check failed for "+plural(n, "project")+".** Those plans cannot be applied unless the policies' owners approve.")
}

func (a answer) policyDetails(r result) []string {
	if len(r.Verdicts) == 0 || a.QuietPolicies && len(r.violated()) == 0 {
		return nil
	}
	var lines []string
	for _, v := range r.Verdicts[:min(len(r.Verdicts), maxSets)] {
		lines = append(lines, "- "+describeVerdict(v))
	}
	parts := []string{strings.Join(lines, "\n")}
	if text := r.policies.String(); text != "" {
		parts = append(parts, block("diff", text))
	}
	return parts
}

const maxSets = 20

func describeVerdict(v fsm.Verdict) string {
	set, outcome := "Policy set "+code(v.Set), "failed"
	if v.NotRun {
		outcome = "gave no result"
	}
	switch {
	case v.Passed:
		return set + " passed."
	case v.Cleared():
		return set + " " + outcome + ", and is approved by " + code(strings.Join(v.Approvals, ", ")) + "."
	}
	return fmt.Sprintf("%s **%s**, and has %d of %s.", set, outcome, len(v.Approvals), plural(max(v.Needed, 1), "approval"))
}

// approvals is the answer to an approve_policies.
func (a answer) approvals() string {
	if len(a.job.Waivers)+len(a.job.Skipped) == 0 {
		return "There is no failed policy check to approve."
	}
	if len(a.job.Waivers) == 0 {
		return paragraphs("**Nothing was approved.**", a.explainSkips())
	}
	lines := []string{"Approved policies:", ""}
	if a.job.ClearApprovals {
		lines[0] = "Cleared the approvals of policies:"
	}
	for i, w := range a.job.Waivers {
		if i == a.maxRows {
			lines = append(lines, fmt.Sprintf("- and %d more", len(a.job.Waivers)-i))
			break
		}
		lines = append(lines, "- "+label(w.Project, code)+": "+describeVerdict(w.Verdict))
	}
	return paragraphs(strings.Join(lines, "\n"), a.explainSkips())
}
