package comment

import (
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// tools are the program names that people type by mistake instead of Atoll's.
var tools = []string{"terraform", "tofu", "terragrunt"}

// checkAddressee returns nil if a line with these words is meant for Atoll. The
// more ambiguous the first word is, the more the rest must look like a command.
func (p Parser) checkAddressee(words []string) error {
	if len(words) == 0 {
		return ErrNotCommand
	}
	trigger, rest := strings.ToLower(words[0]), words[1:]
	var verb string
	if len(rest) > 0 {
		verb = strings.ToLower(rest[0])
	}
	sentence := len(rest) > 2 && !slices.ContainsFunc(rest, isFlag) && !takesOperands(verb)

	switch {
	case p.hasName(trigger):
		if _, near := Nearest(verb, verbNames()); near || isVerb(verb) || !sentence {
			return nil
		}
	// The login may be a person's, since people first try Atoll with their own token.
	case trigger == "run", p.Bot != "" && strings.EqualFold(trigger, "@"+p.Bot):
		if (isVerb(verb) || isHelpFlag(verb)) && !sentence {
			return nil
		}
	case isVerb(verb) && (len(rest) == 1 || isFlag(rest[1])):
		if name, ok := p.suggestName(trigger); ok {
			return syntaxErrorf("Commands start with %q, not %s. Did you mean %s?",
				name, excerpt(words[0]), excerpt(name+" "+strings.Join(rest, " ")))
		}
	}
	return ErrNotCommand
}

func (p Parser) hasName(word string) bool {
	return slices.ContainsFunc(p.names(), func(name string) bool { return strings.EqualFold(name, word) })
}

// suggestName returns the trigger word that word was probably meant to be. Only
// typos of the default names are corrected, because custom names such as
// infra-a and infra-b may belong to different servers.
func (p Parser) suggestName(word string) (string, bool) {
	if slices.Contains(tools, word) {
		return p.Name(), true
	}
	name, ok := Nearest(word, defaultNames)
	return name, ok && p.hasName(name)
}

// Nearest finds the choice closest to word, at most two edits away.
func Nearest(word string, choices []string) (best string, ok bool) {
	bound := 3
	for _, choice := range choices {
		if d := levenshtein.Distance(word, choice, nil); d < bound {
			best, bound = choice, d
		}
	}
	return best, best != ""
}
