package github

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/atoll/atoll/fsm"
)

// These patterns accept every name that GitHub does, and nothing with a special
// meaning in a path, a URL or git's arguments.
var (
	accountPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[-\w]{0,99}$`) })
	repoPattern    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[-.\w]{1,100}$`) })
)

// botSuffix ends an App's login, except in GraphQL.
const botSuffix = "[bot]"

// repoPath is a repository's validated name.
type repoPath struct{ owner, name string }

func (p repoPath) fullName() string { return p.owner + "/" + p.name }

func parseRepoPath(full string) (repoPath, error) {
	owner, name, _ := strings.Cut(full, "/")
	if !accountPattern().MatchString(owner) || !repoPattern().MatchString(name) || name == "." || name == ".." {
		return repoPath{}, fmt.Errorf("%.200q is not the name of a GitHub repository", full)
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

// actor is an account in GraphQL. It stays zero if that has been deleted.
type actor struct {
	Kind  string `json:"__typename"`
	Login string
}

// name returns the login as webhooks and REST have it, so that an App cannot be
// mistaken for the person of the same name.
func (a actor) name() string {
	if a.Kind == "Bot" {
		return strings.TrimSuffix(a.Login, botSuffix) + botSuffix
	}
	return a.Login
}
