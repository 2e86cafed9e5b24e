package comment

import (
	"path"
	"regexp"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/atoll/atoll/fsm"
)

// A -d that holds any of these is a glob, in which a backslash escapes.
const globChars = "*?["

func readDir(value string) (dir string, glob bool, err error) {
	if value == "" {
		return "", false, syntaxError(`The directory is empty; the root of the repository is ".".`)
	}
	if strings.ContainsFunc(value, unicode.IsControl) {
		return "", false, syntaxErrorf("The directory %s holds a control character.", excerpt(value))
	}
	// The path is also cleaned before it is unescaped, because cleaning can
	// remove a wildcard.
	clean := path.Clean(strings.TrimLeft(value, "/"))
	dir, literal := unescapeGlob(clean)
	if !literal {
		dir = clean
	}
	dir = path.Clean(strings.TrimLeft(dir, "/"))
	switch {
	case dir == ".." || strings.HasPrefix(dir, "../"):
		return "", false, syntaxErrorf("The directory %s is outside the repository.", excerpt(value))
	case !literal && !doublestar.ValidatePattern(dir):
		return "", false, syntaxErrorf("The directory %s is not a valid glob.", excerpt(value))
	}
	return dir, !literal, nil
}

func readName(value string, asRegexp bool) (name string, pattern bool, err error) {
	if value == "" || strings.ContainsFunc(value, unicode.IsControl) {
		return "", false, syntaxError("The project's name is empty, or holds a control character.")
	}
	if !asRegexp {
		return value, false, nil
	}
	if _, err := regexp.Compile(value); err != nil {
		return "", false, syntaxErrorf("The project %s is not a valid regular expression.", excerpt(value))
	}
	if plain := strings.ReplaceAll(value, `\`, ""); regexp.QuoteMeta(plain) == value {
		return plain, false, nil
	}
	return value, true, nil
}

// ParseMergeMethod reads the name of a merge method.
func ParseMergeMethod(value string) (fsm.MergeMethod, error) {
	if m := fsm.MergeMethod(value); m == fsm.MergeCommit || m == fsm.MergeRebase || m == fsm.MergeSquash {
		return m, nil
	}
	return "", syntaxErrorf("The merge method %s is none of merge, rebase and squash.", excerpt(value))
}

func readWorkspace(value string) (string, error) {
	forbidden := func(r rune) bool { return isBlank(r) || unicode.IsControl(r) || strings.ContainsRune(`/\$`, r) }
	switch {
	case value == "":
		return fsm.DefaultWorkspace, nil
	case strings.ContainsFunc(value, forbidden), strings.Contains(value, ".."):
		return "", syntaxErrorf(`The workspace %s may not hold "/", "\", "..", "$", blanks or control characters.`, excerpt(value))
	case value == ".", value[0] == '-', value[0] == '~':
		return "", syntaxErrorf(`The workspace %s may not be "." or start with "-" or "~".`, excerpt(value))
	}
	return value, nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// escapeGlob returns the -d that names dir and nothing else.
func escapeGlob(dir string) string {
	if !strings.ContainsAny(dir, globChars) {
		return dir
	}
	return globEscaper.Replace(dir)
}

// unescapeGlob undoes escapeGlob. It fails if value has a wildcard.
func unescapeGlob(value string) (string, bool) {
	if !strings.ContainsAny(value, globChars) {
		return value, true
	}
	var dir strings.Builder
	for i := 0; i < len(value); i++ {
		if value[i] == '\\' && i+1 < len(value) {
			i++
		} else if strings.IndexByte(globChars, value[i]) >= 0 {
			return "", false
		}
		dir.WriteByte(value[i])
	}
	return dir.String(), true
}
