package terraform

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// PrepareApply gives cmd, which is an apply, the workspace and the variables of
// its plan. The caller then executes it. planArgs are used for a plan file of
// which nothing was kept, as by an earlier release.
func (r Run) PrepareApply(p Process, cmd *exec.Cmd, planArgs []string) error {
	cmd.Env = withoutNeedForPlanFile(r.Env(cmd.Environ()))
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
		plan.Summary = fsm.Summary{Unknown: true} // until planAgain has read it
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
		// A file from the plan stage that Atoll did not see being made has nothing to be compared with.
		if r.isNew(file) || r.hasReadPlanOf(c.dir) {
			if err := r.checkReviewed(c, rep); err != nil {
				return rep.refuse(err)
			}
		}
	}
	c.addFlags(flags...)
	if file == "" {
		if err := r.planAgain(p, parse(cmd), rep); err != nil {
			return rep.refuse(err)
		}
	}
	return errors.Join(r.beginState(c, file, c.workspace()), rep.save())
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

// useProvidersOfPlan keeps an init of Terragrunt's from asking the registry. Terragrunt repeats
// the plan's init, because its cache depends on the times of files, which differ in each checkout.
func (c *call) useProvidersOfPlan() {
	installed := filepath.Join(c.dataDir(), "providers")
	_, hasOwn := lastValue(c.flags, "plugin-dir")
	if _, err := os.Stat(installed); err == nil && strings.Contains(c.dir, terragruntCache) && !hasOwn && !isOn(c.flags, "upgrade") {
		c.cmd.Args = append(c.cmd.Args, "-plugin-dir="+installed)
	}
}
