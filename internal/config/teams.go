package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// TeamAuthz is a program that decides who may give which command.
type TeamAuthz struct {
	Command string
	Args    []string
}

// TeamAllowlist says which teams may give which commands. The zero value allows everyone.
type TeamAllowlist struct{ grants []grant }

type grant struct{ team, command string }

var grantable = slices.Concat(hookWords, []string{string(fsm.VerbResolve), string(fsm.VerbHelp), "*"})

// ParseTeamAllowlist reads pairs such as "sre:*, *:plan". Case does not matter.
func ParseTeamAllowlist(pairs string) (TeamAllowlist, error) {
	var a TeamAllowlist
	for pair := range strings.SplitSeq(pairs, ",") {
		if pair = strings.TrimSpace(pair); pair == "" {
			continue
		}
		colon := strings.LastIndex(pair, ":")
		if colon <= 0 {
			return TeamAllowlist{}, fmt.Errorf(`%s is not a team and a command, as in "sre:apply"`, quote(pair))
		}
		g := grant{strings.TrimSpace(pair[:colon]), strings.ToLower(strings.TrimSpace(pair[colon+1:]))}
		if !slices.Contains(grantable, g.command) {
			return TeamAllowlist{}, fmt.Errorf("%s names no command; %s", quote(pair), suggest(g.command, grantable))
		}
		a.grants = append(a.grants, g)
	}
	return a, nil
}

// Empty reports whether the list has no pair, and so allows everyone.
func (a TeamAllowlist) Empty() bool { return len(a.grants) == 0 }

// Teams lists the teams that the list names, once each and without "*".
func (a TeamAllowlist) Teams() []string {
	var teams []string
	for _, g := range a.grants {
		if g.team != "*" && !containsFold(teams, g.team) {
			teams = append(teams, g.team)
		}
	}
	return teams
}

// Allows reports whether a member of these teams may give the command. The
// team "*" includes people who are in none.
func (a TeamAllowlist) Allows(teams []string, verb fsm.Verb) bool {
	return a.Empty() || slices.ContainsFunc(a.grants, func(g grant) bool {
		return (g.command == "*" || g.command == string(verb)) && (g.team == "*" || containsFold(teams, g.team))
	})
}
