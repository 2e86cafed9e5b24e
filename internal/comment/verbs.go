package comment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

type verb struct {
	name  fsm.Verb
	flags []*flag
	// operands is what follows the verb in the help.
	operands string
	summary  string
}

func projectFlags(more ...*flag) []*flag {
	return slices.Concat(selectorFlags, []*flag{flagVerbose}, more)
}

// verbDestroy is only a word in comments. Its request is a plan, with Destroy set.
const verbDestroy fsm.Verb = "destroy"

const destroyArg = "-destroy"

var verbs = []*verb{
	{fsm.VerbPlan, projectFlags(), "", "Plans the projects that this pull request changes."},
	{fsm.VerbApply, projectFlags(flagNoAutomerge, flagMergeMethod), "", "Applies the plans shown on this pull request."},
	{verbDestroy, projectFlags(), "", "Plans the destruction of one project, even if this pull request deletes its files."},
	{fsm.VerbUnlock, selectorFlags, "", "Frees this pull request's locks and discards its plans."},
	{fsm.VerbCancel, nil, "", "Cancels this pull request's unfinished commands."},
	{fsm.VerbResolve, selectorFlags, "", "Confirms that an interrupted apply is no longer running, or that a plan from before a recovery was never applied."},
	{fsm.VerbForceUnlock, projectFlags(), " ID", "Releases the state lock that a dead apply left in a project's backend."},
	{fsm.VerbApprove, projectFlags(flagPolicySet, flagClear), "", "Waives the failed policy sets that you own."},
	{fsm.VerbImport, projectFlags(), " ADDRESS ID", "Imports a resource into a project's state, and discards its plan."},
	{fsm.VerbState, projectFlags(), " rm ADDRESS…", "Removes resources from a project's state, and discards its plan."},
	{fsm.VerbVersion, projectFlags(), "", "Shows each project's Terraform version."},
	{fsm.VerbHelp, nil, "", "Shows this help."},
}

func (v *verb) takesSeveral() bool {
	return v.name == fsm.VerbPlan || v.name == fsm.VerbApply || v.name == fsm.VerbUnlock
}

func verbNames() []string { return Rules{Allowed: []fsm.Verb{allVerbs}}.allowedNames() }

func isVerb(word string) bool { return slices.Contains(verbNames(), word) }

func takesOperands(verb string) bool {
	return verb == "import" || verb == "state" || verb == "force-unlock"
}

func (p Parser) verb(word string) (*verb, error) {
	name := strings.ToLower(word)
	if i := slices.Index(verbNames(), name); i >= 0 {
		return verbs[i], nil
	}
	if suggestion, ok := Nearest(name, verbNames()); ok {
		return nil, syntaxErrorf("Unknown command %s. Did you mean %q?", excerpt(word), p.Name()+" "+suggestion)
	}
	return nil, syntaxErrorf("Unknown command %s.", excerpt(word))
}

func (v *verb) passesArgs() bool {
	return v.name == verbDestroy || v.name.RunKind() != "" && v.name != fsm.VerbForceUnlock
}

func (v *verb) usage() string {
	usage := string(v.name) + v.operands
	for _, f := range v.flags {
		usage += " [" + strings.TrimSpace(f.name()+" "+f.value) + "]"
	}
	if v.passesArgs() && v.name != fsm.VerbVersion {
		usage += " [-- ARGUMENTS…]"
	}
	return usage
}

// withUsage appends the usage of v to an error, or that of every verb if v is
// nil.
func (p Parser) withUsage(v *verb, cause error) error {
	usage := strings.Join(p.allowedNames(), "|")
	if v != nil {
		usage = v.usage()
	}
	return fmt.Errorf("%w Usage: %s %s", cause, p.Name(), usage)
}

// Help describes the commands that are allowed, in Markdown.
func (p Parser) Help() string {
	var b strings.Builder
	used := map[*flag]bool{}
	b.WriteString("Write a command alone in a comment, on one line.\n\n| Command | Effect |\n|---|---|\n")
	for _, v := range verbs {
		if p.Allows(v.name) {
			fmt.Fprintf(&b, "| `%s %s%s` | %s |\n", p.Name(), v.name, v.operands, v.summary)
			for _, f := range v.flags {
				used[f] = true
			}
		}
	}
	example := fsm.Request{Verb: fsm.VerbPlan, Selector: fsm.Selector{Dir: "live/db", Workspace: "staging"}, Args: []string{"-refresh=false"}}
	fmt.Fprintf(&b, "\nFlags narrow a command to some projects, and words after `--` go to Terraform, as in `%s`.\n\n", p.Format(example))
	b.WriteString("| Flag | Meaning |\n|---|---|\n")
	for _, f := range allFlags {
		if used[f] {
			fmt.Fprintf(&b, "| `%s` | %s |\n", strings.Trim(f.short+", "+f.long+" "+f.value, ", "), f.description)
		}
	}
	return b.String()
}
