package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// answer holds everything that one comment says. Turning it into Markdown needs no I/O.
type answer struct {
	Config
	advisor
	job       fsm.Job
	discovery fsm.Run
	results   []result
	// late is set for a follow-up comment with the actual outcome of an apply that was
	// reported as interrupted.
	late bool
	// inDoubt says, for each apply that blocks a project, whether it was interrupted
	// (true) or is running normally (false).
	inDoubt map[fsm.RunID]bool
	// maxRows is how many projects the comment has room to list, and maxDetails is how
	// many of those it has room to show details for.
	maxRows, maxDetails int
}

// result is one project's run, with the output that the comment shows for it.
type result struct {
	fsm.Run
	excerpt, policies excerpt
	// applicable is set if the run's plan is still there to apply.
	applicable bool
	rescued    []fsm.Rescue
	// unreviewed is that of the plan, and differences say how it differs from the reviewed one.
	unreviewed  bool
	differences []string
	// twins are the other projects whose plans have the same output.
	twins []fsm.Project
}

// paragraphs joins the parts that are not empty.
func paragraphs(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "\n\n")
}

func (a answer) markdown() string {
	switch job := a.job; {
	case job.Refusal.IsSet():
		return a.refusal()
	case job.Verb == fsm.VerbHelp:
		return strings.TrimSpace(a.Grammar.Help())
	case job.Verb.RunKind() != "":
		return a.runs()
	case job.Verb == fsm.VerbApprove:
		return a.approvals()
	case job.Verb == fsm.VerbCancel && job.Cancelled == 0:
		return "Nothing is running or waiting on this pull request."
	case job.Verb == fsm.VerbCancel:
		return fmt.Sprintf("Cancelling %s. A running Terraform is interrupted once, and given time to save its state.", plural(job.Cancelled, "command"))
	case job.Verb == fsm.VerbResolve:
		return a.resolution()
	case job.Verb == fsm.VerbUnlock && job.Trigger == fsm.EventOperator:
		return paragraphs(a.list("An operator ("+code(job.User)+") has deleted the lock and the plan for"), a.explainSkips(), a.advise("To plan again, comment %s.", command(fsm.VerbPlan, nil)))
	case len(job.GivenUp) > 0:
		return paragraphs(a.listOf(job.GivenUp, "Given up by "+code(job.User)+". Atoll leaves the resources as they are, and no longer waits for an apply of"), a.explainSkips())
	case job.Verb == fsm.VerbUnlock && len(job.Projects) == 0 && !job.Selector.All():
		return paragraphs("This pull request has no lock and no plan for such a project.", a.explainSkips())
	case job.Verb == fsm.VerbUnlock && len(job.Projects) == 0:
		return paragraphs("This pull request holds no locks and has no plans.", a.explainSkips())
	case job.Verb == fsm.VerbUnlock:
		return paragraphs(a.list("Locks and plans are deleted for"), a.explainSkips(), a.advise("To plan again, comment %s.", command(fsm.VerbPlan, nil)))
	case job.State.Merged:
		return paragraphs(strings.TrimSpace("This pull request is merged. "+a.list("Locks and plans are deleted for")), a.leftBehind(), a.explainSkips())
	}
	return paragraphs(strings.TrimSpace("This pull request is closed. "+a.list("Locks and plans are deleted for")), a.leftBehind(), a.explainSkips())
}

func (a answer) resolution() string {
	job := a.job
	switch resolved := len(job.Projects) + len(job.Confirmed); {
	case resolved+len(job.Skipped) == 0:
		return "There is no interrupted apply to resolve, and no plan that may have been applied before a recovery."
	case resolved == 0:
		return paragraphs("**Nothing was resolved.**", a.explainSkips())
	}
	next := a.advise("To see where things stand, comment %s.", command(fsm.VerbPlan, nil))
	if len(job.Projects) == 0 {
		next = a.advise("To apply, comment %s.", a.commandFor(fsm.VerbApply, nil))
	}
	return paragraphs(a.list("Resolved. The interrupted apply counts as dead, so applies may run again on"),
		a.listOf(job.Confirmed, "Resolved. The plan from before the recovery counts as never applied, so it can be applied for"), a.explainSkips(), next)
}

func (a answer) refusal() string {
	why := a.job.Refusal
	if why.Cause == fsm.CauseUsage {
		return paragraphs("**That is not a command that Atoll can run.**", quote(why.Text), a.advise("For all the commands, comment %s.", command(fsm.VerbHelp, nil)))
	}
	title := "**Not done.**"
	switch {
	case why.Cause == fsm.CauseDeadlock:
		title = "**Deadlock.**"
	case why.Cause == fsm.CauseDequeued:
		title = "**Not merged.**"
	case a.job.Verb == fsm.VerbMerge:
		title = "**Automerge failed.** This pull request is applied, so please merge it by hand."
	case a.job.Verb.RunKind() != "":
		title = a.nothingDone()
	}
	return paragraphs(a.titled(title, why, nil), a.explainSkips())
}

// verbWords has the words that comments use for each command that has runs.
var verbWords = map[fsm.Verb]struct{ title, noun, done string }{
	fsm.VerbPlan:        {"Plan", "plan", "planned"},
	fsm.VerbApply:       {"Apply", "apply", "applied"},
	fsm.VerbImport:      {"Import", "import", "imported"},
	fsm.VerbState:       {"State `rm`", "state rm", "removed"},
	fsm.VerbForceUnlock: {"Force-unlock", "force-unlock", "unlocked"},
	fsm.VerbVersion:     {"Version", "version", "shown"},
}

func (a answer) nothingDone() string {
	switch {
	case cmp.Or(a.job.Refusal, a.job.Stopped).Cause == fsm.CauseRecovered:
		return "**Atoll cannot tell whether this was " + verbWords[a.job.Verb].done + ".**"
	case len(a.job.Skipped) > 0 && len(a.results) == 0 && a.allSucceeded():
		return "**Already applied.**"
	}
	return "**Nothing was " + verbWords[a.job.Verb].done + ".**"
}

// titled returns a bold title followed by the explanation of a reason.
func (a answer) titled(title string, why fsm.Reason, p *fsm.Project) string {
	text := a.explain(why, p)
	if strings.HasPrefix(text, "```") {
		return paragraphs(title, text)
	}
	return title + " " + text
}

// list returns an introductory line followed by a list of the job's projects, or "" if it has none.
func (a answer) list(intro string) string { return a.listOf(a.job.Projects, intro) }

func (a answer) listOf(projects []fsm.Project, intro string) string {
	if len(projects) == 0 {
		return ""
	}
	lines := []string{intro + ":", ""}
	for i, p := range projects {
		if i == a.maxRows {
			lines = append(lines, fmt.Sprintf("- and %d more", len(projects)-i))
			break
		}
		lines = append(lines, "- "+longLabel(p))
	}
	return strings.Join(lines, "\n")
}

func (a answer) explainSkips() string {
	var parts []string
	// If there is a table, it says all there is to say of those that are applied.
	skipped := slices.DeleteFunc(slices.Clone(a.job.Skipped), func(s fsm.Skip) bool { return s.Reason.Cause == fsm.CauseApplied && len(a.results) > 0 })
	for i, s := range skipped {
		if i == a.maxDetails {
			parts = append(parts, "There is no room to explain why "+plural(len(skipped)-i, "more project")+" had to be left out.")
			break
		}
		parts = append(parts, a.titled("**"+label(s.Project, code)+":**", s.Reason, &s.Project))
	}
	return paragraphs(parts...)
}

// commandFor is like command, but if p is nil it selects the same projects as the job did.
func (a answer) commandFor(verb fsm.Verb, p *fsm.Project) fsm.Request {
	if p != nil {
		return command(verb, p)
	}
	return fsm.Request{Verb: verb, Selector: a.job.Selector, More: a.job.More}
}

func label(p fsm.Project, code func(string) string) string {
	switch {
	case p.Name != "":
		return code(p.Name)
	case p.Workspace != fsm.DefaultWorkspace:
		return code(p.Dir) + " in workspace " + code(p.Workspace)
	}
	return code(p.Dir)
}

func longLabel(p fsm.Project) string {
	s := "dir: " + code(p.Dir) + " workspace: " + code(p.Workspace)
	if p.Name != "" {
		return "project: " + code(p.Name) + " " + s
	}
	return s
}
