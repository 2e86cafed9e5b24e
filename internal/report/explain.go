package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/config"
)

// The explanations that depend on more than their reason.

func explainLocked(r reason) string {
	if !r.Pull.OnForge() {
		text := "It is locked by " + r.Pull.Short() + ", which an operator or a script made without a pull request. The lock is freed when that plan is applied, is discarded or expires."
		if r.Place > 0 {
			text += fmt.Sprintf(" This pull request is number %d in line, and Atoll plans it when its turn comes.", r.Place)
		}
		return text
	}
	unlock := r.adviseForAll(", or someone comments %s there", fsm.VerbUnlock)
	if r.Place == 0 {
		return fmt.Sprintf("It is locked by #%d, until that is merged or closed%s.", r.Pull.Number, unlock)
	}
	return fmt.Sprintf("It is locked by #%d, and this pull request is number %d in line. Atoll plans it when its turn comes. "+
		"The lock is freed when #%[1]d is merged or closed%[3]s.", r.Pull.Number, r.Place, unlock)
}

func explainGuarded(r reason) string {
	if !r.answer.inDoubt[r.Run] {
		return fmt.Sprintf("An apply (run %d, of %s) is still running on it, and no other can start until that one ends.", r.Run, r.Pull.Short())
	}
	text := fmt.Sprintf("An earlier apply (run %d, of %s) was interrupted and may still be running, so no other can start. ", r.Run, r.Pull.Short())
	if !r.Pull.OnForge() {
		return text + resolveByOperator(r.Run)
	}
	return text + "Applies can start again when its node comes back with the outcome" +
		r.answer.advise(", or when someone who has made sure that it is dead comments %s", command(fsm.VerbResolve, r.project)) + "."
}

func resolveByOperator(run fsm.RunID) string {
	return "An operator who has made sure that it is dead can run " + code(fmt.Sprintf("atoll runs resolve %d", run)) + "."
}

func explainRequirement(r reason) string {
	switch config.Requirement(r.Text) {
	case config.Approved:
		return "The pull request must first be approved. The approval must be for its current head, and from someone with write access other than the author. No request for changes may be open."
	case config.Mergeable:
		return "The pull request must first be mergeable: it must not be a draft or have conflicts, and it must meet the rules of its base branch."
	}
	return "The branch is behind " + code(r.answer.job.State.BaseBranch) + ", which has changes to the project. Update the branch."
}

func explainOutdated(r reason) string {
	text := "The plan is outdated: the pull request has changed or been closed since it was made."
	switch now := r.answer.job.State; {
	case r.Commit != now.Head:
		text = "The plan was for an older head, " + code(r.Commit.Short()) + ", and the head is now " + code(now.Head.Short()) + "."
	case r.Text != now.BaseBranch:
		text = "The plan was against the base branch " + code(r.Text) + ", which is now " + code(now.BaseBranch) + "."
	}
	return sentences(text, r.advise("Comment %s, review the new plan, and then apply.", fsm.VerbPlan))
}

// explainNoPlan tells a project that has no plan from a name that is mistyped.
func explainNoPlan(r reason) string {
	a := r.answer
	if r.project != nil || a.job.Selector.All() || a.outlook == nil {
		return sentences("There is no plan to apply.", r.advise("Comment %s to make one.", fsm.VerbPlan))
	}
	var planned, known []fsm.Project
	for _, p := range a.outlook.Projects {
		if known = append(known, p.Project); p.Plan != nil {
			planned = append(planned, p.Project)
		}
	}
	for _, s := range a.outlook.Outstanding {
		known = append(known, s.Project)
	}
	for _, sel := range a.job.Selections() {
		if matches, err := config.Matcher(sel); err != nil || slices.ContainsFunc(known, matches) {
			continue
		}
		asked := fsm.Project{Name: sel.Name}
		if sel.Name == "" {
			asked = sel.Project()
		}
		text := "This pull request has no plan for " + label(asked, code) + "."
		if len(planned) == 0 {
			return sentences(text, r.adviseForAll("It has none at all: comment %s.", fsm.VerbPlan))
		}
		return sentences(text, a.didYouMean(asked, planned), "It has plans for "+names(planned, maxNamed)+".")
	}
	return sentences("There is no plan to apply.", r.advise("Comment %s to make one.", fsm.VerbPlan))
}

func (a answer) didYouMean(asked fsm.Project, planned []fsm.Project) string {
	spell := func(p fsm.Project) string {
		if asked.Name != "" {
			return cmp.Or(p.Name, p.Dir)
		}
		return p.Dir + " " + p.Workspace
	}
	var choices []string
	for _, p := range planned {
		choices = append(choices, spell(p))
	}
	nearest, ok := comment.Nearest(spell(asked), choices)
	if !ok {
		return ""
	}
	p := planned[slices.Index(choices, nearest)]
	return cmp.Or(a.advise("Did you mean %s?", command(fsm.VerbApply, &p)), "Did you mean "+label(p, code)+"?")
}

func explainNodeLost(r reason) string {
	run := r.answer.discovery
	if i := slices.IndexFunc(r.answer.results, func(other result) bool { return r.project != nil && other.Project == *r.project }); i >= 0 {
		run = r.answer.results[i].Run
	}
	if run.Attempt <= 1 {
		return "Its node, " + code(r.Text) + ", was lost."
	}
	return fmt.Sprintf("It was started %d times and never finished, last on node %s. It may need more memory than the nodes have.", run.Attempt, code(r.Text))
}
