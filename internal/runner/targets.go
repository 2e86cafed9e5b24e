package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
)

const maxWarnings = 5

// listTargets reads the repository's config, and gives the outcome the job's
// projects and their order.
func (r *discovery) listTargets() error {
	tree, changed, done, err := r.tree()
	defer done()
	if err != nil {
		return err
	}
	repo, err := r.rules.Load(tree)
	if err != nil {
		return err
	}
	if r.job.Verb == fsm.VerbPlan {
		r.outcome.Warnings = strings.Join(repo.Warnings[:min(len(repo.Warnings), maxWarnings)], "\n")
	}
	projects, err := r.selectProjects(repo, changed)
	if err != nil {
		return err
	}
	if len(projects) > fsm.MaxProjects {
		return fmt.Errorf("%d projects are over the limit of %d in one command: name some with -d or -p", len(projects), fsm.MaxProjects)
	}
	verb, course := r.job.Verb, &r.outcome.Config
	depths, parallel := make([]int, len(projects)), repo.ParallelPlan
	if verb == fsm.VerbApply {
		depths, parallel = config.ApplyOrder(projects), repo.ParallelApply
		if course.Automerge, err = r.automerge(repo, projects, changed); err != nil {
			return err
		}
	}
	if course.Parallel, course.AbortOnFailure = r.PoolSize, repo.AbortOnFailure; !parallel {
		course.Parallel = 1
	}
	behind, err := repo.Touched(r.diff.BaseChanged)
	if err != nil {
		return err
	}
	r.review = r.newReview(repo, behind)
	for i, p := range projects {
		t := fsm.Target{Project: p.Project, Behind: verb == fsm.VerbPlan && r.src.Merge.Commit == "" && behind(p), ProjectSettings: fsm.ProjectSettings{
			Siblings: p.Siblings, Locking: p.Locking, Group: p.Group, Depth: depths[i], HasPolicies: r.Policies && p.PolicyCheck,
			Labels: p.Placement.LabelsFor(verb), Limits: r.Repos.Limits(p.Placement),
			Silent: verb == fsm.VerbPlan && p.SilencePlan || verb == fsm.VerbApply && p.SilenceApply,
		}}
		if verb == fsm.VerbApply {
			t.DependsOn = p.DependsOn
		}
		if t.Refusal, err = r.objection(p); err != nil {
			return err
		}
		r.spec.add(p)
		r.outcome.Targets = append(r.outcome.Targets, t)
	}
	if r.Policies && verb == fsm.VerbPlan {
		r.spec.Policies = r.Repos.Policies()
	}
	r.noteReview()
	return r.dismissApprovals()
}

func (r *discovery) selectProjects(repo *config.Repo, changed []string) (projects []config.Project, err error) {
	job := r.job
	switch {
	case len(job.Projects) > 0:
		return r.lookUp(repo)
	case len(job.Selectors) > 0:
		return selectEach(repo, job.Selectors, changed)
	case job.Selector.All():
		projects, err = repo.Changed(changed, job.Trigger == fsm.EventSync)
	default:
		projects, err = repo.Select(job.Selector, changed)
	}
	if len(projects) > 1 && job.Verb.RunKind().Mutates() {
		return nil, fmt.Errorf("the command fits %d projects, and changes the state of only one: name it with -d, -w or -p", len(projects))
	}
	return projects, err
}

// selectEach lists the projects that any of the selectors names. Each must name one.
func selectEach(repo *config.Repo, selectors []fsm.Selector, changed []string) (projects []config.Project, _ error) {
	seen := map[fsm.Project]bool{}
	for _, sel := range selectors {
		some, err := repo.Select(sel, changed)
		if err != nil {
			return nil, err
		} else if len(some) == 0 {
			return nil, fmt.Errorf("%q is no project of this repository", cmp.Or(sel.Name, sel.Project().Dir))
		}
		for _, p := range some {
			if !seen[p.Project] {
				seen[p.Project], projects = true, append(projects, p)
			}
		}
	}
	slices.SortStableFunc(projects, func(a, b config.Project) int { return cmp.Compare(a.Group, b.Group) })
	return projects, nil
}

// lookUp finds the settings of the projects that a grant or an apply is bound to.
func (r *discovery) lookUp(repo *config.Repo) (projects []config.Project, err error) {
	for _, bound := range r.job.Projects {
		p, err := repo.Lookup(bound)
		if err != nil {
			return nil, err
		}
		projects = append(projects, p)
	}
	slices.SortStableFunc(projects, func(a, b config.Project) int { return cmp.Compare(a.Group, b.Group) })
	return projects, repo.CheckRegex(r.job.Selector, len(projects))
}

// automerge names every project that has to be applied first, also those that
// nobody has planned.
func (r *discovery) automerge(repo *config.Repo, applying []config.Project, changed []string) (*fsm.Automerge, error) {
	// Without its hook, the config may be missing projects.
	if !repo.Automerge || len(applying) == 0 || r.outcome.Note != "" {
		return nil, nil
	}
	all, err := repo.Changed(changed, false)
	merge := &fsm.Automerge{MergeOptions: fsm.MergeOptions{Method: cmp.Or(r.job.MergeMethod, r.MergeMethod), DeleteBranch: applying[0].DeleteBranch}}
	for _, p := range all {
		merge.Changed = append(merge.Changed, p.Project)
	}
	if len(merge.Changed) > fsm.MaxProjects {
		return nil, err
	}
	return merge, err
}

func (r *discovery) dismissApprovals() error {
	planning := slices.ContainsFunc(r.outcome.Targets, func(t fsm.Target) bool { return !t.Refusal.Given() })
	if !r.DismissApprovals || r.job.Verb != fsm.VerbPlan || r.job.Trigger != fsm.EventComment || !planning {
		return nil
	}
	err := r.retry(retryLimit, func(ctx context.Context) error { return r.forge.DismissApprovals(ctx, r.job.Pull) })
	if err != nil {
		return errors.Join(errors.New("the approvals still stand, though --discard-approval-on-plan is set"), err)
	}
	return nil
}
