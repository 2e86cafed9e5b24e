package config

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/atoll/atoll/fsm"
)

// Changed returns the projects that a plan without flags covers. They are
// sorted by Group, then in the config's order, with discovered projects last,
// by directory. If autoplan is set, it leaves out those that have turned
// autoplan off.
func (r *Repo) Changed(changed []string, autoplan bool) ([]Project, error) {
	c, err := r.newChange(changed, r.discovers())
	if err != nil {
		return nil, err
	}
	var projects []Project
	for _, m := range r.listedProjects {
		why, ok := c.selects(m)
		if !ok || autoplan && !m.autoplan {
			continue
		}
		if r.tree.dirs[m.id.Dir] {
			projects = append(projects, r.listed(m, why))
		} else if _, isLeaf := r.tree.leaf(m.id.Dir); isLeaf {
			// A link may lead anywhere. Skipping it silently would look as if
			// there were nothing to plan.
			return nil, r.tree.refuseDir(m.id.Dir)
		}
	}
	if !r.discovers() {
		return sortByGroup(projects), nil
	}
	found := c.discover()
	for _, dir := range slices.Sorted(maps.Keys(found)) {
		if r.dirs[dir] || r.autodiscover().ignores(dir) {
			continue
		}
		workspace, err := r.code.workspace(module{dir, r.rules.server.defaults.Distribution})
		if err != nil {
			return nil, err
		}
		projects = append(projects, r.buildProject(fsm.Project{Dir: dir, Workspace: workspace}, found[dir]))
	}
	return sortByGroup(projects), nil
}

// Touched returns a test of whether these files affect a project. For a project
// that is not listed, the test applies the rules of discovery, regardless of
// its mode and ignore_paths.
func (r *Repo) Touched(changed []string) (func(Project) bool, error) {
	c, err := r.newChange(changed, true)
	if err != nil {
		return nil, err
	}
	found := c.discover()
	// A directory that discovery would never pick can still be planned with -d.
	for _, file := range c.triggers() {
		found[path.Dir(file)] = file
	}
	return func(p Project) bool {
		if m, listed := r.find(p.Project); listed {
			_, ok := c.selects(m)
			return ok
		}
		return found[p.Dir] != ""
	}, nil
}

// change is a set of changed files, indexed for matching against projects.
type change struct {
	repo  *Repo
	files *fileSet
	// graph is empty unless modules are autoplanned.
	graph moduleGraph
	// users maps indexed projects to a changed file in them or in their modules.
	users map[module]string
}

// newChange indexes the modules of listed projects, and of the others if unlisted is set.
func (r *Repo) newChange(changed []string, unlisted bool) (*change, error) {
	c := &change{repo: r, files: newFileSet(changed)}
	var err error
	if c.graph, err = r.indexModules(c.files.files, unlisted); err != nil {
		return nil, err
	}
	c.users = c.graph.projectsUsing(c.files.files)
	return c, nil
}

func (c *change) selects(m listedProject) (why string, ok bool) {
	if file, ok := c.files.first(m.id.Dir, m.whenModified); ok {
		return file + " matches when_modified", true
	}
	file, ok := c.users[c.repo.moduleOf(m)]
	return whyModule(file, m.id.Dir), ok
}

func whyModule(file, dir string) string {
	if path.Dir(file) == dir {
		return file + " is in its directory"
	}
	return file + " is in a module that it uses"
}

func (r *Repo) moduleOf(m listedProject) module {
	return module{m.id.Dir, cmp.Or(m.distribution, r.rules.server.defaults.Distribution)}
}
