package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// What an answer begins with, and the order of its projects.

// These rank how much a project needs attention. A shortened comment keeps the most urgent.
const (
	urgencyNone = iota
	urgencyDestroys
	urgencyStopped
	urgencyFailed
	urgencyStateAtRisk
)

func (r result) urgency() int {
	switch {
	case len(r.rescued) > 0 || r.Note != "" || r.State == fsm.RunInterrupted:
		return urgencyStateAtRisk
	case r.awaits():
		return urgencyNone
	case r.State == fsm.RunFailed || len(r.violated()) > 0:
		return urgencyFailed
	case r.State != fsm.RunSucceeded:
		return urgencyStopped
	case r.Output.Summary.Destroy > 0, r.Kind == fsm.RunPlan && r.Output.Summary.Unknown:
		return urgencyDestroys
	}
	return urgencyNone
}

// byUrgency returns the results, the most urgent first.
func byUrgency(results []result) []result {
	return slices.SortedStableFunc(slices.Values(results), func(x, y result) int { return cmp.Compare(y.urgency(), x.urgency()) })
}

// withoutRepeats leaves out each plan whose changes and output are those of an earlier one, which names it among its twins.
func withoutRepeats(results []result) (distinct []result) {
	type look struct {
		pattern         string
		shown, policies fsm.BlobID
		summary         fsm.Summary
	}
	first := map[look]int{}
	for _, r := range results {
		own := look{r.Output.Pattern, r.Output.Shown, r.Output.Policies, r.Output.Summary}
		isPlain := r.Kind == fsm.RunPlan && r.urgency() <= urgencyDestroys && r.State == fsm.RunSucceeded && own.shown != "" && own.pattern != "" && !r.unreviewed
		if i, seen := first[own]; seen && isPlain {
			distinct[i].twins = append(distinct[i].twins, r.Project)
			continue
		} else if isPlain {
			first[own] = len(distinct)
		}
		distinct = append(distinct, r)
	}
	return distinct
}

// failureWarning names the projects that have failed, each with its first error. With one project the comment is short enough without it.
func (a answer) failureWarning() string {
	var lines []string
	for _, r := range a.results {
		if r.State != fsm.RunFailed || r.awaits() || r.Attempt == 0 && r.Reason.Cause != fsm.CauseError {
			continue
		}
		why := cmp.Or(r.excerpt.firstError, Describe(r.Reason, Situation{}))
		lines = append(lines, "**"+label(r.Project, code)+" failed:** "+code(strings.Join(strings.Fields(why), " ")))
	}
	const most = 3
	if len(lines) == 0 || len(a.results)+len(a.job.Skipped) == 1 {
		return ""
	} else if len(lines) > most {
		lines = append(lines[:most], plural(len(lines)-most, "more project")+" failed too.")
	}
	return alert("CAUTION", paragraphs(lines...))
}

func (a answer) destroyWarning() string {
	total := 0
	var lines []string
	for _, r := range a.results {
		if r.Kind != fsm.RunPlan || r.State != fsm.RunSucceeded || r.Output.Summary.Destroy == 0 {
			continue
		}
		total += r.Output.Summary.Destroy
		names := r.Output.Destroyed
		if len(names) == 0 {
			names = r.excerpt.destroyed
		}
		for _, d := range names[:min(len(names), maxDestroyed-len(lines))] {
			line := "- " + code(d.Address) + " in " + label(r.Project, code)
			if d.Dir != "" {
				line = "- " + code(d.Address) + " in " + code(d.Dir)
			}
			if d.Replaced {
				line += " (replaced)"
			}
			lines = append(lines, line)
		}
	}
	if total == 0 {
		return ""
	}
	if total > len(lines) && len(lines) > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more", total-len(lines)))
	}
	return alert("CAUTION", paragraphs("**This plan destroys "+plural(total, "resource")+".**", strings.Join(lines, "\n")))
}

// newWorkspaceWarning is for the typing error that looks like a plan from scratch.
func (a answer) newWorkspaceWarning() string {
	var projects []fsm.Project
	for _, r := range a.results {
		if r.Kind == fsm.RunPlan && r.Output.NewWorkspace { // also one that has then failed, as for want of its var file
			projects = append(projects, r.Project)
		}
	}
	if len(projects) == 0 {
		return ""
	}
	return alert("WARNING", "**This plan makes a new workspace,** with an empty state: "+names(projects, maxNamed)+". If you meant one that exists, check its name.")
}

var gitDenied = regexp.MustCompile(`could not read (Username|Password)|Authentication failed|[Rr]epository not found|Permission denied \(publickey`)

// credentialsHint is for a module that git could not fetch.
func (a answer) credentialsHint(r result) string {
	// Terraform wraps its errors, and draws a bar before each line.
	text := strings.Join(strings.Fields(strings.ReplaceAll(r.excerpt.String(), "│", " ")), " ")
	switch {
	case r.State != fsm.RunFailed || !gitDenied.MatchString(text):
		return ""
	case a.GitCredentials:
		return "Git was refused. Atoll's own account on the forge must be able to read the module's repository."
	}
	return "Git was refused. For private modules on this forge, an operator can start Atoll with `--write-git-creds`."
}
