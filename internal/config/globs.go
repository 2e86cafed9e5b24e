package config

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	// maxPattern is the length of the longest glob, pattern or regular expression.
	maxPattern = 16 << 10
	// maxAlternatives limits the number of combinations that a glob's braces
	// give, since they are tried one by one.
	maxAlternatives = 1024
)

var errLongPattern = fmt.Errorf("it is longer than the limit of %d KiB", maxPattern>>10)

func isGlob(dir string) bool { return strings.ContainsAny(dir, "*?[") }

func checkGlob(glob string) error {
	if len(glob) > maxPattern {
		return errLongPattern
	}
	alternatives := 1
	for _, group := range strings.Split(glob, "{")[1:] {
		if alternatives *= max(2, 1+strings.Count(group, ",")); alternatives > maxAlternatives {
			return fmt.Errorf("its braces give more alternatives than the limit of %d", maxAlternatives)
		}
	}
	if !doublestar.ValidatePattern(glob) {
		return errors.New("a bracket or brace is unpaired or empty, or it ends in a backslash")
	}
	return nil
}

// matchGlob takes a glob that passed checkGlob.
func matchGlob(glob, dir string) bool { return doublestar.MatchUnvalidated(glob, dir) }

// glob lists the directories of Terraform files that match, in order.
func (t Tree) glob(glob string) []string {
	// "a/**" matches "a" too, so the slash is not part of the prefix.
	from, to := withPrefix(t.moduleDirs, strings.TrimSuffix(glob[:strings.IndexAny(glob, `*?[{\`)], "/"))
	var dirs []string
	for _, dir := range t.moduleDirs[from:to] {
		// The root has no name for "*" to match.
		if (dir != "." || glob == "**") && matchGlob(glob, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// compileRegex leaves the expression out of its error, so that the caller can
// quote it.
func compileRegex(expr string) (*regexp.Regexp, error) {
	if len(expr) > maxPattern {
		return nil, errLongPattern
	}
	re, err := regexp.Compile(expr)
	if problem, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, errors.New(problem.Code.String())
	}
	return re, err
}
