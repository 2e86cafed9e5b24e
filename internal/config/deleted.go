package config

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/inputs"
)

// Deleted lists the projects of an earlier commit whose last Terraform file the
// change deletes. Those that live on in another directory are listed as moves instead.
func (r *Repo) Deleted(before *Repo, changed []string) (deleted []fsm.Project, moved []fsm.Move, _ error) {
	c := r.newChange(changed)
	emptied := c.emptied
	var projects []Project
	for _, m := range before.listedProjects {
		dir := m.id.Dir
		from, to := withPrefix(c.files.files, dir+"/")
		if before.tree.dirs[dir] && (emptied[dir] || !r.tree.dirs[dir] && from < to) {
			projects = append(projects, before.listed(m, ""))
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(emptied)) {
		if before.discovers() && before.isDiscoverable(dir) {
			projects = append(projects, before.discovered(dir, ""))
		}
	}
	added := r.addedStates(before)
	for _, p := range projects {
		if to := added[before.stateAddress(p)]; to != "" {
			moved = append(moved, fsm.Move{From: p.Project, To: to})
		} else {
			deleted = append(deleted, p.Project)
		}
	}
	return deleted, moved, cmp.Or(before.tree.inputs.Err(), r.tree.inputs.Err())
}

// MovedTo returns the new directory that has the state which p had in an earlier commit, or "".
func (r *Repo) MovedTo(before *Repo, p fsm.Project) string {
	old, _ := before.Current(p)
	return r.addedStates(before)[before.stateAddress(old)]
}

// LoadEarlier is Load for a commit whose pre hooks are not run, and whose config may
// have been invalid. If it lists no projects for one of those reasons, they are discovered.
func (r Rules) LoadEarlier(tree Tree) *Repo {
	repo, err := r.Load(tree)
	if err != nil {
		repo = r.newRepo(tree, repoFile{})
	}
	repo.mustDiscover = err != nil || len(repo.listedProjects) == 0 && len(r.merged.Pre) > 0
	return repo
}

// Unlisted returns a project with the server's settings, and the placement of a workflow.
func (r *Repo) Unlisted(p fsm.Project, workflow string) Project {
	return r.buildProject(p, "", settings{Workflow: &workflow})
}

// stateAddress identifies a project's state. It is "" if that cannot be told from the files.
func (r *Repo) stateAddress(p Project) string {
	choosesState := func(line string) bool {
		return strings.Contains(line, "backend") || strings.Contains(line, "REPO_REL_DIR")
	}
	address := r.tree.inputs.StateAddress(p.Dir, p.Distribution)
	if address == "" || slices.ContainsFunc(p.Workflow.commands(), choosesState) {
		return ""
	}
	return p.Workspace + "\n" + address
}

// addedStates maps the state of each project in a new directory to that directory.
func (r *Repo) addedStates(before *Repo) map[string]string {
	states, isNew := map[string]string{}, map[string]bool{}
	for _, dir := range r.tree.moduleDirs {
		if isNew[dir] = !before.tree.isModule(dir); isNew[dir] && !r.dirs[dir] {
			states[r.stateAddress(r.discovered(dir, ""))] = dir
		}
	}
	for _, m := range r.listedProjects {
		if isNew[m.id.Dir] {
			states[r.stateAddress(r.listed(m, ""))] = m.id.Dir
		}
	}
	delete(states, "")
	return states
}

// Current returns what has become of a project of an earlier commit, which may
// have been renamed since. It returns false if nothing is left to plan it from.
func (r *Repo) Current(p fsm.Project) (Project, bool) {
	m, listed := r.find(p)
	if others := r.byLocation[locationOf(p)]; !listed && len(others) == 1 {
		m, listed = others[0], true
	}
	if listed {
		project := r.listed(m, "")
		return project, r.tree.isModule(p.Dir) || r.tree.dirs[p.Dir] && project.Workflow.isScripted()
	}
	return r.buildProject(p, ""), p.Name == "" && r.tree.isModule(p.Dir)
}

// MayDelete reports whether Deleted can find anything, so that the earlier commit has to be read.
func (r *Repo) MayDelete(changed []string) bool {
	return slices.ContainsFunc(changed, func(file string) bool {
		return !r.tree.files[file] && (!r.tree.dirs[path.Dir(file)] || inputs.IsTerraform(file))
	})
}
