package inputs

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// A script that runs during a plan may read any file, by a path that it puts together in
// its own language. So Atoll does not look for paths in it, but for names: a file is an
// input if the script mentions its name, or that of a directory above it.

// mentions has the words of some scripts.
type mentions map[string]bool

var (
	scriptExtension = regexp.MustCompile(`\.(sh|bash|zsh|py|rb|pl|php|ps1|[cm]?js|ts|go|jq|awk|mk)$`)
	commentLine     = regexp.MustCompile(`(?m)^\s*(#|//).*$`)
	scriptWord      = regexp.MustCompile(`[\pL\pN_.-]+`)
)

func isScript(name string) bool {
	return scriptExtension.MatchString(name) || path.Base(name) == "Makefile"
}

// addCommand adds the files that a command line names, and remembers those that it may execute.
func (s *scope) addCommand(line string) {
	s.addPath(line, asText)
	for _, word := range wordEnd.Split(line, -1) {
		if word == "make" {
			word = "Makefile"
			s.addPath(word, asFile)
		}
		if word != "" && !strings.HasSuffix(word, wildcard) {
			s.refs.commands = append(s.refs.commands, word)
		}
	}
}

// scriptsOf returns the files that a set's commands may execute.
func (m *Model) scriptsOf(set Set) (scripts []string) {
	for _, part := range set.parts {
		for _, word := range part.commands {
			for _, dir := range set.dirs {
				name, inRepo := resolve(word, dir)
				if inRepo && !strings.Contains(name, wildcard) && m.isFile(name) {
					scripts = append(scripts, name)
				} else if i := strings.LastIndex(word, wildcard); i >= 0 { // as after $(git rev-parse --show-toplevel)
					scripts = append(scripts, m.scriptsNamed(path.Base(word[i+1:]))...)
				}
			}
		}
	}
	slices.Sort(scripts)
	return slices.Compact(scripts)
}

// mentionsOf returns the words of some scripts, and of all the scripts that those mention.
func (m *Model) mentionsOf(scripts []string) mentions {
	key := strings.Join(scripts, "\n")
	if words, known := m.mentions[key]; known {
		return words
	}
	words := mentions{}
	for i := 0; i < len(scripts); i++ {
		text, err := m.commit.Read(scripts[i])
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EFBIG) {
			m.err = cmp.Or(m.err, err)
		}
		if err != nil || !isScript(scripts[i]) && !bytes.HasPrefix(text, []byte("#!")) {
			continue
		}
		for _, word := range scriptWord.FindAllString(commentLine.ReplaceAllString(string(text), ""), -1) {
			// "import lib.helper" mentions the directory lib, and the file helper.py.
			names := []string{word}
			for part := range strings.SplitSeq(word, ".") {
				names = append(names, part, part+path.Ext(scripts[i]))
			}
			for _, name := range names {
				if !words[name] {
					words[name], scripts = true, append(slices.Clip(scripts), m.scriptsNamed(name)...)
				}
			}
		}
	}
	m.mentions[key] = words
	return words
}

// scriptsNamed lists the scripts with a name, in any directory.
func (m *Model) scriptsNamed(name string) []string {
	if m.scripts == nil {
		m.scripts = map[string][]string{}
		for _, file := range m.commit.Files {
			if isScript(file) {
				m.scripts[path.Base(file)] = append(m.scripts[path.Base(file)], file)
			}
		}
	}
	return m.scripts[name]
}

// mentionedBy lists the changed files that a set's scripts may read. It leaves out
// documentation, and the files of other projects and modules.
func (c *Change) mentionedBy(set Set) (names []string) {
	if len(set.mentions) == 0 {
		return nil
	}
	for _, name := range c.sorted {
		mentioned, owner := false, ""
		for above := name; above != "." && owner == ""; above = path.Dir(above) {
			if len(c.model.code[above]) > 0 {
				owner = above
			} else if !isAtOrAbove(above, set.dirs[0]) {
				mentioned = mentioned || set.mentions[path.Base(above)]
			}
		}
		isOwn := slices.ContainsFunc(set.parts, func(part *references) bool { return slices.Contains(part.modules, owner) })
		isShared := owner == "" || isAtOrAbove(owner, set.dirs[0])
		// A script can list the project's own directory without naming it.
		if (owner == set.dirs[0] || path.Dir(name) == set.dirs[0]) && !strings.HasPrefix(path.Base(name), ".") {
			mentioned = true
		}
		if mentioned && (isOwn || isShared) && !IsTerraform(name) && path.Ext(name) != ".md" {
			names = append(names, name)
		}
	}
	return names
}
