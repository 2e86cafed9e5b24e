package terraform

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/atoll/atoll/fsm"
)

const (
	// plansFile is in Run.Kept.
	plansFile = "plans.json"
	// ChangesFile is in the scratch directory. It has a Change on each line.
	ChangesFile = "changes.jsonl"
)

// EndPlan sums up a plan stage that has succeeded, and keeps what its apply
// needs. usual is the plan of a built-in step, which is not executed. It says
// how to read a $PLANFILE that was made without a shim.
func (r Run) EndPlan(p Process, usual *exec.Cmd) (fsm.Output, error) {
	reports, err := r.reports()
	if err != nil {
		return fsm.Output{}, err
	}
	planFile := hashFile(r.PlanFile)
	madeIt := func(rep *report) bool { return planFile != "" && rep.Plan.Hash == planFile }
	if !slices.ContainsFunc(reports, madeIt) && isPlanFile(r.PlanFile) {
		c, rep := parse(usual), r.newReport()
		rep.Plan = Plan{Dir: c.dir, Workspace: c.workspace(), Saved: true}
		if err := r.examine(p, c, r.PlanFile, nil, rep); err != nil {
			return fsm.Output{}, err
		}
		rep.Plan.Summary.Partial = rep.Plan.Summary.Partial || hasTargets(r.PlanFile)
		reports = append(reports, rep)
	}
	counted := plansThatCount(reports, madeIt)
	output := r.sum(counted)
	for _, rep := range counted {
		if rep.Unreadable != "" {
			p.Print("Atoll cannot read the plan of " + r.unit(rep.Plan.Dir) + ": " + rep.Unreadable)
		}
	}
	if r.Destroy {
		err = checkDestroys(counted, output.Summary)
	}
	if err == nil && !output.Summary.Unknown {
		err = cmp.Or(r.listChanges(counted), r.joinDetails(counted))
	}
	if i := slices.IndexFunc(counted, madeIt); err == nil && i >= 0 {
		err = r.leaveSelected(counted[i].Plan)
	}
	return output, cmp.Or(err, r.keepPlans(reports, counted))
}

// plansThatCount picks one plan for each root module and workspace, since a
// workflow may plan more than once: the one in $PLANFILE, or else the last that
// was saved, or else the last.
func plansThatCount(reports []*report, inPlanFile func(*report) bool) (counted []*report) {
	rank := func(rep *report) int {
		switch {
		case inPlanFile(rep):
			return 2
		case rep.Plan.Saved:
			return 1
		}
		return 0
	}
	best := map[string]*report{}
	for _, rep := range reports {
		if key := rep.Plan.Dir + "\x00" + rep.Plan.Workspace; best[key] == nil || rank(rep) >= rank(best[key]) {
			best[key] = rep
		}
	}
	for _, key := range slices.Sorted(maps.Keys(best)) {
		counted = append(counted, best[key])
	}
	return counted
}

// sum adds up plans. The sum is unknown if there is none, or if any is unknown.
func (r Run) sum(reports []*report) (output fsm.Output) {
	sum := fsm.Summary{NoChanges: true, Unknown: len(reports) == 0}
	for _, rep := range reports {
		s := rep.Plan.Summary
		sum = fsm.Summary{
			Add: sum.Add + s.Add, Change: sum.Change + s.Change, Destroy: sum.Destroy + s.Destroy, Import: sum.Import + s.Import,
			Forget: sum.Forget + s.Forget, Move: sum.Move + s.Move, Outputs: sum.Outputs + s.Outputs, Invoke: sum.Invoke + s.Invoke,
			NoChanges: sum.NoChanges && s.NoChanges, Partial: sum.Partial || s.Partial, Unknown: sum.Unknown || s.Unknown,
		}
		for _, d := range rep.Plan.Destroyed[:min(len(rep.Plan.Destroyed), MaxDestroyed-len(output.Destroyed))] {
			if len(reports) > 1 {
				d.Dir = r.unit(rep.Plan.Dir)
			}
			output.Destroyed = append(output.Destroyed, d)
		}
		output.StateLock = cmp.Or(output.StateLock, rep.StateLock)
	}
	if output.Summary = sum; sum.Unknown {
		output.Summary, output.Destroyed = fsm.Summary{Unknown: true, Partial: sum.Partial}, nil
	}
	return output
}

func checkDestroys(reports []*report, sum fsm.Summary) error {
	switch {
	case sum.Unknown:
		return errors.New("the workflow made no plan that Atoll can read, so Atoll cannot tell whether it would destroy the project")
	case slices.ContainsFunc(reports, func(rep *report) bool { return rep.Plan.KeepsResources }):
		return errors.New("the workflow's plan is not a destroy plan, since it keeps or creates resources: pass $COMMENT_ARGS to its plan command")
	case slices.ContainsFunc(reports, func(rep *report) bool { return !rep.Plan.Saved }):
		return errors.New("the workflow does not save its plan, so its apply would not destroy anything: plan with -out $PLANFILE")
	}
	return nil
}

func (r Run) listChanges(reports []*report) error {
	all, err := os.Create(filepath.Join(r.Scratch, ChangesFile))
	if err != nil {
		return err
	}
	for _, rep := range reports {
		list, openErr := os.Open(rep.path + ".changes")
		if err = cmp.Or(err, openErr); err == nil {
			_, err = io.Copy(all, list)
		}
		_ = list.Close()
	}
	return errors.Join(err, all.Close())
}

// keepPlans keeps every plan that the apply may use.
func (r Run) keepPlans(reports, counted []*report) error {
	var plans []Plan
	for _, rep := range reports {
		if rep.Plan.Hash != "" && (rep.Plan.Saved || slices.Contains(counted, rep)) {
			plans = append(plans, rep.Plan)
		}
	}
	if len(plans) == 0 {
		return nil
	}
	if err := os.MkdirAll(r.Kept, 0o700); err != nil {
		return err
	}
	return writeJSON(filepath.Join(r.Kept, plansFile), plans)
}

// EndApply sums up the plans that an apply stage has applied.
func (r Run) EndApply() (fsm.Summary, error) {
	reports, err := r.reports()
	// Terragrunt repeats an apply that fails in certain ways.
	sum := r.sum(plansThatCount(reports, func(*report) bool { return false })).Summary
	sum.NoChanges = false
	return sum, cmp.Or(err, r.checkFiles())
}
