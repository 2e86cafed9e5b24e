package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/atoll/atoll/fsm"
)

var (
	// hookVerbs are the commands that have a checkout for hooks to run in.
	hookVerbs = []fsm.Verb{fsm.VerbPlan, fsm.VerbApply, fsm.VerbImport, fsm.VerbState, fsm.VerbVersion}
	// hookWords may appear in a hook's "commands".
	hookWords = []string{"plan", "apply", "import", "state", "version", "approve_policies", "unlock", "cancel", "policy_check"}
)

// hookRule is a hook, perhaps without a description yet, and the commands that it runs for.
type hookRule struct {
	Hook
	Verbs []fsm.Verb
}

func readHook(v value) hookRule {
	h := hookRule{Verbs: hookVerbs}
	var shell shellKeys
	v.object(shell.addTo(fields{
		"run":         to(&h.Command.Line, readCommandLine),
		"description": to(&h.Description, value.text),
		"commands":    to(&h.Verbs, readHookVerbs),
	}), "run")
	h.Command.Shell = shell.words()
	return h
}

func readHookVerbs(v value) []fsm.Verb {
	var text string
	if v.node.Kind == yaml.SequenceNode {
		text = strings.Join(v.texts(), ",")
	} else {
		text = v.text()
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' })
	if len(words) == 0 {
		return hookVerbs
	}
	for _, word := range words {
		switch {
		case word == "unlock", word == "cancel", word == "policy_check", word == "approve_policies":
			v.warnf("Atoll runs no hooks for %s", word)
		case word != "rm" && !slices.ContainsFunc(hookWords, func(known string) bool { return strings.Contains(word, known) }):
			v.failf("unknown command %s; %s", quote(word), suggest(word, hookWords))
		}
	}
	return slices.DeleteFunc(slices.Clone(hookVerbs), func(verb fsm.Verb) bool { return !strings.Contains(text, string(verb)) })
}

// hooksFor returns the hooks that run for verb. A hook without a description is
// numbered among all of the repository's hooks, so that its status has the same
// name for every command.
func hooksFor(rules []hookRule, verb fsm.Verb, when string) []Hook {
	var hooks []Hook
	for i, rule := range rules {
		if !slices.Contains(rule.Verbs, verb) {
			continue
		}
		if strings.TrimSpace(rule.Description) == "" {
			rule.Description = fmt.Sprintf("%s workflow hook #%d", when, i)
		}
		hooks = append(hooks, rule.Hook)
	}
	return hooks
}
