package comment

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/atoll/atoll/fsm"
)

// longDashes are the characters with which phones replace "--", and word
// processors replace "-".
const longDashes = "—–−"

// flag is one flag of the grammar.
type flag struct {
	short, long string
	// value names the flag's value in the help, and is empty for a switch.
	value       string
	description string
	set         func(p Parser, r *fsm.Request, value string) error
}

func (f *flag) name() string { return cmp.Or(f.short, f.long) }

func toggle(field func(*fsm.Request) *bool) func(Parser, *fsm.Request, string) error {
	return func(_ Parser, r *fsm.Request, value string) (err error) {
		if *field(r), err = strconv.ParseBool(value); err != nil {
			return syntaxErrorf("%s is neither true nor false.", excerpt(value))
		}
		return nil
	}
}

var (
	flagDir = &flag{
		"-d", "--dir", "DIR", "The project's directory, from the root of the repository, or a glob. It may be repeated. With `-w` alone it is the root.",
		func(_ Parser, r *fsm.Request, value string) (err error) {
			r.Selector.Dir, r.Selector.Pattern, err = readDir(value)
			return err
		},
	}
	flagWorkspace = &flag{
		"-w", "--workspace", "WORKSPACE", "The Terraform workspace. With `-d` alone it is `default`.",
		func(_ Parser, r *fsm.Request, value string) (err error) {
			r.Selector.Workspace, err = readWorkspace(value)
			return err
		},
	}
	flagProject = &flag{
		"-p", "--project", "NAME", "The project's name in the repository's config, in place of `-d` and `-w`. It may be repeated.",
		func(p Parser, r *fsm.Request, value string) (err error) {
			r.Selector.Name, r.Selector.Pattern, err = readName(value, p.Regexp)
			return err
		},
	}
	flagVerbose = &flag{
		"", "--verbose", "", "Adds where and how long each run ran.",
		toggle(func(r *fsm.Request) *bool { return &r.Verbose }),
	}
	flagNoAutomerge = &flag{
		"", "--auto-merge-disabled", "", "For `apply`: do not merge afterwards.",
		toggle(func(r *fsm.Request) *bool { return &r.NoAutomerge }),
	}
	flagMergeMethod = &flag{
		"", "--auto-merge-method", "METHOD", "For `apply`: `merge`, `rebase` or `squash`.",
		func(_ Parser, r *fsm.Request, value string) (err error) {
			r.MergeMethod, err = ParseMergeMethod(value)
			return err
		},
	}
	flagPolicySet = &flag{
		"", "--policy-set", "NAME", "For `approve_policies`: only this set.",
		func(_ Parser, r *fsm.Request, value string) error {
			if r.PolicySet = value; value == "" {
				return syntaxError("The policy set's name is empty.")
			}
			return nil
		},
	}
	flagClear = &flag{
		"", "--clear-policy-approval", "", "For `approve_policies`: withdraw the approvals.",
		toggle(func(r *fsm.Request) *bool { return &r.ClearApprovals }),
	}

	selectorFlags = []*flag{flagDir, flagWorkspace, flagProject}
	allFlags      = slices.Concat(selectorFlags, []*flag{flagVerbose, flagNoAutomerge, flagMergeMethod, flagPolicySet, flagClear})
)

// terraformFlags are recognized so that they get a helpful error. Otherwise
// they would be unknown flags, or be read as -d or -p with a value attached.
var terraformFlags = []string{
	"-destroy", "-detailed-exitcode", "-parallelism", "-target", "-replace", "-refresh", "-refresh-only",
	"-var", "-var-file", "-lock", "-lock-timeout", "-dry-run", "-plugin-dir",
}

// parseWords reads the words after the verb.
func (p Parser) parseWords(v *verb, words []string) (fsm.Request, error) {
	r, seen := fsm.Request{Verb: v.name}, map[*flag]bool{}
	for len(words) > 0 && v.name != fsm.VerbHelp {
		word, rest := normalizeDashes(words[0]), words[1:]
		switch {
		case isHelpFlag(word):
			return fsm.Request{Verb: fsm.VerbHelp}, nil
		case word == "--":
			if len(rest) > 0 && !v.passesArgs() {
				return r, syntaxErrorf("The command %q passes nothing to Terraform.", v.name)
			}
			r.Args, words = append(r.Args, rest...), nil
			continue
		case !isFlag(word):
			r.Operands, words = append(r.Operands, words[0]), rest
			continue
		}
		name, value, attached := cutFlag(word)
		f, err := v.flag(name)
		switch {
		case err != nil:
			return r, err
		case seen[f] && (f != flagDir && f != flagProject || !v.takesSeveral()):
			return r, syntaxErrorf("The flag %s is given twice; write one comment for each.", name)
		case attached:
		case f.value == "":
			value = "true"
		case len(rest) == 0:
			return r, syntaxErrorf("The flag %s needs a value.", name)
		default:
			value, rest = rest[0], rest[1:]
		}
		if seen[f] {
			r.More = append(r.More, r.Selector)
		}
		if err := f.set(p, &r, value); err != nil {
			return r, err
		}
		seen[f], words = true, rest
	}
	// So far Selector has the last of them, and the -w that holds for all.
	if all := append(r.More, r.Selector); len(all) > 1 { //nolint:gocritic // r.More is replaced
		for i := range all {
			all[i].Workspace = r.Selector.Workspace
		}
		r.Selector, r.More = all[0], all[1:]
	}
	switch {
	case seen[flagProject] && (seen[flagDir] || seen[flagWorkspace]):
		return r, syntaxError("The flag -p already identifies a project, so it cannot go with -d or -w.")
	case r.NoAutomerge && r.MergeMethod != "":
		return r, syntaxError("The flags --auto-merge-disabled and --auto-merge-method contradict each other.")
	case (v.name == verbDestroy || v.name == fsm.VerbForceUnlock) && (r.Selector.All() || r.Selector.Pattern && r.Selector.Name == ""):
		return r, syntaxErrorf("The command %q works on one project. Name it with -d, -w or -p.", v.name)
	case v.name == verbDestroy:
		r.Verb, r.Destroy, r.Args = fsm.VerbPlan, true, append([]string{destroyArg}, r.Args...)
	}
	return r, checkOperands(&r)
}

// checkOperands validates the operands. For the state command it also removes
// the leading "rm".
func checkOperands(r *fsm.Request) error {
	switch n := len(r.Operands); {
	case r.Verb == fsm.VerbImport && n != 2:
		return syntaxError("An import takes an address and an id.")
	case r.Verb == fsm.VerbState && (n == 0 || r.Operands[0] != "rm"):
		return syntaxError(`The only state command is "rm".`)
	case r.Verb == fsm.VerbState && n == 1:
		return syntaxError("Name at least one address to remove.")
	case r.Verb == fsm.VerbState:
		r.Operands = r.Operands[1:]
	case r.Verb == fsm.VerbForceUnlock && n != 1:
		return syntaxError("Give the lock's id, which Terraform prints when it finds the state locked.")
	case r.Verb == fsm.VerbImport, r.Verb == fsm.VerbForceUnlock, n == 0:
	case n == 1 && r.Selector.All() && r.Verb != fsm.VerbCancel:
		return syntaxErrorf("Unexpected word %s. Did you mean %s or %s?", excerpt(r.Operands[0]), excerpt("-d "+quote(r.Operands[0])), excerpt("-p "+quote(r.Operands[0])))
	default:
		return syntaxErrorf("Unexpected word %s.", excerpt(r.Operands[0]))
	}
	return nil
}

func (v *verb) flag(name string) (*flag, error) {
	named := func(f *flag) bool { return name == f.short || name == f.long }
	switch i := slices.IndexFunc(v.flags, named); {
	case i >= 0:
		return v.flags[i], nil
	case len(v.flags) == 0:
		return nil, syntaxErrorf("The command %q takes no flags: it covers the whole pull request.", v.name)
	case slices.ContainsFunc(allFlags, named):
		return nil, syntaxErrorf("The command %q does not take %s.", v.name, name)
	case slices.Contains(terraformFlags, name):
		return nil, syntaxErrorf(`The flag %s is Terraform's, so it goes after "--".`, name)
	}
	var longs []string
	for _, f := range v.flags {
		if lower := strings.ToLower(name); f.short != "" && (lower == f.short || lower == "-"+f.short || lower == "--directory") {
			return nil, syntaxErrorf("Unknown flag %s. Did you mean %s?", excerpt(name), f.short)
		}
		longs = append(longs, f.long)
	}
	if suggestion, ok := Nearest(strings.ToLower(name), longs); ok {
		return nil, syntaxErrorf("Unknown flag %s. Did you mean %s?", excerpt(name), suggestion)
	}
	return nil, syntaxErrorf("Unknown flag %s.", excerpt(name))
}

// cutFlag splits "--dir=x", "-d=x" and "-dx" into name and value. It does not
// read "-dir" as -d with the value "ir".
func cutFlag(arg string) (name, value string, attached bool) {
	name, value, attached = strings.Cut(arg, "=")
	long := slices.ContainsFunc(allFlags, func(f *flag) bool { return f.long == "-"+name })
	if strings.HasPrefix(name, "--") || long || slices.Contains(terraformFlags, name) {
		return name, value, attached
	}
	if _, size := utf8.DecodeRuneInString(name[1:]); len(name) > 1+size {
		return arg[:1+size], arg[1+size:], true
	}
	return name, value, attached
}

// normalizeDashes turns a leading long dash back into the hyphens that were typed.
func normalizeDashes(arg string) string {
	rest := strings.TrimLeft(arg, longDashes)
	if rest == arg {
		return arg
	}
	if name, _, _ := strings.Cut(rest, "="); len(name) == 1 {
		return "-" + rest
	}
	return "--" + rest
}

func isFlag(arg string) bool {
	arg = normalizeDashes(arg)
	return strings.HasPrefix(arg, "-") && strings.Trim(arg, "-") != ""
}

func isHelpFlag(arg string) bool {
	arg = normalizeDashes(arg)
	return arg == "-h" || arg == "--help"
}
