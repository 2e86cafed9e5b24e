package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/terraform"
)

var awaitsDependency = wording{
	brief:   fixed("waiting for a dependency"),
	clause:  withText("it is planned once %s has been applied"),
	comment: withCode("It depends on %s, and Atoll plans it once that has been applied."),
}

var appliesOnMerge = wording{
	brief:   fixed("applied on merge"),
	clause:  fixed("this repository is applied when a pull request is merged"),
	comment: fixed("This repository is applied on merge (`apply_on: merge`). Merge the pull request, and Atoll applies the changes that it has shown."),
}

var notLeftByMerge = wording{
	brief:   fixed("not left unapplied by this merge"),
	clause:  fixed("a merged pull request can apply only what its merge has left unapplied"),
	comment: fixed("A merged pull request can apply only what its merge has left unapplied, and destroy only what it has deleted. Open a new pull request for this change."),
}

var changesDiffer = wording{
	brief:   fixed("its changes differ"),
	clause:  fixed("after its dependencies were applied, its plan makes other changes than before: plan again"),
	comment: withPlan("After its dependencies were applied, its plan makes other changes than before.", "Comment %s."),
}

// maxDifferences is how many addresses a comment names for one project.
const maxDifferences = 10

// differences says, address by address, how a plan differs from the one that was reviewed. It shows no values.
func differences(all []terraform.Difference) (lines []string) {
	actions := func(c *terraform.Change) string { return strings.Trim(fmt.Sprint(c.Actions), "[]") }
	for _, d := range all {
		var how string
		switch {
		case d.Was == nil:
			how = actions(d.Is) + ", which is new"
		case d.Is == nil:
			how = "no longer " + actions(d.Was)
		case actions(d.Was) != actions(d.Is):
			how = actions(d.Is) + " in place of " + actions(d.Was)
		default:
			how = actions(d.Is) + ", with other values"
		}
		lines = append(lines, "- "+code(cmp.Or(d.Is, d.Was).Address)+": "+how)
	}
	if more := len(lines) - maxDifferences; more > 0 {
		lines = append(lines[:maxDifferences], fmt.Sprintf("- and %d more", more))
	}
	return lines
}

// loadDifferences compares a plan with the reviewed one. Without both lists, the answer only says that they may differ.
func (r *result) loadDifferences(open func(fsm.BlobID) (io.ReadCloser, error)) {
	if r.Reviewed == "" || r.Output.Changes == "" || fsm.SameChanges(r.Reviewed, r.Output.Changes) {
		return
	}
	var lists [2]io.Reader
	for i, id := range []fsm.BlobID{r.Reviewed, r.Output.Changes} {
		list, err := open(id)
		if err != nil {
			return
		}
		defer func() { _ = list.Close() }()
		lists[i] = list
	}
	if all, err := terraform.Compare(lists[0], lists[1]); err == nil {
		r.differences = differences(all)
	}
}

// whyPlanned says why Atoll has planned without being asked.
func (a answer) whyPlanned() string {
	switch {
	case a.job.Verb != fsm.VerbPlan:
	case a.job.Trigger == fsm.EventFollowUp:
		return "Atoll has planned this again, because a project that it depends on has been applied."
	case a.job.Trigger == fsm.EventMerged:
		return "This pull request is merged, so Atoll has planned the merged code."
	}
	return ""
}

// unreviewedWarning says why a plan that Atoll has made on its own is not applied.
func (a answer) unreviewedWarning(r result) string {
	if !r.unreviewed || !r.worthApplying() {
		return ""
	}
	name := label(r.Project, code)
	switch {
	case len(r.differences) > 0:
		return alert("WARNING", paragraphs("**The plan of "+name+" differs from the one that was reviewed,** so it waits for an apply:", strings.Join(r.differences, "\n")))
	case r.Reviewed != "" && r.Output.Changes == "":
		return alert("WARNING", "Atoll cannot compare the plan of "+name+" with the one that was reviewed, so it waits for an apply.")
	}
	return alert("WARNING", "Nobody has reviewed this plan of "+name+", so it waits for an apply.")
}

// whatFollows says what Atoll does next in the same command.
func (a answer) whatFollows() string {
	list := names(a.job.Rest.NextProjects, maxNamed)
	if a.job.Rest.Next == fsm.VerbApply {
		return "**Next:** Atoll goes on to apply " + list + "."
	}
	return "**Next:** Atoll plans " + list + " again, and applies what still makes the changes that were reviewed."
}

// leftBehind says what a pull request has left unapplied or unmerged as it closed.
func (a answer) leftBehind() string {
	switch {
	case len(a.job.Unapplied) > 0:
		return alert("WARNING", paragraphs(a.listOf(a.job.Unapplied, "**It was merged without being applied.** What is deployed now lags behind "+code(a.job.State.BaseBranch)+" for"),
			a.advise("Comment %s here, and then apply that plan. They work on the head of the base branch, with this pull request's approval.", command(fsm.VerbPlan, nil))))
	case len(a.job.Unmerged) > 0:
		return alert("WARNING", paragraphs(a.listOf(a.job.Unmerged, "**It was applied, and closed without a merge.** What is deployed is not in "+code(a.job.State.BaseBranch)+" for"),
			"Reopen and merge it, or take the changes back by applying "+code(a.job.State.BaseBranch)+" with `atoll apply` in a terminal."))
	}
	return ""
}
