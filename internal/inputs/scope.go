package inputs

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// An evaluated expression is text in which two characters are special.
const (
	// wildcard stands for any text, slashes included.
	wildcard = "\x00"
	// repoRoot stands for the absolute path of the repository.
	repoRoot = "\x01"
)

const (
	// maxValues is how many possible values of an expression are told apart.
	maxValues = 32
	// maxPath is the length beyond which a name's value cannot be part of a path.
	maxPath = 4096
	// maxEvaluated bounds the bytes that one scope builds, since locals can multiply each other.
	maxEvaluated = 32 << 20
)

var anything = []string{wildcard}

// scope evaluates the expressions of one module, or of one Terragrunt file.
type scope struct {
	model *Model
	// dir is path.module, or get_terragrunt_dir().
	dir   string
	names map[string]expr
	// values has the names that have been evaluated.
	values map[string][]string
	// added has the files and the strings that are already in refs.
	added     map[addition]bool
	evaluated int
	refs      *references
	// terragrunt is nil in a module.
	terragrunt *terragruntScope
}

type addition struct {
	text   string
	as     role
	isFile bool
}

// newScope returns a scope that has the locals and variables of some files.
func (m *Model) newScope(dir string, files []string) *scope {
	s := &scope{model: m, dir: dir, names: map[string]expr{}, values: map[string][]string{}, added: map[addition]bool{}, refs: &references{}}
	for _, name := range files {
		maps.Copy(s.names, m.read(name, nativeSyntax).names)
	}
	return s
}

// addFile adds everything that a file refers to.
func (s *scope) addFile(name string, as syntax) {
	if s.added[addition{text: name, isFile: true}] {
		return
	}
	s.added[addition{text: name, isFile: true}] = true
	f := s.model.read(name, as)
	for _, u := range f.strings {
		for _, text := range s.eval(u.value) {
			if u.as == asCommand {
				s.addCommand(text)
			} else {
				s.addPath(text, u.as)
			}
		}
	}
	for _, source := range f.sources {
		for _, text := range s.eval(source) {
			s.addModule(text)
		}
	}
	if f.unreadable || s.evaluated > maxEvaluated {
		s.refs.unreadable = cmp.Or(s.refs.unreadable, name)
	}
}

// addModule adds the directories that a module's source may be, if it is local.
func (s *scope) addModule(source string) {
	source, _, _ = strings.Cut(strings.TrimPrefix(source, "file://"), "?")
	dir, ok := resolve(source, s.dir)
	if first, _, _ := strings.Cut(source, "/"); first == wildcard && hasLetter(source) {
		dir = path.Clean(source)
	} else if !ok || !isExplicit(source) && (s.terragrunt == nil || !s.model.has(dir)) {
		return
	}
	dirs := []string{dir}
	if strings.Contains(dir, wildcard) {
		dirs = slices.DeleteFunc(s.model.Dirs(), func(candidate string) bool { return !match(dir, candidate) })
	}
	for _, dir := range dirs {
		s.refs.modules = append(s.refs.modules, dir)
		if target := s.model.realPath(dir); target != dir {
			s.refs.modules = append(s.refs.modules, target)
		}
	}
}

// eval returns the texts that an expression may have.
func (s *scope) eval(e expr) (values []string) {
	if s.evaluated > maxEvaluated {
		return anything
	}
	switch e.kind {
	case literal:
		return []string{e.text}
	case concat:
		values = s.join(e.args)
	case oneOf:
		for _, arg := range e.args {
			values = append(values, s.eval(arg)...)
		}
	case reference:
		values = s.lookUp(e.text)
	case call:
		values = s.call(e.text, e.args)
	}
	if values = slices.Compact(slices.Sorted(slices.Values(values))); len(values) == 0 || len(values) > maxValues {
		return anything
	}
	return values
}

// join returns every combination of the values of parts.
func (s *scope) join(parts []expr) (values []string) {
	combinations := [][]byte{nil}
	for _, part := range parts {
		options := s.eval(part)
		if len(options)*len(combinations) > maxValues {
			options = anything
		}
		var longer [][]byte
		for _, start := range combinations {
			for i, option := range options {
				if i > 0 {
					start = slices.Clone(start)
					s.evaluated += len(start)
				}
				longer, s.evaluated = append(longer, append(start, option...)), s.evaluated+len(option)
			}
		}
		combinations = longer
	}
	for _, text := range combinations {
		values = append(values, string(text))
	}
	return values
}

func (s *scope) lookUp(name string) []string {
	switch name {
	case "path.module":
		return []string{absolute(s.dir)}
	case "path.root", "path.cwd":
		return []string{"."}
	}
	if _, known := s.values[name]; !known {
		s.values[name] = anything // in case it refers to itself
		values := s.eval(s.names[name])
		if _, defined := s.names[name]; !defined && s.terragrunt != nil {
			values = s.lookUpElsewhere(name)
		}
		if !slices.ContainsFunc(values, func(text string) bool { return len(text) > maxPath }) {
			s.values[name] = values
		}
	}
	return s.values[name]
}

func (s *scope) call(function string, args []expr) (values []string) {
	change := map[string]func(string) string{
		"dirname": path.Dir, "basename": baseName,
		"glob": func(glob string) string { return globSyntax.ReplaceAllString(glob, wildcard) },
	}[function]
	switch {
	case change != nil && len(args) == 1:
		for _, text := range s.eval(args[0]) {
			if text != wildcard {
				text = change(text)
			}
			values = append(values, text)
		}
	case s.terragrunt != nil:
		return s.callTerragrunt(function, args)
	}
	return values
}

// baseName is unknown for the directories whose names are not in the text.
func baseName(text string) string {
	if name := path.Base(path.Clean(text)); name != "." && name != ".." && name != repoRoot && !strings.Contains(name, wildcard) {
		return name
	}
	return wildcard
}

func absolute(name string) string { return path.Join(repoRoot, name) }

// resolve returns the name in the repository of a path that is absolute, or relative to dir.
func resolve(text, dir string) (name string, inRepo bool) {
	if i := strings.LastIndex(text, repoRoot); i >= 0 {
		text, dir = "."+text[i+1:], "."
	}
	name = path.Join(dir, text)
	return name, !path.IsAbs(text) && name != ".." && !strings.HasPrefix(name, "../")
}

// isExplicit reports whether text can only be a path.
func isExplicit(text string) bool {
	return strings.Contains(text, repoRoot) || strings.HasPrefix(text+"/", "./") || strings.HasPrefix(text+"/", "../")
}
