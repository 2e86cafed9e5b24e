package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
)

// runs renders the answer to a command that has runs. It has, in order: warnings, a
// table of the projects, each project's output in a collapsible section, the commit,
// and the next step.
func (a answer) runs() string {
	if a.discovery.Reason.IsSet() {
		return paragraphs(a.titled(a.nothingDone(), a.discovery.Reason, nil), a.hookLog())
	}
	if len(a.results)+len(a.job.Skipped) == 0 {
		why := "this pull request changes no Terraform project. To plan one anyway, name it with `-d`."
		if !a.job.Selector.All() || a.job.Verb != fsm.VerbPlan {
			why = "the command matches no project."
		} else if len(a.job.Outstanding) > 0 {
			why = "nothing here is planned automatically."
		}
		return paragraphs("Ran "+verbWords[a.job.Verb].title+" for 0 projects: "+why, a.hookWarning(), a.outstanding(), a.findings(), a.configWarnings())
	}
	results := byUrgency(a.results)
	distinct := withoutRepeats(results)
	detailed := distinct[:min(len(distinct), a.maxDetails)]
	parts := []string{
		a.title(), a.failureWarning(), a.destroyWarning(), a.newWorkspaceWarning(), a.whyPlanned(), a.invalidatedNote(), a.hookWarning(),
		a.behindWarning(), a.partialWarning(), a.outstanding(), a.policyWarning(),
	}
	for _, r := range detailed {
		parts = append(parts, a.warnings(r)...)
	}
	parts = append(parts, a.table(results), a.explainSkips(), a.findings(), a.keptNote(), a.newStateNote())
	for _, r := range detailed {
		parts = append(parts, a.details(r))
	}
	if more := len(distinct) - len(detailed); more > 0 {
		parts = append(parts, "There is no room for the output of "+plural(more, "project")+". To read it, use `atoll runs list` and `atoll runs log` in a terminal.")
	}
	commit := "Commit " + code(a.job.State.Head.Short()) + " against " + code(a.job.State.BaseBranch) + "."
	return paragraphs(append(parts, a.verbose(results[:min(len(results), a.maxDetails)]), a.configWarnings(), commit, a.nextStep())...)
}

func (a answer) hookWarning() string {
	if a.discovery.Note == "" {
		return ""
	}
	return alert("WARNING", paragraphs(quote(a.discovery.Note), a.hookLog()))
}

func (a answer) configWarnings() string {
	if a.discovery.Warnings == "" {
		return ""
	}
	return paragraphs("<details><summary>Parts of the repository's config have no effect</summary>", quote(a.discovery.Warnings), "</details>")
}

// hookLog tells the user where to find the output of the pre hooks, which is never put
// in a comment.
func (a answer) hookLog() string {
	if a.discovery.Output.Log == "" {
		return ""
	}
	return "For the output of the pre-workflow hooks, " + a.howToReadLog(a.discovery.ID) + "."
}

func (a answer) howToReadLog(run fsm.RunID) string {
	text := "run " + code(fmt.Sprintf("atoll runs log %d", run)) + " in a terminal"
	if url := a.logURL(run); url != "" {
		text += ", or open [the log](" + url + ")"
	}
	return text
}

// verbose lists each run's timings and node for --verbose. It only points to the logs,
// because the workflow's output filters have not been applied to them.
func (a answer) verbose(results []result) string {
	if !a.job.Verbose {
		return ""
	}
	var lines []string
	for _, r := range results {
		if r.Attempt > 0 {
			lines = append(lines, fmt.Sprintf("- %s waited %s and ran for %s on node %s. For its log, %s.", label(r.Project, code),
				r.Started.Sub(r.Created).Round(time.Millisecond), r.Finished.Sub(r.Started).Round(time.Millisecond), code(r.NodeName), a.howToReadLog(r.ID)))
		}
	}
	return strings.Join(lines, "\n")
}

func (a answer) count(test func(result) bool) (n int) {
	for _, r := range a.results {
		if test(r) {
			n++
		}
	}
	return n
}

// title starts with the same words as in Atlantis, because people filter their mail by them.
func (a answer) title() string {
	verb := verbWords[a.job.Verb].title
	ran := a.count(func(r result) bool {
		return r.Attempt > 0 || r.Kept != nil || r.Kind == fsm.RunPlan && r.State == fsm.RunFailed
	})
	switch n := len(a.results) + len(a.job.Skipped); {
	case a.late:
		r := a.results[0]
		return "Node " + code(r.NodeName) + " is back. This is the true outcome of the interrupted " + verbWords[a.job.Verb].noun + " for " + longLabel(r.Project)
	case ran == 0:
		return a.nothingDone()
	case n == 1:
		return "Ran " + verb + " for " + longLabel(a.results[0].Project)
	case ran < n:
		return fmt.Sprintf("Ran %s for %d of %d projects:", verb, ran, n)
	default:
		return "Ran " + verb + " for " + plural(n, "project") + ":"
	}
}

func (a answer) invalidatedNote() string {
	what := "changed"
	if a.job.Invalidated == fsm.CauseClosed {
		what = "was closed"
	}
	switch {
	case a.job.Invalidated == "":
		return ""
	case a.job.Verb == fsm.VerbPlan:
		return alert("NOTE", "The pull request "+what+" while this ran, so nothing here can be applied.")
	}
	return alert("NOTE", "The pull request "+what+" while this ran. Runs that had started were left to finish, and no more were started.")
}

func (a answer) warnings(r result) (alerts []string) {
	name := label(r.Project, code)
	if r.State == fsm.RunInterrupted {
		alerts = append(alerts, alert("CAUTION", a.interruption(r)))
	}
	for _, rescue := range r.rescued {
		text := "**The " + verbWords[a.job.Verb].noun + " of " + name + " left state in " + code(rescue.Path) + ", which may be the only copy.** Atoll has kept it. Download it"
		if strings.HasSuffix(rescue.Path, "errored.tfstate") {
			text += ", and write it to the backend with `state push` before any other apply."
		} else {
			text += fmt.Sprintf(", and compare it with the project's state: the next plan will not see this file. To make it the state that Atoll keeps, run `atoll state adopt %d`.", rescue.ID)
		}
		alerts = append(alerts, alert("CAUTION", paragraphs(text, block("sh", fmt.Sprintf("atoll state download %d > rescued.tfstate", rescue.ID)))))
	}
	alerts = append(alerts, a.unreviewedWarning(r))
	if id := r.Output.StateLock; id != "" {
		alerts = append(alerts, alert("WARNING", sentences("The state of "+name+" is locked, with id "+code(id)+".",
			a.advise("If nothing is running on it, comment %s to release it.", forceUnlock(r.Project, id)))))
	}
	if r.Note != "" {
		alerts = append(alerts, alert("WARNING", paragraphs(name+":", quote(r.Note))))
	}
	return alerts
}

func (a answer) interruption(r result) string {
	what := "**The " + verbWords[a.job.Verb].noun + " of " + label(r.Project, code) + " was interrupted.** "
	var steps []string
	if loss := map[fsm.Cause]string{
		fsm.CauseNodeLost:  "Node " + code(r.NodeName) + " stopped answering.",
		fsm.CauseRecovered: "Atoll was recovered from a copy of its data that was made while it ran on node " + code(r.NodeName) + ".",
	}[r.Reason.Cause]; loss != "" {
		what += loss + " Terraform may have finished, stopped half-way, or still be running there. If the node comes back, Atoll posts the true outcome. Otherwise:"
		steps = append(steps, a.advise("Make sure that the machine is dead, and then comment %s. Until then no apply can start on this project.", command(fsm.VerbResolve, &r.Project)))
	} else {
		what += "Terraform was killed, and is no longer running. It may have made some changes without recording them in the state."
	}
	unlock := "If the backend's state lock is still held, the next plan shows its id, and how to release it."
	if id := r.Output.StateLock; id != "" {
		unlock = a.advise("Comment %s to release the backend's state lock.", forceUnlock(r.Project, id))
	}
	replan := a.advise("Comment %s for a new plan, and check it for resources that exist already.", command(fsm.VerbPlan, &r.Project))
	steps = slices.DeleteFunc(append(steps, unlock, sentences(replan, "This plan is used up.")), func(s string) bool { return s == "" })
	for i := range steps {
		steps[i] = fmt.Sprintf("%d. %s", i+1, steps[i])
	}
	return paragraphs(what, strings.Join(steps, "\n"))
}

// details returns a run's output in a collapsible section, which is open if the run failed.
func (a answer) details(r result) string {
	if a.HideUnchanged && r.Kind == fsm.RunPlan && r.Output.Summary.NoChanges && r.urgency() == urgencyNone {
		return ""
	}
	var body []string
	if r.State != fsm.RunSucceeded && (r.State != fsm.RunInterrupted || r.Reason.Cause == fsm.CauseError) {
		body = append(body, a.explain(r.Reason, &r.Project))
		if r.Kind == fsm.RunApply && r.Attempt == 0 && r.Reason.Cause == fsm.CauseError {
			body = append(body, "It was not started, and the plan is kept.")
		}
	}
	if text := r.excerpt.String(); text != "" {
		body = append(body, block("diff", text))
	}
	body = append(append(body, a.credentialsHint(r)), a.policyDetails(r)...)
	if r.State == fsm.RunInterrupted && r.excerpt.total == 0 && r.Output.Log != "" {
		body = append(body, "For what it printed, "+a.howToReadLog(r.ID)+".")
	}
	if r.excerpt.cut || r.policies.cut {
		body = append(body, "The output is cut to fit. For all of it, "+a.howToReadLog(r.ID)+".")
	}
	outcome := r.outcome()
	if len(r.twins) > 0 {
		outcome += ", and the same in " + plural(len(r.twins), "other")
		body = append(body, "The same in "+names(r.twins, a.maxRows)+".")
	} else if r.worthApplying() && len(a.results) > 1 {
		own := command(fsm.VerbApply, &r.Project)
		body = append(body, a.advise("To apply only this"+a.condition(own)+": %s", own))
	}
	if paragraphs(slices.Clone(body)...) == "" {
		return ""
	}
	tag := "<details>"
	if r.State != fsm.RunSucceeded || a.NoFolding || len(r.violated()) > 0 || r.Kind == fsm.RunVersion {
		tag = "<details open>"
	}
	return paragraphs(tag+"<summary>"+label(r.Project, htmlCode)+": "+outcome+"</summary>", paragraphs(body...), "</details>")
}

func (r result) worthApplying() bool { return r.applicable && !r.Behind && !r.Output.Summary.NoChanges }
