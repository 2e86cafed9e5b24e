package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// Allowlist says which repositories a server serves. The zero value allows
// none.
type Allowlist struct {
	allow, deny []*regexp.Regexp
	// hosts has the part before the first slash of each rule that allows.
	hosts []string
	// rules are as they were written.
	rules []string
}

// ParseAllowlist reads comma-separated rules such as "git.example.com/ops/*".
// Case does not matter, "*" matches any text, slashes included, and a rule that
// starts with "!" overrides the others.
func ParseAllowlist(rules string) (Allowlist, error) {
	var a Allowlist
	for rule := range strings.SplitSeq(rules, ",") {
		if rule = strings.TrimSpace(rule); rule == "" {
			continue
		}
		pattern, deny := strings.CutPrefix(rule, "!")
		re, err := compileRule(strings.TrimSpace(pattern))
		if err != nil {
			return Allowlist{}, fmt.Errorf("allowlist rule %q: %w", rule, err)
		}
		a.rules = append(a.rules, rule)
		if deny {
			a.deny = append(a.deny, re)
		} else {
			host, _, _ := strings.Cut(strings.ToLower(rule), "/")
			a.allow, a.hosts = append(a.allow, re), append(a.hosts, host)
		}
	}
	if len(a.allow) == 0 {
		return Allowlist{}, errors.New(`the allowlist allows no repository; give a rule such as "git.example.com/ops/*"`)
	}
	return a, nil
}

func compileRule(pattern string) (*regexp.Regexp, error) {
	switch {
	case pattern == "":
		return nil, errors.New("it names no repository")
	case strings.Contains(pattern, "://"):
		return nil, errors.New(`leave out the scheme, as in "git.example.com/ops/*"`)
	}
	return regexp.Compile("(?i)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
}

// String is the same for allowlists that have the same rules.
func (a Allowlist) String() string { return fmt.Sprint(a.allow, a.deny) }

// Allows reports whether repo matches a rule and no "!" rule. A rule that
// leaves out the host's port covers every port.
func (a Allowlist) Allows(repo fsm.Repo) bool {
	portless := withoutPort(repo)
	matches := func(rule *regexp.Regexp) bool {
		return rule.MatchString(repo.String()) || rule.MatchString(portless.String())
	}
	return slices.ContainsFunc(a.allow, matches) && !slices.ContainsFunc(a.deny, matches)
}

// Names reports whether a rule that allows spells out the host. A wildcard does not count.
func (a Allowlist) Names(host string) bool { return slices.Contains(a.hosts, host) }

// Unmatchable returns the rules, "!" rules included, that no repository on these hosts
// can match.
func (a Allowlist) Unmatchable(hosts []string) []string {
	return slices.DeleteFunc(slices.Clone(a.rules), func(rule string) bool {
		pattern := strings.ToLower(strings.TrimSpace(strings.TrimPrefix(rule, "!")))
		return slices.ContainsFunc(hosts, func(host string) bool {
			return canMatch(pattern, host) || canMatch(pattern, withoutPort(fsm.Repo{Host: host}).Host)
		})
	})
}

// canMatch reports whether pattern matches host/OWNER/NAME for some owner and name.
func canMatch(pattern, host string) bool {
	start, _, hasWildcard := strings.Cut(pattern, "*")
	path, isOnHost := strings.CutPrefix(start, host+"/")
	if hasWildcard {
		return isOnHost || strings.HasPrefix(host, start)
	}
	owner, name, _ := strings.Cut(path, "/")
	return isOnHost && owner != "" && name != ""
}
