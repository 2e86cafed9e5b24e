package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// maxSiblings limits the projects that share a dir and workspace, since each
// project's lock lists them all.
const maxSiblings = 500

// projectIndex is the listed projects of one base branch, with globs expanded.
type projectIndex struct {
	listedProjects []listedProject
	byLocation     map[location][]listedProject
	// byName has several projects under one name only if no branch was given.
	byName map[string][]listedProject
	dirs   map[string]bool
	// names covers the projects of other branches too.
	names        map[location][]string
	dependencies map[*projectEntry][]fsm.Project
}

// listedProject is one project of a projectEntry. An entry with a glob has
// several.
type listedProject struct {
	id fsm.Project
	*projectEntry
}

type location struct{ dir, workspace string }

func locationOf(p fsm.Project) location { return location{p.Dir, p.Workspace} }

// newProjectIndex indexes the entries. It records errors in the decoder that
// read them.
func newProjectIndex(projectEntries []*projectEntry, tree Tree, branch string) projectIndex {
	r := projectIndex{
		byLocation:   map[location][]listedProject{},
		byName:       map[string][]listedProject{},
		dirs:         map[string]bool{},
		names:        map[location][]string{},
		dependencies: map[*projectEntry][]fsm.Project{},
	}
	// If no branch is given, two projects for different branches may never be
	// used together.
	coexist := func(a, b listedProject) bool {
		return branch != "" || a.branch == nil || b.branch == nil || a.branch == b.branch
	}
	var count int
	for _, l := range projectEntries {
		for _, id := range l.expand(tree) {
			if count++; count > maxProjects {
				l.at.failf("globs make more projects than the limit of %d", maxProjects)
				return r
			}
			at := locationOf(id)
			if !slices.Contains(r.names[at], id.Name) {
				r.names[at] = append(r.names[at], id.Name)
			}
			if len(r.names[at]) > maxSiblings {
				l.at.failf("more projects share one dir and workspace than the limit of %d", maxSiblings)
				return r
			}
			if l.onBranch(branch) {
				r.add(listedProject{id, l}, coexist)
			}
		}
	}
	r.linkDependencies(coexist)
	return r
}

func (l *projectEntry) expand(tree Tree) []fsm.Project {
	if dir := tree.normalizeDir(l.Dir); !isGlob(dir) || tree.dirs[dir] {
		return []fsm.Project{{Dir: dir, Workspace: l.Workspace, Name: l.Name}}
	}
	if l.Name != "" {
		l.at.warnf("the name %s has no effect, since the dir is a glob", quote(l.Name))
	}
	var projects []fsm.Project
	for _, dir := range tree.glob(l.Dir) {
		projects = append(projects, fsm.Project{Dir: dir, Workspace: l.Workspace})
	}
	if len(projects) == 0 {
		l.at.advisef("the glob %s matches no directory of Terraform files", quote(l.Dir))
	}
	return projects
}

func (r *projectIndex) add(m listedProject, coexist func(a, b listedProject) bool) {
	conflicting, at := r.byName[m.id.Name], locationOf(m.id)
	if m.id.Name == "" {
		conflicting = r.byLocation[at]
	}
	switch i := slices.IndexFunc(conflicting, func(other listedProject) bool { return coexist(m, other) }); {
	case i >= 0 && m.id.Name == "":
		m.at.failf(`the project on line %d has the same dir %s and workspace %s; give each a "name"`, conflicting[i].at.line, quote(at.dir), quote(at.workspace))
		return
	case i >= 0:
		m.at.failf("the project on line %d is also named %s; rename one", conflicting[i].at.line, quote(m.id.Name))
		return
	case m.id.Name != "":
		r.byName[m.id.Name] = append(r.byName[m.id.Name], m)
	}
	r.listedProjects, r.byLocation[at], r.dirs[at.dir] = append(r.listedProjects, m), append(r.byLocation[at], m), true
}

func (r *projectIndex) find(p fsm.Project) (listedProject, bool) {
	for _, m := range r.byLocation[locationOf(p)] {
		if m.id == p {
			return m, true
		}
	}
	return listedProject{}, false
}

func (r *projectIndex) sortedNames() []string { return slices.Sorted(maps.Keys(r.byName)) }

// linkDependencies looks up the projects named in depends_on, and refuses
// cycles.
func (r *projectIndex) linkDependencies(coexist func(a, b listedProject) bool) {
	var chain []string
	open, unknown := map[*projectEntry]int{}, map[string]bool{}
	var visit func(m listedProject)
	visit = func(m listedProject) {
		if _, done := r.dependencies[m.projectEntry]; done || len(m.dependsOn) == 0 {
			return
		}
		open[m.projectEntry], chain = len(chain), append(chain, m.id.Name)
		var projects []fsm.Project
		seen := map[fsm.Project]bool{}
		for _, v := range m.dependsOn {
			name := v.node.Value
			if len(r.byName[name]) == 0 && !unknown[name] && !v.d.warnings.more {
				unknown[name] = true
				var hint string
				if suggestion, ok := misspelt(name, r.sortedNames()); ok {
					hint = "; did you mean " + quote(suggestion) + "?"
				}
				v.warnf("no project is named %s on this branch, so nothing waits for it%s", quote(name), hint)
			}
			for _, dep := range r.byName[name] {
				start, cyclic := open[dep.projectEntry]
				switch {
				case !coexist(m, dep), seen[dep.id], v.d.errs.more:
				case cyclic:
					v.failf("the projects depend on one another in a cycle, %s; remove one link", shorten(strings.Join(chain[start:], " -> ")+" -> "+name))
				default:
					visit(dep)
					projects, seen[dep.id] = append(projects, dep.id), true
				}
			}
		}
		delete(open, m.projectEntry)
		r.dependencies[m.projectEntry], chain = projects, chain[:len(chain)-1]
	}
	for _, m := range r.listedProjects {
		visit(m)
	}
}
