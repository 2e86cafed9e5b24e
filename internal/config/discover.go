package config

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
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
	return r.mustDiscover || mode == discoverEnabled || mode == discoverAuto && len(r.listedProjects) == 0
}

func isStateOrLint(file string) bool {
	return strings.Contains(file, "terraform.tfstate") || strings.Contains(file, "tflint.hcl")
}

// discover returns the unlisted projects that the change selects, by directory.
func (c *change) discover() (projects []Project) {
	r := c.repo
	// --autoplan-file-list decides for the kinds of file that it is about.
	ignored, owned := map[string]bool{}, map[string]string{}
	for _, file := range c.files.all(terraformFiles) {
		ignored[file] = true
	}
	for _, file := range slices.Backward(c.files.all(r.rules.server.autoplanFiles)) {
		if ignored[file] = isStateOrLint(file); !ignored[file] && (r.tree.files[file] || r.tree.isModule(r.tree.owner(file))) {
			owned[r.tree.owner(file)] = file
		}
	}
	dirs := r.tree.dirsWith(r.rules.server.autoplanFiles)
	for dir := range owned {
		dirs[dir] = true
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		// A list that names other files than Terraform's is for other tools, whose projects have no Terraform files.
		otherTool := owned[dir] != "" && !r.tree.isModule(dir) && !c.emptied[dir] && len(newFileSet([]string{owned[dir]}).all(terraformFiles)) == 0
		if !r.isDiscoverable(dir) && (!otherTool || r.dirs[dir] || r.autodiscover().ignores(dir)) {
			continue
		}
		p, ok := r.discovered(dir, "discovered from "+owned[dir]), owned[dir] != ""
		if !ok {
			p.Why, ok = c.reaches(p, ignored)
		}
		if ok {
			projects = append(projects, p)
		}
	}
	return projects
}

// isDiscoverable reports whether dir is a project that the config leaves to discovery.
func (r *Repo) isDiscoverable(dir string) bool {
	if r.roots == nil {
		r.roots = r.tree.inputs.Roots(r.rules.server.defaults.Distribution)
	}
	return r.roots[dir] && !r.dirs[dir] && !r.autodiscover().ignores(dir)
}

func (r *Repo) discovered(dir, why string) Project {
	workspace := r.tree.inputs.CloudWorkspace(dir, r.rules.server.defaults.Distribution)
	if !isWorkspace(workspace) {
		workspace = fsm.DefaultWorkspace
	}
	return r.buildProject(fsm.Project{Dir: dir, Workspace: workspace}, why)
}

// owner is the directory that a file belongs to by its place alone.
func (t Tree) owner(file string) string {
	dir := path.Dir(file)
	if path.Base(dir) == "env" && !t.isModule(dir) {
		return path.Dir(dir)
	}
	if above, _, ok := strings.Cut("./"+file, "/modules/"); ok && t.isModule(path.Clean(above)) {
		return path.Clean(above)
	}
	return dir
}

// dirsWith returns the directories that hold or own a file which the patterns match.
func (t Tree) dirsWith(patterns []pattern) map[string]bool {
	dirs := map[string]bool{}
	for _, file := range newFileSet(slices.Collect(maps.Keys(t.files))).all(patterns) {
		if !isStateOrLint(file) {
			dirs[path.Dir(file)], dirs[t.owner(file)] = true, true
		}
	}
	return dirs
}
