package config

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/atoll/atoll/fsm"
)

// Matcher returns a test of whether any of a command's selectors names a project.
// A regular expression must match the whole name.
func Matcher(selectors ...fsm.Selector) (_ func(fsm.Project) bool, err error) {
	tests := make([]func(fsm.Project) bool, len(selectors))
	for i, sel := range selectors {
		if tests[i], err = matcher(sel); err != nil {
			return nil, err
		}
	}
	return func(p fsm.Project) bool {
		return slices.ContainsFunc(tests, func(matches func(fsm.Project) bool) bool { return matches(p) })
	}, nil
}

func matcher(sel fsm.Selector) (func(fsm.Project) bool, error) {
	want := sel.Project()
	switch {
	case sel.All():
		return func(fsm.Project) bool { return true }, nil
	case sel.Name != "" && sel.Pattern:
		// The expression is compiled alone first, so that "a)|(b" cannot break
		// out of the anchors.
		re, err := compileRegex(sel.Name)
		if err == nil {
			re, err = compileRegex("^(?:" + sel.Name + ")$")
		}
		if err != nil {
			return nil, commandErrorf("The project name %s is not a regular expression: %v.", quote(sel.Name), err)
		}
		return func(p fsm.Project) bool { return p.Name != "" && re.MatchString(p.Name) }, nil
	case sel.Name != "":
		return func(p fsm.Project) bool { return p.Name == sel.Name }, nil
	case sel.Pattern:
		if err := checkGlob(want.Dir); err != nil {
			return nil, commandErrorf("The directory %s is not a glob: %v.", quote(want.Dir), err)
		}
		return func(p fsm.Project) bool { return p.Workspace == want.Workspace && matchGlob(want.Dir, p.Dir) }, nil
	}
	dir := norm.NFC.String(want.Dir)
	return func(p fsm.Project) bool { return p.Workspace == want.Workspace && norm.NFC.String(p.Dir) == dir }, nil
}

// Select returns the projects that a command's -d, -w and -p name, in the same
// order as Changed. Without these flags it returns what Changed does. It
// returns no projects for a command that should be ignored without a reply.
// Except for failures to read the tree, its errors are plain text for the
// command's author.
func (r *Repo) Select(sel fsm.Selector, changed []string) ([]Project, error) {
	if sel.All() {
		return r.Changed(changed, false)
	}
	matches, err := Matcher(sel)
	if err != nil {
		return nil, err
	}
	const why = "the command names it"
	var projects []Project
	for _, m := range r.listedProjects {
		if matches(m.id) {
			projects = append(projects, r.listed(m, why))
		}
	}
	want := sel.Project()
	want.Dir = r.tree.normalizeDir(want.Dir)
	exact := sel.Name == "" && !sel.Pattern
	switch {
	case len(projects) > 0:
		err = r.checkSeveral(sel, projects)
	case exact && r.dirs[want.Dir]:
		err = r.refuseWorkspace(want)
	case r.rules.server.defaults.SilenceNoProjects && len(r.listedProjects) > 0, exact && r.discovers() && r.autodiscover().ignores(want.Dir):
		return nil, nil
	case exact:
		projects = []Project{r.buildProject(want, why)}
		if !projects[0].Workflow.isScripted() && !r.tree.isModule(want.Dir) {
			err = r.tree.refuseDir(want.Dir)
		}
	default:
		err = r.refuseUnmatched(sel)
	}
	if err != nil {
		return nil, err
	}
	return r.checkSelected(sel, projects, changed)
}

// isScripted reports whether the plan stage has a run step, and so may have something to plan without Terraform files.
func (w Workflow) isScripted() bool {
	return slices.ContainsFunc(w.Plan, func(s Step) bool { return s.Kind == StepRun })
}

// checkSelected checks the selected projects against the tree and
// --restrict-file-list.
func (r *Repo) checkSelected(sel fsm.Selector, projects []Project, changed []string) ([]Project, error) {
	if r.rules.server.defaults.RestrictFileList {
		var err error
		if projects, err = restrict(sel, projects, changed); err != nil {
			return nil, err
		}
	}
	for _, p := range projects {
		if !r.tree.dirs[p.Dir] {
			return nil, r.tree.refuseDir(p.Dir)
		}
	}
	return sortByGroup(projects), nil
}

func (r *Repo) checkSeveral(sel fsm.Selector, projects []Project) error {
	if len(projects) > 1 && sel.Name == "" && !sel.Pattern {
		var names []string
		for _, p := range projects {
			if p.Name != "" {
				names = append(names, p.Name)
			}
		}
		return commandErrorf("Several projects share the directory %s and the workspace %s. Choose with -p: %s.", quote(projects[0].Dir), quote(projects[0].Workspace), quoteAll(names))
	}
	return r.CheckRegex(sel, len(projects))
}

// CheckRegex checks a -p that matches n projects against
// allowed_regexp_prefixes.
func (r *Repo) CheckRegex(sel fsm.Selector, n int) error {
	prefixes := r.file.regexPrefixes
	if n > 1 && sel.Name != "" && len(prefixes) > 0 && !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(sel.Name, prefix) }) {
		return commandErrorf("The expression %s matches several projects, so it must start with one of the allowed_regexp_prefixes: %s.", quote(sel.Name), quoteAll(prefixes))
	}
	return nil
}

func (r *Repo) refuseWorkspace(want fsm.Project) error {
	workspaces := map[string]bool{}
	for at := range r.byLocation {
		if at.dir == want.Dir {
			workspaces[at.workspace] = true
		}
	}
	return commandErrorf("%s does not list the workspace %s for the directory %s. Choose with -w: %s.",
		r.File, quote(want.Workspace), quote(want.Dir), quoteAll(slices.Sorted(maps.Keys(workspaces))))
}

func (r *Repo) refuseUnmatched(sel fsm.Selector) error {
	switch {
	case r.File == "" && sel.Name != "":
		return commandError("Only a config such as atlantis.yaml gives projects names, and this repository has none. Choose a directory with -d.")
	case r.File == "":
		return commandError("A glob chooses among the projects of a config such as atlantis.yaml, and this repository has none.")
	case sel.Name == "":
		return commandErrorf("%s lists no project that matches %s in the workspace %s.", r.File, quote(sel.Dir), quote(sel.Project().Workspace))
	}
	problem := fmt.Sprintf("%s lists no project named %s.", r.File, quote(sel.Name))
	if suggestion, _ := closestSpelling(sel.Name, r.sortedNames()); suggestion != "" {
		problem += fmt.Sprintf(" Did you mean %s?", quote(suggestion))
	}
	return commandError(problem)
}

// restrict applies --restrict-file-list.
func restrict(sel fsm.Selector, projects []Project, changed []string) ([]Project, error) {
	dirs := map[string]bool{}
	if sel.Name != "" {
		for _, p := range projects {
			dirs[p.Dir] = true
		}
		if i := slices.IndexFunc(changed, func(file string) bool { return !dirs[path.Dir(file)] }); i >= 0 {
			return nil, commandErrorf("This server allows -p only if every changed file lies directly in a project that it names, and %s does not.", quote(changed[i]))
		}
		return projects, nil
	}
	for _, file := range changed {
		dirs[path.Dir(file)] = true
	}
	if projects = slices.DeleteFunc(projects, func(p Project) bool { return !dirs[p.Dir] }); len(projects) == 0 {
		return nil, commandErrorf("This server plans only directories that the pull request changes, and it changes no file directly in %s.", quote(sel.Project().Dir))
	}
	return projects, nil
}

// refuseDir says why there is nothing to plan in dir.
func (t Tree) refuseDir(dir string) error {
	var problem string
	switch leaf, isLeaf := t.leaf(dir); {
	case isLeaf:
		problem = fmt.Sprintf("%s is a file or a symbolic link, not a directory.", quote(leaf))
	case dir == ".":
		problem = `The root of the repository, ".", has no Terraform files.`
	case t.dirs[dir]:
		problem = fmt.Sprintf("The directory %s has no Terraform files.", quote(dir))
	default:
		problem = fmt.Sprintf("There is no directory %s in this pull request.", quote(dir))
	}
	if suggestion := t.nearestModule(dir); suggestion != "" {
		problem += fmt.Sprintf(" Did you mean %s?", quote(suggestion))
	}
	return commandError(problem)
}

// nearestModule guesses which directory of Terraform files was meant by name.
// It prefers one below or above name, then one whose path ends in name, then
// the one with the closest spelling.
func (t Tree) nearestModule(name string) string {
	modules := slices.SortedStableFunc(slices.Values(t.moduleDirs), func(a, b string) int {
		return cmp.Compare(strings.Count(a, "/"), strings.Count(b, "/"))
	})
	for _, dir := range modules {
		if name == "." || strings.HasPrefix(dir, name+"/") {
			return dir
		}
	}
	if t.files[name] || t.dirs[name] {
		for dir := name; dir != "."; {
			if dir = path.Dir(dir); t.isModule(dir) {
				return dir
			}
		}
	}
	for _, dir := range modules {
		if strings.HasSuffix(dir, "/"+name) {
			return dir
		}
	}
	best, _ := closestSpelling(name, modules)
	return best
}
