package cli

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/fsm"
)

// checkArgs is the command line of `atoll config check`.
type checkArgs struct {
	file, branch string
	repo         fsm.Repo
	json         bool
	// changed is nil without --changed.
	changed []string
}

func readCheckArgs(c *cli.Context) (checkArgs, error) {
	a := checkArgs{file: c.Args().First(), branch: c.String("branch"), json: c.Bool("json")}
	if c.IsSet("repo") {
		host, name, _ := strings.Cut(c.String("repo"), "/")
		if a.repo = (fsm.Repo{Host: strings.ToLower(host), Name: name}); host == "" || strings.Index(name, "/") <= 0 {
			return a, fmt.Errorf("--repo %q is not written as host/owner/name", c.String("repo"))
		}
	}
	if c.IsSet("changed") {
		a.changed = slices.DeleteFunc(c.Generic("changed").(*wordsFlag).repeatedFlag, func(path string) bool { return path == "" })
	}
	if last := len(a.changed) - 1; a.file == "" && last > 0 && isConfigFile(a.changed[last]) {
		a.file, a.changed = a.changed[last], a.changed[:last]
	}
	return a, a.cleanChanged()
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
