package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/config"
)

// advisor words the commands that comments, `atoll why` and the web UI suggest. It leaves out those that would be refused.
type advisor struct {
	grammar comment.Parser
	// outlook is nil if nothing is known of the pull request, and any command may then be suggested.
	outlook *fsm.Outlook
	// accepted remembers the verdict on each command, since a long answer is rendered many times.
	accepted map[string]bool
}

func newAdvisor(v *fsm.View, grammar comment.Parser, id fsm.PullID) advisor {
	return advisor{grammar, new(v.Outlook(id)), map[string]bool{}}
}

func (a advisor) accepts(r fsm.Request) bool {
	text := a.grammar.Format(r)
	if accepted, known := a.accepted[text]; known {
		return accepted
	}
	_, err := a.grammar.Parse(text)
	if err != nil || a.outlook == nil {
		return err == nil
	}
	a.accepted[text] = !a.refusalOf(r).IsSet()
	return a.accepted[text]
}

func (a advisor) refusalOf(r fsm.Request) fsm.Reason {
	matches, err := config.Matcher(r.Selections()...)
	if a.outlook == nil || err != nil {
		return fsm.Reason{}
	}
	return a.outlook.Refusal(r, matches)
}

// advise fills the commands into a text. It returns "" if any of them would be refused.
func (a advisor) advise(format string, commands ...fsm.Request) string {
	var words []any
	for _, r := range commands {
		if !a.accepts(r) {
			return ""
		}
		words = append(words, codeUpTo(a.grammar.Format(r), maxCommand))
	}
	return fmt.Sprintf(format, words...)
}

// requirements says what the pull request must be before an apply is accepted, as in "approved and mergeable".
// Only the forge knows whether it is, so advice to apply names them as its condition.
func (a advisor) requirements(r fsm.Request) string {
	matches, err := config.Matcher(r.Selections()...)
	if a.outlook == nil || err != nil {
		return ""
	}
	var needs []string
	for _, p := range a.outlook.Projects {
		if p.Plan != nil && matches(p.Project) {
			needs = append(needs, p.ApplyNeeds...)
		}
	}
	slices.Sort(needs)
	return strings.Join(slices.Compact(needs), " and ")
}

// adviseApply begins a sentence with "comment COMMAND", and with its condition if it has one.
func (a advisor) adviseApply(r fsm.Request) string {
	if needs := a.requirements(r); needs != "" {
		return a.advise("once the pull request is "+needs+", comment %s", r)
	}
	return a.advise("comment %s", r)
}

// command is one for a project or, if p is nil, for all.
func command(verb fsm.Verb, p *fsm.Project) fsm.Request {
	switch {
	case p == nil:
		return fsm.Request{Verb: verb}
	case p.Name != "":
		return fsm.Request{Verb: verb, Selector: fsm.Selector{Name: p.Name}}
	case p.Workspace == fsm.DefaultWorkspace:
		return fsm.Request{Verb: verb, Selector: fsm.Selector{Dir: p.Dir}}
	}
	return fsm.Request{Verb: verb, Selector: fsm.Selector{Dir: p.Dir, Workspace: p.Workspace}}
}

func forceUnlock(p fsm.Project, lockID string) fsm.Request {
	r := command(fsm.VerbForceUnlock, &p)
	r.Operands = []string{lockID}
	return r
}

func destroy(p *fsm.Project) fsm.Request {
	r := command(fsm.VerbPlan, p)
	r.Destroy, r.Args = true, []string{"-destroy"}
	return r
}

// sentences joins those that are not empty.
func sentences(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " ")
}
