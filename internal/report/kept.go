package report

import (
	"slices"

	"github.com/atoll/atoll/fsm"
)

// keptNote says which plans a push has left as they were, and when they were made.
func (a answer) keptNote() string {
	var commits []fsm.Commit
	kept := map[fsm.Commit][]result{}
	for _, r := range a.results {
		if r.Kept != nil {
			if kept[r.Kept.Commit] = append(kept[r.Kept.Commit], r); len(kept[r.Kept.Commit]) == 1 {
				commits = append(commits, r.Kept.Commit)
			}
		}
	}
	var lines []string
	for _, commit := range commits[:min(len(commits), maxNamed)] {
		var projects []fsm.Project
		for _, r := range kept[commit] {
			projects = append(projects, r.Project)
		}
		oldest := slices.MinFunc(kept[commit], func(x, y result) int { return x.Kept.Time.Compare(y.Kept.Time) })
		lines = append(lines, "**Kept from commit "+code(commit.Short())+",** planned at "+oldest.Kept.Time.UTC().Format("15:04 MST")+": "+names(projects, a.maxRows)+".")
	}
	if len(lines) == 0 {
		return ""
	}
	return paragraphs(paragraphs(lines...), sentences("No file that a kept plan has read in the repository has changed since.", a.advise("To plan everything anew, comment %s.", command(fsm.VerbPlan, nil))))
}
