package inputs

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxConfigs bounds the Terragrunt files that one unit is followed into.
const maxConfigs = 1000

// unit is what a directory's terragrunt.hcl refers to. Its modules are its sources.
type unit struct {
	references
	dir string
	// included are the files of its include blocks.
	included []string
	// dependencies are the directories of the units that it depends on.
	dependencies []string
	// hasCode is set if it gets Terraform code from a source or a generate block, or may get it from an include.
	hasCode bool
	// hasSource is set if it or an included file has a source, local or not.
	hasSource bool
	configs   map[configKey]*scope
}

// configKey is a file, and the value of get_terragrunt_dir() in it. An included
// file has the directory of the file that includes it.
type configKey struct{ name, dir string }

// terragruntScope is what the scope of a Terragrunt file has beyond a module's.
type terragruntScope struct {
	unit *unit
	// parents are the values of get_parent_terragrunt_dir().
	parents  []string
	includes map[string][]*scope
}

func (m *Model) unit(dir string) *unit {
	u := &unit{dir: dir, configs: map[configKey]*scope{}}
	name := path.Join(dir, terragruntFile)
	u.config(m, name, dir)
	f := m.read(name, nativeSyntax)
	u.hasCode = len(f.sources)+len(f.includes) > 0 || f.generates || f.unreadable
	return u
}

// config adds a Terragrunt file to the unit, and returns its scope.
func (u *unit) config(m *Model, name, dir string) *scope {
	key := configKey{name, dir}
	if u.configs[key] != nil {
		return u.configs[key]
	}
	s := m.newScope(dir, []string{name})
	s.refs, s.terragrunt = &u.references, &terragruntScope{unit: u, parents: []string{path.Dir(name)}, includes: map[string][]*scope{}}
	if u.configs[key] = s; len(u.configs) > maxConfigs {
		u.unreadable = name
		return s
	}
	u.paths = append(u.paths, pattern{text: absolute(name)})
	u.hasSource = u.hasSource || dir == u.dir && len(m.read(name, nativeSyntax).sources) > 0
	var parents []string
	includes := m.read(name, nativeSyntax).includes
	for _, label := range slices.Sorted(maps.Keys(includes)) {
		for _, included := range s.files(includes[label]) {
			u.included, parents = append(u.included, included), append(parents, path.Dir(included))
			s.terragrunt.includes[label] = append(s.terragrunt.includes[label], u.config(m, included, dir))
		}
	}
	if parents != nil {
		s.terragrunt.parents = parents
	}
	s.addFile(name, nativeSyntax)
	s.addDependencies(m.read(name, nativeSyntax))
	// A relative path in an included file may be meant from either directory.
	if path.Dir(name) != dir {
		own := m.newScope(path.Dir(name), nil)
		for _, use := range m.read(name, nativeSyntax).strings {
			if use.value.kind == literal && use.as != asText {
				own.addPath(absolute(path.Join(own.dir, use.value.text)), asFile)
			}
		}
		u.paths = append(u.paths, own.refs.paths...)
	}
	return s
}

// files lists the files that an expression may name, and adds them as inputs even if they do not exist.
func (s *scope) files(e expr) (names []string) {
	for _, text := range s.eval(e) {
		name, inRepo := resolve(text, s.dir)
		if _, isPath := patternOf(text, asPath); !inRepo || !isPath {
			continue
		}
		s.refs.paths = append(s.refs.paths, pattern{text: absolute(name)})
		start, _, hasWildcard := strings.Cut(name, wildcard)
		if !hasWildcard {
			names = append(names, name)
			continue
		}
		for _, candidate := range withPrefix(s.model.commit.Files, start) {
			if match(name, candidate) && path.Ext(candidate) == ".hcl" {
				names = append(names, candidate)
			}
		}
	}
	return names
}

// readConfigs returns the scopes of the files that read_terragrunt_config may read.
func (s *scope) readConfigs(e expr) (scopes []*scope) {
	for _, name := range s.files(e) {
		if len(s.model.code[name]) > 0 {
			name = path.Join(name, terragruntFile)
		}
		scopes = append(scopes, s.terragrunt.unit.config(s.model, name, path.Dir(name)))
	}
	return scopes
}

// lookUpElsewhere evaluates another file's local: "include.root.locals.x", or
// "local.common.locals.x" where common is the result of read_terragrunt_config.
func (s *scope) lookUpElsewhere(name string) (values []string) {
	holder, local, _ := strings.Cut(name, ".locals.")
	var scopes []*scope
	if label, ok := strings.CutPrefix(holder, "include"); ok {
		scopes = s.terragrunt.includes[strings.TrimPrefix(label, ".")]
	} else if e := s.names[holder]; e.kind == call && e.text == "read_terragrunt_config" && len(e.args) > 0 {
		scopes = s.readConfigs(e.args[0])
	}
	for _, other := range scopes {
		values = append(values, other.lookUp("local."+local)...)
	}
	return values
}

func (s *scope) callTerragrunt(function string, args []expr) (values []string) {
	switch function {
	case "get_terragrunt_dir":
		return []string{absolute(s.dir)}
	case "get_original_terragrunt_dir":
		return []string{absolute(s.terragrunt.unit.dir)}
	case "get_repo_root", "get_path_to_repo_root":
		return []string{repoRoot}
	case "get_path_from_repo_root":
		return []string{s.dir}
	case "find_in_parent_folders":
		return s.findInParentFolders(args)
	case "read_terragrunt_config":
		if len(args) > 0 {
			s.readConfigs(args[0])
		}
		return nil
	}
	for _, parent := range s.terragrunt.parents {
		switch function {
		case "get_parent_terragrunt_dir":
			values = append(values, absolute(parent))
		case "path_relative_to_include":
			values = append(values, relative(parent, s.dir))
		case "path_relative_from_include":
			values = append(values, relative(s.dir, parent))
		}
	}
	return values
}

func relative(from, to string) string {
	rel, _ := filepath.Rel(from, to) // both are below the same root
	return filepath.ToSlash(rel)
}

// findInParentFolders also adds the places where it finds nothing, since a file
// that is deleted there changes the result.
func (s *scope) findInParentFolders(args []expr) (found []string) {
	names := []string{terragruntFile}
	if len(args) > 0 {
		names = s.eval(args[0])
	}
	for _, name := range names {
		for dir := s.dir; dir != "." && hasLetter(name); {
			dir = path.Dir(dir)
			candidate := path.Join(dir, name)
			s.refs.paths = append(s.refs.paths, pattern{text: absolute(candidate)})
			if strings.Contains(name, wildcard) {
				found = append(found, absolute(candidate))
			} else if s.model.has(candidate) {
				found = append(found, absolute(candidate))
				break
			}
		}
	}
	if len(found) == 0 && len(args) > 1 {
		return s.eval(args[1])
	}
	return found
}
