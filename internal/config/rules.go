package config

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// Rules are what the server's config says of one repository and base branch.
type Rules struct {
	// Served is false if "branch" does not match, and the pull request is to be ignored.
	Served bool
	// NamesBranch is set if "branch" picks out some branches, and so says that they are deployed.
	NamesBranch bool
	// Spread lets a job that has hooks use several nodes.
	Spread bool

	server *Server
	// branch is empty to keep the projects of every branch.
	branch string
	merged entry
}

// For merges the entries that match repo. An empty baseBranch matches every "branch".
func (s *Server) For(repo fsm.Repo, baseBranch string) Rules {
	id := withoutPort(repo).String()
	return s.merge(baseBranch, func(e entry) bool { return e.matches(id) })
}

// Guess is a set of rules that a repository of unknown name might have.
type Guess struct {
	// ID is the entry that is assumed to match, in addition to those that match
	// every repository. It is empty if only those match.
	ID string
	Rules
}

// Guesses lists the rules that a repository might have, the most general first.
// There is at least one.
func (s *Server) Guesses(baseBranch string) []Guess {
	var guesses []Guess
	if len(s.entries) == 0 || slices.ContainsFunc(s.entries, entry.matchesAll) {
		guesses = append(guesses, Guess{Rules: s.merge(baseBranch, entry.matchesAll)})
	}
	for _, assumed := range s.entries {
		if assumed.matchesAll() || slices.ContainsFunc(guesses, func(g Guess) bool { return g.ID == assumed.ID }) {
			continue
		}
		guesses = append(guesses, Guess{assumed.ID, s.merge(baseBranch, func(e entry) bool {
			return e.ID == assumed.ID || e.matchesAll() || assumed.idRegex == nil && e.matches(assumed.ID)
		})})
	}
	return guesses
}

func withoutPort(repo fsm.Repo) fsm.Repo {
	if _, port, err := net.SplitHostPort(repo.Host); err == nil {
		repo.Host = strings.TrimSuffix(repo.Host, ":"+port)
	}
	return repo
}

func (e entry) matches(id string) bool {
	if e.idRegex != nil {
		return e.idRegex.MatchString(id)
	}
	return e.ID == id
}

// matchesAll guesses whether the entry matches every repository, by trying two
// unrelated names. It is used only for advice and Guesses.
func (e entry) matchesAll() bool { return e.matches("a.b/c/d") && e.matches("w.x/y/z") }

func (s *Server) merge(branch string, matches func(entry) bool) Rules {
	r := Rules{Served: true, server: s, branch: branch}
	m := &r.merged
	for _, e := range s.entries {
		if !matches(e) {
			continue
		}
		// Only the last matching entry decides these two, even if it does not
		// set them.
		r.Served, m.ConfigFile = branch == "" || e.Branch == nil || e.Branch.MatchString(branch), e.ConfigFile
		r.NamesBranch, r.Spread = isSelective(e.Branch), orValue(e.Spread, r.Spread)
		m.Settings, m.Placement = e.Settings.withDefaults(m.Settings), e.Placement.withDefaults(m.Placement)
		m.AllowedOverrides = orList(e.AllowedOverrides, m.AllowedOverrides)
		m.AllowedWorkflows = orList(e.AllowedWorkflows, m.AllowedWorkflows)
		m.AllowCustomWorkflows = cmp.Or(e.AllowCustomWorkflows, m.AllowCustomWorkflows)
		m.Autodiscover, m.Identity = cmp.Or(e.Autodiscover, m.Autodiscover), cmp.Or(e.Identity, m.Identity)
		m.ApplyOn, m.Drift, m.KeepPlans = cmp.Or(e.ApplyOn, m.ApplyOn), cmp.Or(e.Drift, m.Drift), cmp.Or(e.KeepPlans, m.KeepPlans)
		if m.Pre = append(m.Pre, e.Pre...); r.Served {
			m.Post = append(m.Post, e.Post...)
		}
	}
	return r
}

// isSelective reports whether a pattern for branches fails to match an arbitrary name.
func isSelective(branch *regexp.Regexp) bool {
	return branch != nil && !branch.MatchString("any-branch")
}

// PreHooks lists the hooks that run before a command, in order.
func (r Rules) PreHooks(verb fsm.Verb) []Hook {
	return hooksFor(r.merged.Pre, verb.Permission(), "Pre")
}

// PostHooks lists the hooks that run after a command, in order.
func (r Rules) PostHooks(verb fsm.Verb) []Hook {
	return hooksFor(r.merged.Post, verb.Permission(), "Post")
}

// ConfigFiles lists the names under which Load looks for the repository's config, in order.
func (r Rules) ConfigFiles() []string {
	if r.merged.ConfigFile != "" {
		return []string{r.merged.ConfigFile}
	}
	return []string{"atoll.yaml", "atlantis.yaml", "atlantis.yml"}
}

func (r Rules) allows(key string) bool { return slices.Contains(r.merged.AllowedOverrides, key) }

// KeepsPlans reports whether a push may keep plans. By default it does, unless they have hooks or scripts.
func (r Rules) KeepsPlans(hasScripts bool) bool {
	return orValue(r.merged.KeepPlans, !hasScripts)
}
