package comment

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// Rules are the operator's limits on commands. The zero value has the defaults.
type Rules struct {
	// Allowed comes from ParseAllowed. Help and resolve are always allowed.
	Allowed []fsm.Verb
	// BlockedArgs may not follow "--"; nil means DefaultBlockedArgs.
	BlockedArgs []string
	// VarFileRoots are the directories outside a project from which -var-file may read.
	VarFileRoots []string
	// NoApplyAll refuses an apply that does not name its projects.
	NoApplyAll bool
	// RestrictFileList is set if a plan with -p is refused unless it names every project that has changed. It is for advice.
	RestrictFileList bool
}

// The defaults, as comma-separated lists.
const (
	DefaultAllowed     = "version,plan,apply,unlock,approve_policies,cancel"
	DefaultBlockedArgs = "-chdir,--chdir,-plugin-dir,--plugin-dir"
)

const allVerbs fsm.Verb = "all"

// Forbidden is the error for a well-formed command that the Rules do not allow.
// Its text is in whole sentences.
type Forbidden string

func (f Forbidden) Error() string { return string(f) }

func forbidf(format string, args ...any) error { return Forbidden(fmt.Sprintf(format, args...)) }

// ParseAllowed reads the names of the commands that are to be allowed.
func ParseAllowed(names []string) ([]fsm.Verb, error) {
	allowed := []fsm.Verb{}
	for _, name := range names {
		switch name = strings.ToLower(name); {
		case name == "policy_check": // runs after a plan, and is not a comment command
		case name == string(allVerbs) || isVerb(name):
			allowed = append(allowed, fsm.Verb(name))
		default:
			return nil, fmt.Errorf("%q is none of all, %s", name, strings.Join(verbNames(), ", "))
		}
	}
	return allowed, nil
}

// Allows reports whether people may give a command.
func (r Rules) Allows(v fsm.Verb) bool {
	if v == fsm.VerbHelp || v == fsm.VerbResolve {
		return true
	}
	// Destroy is a kind of plan, and force-unlock clears the way for an apply.
	if like, ok := map[fsm.Verb]fsm.Verb{verbDestroy: fsm.VerbPlan, fsm.VerbForceUnlock: fsm.VerbApply}[v]; ok && r.Allows(like) {
		return true
	}
	if r.Allowed == nil {
		return slices.Contains(strings.Split(DefaultAllowed, ","), string(v))
	}
	return slices.Contains(r.Allowed, v) || slices.Contains(r.Allowed, allVerbs)
}

func (r Rules) allowedNames() (names []string) {
	for _, v := range verbs {
		if r.Allows(v.name) {
			names = append(names, string(v.name))
		}
	}
	return names
}

func (r Rules) notAllowed(v fsm.Verb) error {
	return forbidf("This server does not allow %q (--allow-commands). It allows: %s.", v, strings.Join(r.allowedNames(), ", "))
}

func (r Rules) check(c fsm.Request) error {
	if c.Verb == fsm.VerbApply && c.Selector.All() && r.NoApplyAll {
		return Forbidden("This server applies only projects that are named (--disable-apply-all). Use -d, -w or -p.")
	}
	blocked := r.BlockedArgs
	if blocked == nil {
		blocked = strings.Split(DefaultBlockedArgs, ",")
	}
	for i, arg := range c.Args {
		name, value, attached := strings.Cut(arg, "=")
		if !attached && i+1 < len(c.Args) {
			value = c.Args[i+1]
		}
		// Terraform takes any flag with one dash or two.
		is := func(flag string) bool {
			return strings.HasPrefix(name, "-") && strings.TrimLeft(name, "-") == strings.TrimLeft(flag, "-")
		}
		switch {
		case slices.Contains(blocked, arg) || slices.Contains(blocked, name) || slices.ContainsFunc(blocked, is):
			return forbidf("This server does not allow the argument %s (--blocked-extra-args).", excerpt(name))
		case is("target") && c.Verb == fsm.VerbApply:
			return Forbidden("An apply carries out its whole plan, so it cannot take -target. Give that to the plan.")
		case is("var-file") && !r.mayRead(value):
			return forbidf("The file %s is outside the project, and not below any directory of --var-file-allowlist.", excerpt(value))
		}
	}
	return nil
}

func (r Rules) mayRead(file string) bool {
	file = path.Clean(file)
	if !path.IsAbs(file) {
		return file != ".." && !strings.HasPrefix(file, "../") && !strings.HasPrefix(file, "~")
	}
	return slices.ContainsFunc(r.VarFileRoots, func(root string) bool {
		return strings.HasPrefix(file+"/", strings.TrimSuffix(path.Clean(root), "/")+"/")
	})
}
