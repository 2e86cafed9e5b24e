package inputs

import (
	"os"
	"path"
	"regexp"
	"strings"
	"unicode"
)

// pattern stands for the files that a string may name.
type pattern struct {
	// text is relative to the project's directory unless it starts with repoRoot. It may have wildcards.
	text  string
	below extent
}

// extent says whether a pattern that names a directory covers the files below it.
type extent uint8

const (
	never extent = iota
	// unlessAbove leaves out the project's own directory and those above it. Code
	// mostly mentions these for their names, and not for their files.
	unlessAbove
	always
)

var (
	wordEnd   = regexp.MustCompile("[\\s\"'`=;,|&<>()]+")
	extension = regexp.MustCompile(`\.[a-zA-Z]\w*$`)
)

// addPath adds the files that a string may name.
func (s *scope) addPath(text string, as role) {
	if s.added[addition{text: text, as: as}] {
		return
	}
	s.added[addition{text: text, as: as}] = true
	if words := wordEnd.Split(text, -1); len(words) > 1 && as != asFile {
		for _, word := range words {
			if strings.Contains(word, "/") || extension.MatchString(word) {
				s.addPath(word, asText)
			}
		}
	}
	p, isPath := patternOf(text, as)
	if !isPath {
		return
	}
	s.refs.paths = append(s.refs.paths, p)
	name, inRepo := resolve(text, s.dir)
	if !inRepo {
		return
	}
	// A relative path may be joined to path.module somewhere else.
	if strings.HasPrefix(text, "../") && p.below != never && !isAtOrAbove(name, s.dir) {
		s.refs.paths = append(s.refs.paths, pattern{absolute(name), p.below})
	}
	if as == asTemplate {
		s.addFile(name, templateSyntax)
	} else if isVariables(name) {
		s.addFile(name, nativeSyntax)
	}
}

// patternOf judges whether a string is a path.
func patternOf(text string, as role) (p pattern, isPath bool) {
	if text == "" || len(text) > maxPath || strings.Contains(text, "\n") || strings.Contains(text, "://") {
		return p, false
	}
	p.text = text
	if as == asPath || as == asTemplate {
		p.below = always
	} else if as == asText && (strings.Contains(text, "/") || isExplicit(text)) {
		p.below = unlessAbove
	}
	start, _, hasWildcard := strings.Cut(text, wildcard)
	switch {
	case !hasWildcard:
		return p, true
	case as == asFile:
		return p, false
	}
	return p, isExplicit(text) || strings.Contains(start, "/") || extension.MatchString(text) || p.below == always && hasLetter(text)
}

func hasLetter(text string) bool { return strings.ContainsFunc(text, unicode.IsLetter) }

func isAtOrAbove(name, dir string) bool { return name == "." || strings.HasPrefix(dir+"/", name+"/") }

// expandCommand replaces the variables in a workflow's command line, and its globs.
func expandCommand(line string, root Root) string {
	known := map[string]string{"WORKSPACE": root.Workspace, "DIR": absolute(root.Dir), "REPO_REL_DIR": root.Dir}
	return os.Expand(strings.ReplaceAll(line, "*", wildcard), func(name string) string {
		if value, ok := known[name]; ok {
			return value
		}
		return wildcard
	})
}

// match reports whether name fits text, which has wildcards.
func match(text, name string) bool {
	pieces := strings.Split(text, wildcard)
	rest, ok := strings.CutPrefix(name, pieces[0])
	for _, piece := range pieces[1 : len(pieces)-1] {
		if ok {
			_, rest, ok = strings.Cut(rest, piece)
		}
	}
	return ok && strings.HasSuffix(rest, pieces[len(pieces)-1])
}

// lastName is the part of a pattern that any file which it covers has in its path, or "".
func (p pattern) lastName() string {
	if name := path.Base(p.text); name != "." && name != ".." && name != repoRoot && !strings.Contains(p.text, wildcard) {
		return name
	}
	return ""
}
