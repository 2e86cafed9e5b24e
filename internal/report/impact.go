package report

import (
	"fmt"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// The parts of an answer that are about the pull request as a whole, and not about the command's own runs.

// maxNamed is how many projects a warning names.
const maxNamed = 10

// outstanding says which projects keep the apply status from succeeding, although no plan of them waits.
func (a answer) outstanding() string {
	var parts []string
	for i, s := range a.job.Outstanding {
		if i == maxNamed {
			parts = append(parts, "The same goes for "+plural(len(a.job.Outstanding)-i, "more project")+".")
			break
		}
		parts = append(parts, a.titled("**"+label(s.Project, code)+":**", s.Reason, &s.Project))
	}
	if parts == nil {
		return ""
	}
	return alert("WARNING", paragraphs(parts...))
}

// findings names the projects that have moved, and the changed files that belong to no project.
func (a answer) findings() string {
	var parts []string
	f := a.discovery.Findings
	for _, m := range f.Moved {
		parts = append(parts, label(m.From, code)+" has moved to "+code(m.To)+", and keeps its state.")
	}
	if f.UnselectedCount == 0 {
		return paragraphs(parts...)
	}
	lines := []string{"These changed Terraform files belong to no project, so nothing is planned for them:", ""}
	for _, file := range f.Unselected {
		lines = append(lines, "- "+code(file))
	}
	if more := f.UnselectedCount - len(f.Unselected); more > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more", more))
	}
	return paragraphs(append(parts, strings.Join(lines, "\n"))...)
}

// plansThat names the projects whose plans succeeded and pass a test, or returns "" if there are none.
func (a answer) plansThat(test func(result) bool) string {
	var projects []fsm.Project
	for _, r := range a.results {
		if r.Kind == fsm.RunPlan && r.State == fsm.RunSucceeded && test(r) {
			projects = append(projects, r.Project)
		}
	}
	return names(projects, maxNamed)
}

// names lists at most so many projects, and counts the rest.
func names(projects []fsm.Project, most int) string {
	var labels []string
	for _, p := range projects[:min(len(projects), max(most, 1))] {
		labels = append(labels, label(p, code))
	}
	if more := len(projects) - len(labels); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(labels, ", "), more)
	}
	return strings.Join(labels, ", ")
}

func (a answer) behindWarning() string {
	names := a.plansThat(func(r result) bool { return r.Behind })
	if names == "" {
		return ""
	}
	return alert("WARNING", code(a.job.State.BaseBranch)+" has changes to "+names+" that this branch lacks. This plan could undo them, so it cannot be applied: update the branch.")
}

func (a answer) partialWarning() string {
	names := a.plansThat(func(r result) bool { return r.Output.Summary.Partial })
	if names == "" {
		return ""
	}
	return alert("WARNING", "The plan of "+names+" is partial, because it was made with `-target` or `-exclude`. Applying it does not finish the project: a full plan must follow.")
}
