package terraform

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"github.com/atoll/atoll/fsm"
)

// PrepareApply gives cmd, which is an apply, the workspace and the variables of
// its plan. The caller then executes it. planArgs are used for a plan file of
// which nothing was kept, as by an earlier release.
func (r Run) PrepareApply(p Process, cmd *exec.Cmd, planArgs []string) error {
	cmd.Env = r.Env(cmd.Environ())
	c, rep := parse(cmd), r.newReport()
	if r.Kind != fsm.RunApply || isOn(c.flags, "help") || isOn(c.flags, "h") {
		return nil
	}
	file := ""
	if len(c.operands) > 0 {
		file = c.path(c.operands[0])
	}
	hash := hashFile(file)
	plan, _ := r.onlyPlanIn(c.dir)
	known := slices.IndexFunc(r.Plans, func(p Plan) bool { return p.Hash == hash })
	switch {
	case known >= 0:
		plan = r.Plans[known]
	case hash != "":
		plan = r.unknownPlan(c, file, planArgs)
	case plan.Destroy && !isOn(c.flags, "destroy"):
		return rep.refuse(errors.New("the plan is a destroy plan, and the workflow's apply does not use it: apply $PLANFILE"))
	default:
		// Terraform would make a new plan.
		plan.Summary = fsm.Summary{Unknown: true}
	}

	r.addInputs(c, plan)
	// OpenTofu would apply a plan to whichever workspace is selected.
	if plan.Workspace != "" && plan.Workspace != c.workspace() {
		cmd.Env = append(cmd.Env, "TF_WORKSPACE="+plan.Workspace)
	}
	_, hasOwnFile := lastValue(c.flags, "var-file")
	if i := slices.IndexFunc(plan.Variables, func(v Variable) bool { return v.File != "" && v.Content == nil }); i >= 0 && !hasOwnFile {
		return rep.refuse(fmt.Errorf("the plan read variables from %s, which is not a file that Atoll can keep: give the apply a -var-file too", plan.Variables[i].File))
	}
	flags, err := r.flagsFor(plan.Variables)
	if err != nil {
		return err
	}
	rep.Plan = Plan{Dir: c.dir, Workspace: plan.Workspace, Summary: plan.Summary}
	if known < 0 && hash != "" {
		early, err := r.earlyFlags(c, plan.Variables)
		if err = cmp.Or(err, r.describe(p, c, file, early, &planReader{visitString: func(string) {}}, rep)); err != nil {
			return err
		}
	}
	c.addFlags(flags...)
	if file == "" && slices.ContainsFunc(r.Plans, func(p Plan) bool { return p.Dir == c.dir && p.Changes != "" }) {
		if err := r.planAgain(p, parse(cmd), rep); err != nil {
			return rep.refuse(err)
		}
	}
	return rep.save()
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
	rep.Plan.Workspace = c.workspace()
	sameState := func(p Plan) bool { return p.Dir == c.dir && p.Workspace == rep.Plan.Workspace }
	reviewed := slices.ContainsFunc(r.Plans, func(p Plan) bool { return sameState(p) && p.Changes != "" && p.Changes == rep.Plan.Changes })
	earlier, _ := r.reports()
	repeated := slices.IndexFunc(earlier, func(e *report) bool { return sameState(e.Plan) })
	if rep.Plan.Summary.NoChanges && repeated >= 0 {
		rep.Plan = earlier[repeated].Plan // a second apply, with nothing left to do
	} else if !reviewed {
		return fmt.Errorf("the workflow's apply names no plan file, and its own plan of %s differs from the one that was reviewed: "+
			"plan again, or have the workflow apply $PLANFILE", r.unit(c.dir))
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

// unknownPlan returns what can be told of a plan file that no kept plan matches.
func (r Run) unknownPlan(c *call, file string, planArgs []string) Plan {
	plan := Plan{Workspace: cmp.Or(workspaceOf(file), ReadText(file+workspaceSuffix))}
	if n := c.needs(); n.ephemeral || n.early {
		flags, _ := parseArgs(planArgs)
		plan.Variables = c.variablesIn(flags)
	}
	return plan
}

// onlyPlanIn returns the last plan of a root module, unless it was planned in
// several workspaces.
func (r Run) onlyPlanIn(dir string) (only Plan, found bool) {
	for _, plan := range r.Plans {
		switch {
		case plan.Dir != dir:
		case found && plan.Workspace != only.Workspace:
			return Plan{}, false
		default:
			only, found = plan, true
		}
	}
	return only, found
}
