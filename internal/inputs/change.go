package inputs

import (
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
)

// maxAliases bounds the names that symbolic links give to changed files.
const maxAliases = 1_000_000

// Change is a set of changed files, indexed for finding the projects that it affects.
type Change struct {
	model *Model
	// files maps each changed file to itself, and each path that leads to one through symbolic links to that file.
	files map[string]string
	// sorted has the keys of files, and names every part of them.
	sorted []string
	names  map[string]bool
	// direct has the keys of files, by directory.
	direct map[string][]string
	// mayBeDirs is set if a changed file may be a link or a submodule, with paths below it.
	mayBeDirs bool
}

// Change indexes files that were added, changed or deleted. A submodule is one such file.
func (m *Model) Change(files []string) *Change {
	c := &Change{model: m, files: map[string]string{}, names: map[string]bool{}, direct: map[string][]string{}}
	for _, name := range files {
		c.files[name], c.mayBeDirs = name, c.mayBeDirs || !m.isFile(name) || m.commit.Links[name] != ""
	}
	c.sorted = slices.Sorted(maps.Keys(c.files))
	for range maxLinks {
		if !c.addAliases(m) {
			break
		}
	}
	for _, name := range c.sorted {
		c.direct[path.Dir(name)] = append(c.direct[path.Dir(name)], name)
		for part := range strings.SplitSeq(name, "/") {
			c.names[part] = true
		}
	}
	return c
}

// addAliases adds the paths that reach a changed file through one more link.
func (c *Change) addAliases(m *Model) (added bool) {
	for link, target := range m.commit.Links {
		target, inRepo := resolve(target, path.Dir(link))
		if !inRepo || isAtOrAbove(target, link) { // a link to its own parent would give endless paths
			continue
		}
		if changed, ok := c.atOrAbove(target); ok && c.files[link] == "" {
			c.files[link] = c.files[changed]
		}
		for _, changed := range withPrefix(c.sorted, target+"/") {
			if alias := link + changed[len(target):]; c.files[alias] == "" {
				c.files[alias] = c.files[changed]
			}
		}
		if len(c.files) > maxAliases {
			m.err = fmt.Errorf("symbolic links give the changed files more than %d paths", maxAliases)
			return false
		}
	}
	added = len(c.files) > len(c.sorted)
	c.sorted = slices.Sorted(maps.Keys(c.files))
	return added
}

func (c *Change) atOrAbove(name string) (string, bool) {
	for ; name != "."; name = path.Dir(name) {
		if c.files[name] != "" {
			return name, true
		}
	}
	return "", false
}

// In yields the changed files that are in a set, perhaps more than once.
func (c *Change) In(set Set) iter.Seq[string] {
	return func(yield func(string) bool) {
		each := func(paths []string) bool {
			return !slices.ContainsFunc(paths, func(name string) bool { return !yield(c.files[name]) })
		}
		if !each(c.directlyIn(set.dirs[0], isVariables)) || set.copied && !each(c.copiedFrom(set.dirs[0])) || !each(c.mentionedBy(set)) {
			return
		}
		for _, part := range set.parts {
			if part.unreadable != "" {
				each(c.sorted)
				return
			}
			for _, dir := range part.modules {
				if !each(c.directlyIn(dir, IsTerraform)) {
					return
				}
			}
			for _, p := range part.paths {
				if name := p.lastName(); name != "" && !c.names[name] && !c.mayBeDirs {
					continue
				}
				for _, dir := range set.dirs {
					if !each(c.covered(p, dir)) {
						return
					}
				}
			}
		}
	}
}

// copiedFrom lists the changed files below a unit's directory, except for
// documentation, hidden files, and the files of other units and modules.
func (c *Change) copiedFrom(unit string) []string {
	below := c.sorted
	if unit != "." {
		below = withPrefix(c.sorted, unit+"/")
	}
	return slices.DeleteFunc(slices.Clone(below), func(name string) bool {
		for above := name; above != unit; above = path.Dir(above) {
			if len(c.model.code[above]) > 0 || strings.HasPrefix(path.Base(above), ".") {
				return true
			}
		}
		return path.Ext(name) == ".md" || IsTerraform(name)
	})
}

// InModules returns the changed files of any kind that lie directly in a set's modules.
func (c *Change) InModules(set Set) (files []string) {
	for _, part := range set.parts {
		for _, dir := range part.modules {
			for _, name := range c.direct[dir] {
				files = append(files, c.files[name])
			}
		}
	}
	return files
}

func (c *Change) directlyIn(dir string, wanted func(string) bool) []string {
	if changed, ok := c.atOrAbove(dir); ok {
		return []string{changed}
	}
	return slices.DeleteFunc(slices.Clone(c.direct[dir]), func(name string) bool { return !wanted(name) })
}

// covered lists the changed paths that a pattern covers in the project in dir.
func (c *Change) covered(p pattern, dir string) []string {
	name, inRepo := resolve(p.text, dir)
	if !inRepo {
		return nil
	}
	start, _, hasWildcard := strings.Cut(name, wildcard)
	if hasWildcard {
		if changed, ok := c.atOrAbove(path.Dir(start + "x")); ok {
			return []string{changed}
		}
		return slices.DeleteFunc(slices.Clone(withPrefix(c.sorted, start)), func(changed string) bool {
			return !match(name, changed) && !match(name+"/"+wildcard, changed)
		})
	}
	switch changed, ok := c.atOrAbove(name); {
	case ok:
		return []string{changed}
	case p.below == never, p.below == unlessAbove && isAtOrAbove(name, dir):
		return nil
	case name == ".":
		return c.sorted
	}
	return withPrefix(c.sorted, name+"/")
}

// Unreadable names a file of the set that is too large or too deeply nested to
// parse, if there is one. The set then contains every file.
func (s Set) Unreadable() string {
	for _, part := range s.parts {
		if part.unreadable != "" {
			return part.unreadable
		}
	}
	return ""
}
