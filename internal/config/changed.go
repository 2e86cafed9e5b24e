package config

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/atoll/atoll/internal/inputs"
)

// Changed returns the projects that a plan without flags covers. They are
// sorted by Group, then in the config's order, with discovered projects last,
// by directory. If autoplan is set, it leaves out those that have turned
// autoplan off.
func (r *Repo) Changed(changed []string, autoplan bool) ([]Project, error) {
	c := r.newChange(changed)
	var projects []Project
	for _, m := range r.listedProjects {
		if autoplan && !m.autoplan || c.emptied[m.id.Dir] {
			continue
		}
		why, ok := c.selects(m)
		if ok && r.tree.dirs[m.id.Dir] {
			projects = append(projects, r.listed(m, why))
		} else if _, isLeaf := r.tree.leaf(m.id.Dir); ok && isLeaf {
			// A link may lead anywhere. Skipping it silently would look as if
			// there were nothing to plan.
			return nil, r.tree.refuseDir(m.id.Dir)
		}
	}
	if r.discovers() {
		projects = append(projects, c.discover()...)
	}
	return sortByGroup(projects), r.tree.inputs.Err()
}

// Unselected lists the changed Terraform files that belong to none of the
// projects that Changed has returned for them. It leaves out ignore_paths.
func (r *Repo) Unselected(changed []string, selected []Project) []string {
	c := r.newChange(changed)
	left := map[string]bool{}
	for _, file := range c.files.all(terraformFiles) {
		if dir := path.Dir(file); (r.tree.files[file] || r.tree.isModule(dir)) && !r.autodiscover().ignores(dir) && !isStateOrLint(file) {
			left[file] = true
		}
	}
	for _, p := range selected {
		if len(left) == 0 {
			break
		}
		for file := range c.inputs.In(r.inputsOf(p)) {
			delete(left, file)
		}
		patterns := defaultWhenModified
		if m, listed := r.find(p.Project); listed {
			patterns = orList(m.whenModified, patterns)
		}
		for _, file := range c.files.below(p.Dir, patterns) {
			delete(left, file)
		}
	}
	return slices.Sorted(maps.Keys(left))
}

// Touched returns a test of whether these files change a project's inputs. args
// are those of its plan, which may name variable files.
func (r *Repo) Touched(changed []string) func(p Project, args []string) (bool, error) {
	c := r.newChange(changed)
	return func(p Project, args []string) (bool, error) {
		m, _ := r.find(p.Project)
		if len(changed) == 0 {
			return false, nil
		} else if m.projectEntry != nil && m.whenModified != nil {
			_, ok := c.selects(m)
			return ok, r.tree.inputs.Err()
		}
		// The default patterns also catch variable files that only a script names. They
		// must not catch other projects that merely lie below this one.
		isOwn := func(file string) bool {
			return path.Dir(file) == p.Dir || !r.tree.isModule(path.Dir(file)) && !inputs.IsTerraform(file)
		}
		if slices.ContainsFunc(c.files.below(p.Dir, defaultWhenModified), isOwn) {
			return true, nil
		}
		if r.rules.server.defaults.AutoplanModules == ModulesOff {
			_, ok := c.files.first(p.Dir, defaultWhenModified)
			return ok, nil
		}
		for range c.inputs.In(r.inputsOf(p, args...)) {
			return true, nil
		}
		return false, r.tree.inputs.Err()
	}
}

// Reaches is like Touched, but also counts the inputs that when_modified or --autoplan-modules leave out.
func (r *Repo) Reaches(changed []string, p Project) (bool, error) {
	for range r.tree.inputs.Change(changed).In(r.inputsOf(p)) {
		return true, nil
	}
	return r.Touched(changed)(p, nil)
}

// change is a set of changed files, indexed for matching against projects.
type change struct {
	repo   *Repo
	files  *fileSet
	inputs *inputs.Change
	// emptied has the directories whose last Terraform file was deleted.
	emptied map[string]bool
}

func (r *Repo) newChange(changed []string) *change {
	c := &change{repo: r, files: newFileSet(changed), inputs: r.tree.inputs.Change(changed), emptied: map[string]bool{}}
	for _, file := range changed {
		if dir := path.Dir(file); inputs.IsTerraform(file) && !r.tree.files[file] && !r.tree.isModule(dir) {
			c.emptied[dir] = true
		}
	}
	return c
}

// selects says why the change selects a listed project, if it does.
func (c *change) selects(m listedProject) (why string, ok bool) {
	if file, ok := c.files.first(m.id.Dir, orList(m.whenModified, defaultWhenModified)); ok {
		return file + " matches when_modified", true
	}
	if m.whenModified != nil && c.repo.rules.server.defaults.AutoplanModules != ModulesAlways {
		return "", false
	}
	return c.reaches(c.repo.listed(m, ""), nil)
}

// reaches says which changed file is one of a project's inputs, if one is.
func (c *change) reaches(p Project, ignored map[string]bool) (why string, ok bool) {
	if !c.repo.followsInputs(p.Dir) {
		return "", false
	}
	set := c.repo.inputsOf(p)
	for file := range c.inputs.In(set) {
		if unreadable := set.Unreadable(); unreadable != "" {
			return unreadable + " is too large or too deeply nested to tell which files it uses", true
		} else if !ignored[file] {
			return "it uses " + file, true
		}
	}
	if c.repo.rules.server.defaults.AutoplanModules == ModulesAlways && c.repo.dirs[p.Dir] {
		if files := c.inputs.InModules(set); len(files) > 0 {
			return files[0] + " is in one of its modules", true
		}
	}
	return "", false
}

// followsInputs reports whether the flags let a project in dir be selected through its inputs.
func (r *Repo) followsInputs(dir string) bool {
	server := r.rules.server
	switch {
	case server.defaults.AutoplanModules == ModulesOff:
		return false
	case len(server.indexedFiles) == 0:
		return true
	case r.indexed == nil:
		r.indexed = r.tree.dirsWith(server.indexedFiles)
	}
	return r.indexed[dir]
}

func (r *Repo) inputsOf(p Project, args ...string) inputs.Set {
	return r.tree.inputs.Of(inputs.Root{Dir: p.Dir, Workspace: p.Workspace, Distribution: p.Distribution, Commands: append(p.Workflow.commands(), args...)})
}

// commands lists the text of the steps that plan and apply.
func (w Workflow) commands() (lines []string) {
	for _, step := range slices.Concat(w.Plan, w.Apply) {
		if line := cmp.Or(step.Command.Line, step.Value); line != "" {
			lines = append(lines, line)
		}
		lines = append(lines, step.ExtraArgs...)
	}
	return lines
}
