package config

import (
	"slices"

	"github.com/atoll/atoll/internal/inputs"
)

// LocalState returns the file in which a project's state would lie in a checkout, or "" if it has a backend elsewhere.
func (r *Repo) LocalState(p Project) string {
	return r.tree.inputs.LocalState(inputs.Root{Dir: p.Dir, Workspace: p.Workspace, Distribution: p.Distribution})
}

// HasTerraform reports whether a directory directly holds Terraform files.
func (r *Repo) HasTerraform(dir string) bool { return r.tree.modules[dir] }

// Naming returns a function that says which of some files a project's configuration names. They need not exist.
func (r *Repo) Naming(files []string) func(Project) []string {
	index := r.tree.inputs.Change(files)
	return func(p Project) []string { return slices.Collect(index.In(r.inputsOf(p))) }
}

// WithDependencies returns a directory, and the Terragrunt units that it depends on at any depth.
func (r *Repo) WithDependencies(dir string) []string {
	dirs := []string{dir}
	for i := 0; i < len(dirs); i++ {
		for _, next := range r.tree.inputs.Dependencies(dirs[i]) {
			if !slices.Contains(dirs, next) {
				dirs = append(dirs, next)
			}
		}
	}
	return dirs
}
