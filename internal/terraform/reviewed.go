package terraform

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// An apply that does not use the reviewed plan file may make only the changes that were reviewed.

// needsPlanFile are flags that the apply of a plan file ignores, and with which Terraform refuses to
// make a plan. They stop an apply that Atoll does not follow, and so cannot compare with the reviewed plan.
const needsPlanFile = "-refresh-only -replace=atoll.needs_a_plan_file"

// ErrNotFollowed explains an apply that those flags have stopped.
var ErrNotFollowed = errors.New("the workflow's apply names no plan file, and calls Terraform by a path, so Atoll cannot compare it with the " +
	"plan that was reviewed: have it apply $PLANFILE, or call terraform or tofu through PATH")

// RefusedWithoutPlanFile reports whether the output of a failed step shows that needsPlanFile has stopped it.
func RefusedWithoutPlanFile(output []byte) bool {
	return bytes.Contains(output, []byte("Error: Unsupported plan mode"))
}

func withoutNeedForPlanFile(env []string) []string {
	const name = "TF_CLI_ARGS_apply"
	if args := getenv(env, name); strings.Contains(args, needsPlanFile) {
		return append(env, name+"="+strings.ReplaceAll(args, needsPlanFile, ""))
	}
	return env
}

var (
	// planningFlags decide what a plan changes. The apply of a plan file takes none of them.
	planningFlags = []string{"destroy", "exclude", "exclude-file", "invoke", "refresh", "refresh-only", "replace", "target", "target-file", "var", "var-file"}
	applyingFlags = []string{"auto-approve", "backup", "state-out"}
)

// planAgain is for an apply that names no plan file. It makes the plan that this
// apply would make, and has the call apply that file if a reviewed plan has the same changes.
// The reviewed file itself will not do: workflows avoid it because it has
// Terragrunt's mock outputs, or the variables for a read-only role.
func (r Run) planAgain(p Process, c *call, rep *report) error {
	file, variables := rep.path+".tfplan", c.variablesIn(c.flags)
	plan := c.sibling(slices.Concat([]string{"plan"}, argsWithout(c.flags, applyingFlags), []string{"-input=false", "-lock=false", "-out=" + file})...)
	plan.Stderr = c.cmd.Stderr
	if err := p.Execute(plan); err != nil {
		return fmt.Errorf("the workflow's apply names no plan file, and its own plan failed: %w", err)
	}
	early, err := r.earlyFlags(c, variables)
	if err = cmp.Or(err, r.describe(p, c, file, early, &planReader{visitString: func(string) {}}, rep)); err != nil {
		return err
	}
	if err := r.checkReviewed(c, rep); err != nil {
		return err
	}
	args := append([]string{"apply"}, argsWithout(c.flags, planningFlags)...)
	if n := c.needs(); n.ephemeral || n.early {
		flags, err := r.flagsFor(variables)
		if args = append(args, flags...); err != nil {
			return err
		}
	}
	apply := c.sibling(append(args, file)...)
	c.cmd.Args, c.cmd.Env = apply.Args, apply.Env
	return nil
}

// checkReviewed fails unless the plan in a report makes the changes of a reviewed one.
func (r Run) checkReviewed(c *call, rep *report) error {
	rep.Plan.Workspace = c.workspace()
	sameState := func(p Plan) bool { return r.unit(p.Dir) == r.unit(c.dir) && p.Workspace == rep.Plan.Workspace }
	earlier, _ := r.reports()
	repeated := slices.IndexFunc(earlier, func(e *report) bool { return sameState(e.Plan) })
	switch {
	case rep.Plan.Summary.NoChanges && repeated >= 0:
		rep.Plan = earlier[repeated].Plan // a second apply, with nothing left to do
	case !r.hasReadPlanOf(c.dir):
		return fmt.Errorf("the workflow's apply makes a plan of its own, and Atoll has read no plan of %s to compare it with: "+
			"have the workflow plan with -out $PLANFILE, and apply that file", r.unit(c.dir))
	case !slices.ContainsFunc(r.Plans, func(p Plan) bool { return sameState(p) && p.Changes != "" && p.Changes == rep.Plan.Changes }):
		return fmt.Errorf("the workflow's apply does not use the plan file, and its own plan of %s differs from the one that was reviewed: "+
			"plan again, or have the workflow apply $PLANFILE", r.unit(c.dir))
	}
	return nil
}

func (r Run) hasReadPlanOf(dir string) bool {
	return slices.ContainsFunc(r.Plans, func(p Plan) bool { return r.unit(p.Dir) == r.unit(dir) && p.Changes != "" })
}

// isNew reports whether a file was written during this run.
func (r Run) isNew(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.ModTime().After(r.Began)
}

func argsWithout(flags []flag, names []string) (args []string) {
	for _, f := range flags {
		switch {
		case slices.Contains(names, f.name):
		case f.value == "":
			args = append(args, "-"+f.name)
		default:
			args = append(args, "-"+f.name+"="+f.value)
		}
	}
	return args
}
