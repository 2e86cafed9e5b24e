package config

import (
	"reflect"
	"slices"

	"github.com/atoll/atoll/fsm"
)

// What an edit of the repository's config does to its projects, even if no other file changes.

// Reconfigured returns the listed projects that an earlier config lacked, or planned in another way.
func (r *Repo) Reconfigured(before *Repo) (projects []Project) {
	for _, m := range r.listedProjects {
		if m.whenModified != nil || !r.tree.dirs[m.id.Dir] {
			continue
		}
		p := r.listed(m, r.File+" changes how it is planned")
		old, existed := before.counterpart(r, m.id)
		if !existed || old.Distribution != p.Distribution || old.Version != p.Version || !reflect.DeepEqual(old.Workflow.Plan, p.Workflow.Plan) {
			projects = append(projects, p)
		}
	}
	return projects
}

// RunsAlike reports whether an earlier config planned and applied a project in the same way.
func (r *Repo) RunsAlike(before *Repo, p Project) bool {
	old, existed := before.counterpart(r, p.Project)
	return existed && old.Distribution == p.Distribution && old.Version == p.Version && reflect.DeepEqual(old.Workflow, p.Workflow)
}

// Removed lists the projects that an earlier config listed and this one does not,
// although their directories remain. Nothing would plan their states again.
func (r *Repo) Removed(before *Repo) (removed []fsm.Project) {
	for _, m := range before.listedProjects {
		if _, remains := r.counterpart(before, m.id); !remains && r.tree.isModule(m.id.Dir) && before.tree.isModule(m.id.Dir) {
			removed = append(removed, m.id)
		}
	}
	return removed
}

// counterpart finds a project of another config in this one, where it may have another name, or be discovered.
func (r *Repo) counterpart(other *Repo, id fsm.Project) (Project, bool) {
	if m, listed := r.find(id); listed {
		return r.listed(m, ""), true
	}
	here := r.byLocation[locationOf(id)]
	if i := slices.IndexFunc(here, func(m listedProject) bool { _, inBoth := other.find(m.id); return !inBoth }); i >= 0 {
		return r.listed(here[i], ""), true
	}
	if !r.discovers() || !r.isDiscoverable(id.Dir) {
		return Project{}, false
	}
	p := r.discovered(id.Dir, "")
	return p, p.Workspace == id.Workspace
}
