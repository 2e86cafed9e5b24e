package config

import (
	"maps"
	"path"
	"slices"

	"github.com/atoll/atoll/fsm"
)

// module is a directory as one distribution reads it.
type module struct {
	dir          string
	distribution fsm.Distribution
}

// moduleGraph says which local modules the indexed projects call.
type moduleGraph struct {
	projects map[module]bool
	callers  map[module][]module
}

// indexModules reads the indexed projects and what they call. It reads nothing
// when no changed file can lie in a module.
func (r *Repo) indexModules(changed []string, unlisted bool) (moduleGraph, error) {
	server := r.rules.server
	inModule := func(file string) bool { return r.tree.isModule(path.Dir(file)) || isTerraform(path.Base(file)) }
	if len(server.indexedFiles) == 0 || !slices.ContainsFunc(changed, inModule) {
		return moduleGraph{}, nil
	}
	owners, holders := map[string]bool{}, map[string]bool{}
	for _, file := range newFileSet(slices.Collect(maps.Keys(r.tree.files))).all(server.indexedFiles) {
		if dir, ok := r.tree.owner(file); ok {
			owners[dir] = true
		}
		holders[path.Dir(file)] = true
	}
	var queue []module
	for _, m := range r.listedProjects {
		if owners[m.id.Dir] || holders[m.id.Dir] {
			queue = append(queue, r.moduleOf(m))
		}
	}
	for _, dir := range r.tree.moduleDirs {
		if unlisted && owners[dir] && !r.dirs[dir] {
			queue = append(queue, module{dir, server.defaults.Distribution})
		}
	}
	g := moduleGraph{projects: map[module]bool{}, callers: map[module][]module{}}
	for _, project := range queue {
		g.projects[project] = true
	}
	for seen := map[module]bool{}; len(queue) > 0; queue = queue[1:] {
		caller := queue[0]
		if seen[caller] {
			continue
		}
		seen[caller] = true
		dirs, err := r.code.calls(caller)
		if err != nil {
			return moduleGraph{}, err
		}
		for _, dir := range dirs {
			called := module{dir, caller.distribution}
			g.callers[called], queue = append(g.callers[called], caller), append(queue, called)
		}
	}
	return g, nil
}

// projectsUsing maps projects to the first file that lies directly in them, or
// in a module that they call at any depth.
func (g moduleGraph) projectsUsing(files []string) map[module]string {
	if len(g.projects) == 0 {
		return nil
	}
	reached := map[module]string{}
	var reach func(m module, file string)
	reach = func(m module, file string) {
		if reached[m] == "" {
			reached[m] = file
			for _, caller := range g.callers[m] {
				reach(caller, file)
			}
		}
	}
	for _, file := range files {
		reach(module{path.Dir(file), fsm.Terraform}, file)
		reach(module{path.Dir(file), fsm.OpenTofu}, file)
	}
	maps.DeleteFunc(reached, func(m module, _ string) bool { return !g.projects[m] })
	return reached
}
