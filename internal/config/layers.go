package config

import (
	"slices"

	"github.com/atoll/atoll/fsm"
)

// graph has what each project names as its dependencies, in depends_on or in Terragrunt's blocks, and the reverse.
type graph struct {
	dependencies, dependents map[fsm.Project][]fsm.Project
}

func (r *Repo) dependencyGraph() *graph {
	if r.graph != nil {
		return r.graph
	}
	r.graph = &graph{map[fsm.Project][]fsm.Project{}, map[fsm.Project][]fsm.Project{}}
	add := func(p, dependency fsm.Project) {
		if p != dependency && !slices.Contains(r.graph.dependencies[p], dependency) {
			r.graph.dependencies[p] = append(r.graph.dependencies[p], dependency)
			r.graph.dependents[dependency] = append(r.graph.dependents[dependency], p)
		}
	}
	listed := map[string][]fsm.Project{}
	for _, m := range r.listedProjects {
		listed[m.id.Dir] = append(listed[m.id.Dir], m.id)
		for _, dependency := range r.dependencies[m.projectEntry] {
			add(m.id, dependency)
		}
	}
	projectsIn := func(dir string) []fsm.Project {
		if len(listed[dir]) == 0 && r.discovers() && r.isDiscoverable(dir) {
			return []fsm.Project{r.discovered(dir, "").Project}
		}
		return listed[dir]
	}
	for _, dir := range r.tree.moduleDirs {
		for _, dependencyDir := range r.tree.inputs.Dependencies(dir) {
			for _, p := range projectsIn(dir) {
				for _, dependency := range projectsIn(dependencyDir) {
					add(p, dependency)
				}
			}
		}
	}
	return r.graph
}

// Dependencies lists the projects that p depends on, directly or through others, as far as they are among some.
func (r *Repo) Dependencies(p fsm.Project, among map[fsm.Project]bool) (found []fsm.Project) {
	seen := map[fsm.Project]bool{p: true}
	for next := []fsm.Project{p}; len(next) > 0; next = next[1:] {
		for _, dependency := range r.dependencyGraph().dependencies[next[0]] {
			if seen[dependency] {
				continue
			}
			if seen[dependency], next = true, append(next, dependency); among[dependency] {
				found = append(found, dependency)
			}
		}
	}
	return found
}

// Dependents lists the projects that name p as a dependency.
func (r *Repo) Dependents(p fsm.Project) []fsm.Project { return r.dependencyGraph().dependents[p] }
