package runner

import (
	"math"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
)

// findDependencies gives each of the job's projects all that it depends on within the pull request,
// and sorts them into layers.
func (d *discovery) findDependencies(repo *config.Repo, projects []config.Project) {
	among := map[fsm.Project]bool{}
	for _, p := range slices.Concat(d.job.Projects, d.job.Rest.Projects) {
		among[p] = true
	}
	for _, p := range projects {
		among[p.Project] = true
	}
	for p := range d.workspaces {
		among[p] = true
	}
	if d.impact != nil {
		for _, a := range d.impact.Projects {
			among[a.Project] = true
		}
	}
	for i, p := range projects {
		projects[i].DependsOn = repo.Dependencies(p.Project, among)
	}
	config.ApplyOrder(projects)
}

// firstLayer returns the projects that an apply job is to apply itself. The others depend on one
// that it changes, so they must be planned again first, and it leaves them to a later job.
func (d *discovery) firstLayer(projects []config.Project) (first []config.Project) {
	changing, lowest := map[fsm.Project]bool{}, math.MaxInt
	for _, p := range projects {
		if plan := d.workspaces[p.Project].Plan; plan != nil && !plan.NoChanges {
			changing[p.Project], lowest = true, min(lowest, p.Group)
		}
	}
	var later []fsm.Project
	for _, p := range projects {
		if p.Group > lowest || slices.ContainsFunc(p.DependsOn, func(id fsm.Project) bool { return changing[id] }) {
			later = append(later, p.Project)
		} else {
			first = append(first, p)
		}
	}
	if len(first) == 0 { // they depend on each other, which each of their runs will say
		return projects
	}
	d.outcome.Config.Later = later
	return first
}

// dependentsOf lists the projects that may read an output that the apply of p changes.
func (d *discovery) dependentsOf(repo *config.Repo, p config.Project) []fsm.Project {
	summary := d.summaries[p.Project]
	if !d.job.Rules().OnForge || summary.Outputs == 0 && !summary.Unknown {
		return nil
	}
	return repo.Dependents(p.Project)
}

// addDependents makes the pull request affect the projects that read the outputs which its applies have changed.
func (d *discovery) addDependents(repo *config.Repo, now map[fsm.Project]fsm.Affected) (added []config.Project) {
	for _, old := range d.affected {
		if !old.ChangedOutputs {
			continue
		}
		for _, id := range repo.Dependents(old.Project) {
			if _, affected := now[id]; affected {
				continue
			} else if p, exists := repo.Current(id); exists {
				p.Why = "it depends on " + old.Project.String()
				now[id], added = fsm.Affected{}, append(added, p)
			}
		}
	}
	return added
}
