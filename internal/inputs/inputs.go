// Package inputs works out which files of a repository a project's plan depends
// on: its Terraform files and variable files, the local modules that it calls at
// any depth, the files that those name, Terragrunt's includes, and the files that
// its scripts mention.
//
// Nothing is executed. Expressions are evaluated only as far as needed to see a
// path, and whatever is not known, such as a variable's value, becomes a wildcard.
// In doubt a file counts as an input, because a needless plan costs less than a missed one.
package inputs

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/atoll/atoll/fsm"
)

// Commit is the files of a repository. Their names are clean, slash-separated
// and relative to its root, which is ".".
type Commit struct {
	// Files are the regular files and the symbolic links.
	Files []string
	// Links has the target of each symbolic link.
	Links map[string]string
	// Read follows links. Its error wraps fs.ErrNotExist for a missing file, and
	// may wrap syscall.EFBIG for one that is too large.
	Read func(name string) ([]byte, error)
}

// Model answers questions about one commit. It is not safe for concurrent use.
type Model struct {
	commit Commit
	// code and variables have the Terraform files and the variable files that lie directly in each directory.
	code, variables map[string][]string
	parsed          map[string]*file
	modules         map[moduleKey]*references
	// scripts has the commit's scripts by their base names, and mentions the words of lists of them.
	scripts  map[string][]string
	mentions map[string]mentions
	// err is the first failure to read the commit.
	err error
}

// New indexes a commit. Files are read only when they are needed.
func New(c Commit) *Model {
	c.Files = slices.Sorted(slices.Values(c.Files))
	m := &Model{
		commit: c, code: map[string][]string{}, variables: map[string][]string{},
		parsed: map[string]*file{}, modules: map[moduleKey]*references{}, mentions: map[string]mentions{},
	}
	for _, name := range c.Files {
		if dir := path.Dir(name); IsTerraform(name) {
			m.code[dir] = append(m.code[dir], name)
		} else if isVariables(name) {
			m.variables[dir] = append(m.variables[dir], name)
		}
	}
	return m
}

// Err is the first failure to read a file. After one, the model's answers are incomplete.
func (m *Model) Err() error { return m.err }

const terragruntFile = "terragrunt.hcl"

// IsTerraform reports whether a file gives its directory something to plan.
func IsTerraform(name string) bool {
	ext := path.Ext(strings.TrimSuffix(name, ".json"))
	return ext == ".tf" || ext == ".tofu" || path.Base(name) == terragruntFile
}

func isVariables(name string) bool { return path.Ext(strings.TrimSuffix(name, ".json")) == ".tfvars" }

// Root is a project, as far as its inputs depend on it.
type Root struct {
	Dir, Workspace string
	Distribution   fsm.Distribution
	// Commands are the command lines and arguments of its workflow, which may name variable files and scripts.
	Commands []string
}

// Set is the inputs of one project.
type Set struct {
	// dirs are the directories that relative paths start from: the project's,
	// and under Terragrunt that of its source too.
	dirs  []string
	parts []*references
	// copied is set if Terragrunt copies the project's files into its source, whose code may read any of them.
	copied bool
	// mentions has the words of the scripts that its plan runs.
	mentions mentions
}

// references is what one module, or one project's own configuration, refers to.
type references struct {
	paths []pattern
	// modules are directories whose Terraform files are inputs.
	modules []string
	// commands has the words of the command lines that it runs.
	commands []string
	// unreadable is a file that is past the parser's limits. It may refer to anything.
	unreadable string
}

// Of returns a project's inputs.
func (m *Model) Of(root Root) Set {
	own := m.newScope(root.Dir, nil)
	own.refs.modules = []string{root.Dir}
	own.refs.paths = []pattern{{text: ".terraform.lock.hcl"}}
	own.addPath(path.Join("env", root.Workspace+".tfvars"), asFile)
	for _, name := range m.variables[root.Dir] {
		own.addFile(name, nativeSyntax)
	}
	for _, line := range root.Commands {
		own.addCommand(expandCommand(line, root))
	}
	set := Set{dirs: []string{root.Dir}, parts: []*references{own.refs}}
	if m.has(path.Join(root.Dir, terragruntFile)) {
		unit := m.unit(root.Dir)
		set.dirs, set.parts = append(set.dirs, unit.modules...), append(set.parts, &unit.references)
		set.copied = unit.hasSource
	}
	seen := map[string]bool{}
	for i := 0; i < len(set.parts); i++ {
		for _, dir := range set.parts[i].modules {
			if !seen[dir] {
				seen[dir], set.parts = true, append(set.parts, m.module(dir, root.Distribution))
			}
		}
	}
	set.mentions = m.mentionsOf(m.scriptsOf(set))
	return set
}

// moduleKey is a directory as one distribution reads it.
type moduleKey struct {
	dir          string
	distribution fsm.Distribution
}

// module returns what the Terraform files of a directory refer to.
func (m *Model) module(dir string, d fsm.Distribution) *references {
	key := moduleKey{dir, d}
	if m.modules[key] == nil {
		names := m.moduleFiles(dir, d)
		s := m.newScope(dir, names)
		for _, name := range names {
			s.addFile(name, nativeSyntax)
		}
		m.modules[key] = s.refs
	}
	return m.modules[key]
}

// moduleFiles lists the files in dir that a distribution would parse, in order.
func (m *Model) moduleFiles(dir string, d fsm.Distribution) []string {
	return slices.DeleteFunc(slices.Clone(m.code[dir]), func(file string) bool {
		name := strings.TrimSuffix(file, ".json")
		stem, isTF := strings.CutSuffix(name, ".tf")
		switch {
		case strings.HasPrefix(path.Base(file), "."):
			return true
		case d != fsm.OpenTofu:
			return !isTF
		case isTF:
			return m.has(stem + ".tofu" + file[len(name):])
		}
		return !strings.HasSuffix(name, ".tofu")
	})
}

// Dirs lists the directories that directly hold Terraform files, in order.
func (m *Model) Dirs() []string { return slices.Sorted(maps.Keys(m.code)) }

// has reports whether name is a file, a link or a directory.
func (m *Model) has(name string) bool {
	return m.isFile(name) || len(withPrefix(m.commit.Files, name+"/")) > 0
}

func (m *Model) isFile(name string) bool {
	_, found := slices.BinarySearch(m.commit.Files, name)
	return found
}

// read returns a parsed file, which is empty if the file is missing.
func (m *Model) read(name string, as syntax) *file {
	if m.parsed[name] == nil {
		m.parsed[name] = &file{}
		switch data, err := m.commit.Read(name); {
		case err == nil:
			m.parsed[name] = parseCached(data, syntaxOf(name, as))
		case errors.Is(err, syscall.EFBIG):
			m.parsed[name].unreadable = true
		case !errors.Is(err, fs.ErrNotExist):
			m.err = cmp.Or(m.err, err)
		}
	}
	return m.parsed[name]
}

// maxLinks is how many symbolic links are followed in a row.
const maxLinks = 8

// realPath replaces the symbolic links in name by their targets.
func (m *Model) realPath(name string) string {
	for range maxLinks {
		link := name
		for link != "." && m.commit.Links[link] == "" {
			link = path.Dir(link)
		}
		if link == "." || path.IsAbs(m.commit.Links[link]) {
			break
		}
		name = path.Join(path.Dir(link), m.commit.Links[link], name[len(link):])
	}
	return name
}

// withPrefix returns those of the sorted names that start with prefix.
func withPrefix(sorted []string, prefix string) []string {
	from, _ := slices.BinarySearch(sorted, prefix)
	n, _ := slices.BinarySearchFunc(sorted[from:], prefix, func(name, prefix string) int {
		if strings.HasPrefix(name, prefix) {
			return -1
		}
		return 1
	})
	return sorted[from : from+n]
}
