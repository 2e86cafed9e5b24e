package runner

import (
	"cmp"
	"fmt"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
)

// The comment "destroy" is a plan with -destroy. If the pull request has deleted the
// project's files, the whole job runs on an earlier commit that still has them.

// switchToDeletedProject makes the job read and plan that earlier commit, if it names a deleted project.
func (d *discovery) switchToDeletedProject() error {
	candidates := d.affected
	if len(d.affected) == 0 || d.affected[0].Head != d.job.State.Head {
		repo, changed, done, err := d.loadConfig()
		defer done()
		if err != nil {
			return err
		}
		if d.impact, _, err = d.findImpact(repo, changed); err != nil {
			return err
		}
		candidates = d.impact.Projects
	}
	matches, err := config.Matcher(d.job.Selector)
	if err != nil {
		return err
	}
	for _, a := range candidates {
		if a.DeletedFrom != "" && matches(a.Project) {
			changed := d.diff.Changed
			if d.src, d.diff, err = d.filesAt(a.DeletedFrom); err != nil {
				return fmt.Errorf("read commit %s, which has the project's files: %w", a.DeletedFrom.Short(), err)
			}
			d.earlierCommit, d.diff.Changed = a.DeletedFrom, changed
			break
		}
	}
	return nil
}

// isFromEarlierCommit reports whether a project's plan destroys what the pull request has deleted.
func (d *discovery) isFromEarlierCommit(p fsm.Project) bool {
	plan := d.workspaces[p].Plan
	return plan != nil && plan.Inputs.Commit != ""
}

// deletedProject returns the settings for the apply of such a plan. The
// config no longer has them, so they are those that the plan was made with.
func (d *discovery) deletedProject(repo *config.Repo, id fsm.Project) (config.Project, error) {
	ws := d.workspaces[id]
	planSpec, err := d.loadSpec(ws.Plan.Inputs.Spec)
	if err != nil {
		return config.Project{}, err
	}
	planned, err := planSpec.project(id)
	p := repo.Unlisted(id, planned.Workflow)
	p.Workflow, p.ApplyRequirements, p.CustomPolicyCheck = planSpec.Workflows[planned.Workflow], planned.ApplyRequirements, planned.CustomPolicy
	p.Locking, p.Siblings, p.PolicyCheck, p.Group = ws.Locking, ws.Siblings, ws.HasPolicies, ws.Group
	return p, err
}

// atCommit returns the job with another commit to check out, unless that is empty.
func atCommit(job fsm.Job, commit fsm.Commit) fsm.Job {
	job.State.Head = cmp.Or(commit, job.State.Head)
	return job
}
