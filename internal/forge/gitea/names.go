package gitea

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/atoll/atoll/fsm"
)

// These patterns accept every name that Gitea does, and nothing with a special
// meaning in a path, a URL or git's arguments.
var (
	accountPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9A-Za-z][-.\w]{0,99}$`) })
	repoPattern    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[-.\w]{1,100}$`) })
)

// repoPath is a repository's validated name.
type repoPath struct{ owner, name string }

func parseRepoPath(full string) (repoPath, error) {
	owner, name, _ := strings.Cut(full, "/")
	if !accountPattern().MatchString(owner) || !repoPattern().MatchString(name) || name == "." || strings.Contains(name, "..") {
		return repoPath{}, fmt.Errorf("%.200q is not the name of a Gitea repository", full)
	}
	return repoPath{owner, name}, nil
}

// locate checks that repo could be on this forge.
func (f *Forge) locate(repo fsm.Repo) (repoPath, error) {
	if repo.Host != f.Host() {
		return repoPath{}, fmt.Errorf("%.200q is not on %s", repo, f.Host())
	}
	return parseRepoPath(repo.Name)
}
