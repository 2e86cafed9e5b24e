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

// listTargets reads the repository's config, and adds the job's projects to the outcome
// in the order in which they run.
func (d *discovery) listTargets() error {
	repo, changed, done, err := d.loadConfig()
	defer done()
	if err != nil {
		return err
	}
	var affected []config.Project
	if d.earlierCommit == "" {
		if d.impact, affected, err = d.findImpact(repo, changed); err != nil {
			return err
		}
	}
	if d.job.Verb == fsm.VerbPlan {
		d.outcome.Warnings = strings.Join(repo.Warnings[:min(len(repo.Warnings), maxWarnings)], "\n")
	}
	projects, err := d.selectProjects(repo, changed, affected)
	if err != nil || d.job.ListOnly {
		return err
	}
	if len(projects) > fsm.MaxProjects {
		return fmt.Errorf("%d projects are over the limit of %d in one command: name some with -d or -p", len(projects), fsm.MaxProjects)
	}
	verb, jobConfig := d.job.Verb, &d.outcome.Config
	if d.job.Track {
		if d.findDependencies(repo, projects); verb == fsm.VerbApply {
			projects = d.firstLayer(projects)
		}
	}
	depths, parallel := make([]int, len(projects)), repo.ParallelPlan
	if verb == fsm.VerbApply {
		depths, parallel = config.ApplyOrder(projects), repo.ParallelApply
		jobConfig.Automerge = d.automerge(repo, projects, affected)
	}
	if jobConfig.Parallel, jobConfig.AbortOnFailure = d.PoolSize, repo.AbortOnFailure; !parallel {
		jobConfig.Parallel = 1
	}
	d.requirements = d.newRequirementCache(repo)
	for i, p := range projects {
		t := fsm.Target{Project: p.Project, ProjectSettings: fsm.ProjectSettings{
			Siblings: p.Siblings, Locking: p.Locking, Group: p.Group, Depth: depths[i], HasPolicies: d.Policies && p.PolicyCheck,
			Labels: p.Placement.LabelsFor(verb), Limits: d.Repos.Limits(p.Placement),
			Silent: verb == fsm.VerbPlan && p.SilencePlan || verb == fsm.VerbApply && p.SilenceApply,
		}}
		if err := d.completeTarget(&t, repo, p); err != nil {
			return err
		}
		if err := d.runner.checkIssuer(p.Identity); err != nil {
			return err
		}
		d.spec.add(p, d.mayKeep(p))
		d.outcome.Targets = append(d.outcome.Targets, t)
	}
	if d.Policies && verb == fsm.VerbPlan {
		d.spec.Policies = d.Repos.Policies()
	}
	if err := d.findStates(repo, projects); err != nil {
		return err
	}
	if err := d.noteDeployed(); err != nil {
		return err
	}
	d.findKeptPlans(d.assigned)
	d.recordReviewState()
	return d.dismissApprovals()
}

// completeTarget adds what depends on the job's subject and verb.
func (d *discovery) completeTarget(t *fsm.Target, repo *config.Repo, p config.Project) (err error) {
	job := d.job
	if !job.Rules().Keeps {
		t.Group, t.HasPolicies = 0, false
		return nil
	}
	if job.Verb == fsm.VerbApply || job.Track {
		t.DependsOn = p.DependsOn
	}
	if job.Verb == fsm.VerbApply && job.Track {
		t.Dependents = d.dependentsOf(repo, p)
	}
	if job.Subject() == fsm.SubjectMerged {
		t.Locking = fsm.LockOnPlan // merges go in order by waiting in line
	}
	if job.Verb == fsm.VerbPlan && d.src.Merge.Commit == "" && job.Rules().Unmerged {
		if t.Behind, err = d.baseHasChanged(p); err != nil {
			return err
		}
		t.Stale = t.Behind
	}
	t.AbortsOnFailure = job.Verb == fsm.VerbPlan && repo.AbortOnFailure
	for _, need := range p.ApplyRequirements {
		if job.Verb == fsm.VerbPlan && job.Rules().OnForge && (need == config.Approved || need == config.Mergeable && job.Rules().Unmerged) {
			t.ApplyNeeds = append(t.ApplyNeeds, string(need))
		}
	}
	t.Refusal, err = d.checkRequirements(p)
	return err
}

func (d *discovery) selectProjects(repo *config.Repo, changed []string, affected []config.Project) (projects []config.Project, err error) {
	job := d.job
	switch {
	case len(job.Projects) > 0:
		return d.lookUp(repo)
	case !job.Rules().Keeps:
		return withListed(repo, affected), nil
	case len(job.Selectors) > 0:
		return repo.SelectEach(job.Selectors, changed)
	case len(job.More) > 0:
		return repo.SelectEach(job.Selections(), changed)
	case job.Selector.All():
		projects = slices.DeleteFunc(slices.Clone(affected), func(p config.Project) bool { return job.Trigger == fsm.EventPullChanged && !p.Autoplan })
	default:
		projects, err = repo.Select(job.Selector, changed)
	}
	if len(projects) > 1 && (job.Verb.RunKind().Mutates() || job.Destroy) {
		return nil, fmt.Errorf("the command matches %d projects, but can change the state of only one: name it with -d, -w or -p", len(projects))
	}
	return projects, err
}

// withListed adds the projects of the config that are not among some, as when their when_modified matches no file.
func withListed(repo *config.Repo, projects []config.Project) []config.Project {
	seen := map[fsm.Project]bool{}
	for _, p := range projects {
		seen[p.Project] = true
	}
	for _, p := range repo.Projects() {
		if _, exists := repo.Current(p.Project); exists && !seen[p.Project] {
			projects = append(projects, p)
		}
	}
	return projects
}

// lookUp finds the settings of a job's projects when they are already fixed, as for an
// apply or a plan that waited for a lock.
func (d *discovery) lookUp(repo *config.Repo) (projects []config.Project, err error) {
	for _, project := range d.job.Projects {
		p, err := repo.Lookup(project)
		if d.isFromEarlierCommit(project) {
			p, err = d.deletedProject(repo, project)
		}
		if err != nil {
			return nil, err
		}
		projects = append(projects, p)
	}
	slices.SortStableFunc(projects, func(a, b config.Project) int { return cmp.Compare(a.Group, b.Group) })
	for _, sel := range d.job.Selections() {
		matches, _ := config.Matcher(sel) // the comment's parser has checked it
		matched := slices.DeleteFunc(slices.Clone(projects), func(p config.Project) bool { return !matches(p.Project) })
		if err := repo.CheckRegex(sel, len(matched)); err != nil {
			return nil, err
		}
	}
	return projects, nil
}

// automerge returns the settings for an automerge, or nil if there is to be none. They
// list every project that must be applied before the merge, including those that have
// not been planned.
func (d *discovery) automerge(repo *config.Repo, applying, affected []config.Project) *fsm.Automerge {
	// A note means that a pre hook failed, and the config may then be missing projects.
	if !repo.Automerge || len(applying) == 0 || d.outcome.Note != "" || len(affected) > fsm.MaxProjects {
		return nil
	}
	// Format 1 cannot record a deleted project, and would merge past it.
	if d.impact != nil && d.runner.store.Format() < fsm.Format2 && slices.ContainsFunc(d.impact.Projects, func(a fsm.Affected) bool { return a.DeletedFrom != "" }) {
		return nil
	}
	merge := &fsm.Automerge{MergeOptions: fsm.MergeOptions{Method: cmp.Or(d.job.MergeMethod, d.MergeMethod), DeleteBranch: applying[0].DeleteBranch}}
	if d.runner.store.Format() >= fsm.Format2 {
		return merge // the outcome's Impact lists them
	}
	for _, p := range affected {
		merge.Changed = append(merge.Changed, p.Project)
	}
	return merge
}

func (d *discovery) dismissApprovals() error {
	planning := slices.ContainsFunc(d.outcome.Targets, func(t fsm.Target) bool { return !t.Refusal.IsSet() })
	if !d.DismissApprovals || d.job.Verb != fsm.VerbPlan || d.job.Trigger != fsm.EventComment || !planning || d.merge != nil {
		return nil
	}
	err := d.retry(retryLimit, func(ctx context.Context) error { return d.forge.DismissApprovals(ctx, d.job.Pull) })
	if err != nil {
		return errors.Join(errors.New("cannot dismiss the approvals, as --discard-approval-on-plan requires"), err)
	}
	return nil
}
