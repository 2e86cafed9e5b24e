package config

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// autodiscover returns the settings in force: the server's block, else the
// repository's, else the flag.
func (r *Repo) autodiscover() autodiscover {
	own := r.file.autodiscover
	if server := r.rules.merged.Autodiscover; server != nil {
		return autodiscover{cmp.Or(server.Mode, discoverAuto), orList(server.Ignore, own.Ignore)}
	}
	return autodiscover{cmp.Or(own.Mode, r.rules.server.defaults.Autodiscover), own.Ignore}
}

func (r *Repo) discovers() bool {
	mode := r.autodiscover().Mode
	return mode == discoverEnabled || mode == discoverAuto && len(r.listedProjects) == 0
}

// triggers lists the changed files that discovery looks at.
func (c *change) triggers() []string {
	return slices.DeleteFunc(c.files.all(c.repo.rules.server.autoplanFiles), func(file string) bool {
		return strings.Contains(file, "terraform.tfstate") || strings.Contains(file, "tflint.hcl")
	})
}

// discover returns the directories that the change selects, each with the
// reason.
//
// If the change deleted all of a directory's Terraform files, the directory is
// not selected, even if other files remain. Its backend is gone too, so a plan
// could only fail. A directory that never had Terraform files, such as one of
// variable files, is still selected, so that a change to it does not look as if
// it needed no plan.
func (c *change) discover() map[string]string {
	tree := c.repo.tree
	found := map[string]string{}
	var shared []string
	for _, file := range c.triggers() {
		if dir, ok := tree.owner(file); !ok {
			shared = append(shared, file)
		} else if found[dir] == "" && (tree.isModule(dir) || tree.files[file]) {
			found[dir] = "discovered from " + file
		}
	}
	for user, file := range c.graph.projectsUsing(shared) {
		if found[user.dir] == "" && user.distribution == c.repo.rules.server.defaults.Distribution {
			found[user.dir] = whyModule(file, user.dir)
		}
	}
	for _, file := range c.files.files {
		if dir := path.Dir(file); isTerraform(path.Base(file)) && !tree.isModule(dir) {
			delete(found, dir)
		}
	}
	return found
}

// owner finds the directory of the project that a file belongs to. A shared module has none.
func (t Tree) owner(file string) (string, bool) {
	dir := path.Dir(file)
	if path.Base(dir) == "env" {
		return path.Dir(dir), true
	}
	if above, _, ok := strings.Cut("./"+file, "/modules/"); ok {
		above = path.Clean(above)
		return above, t.isModule(above)
	}
	return dir, true
}
