package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// maxSiblings bounds the names of one dir and workspace, since each project's lock lists them all.
const maxSiblings = 500

// projectIndex is the listed projects of one base branch, with globs expanded.
type projectIndex struct {
	members []member
	byPlace map[place][]member
	// byName has several members under one name only if no branch was given.
	byName map[string][]member
	dirs   map[string]bool
	// names covers the projects of other branches too.
	names        map[place][]string
	dependencies map[*listing][]fsm.Project
}

// member is one project of a listing.
type member struct {
	id fsm.Project
	*listing
}

type place struct{ dir, workspace string }

func placeOf(p fsm.Project) place { return place{p.Dir, p.Workspace} }

// newProjectIndex records mistakes through the listings.
func newProjectIndex(listings []*listing, tree Tree, branch string) projectIndex {
	r := projectIndex{
		byPlace:      map[place][]member{},
		byName:       map[string][]member{},
		dirs:         map[string]bool{},
		names:        map[place][]string{},
		dependencies: map[*listing][]fsm.Project{},
	}
	// With no branch given, projects for different branches may never meet.
	meet := func(a, b member) bool {
		return branch != "" || a.branch == nil || b.branch == nil || a.branch == b.branch
	}
	var count int
	for _, l := range listings {
		for _, id := range l.expand(tree) {
			if count++; count > maxProjects {
				l.at.failf("globs make more projects than the limit of %d", maxProjects)
				return r
			}
			at := placeOf(id)
			if !slices.Contains(r.names[at], id.Name) {
				r.names[at] = append(r.names[at], id.Name)
			}
			if len(r.names[at]) > maxSiblings {
				l.at.failf("more projects share one dir and workspace than the limit of %d", maxSiblings)
				return r
			}
			if l.onBranch(branch) {
				r.add(member{id, l}, meet)
			}
		}
	}
	r.link(meet)
	return r
}

func (l *listing) expand(tree Tree) []fsm.Project {
	if dir := tree.spelling(l.Dir); !isGlob(dir) || tree.dirs[dir] {
		return []fsm.Project{{Dir: dir, Workspace: l.Workspace, Name: l.Name}}
	}
	if l.Name != "" {
		l.at.warnf("the name %s has no effect, since the dir is a glob", cite(l.Name))
	}
	var projects []fsm.Project
	for _, dir := range tree.glob(l.Dir) {
		projects = append(projects, fsm.Project{Dir: dir, Workspace: l.Workspace})
	}
	if len(projects) == 0 {
		l.at.advisef("the glob %s matches no directory of Terraform files", cite(l.Dir))
	}
	return projects
}

func (r *projectIndex) add(m member, meet func(a, b member) bool) {
	rivals, at := r.byName[m.id.Name], placeOf(m.id)
	if m.id.Name == "" {
		rivals = r.byPlace[at]
	}
	switch i := slices.IndexFunc(rivals, func(other member) bool { return meet(m, other) }); {
	case i >= 0 && m.id.Name == "":
		m.at.failf(`the project on line %d has the same dir %s and workspace %s; give each a "name"`, rivals[i].at.line, cite(at.dir), cite(at.workspace))
		return
	case i >= 0:
		m.at.failf("the project on line %d is also named %s; rename one", rivals[i].at.line, cite(m.id.Name))
		return
	case m.id.Name != "":
		r.byName[m.id.Name] = append(r.byName[m.id.Name], m)
	}
	r.members, r.byPlace[at], r.dirs[at.dir] = append(r.members, m), append(r.byPlace[at], m), true
}

func (r *projectIndex) find(p fsm.Project) (member, bool) {
	for _, m := range r.byPlace[placeOf(p)] {
		if m.id == p {
			return m, true
		}
	}
	return member{}, false
}

func (r *projectIndex) sortedNames() []string { return slices.Sorted(maps.Keys(r.byName)) }

// link resolves depends_on, and refuses cycles.
func (r *projectIndex) link(meet func(a, b member) bool) {
	var trail []string
	open, unknown := map[*listing]int{}, map[string]bool{}
	var visit func(m member)
	visit = func(m member) {
		if _, done := r.dependencies[m.listing]; done || len(m.dependsOn) == 0 {
			return
		}
		open[m.listing], trail = len(trail), append(trail, m.id.Name)
		var projects []fsm.Project
		seen := map[fsm.Project]bool{}
		for _, v := range m.dependsOn {
			name := v.node.Value
			if len(r.byName[name]) == 0 && !unknown[name] && !v.d.warnings.more {
				unknown[name] = true
				var hint string
				if meant, ok := misspelt(name, r.sortedNames()); ok {
					hint = "; did you mean " + cite(meant) + "?"
				}
				v.warnf("no project is named %s on this branch, so nothing waits for it%s", cite(name), hint)
			}
			for _, dep := range r.byName[name] {
				start, cyclic := open[dep.listing]
				switch {
				case !meet(m, dep), seen[dep.id], v.d.mistakes.more:
				case cyclic:
					v.failf("the projects depend on one another in a cycle, %s; remove one link", shorten(strings.Join(trail[start:], " -> ")+" -> "+name))
				default:
					visit(dep)
					projects, seen[dep.id] = append(projects, dep.id), true
				}
			}
		}
		delete(open, m.listing)
		r.dependencies[m.listing], trail = projects, trail[:len(trail)-1]
	}
	for _, m := range r.members {
		visit(m)
	}
}
