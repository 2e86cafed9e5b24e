package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// checkArgs is the command line of `atoll config check`.
type checkArgs struct {
	file, repoConfig, branch string
	repo                     fsm.Repo
	json                     bool
	// changed is nil without --changed.
	changed []string
}

// parseCheckArgs lets flags and FILE come in any order. --changed takes the
// words up to the next flag.
func parseCheckArgs(words []string) (checkArgs, error) {
	var a checkArgs
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&a.repoConfig, "repo-config", "", "")
	flags.StringVar(&a.branch, "branch", "", "")
	flags.BoolVar(&a.json, "json", false, "")
	flags.Func("repo", "", func(id string) error {
		host, name, _ := strings.Cut(id, "/")
		if a.repo = (fsm.Repo{Host: strings.ToLower(host), Name: name}); host == "" || strings.Index(name, "/") <= 0 {
			return errors.New("write host/owner/name")
		}
		return nil
	})
	var files []string
	if end := slices.Index(words, "--"); end >= 0 {
		words, files = words[:end], slices.Clone(words[end+1:])
	}
	for words = a.cutChanged(words); len(words) > 0; {
		if err := flags.Parse(words); err != nil {
			return a, err
		}
		if words = flags.Args(); len(words) > 0 {
			files, words = append(files, words[0]), words[1:]
		}
	}
	if last := len(a.changed) - 1; len(files) == 0 && last > 0 && isConfigFile(a.changed[last]) {
		files, a.changed = a.changed[last:], a.changed[:last]
	}
	if len(files) > 1 {
		return a, fmt.Errorf("unexpected argument %q after FILE", files[1])
	} else if len(files) == 1 {
		a.file = files[0]
	}
	return a, a.cleanChanged()
}

// cutChanged moves each --changed and its paths from words to a.changed.
func (a *checkArgs) cutChanged(words []string) (rest []string) {
	var within bool
	for _, word := range words {
		switch name, first, joined := strings.Cut(word, "="); {
		case name == "--changed" || name == "-changed":
			if within = true; a.changed == nil {
				a.changed = []string{}
			}
			if joined {
				a.changed = append(a.changed, first)
			}
		case within && !strings.HasPrefix(word, "-"):
			a.changed = append(a.changed, word)
		default:
			within, rest = false, append(rest, word)
		}
	}
	return rest
}

var configName = regexp.MustCompile(`(atlantis|atoll)[^/]*\.ya?ml$`)

// isConfigFile reports whether the last word after --changed is the FILE argument, and
// not a changed path.
func isConfigFile(word string) bool {
	if _, err := os.Stat(word); err != nil {
		return false
	}
	ext := filepath.Ext(word)
	return configName.MatchString(word) || !filepath.IsLocal(word) && (ext == ".yaml" || ext == ".yml")
}

// cleanChanged makes the paths relative to the directory that holds FILE.
func (a *checkArgs) cleanChanged() error {
	root, err := filepath.Abs(filepath.Dir(a.file))
	if err != nil {
		return err
	}
	for i, given := range a.changed {
		name := given
		if filepath.IsAbs(name) {
			name, _ = filepath.Rel(root, name) // both are absolute
		}
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the changed path %q is outside the repository, %s", given, root)
		}
		a.changed[i] = path.Clean(filepath.ToSlash(name))
	}
	return nil
}
