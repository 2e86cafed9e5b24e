package runner

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/config"
)

// maxFindings is how many moved projects and unselected files a comment names.
const maxFindings = 10

// findImpact works out every project that the pull request affects. It also returns
// those that a plan without flags covers: the changed ones, and those that the pull
// request has applied and no longer changes, whose plans take that change back.
func (d *discovery) findImpact(repo *config.Repo, changed []string) (*fsm.Impact, []config.Project, error) {
	projects, err := repo.Changed(changed, false)
	if err != nil || !d.job.Rules().OnForge {
		return nil, projects, err
	}
	impact, now := &fsm.Impact{}, map[fsm.Project]fsm.Affected{}
	reconfigured, removed, err := d.configEdits(repo)
	if err != nil {
		return nil, nil, err
	}
	for _, p := range projects {
		now[p.Project] = fsm.Affected{}
	}
	for _, p := range reconfigured {
		if _, selected := now[p.Project]; !selected {
			now[p.Project], projects = fsm.Affected{}, append(projects, p)
		}
	}
	deleted, moved, err := d.deletedSince(d.before(), repo, changed)
	if err != nil {
		return nil, nil, err
	}
	for _, p := range append(deleted, removed...) {
		now[p] = fsm.Affected{DeletedFrom: d.before()}
	}
	if err := d.addAffectedInBase(now, moved, changed); err != nil {
		return nil, nil, err
	}
	projects = append(projects, d.addDependents(repo, now)...)
	for _, old := range d.affected {
		id := old.Project
		if p, exists := repo.Current(id); old.AppliedFrom != "" && exists && !slices.Contains(removed, id) {
			if _, selected := now[p.Project]; !selected {
				p.Why = "this pull request has applied it"
				projects = append(projects, p)
			}
			id, now[p.Project] = p.Project, fsm.Affected{}
		} else if old.AppliedFrom != "" {
			move, err := d.movedSince(old.AppliedFrom, id, repo)
			if err != nil {
				return nil, nil, err
			}
			if move.To == "" {
				now[id] = fsm.Affected{DeletedFrom: old.AppliedFrom}
			} else if !slices.Contains(moved, move) {
				moved = append(moved, move)
			}
		}
		if a, still := now[id]; still {
			a.AppliedFrom, a.Destroyed, a.ChangedOutputs = old.AppliedFrom, old.Destroyed, old.ChangedOutputs
			// A deletion stays given up across pushes. Anything else is given up for one head.
			if old.Head == d.job.State.Head || old.DeletedFrom != "" && a.DeletedFrom != "" {
				a.GivenUpBy = old.GivenUpBy
			}
			now[id] = a
		}
	}
	if len(now) > fsm.MaxAffected {
		return nil, nil, fmt.Errorf("the pull request affects %d projects, which is over the limit of %d", len(now), fsm.MaxAffected)
	}
	for p, a := range now {
		current, _ := repo.Current(p)
		a.Project, a.NamesBranch = p, current.NamesBranch
		impact.Projects = append(impact.Projects, a)
	}
	if d.job.Verb == fsm.VerbPlan && d.job.ReplacesAll() {
		unselected := repo.Unselected(changed, projects)
		impact.Findings = fsm.Findings{Moved: moved[:min(len(moved), maxFindings)], Unselected: unselected[:min(len(unselected), maxFindings)], UnselectedCount: len(unselected)}
	}
	slices.SortStableFunc(projects, func(a, b config.Project) int { return cmp.Compare(a.Group, b.Group) })
	return impact, projects, nil
}

// configEdits lists the projects that the pull request's edit of the config adds or
// changes, and those that it removes. A config that a hook rewrites cannot be compared.
func (d *discovery) configEdits(repo *config.Repo) (reconfigured []config.Project, removed []fsm.Project, err error) {
	if !slices.ContainsFunc(d.repoRules.ConfigFiles(), func(name string) bool { return slices.Contains(d.diff.Changed, name) }) {
		return nil, nil, nil
	}
	if d.co != nil && repo.File != "" {
		reader := d.runner.mirrors.Reader(d.assigned, d.src)
		defer reader.Close()
		committed, _ := reader.Read(repo.File, config.MaxFile)
		if used, _ := d.co.Read(repo.File, config.MaxFile); !bytes.Equal(used, committed) {
			return nil, nil, nil
		}
	}
	err = d.withConfigAt(cmp.Or(d.src.Merge.Base, d.diff.Fork), func(before *config.Repo) error {
		reconfigured, removed = repo.Reconfigured(before), repo.Removed(before)
		return nil
	})
	return reconfigured, removed, err
}

// addAffectedInBase adds the projects that use a changed file only because of what the base
// branch has and the checkout lacks, such as a new caller of a changed module.
func (d *discovery) addAffectedInBase(now map[fsm.Project]fsm.Affected, moved []fsm.Move, changed []string) error {
	if len(d.diff.BaseChanged) == 0 || d.merge != nil || d.src.Merge.Base == d.job.State.Base {
		return nil
	}
	known := map[string]bool{}
	for p := range now {
		known[p.Dir] = true
	}
	for _, move := range moved {
		known[move.From.Dir] = true
	}
	return d.withConfigAt(d.job.State.Base, func(base *config.Repo) error {
		projects, err := base.Changed(changed, false)
		touched := base.Touched(d.diff.BaseChanged)
		for _, p := range projects {
			if known[p.Dir] {
				continue
			}
			if behind, err := touched(p, nil); err != nil {
				return err
			} else if behind {
				now[p.Project] = fsm.Affected{OnlyInBase: true}
			}
		}
		return err
	})
}

// trackTargets adds the projects that the job is about to change, so that their change is remembered.
func (d *discovery) trackTargets() {
	if d.impact == nil || !d.job.Verb.RunKind().Mutates() || d.job.Verb == fsm.VerbForceUnlock {
		return
	}
	listed := map[fsm.Project]bool{}
	for _, a := range d.impact.Projects {
		listed[a.Project] = true
	}
	for _, t := range d.outcome.Targets {
		if !listed[t.Project] && !t.Refusal.IsSet() && !d.isFromEarlierCommit(t.Project) {
			d.impact.Projects = append(d.impact.Projects, fsm.Affected{Project: t.Project})
		}
	}
}

// withEarlierApplies adds the applies that only the workspaces show, because they ran before the cluster had format 2.
func withEarlierApplies(affected []fsm.Affected, workspaces []fsm.Workspace) []fsm.Affected {
	if len(affected) > 0 {
		return affected
	}
	for _, ws := range workspaces {
		if ws.State == fsm.WorkspaceApplied || ws.State == fsm.WorkspaceApplyFailed || ws.State == fsm.WorkspaceInterrupted {
			affected = append(affected, fsm.Affected{Project: ws.Project, AppliedFrom: ws.Commit})
		}
	}
	return affected
}

// deletedSince lists the projects of an earlier commit that the change deletes or moves.
func (d *discovery) deletedSince(commit fsm.Commit, repo *config.Repo, changed []string) (deleted []fsm.Project, moved []fsm.Move, err error) {
	if !repo.MayDelete(changed) {
		return nil, nil, nil
	}
	err = d.withConfigAt(commit, func(before *config.Repo) error {
		deleted, moved, err = repo.Deleted(before, changed)
		return err
	})
	return deleted, moved, err
}

// movedSince says where a project that was applied from an earlier commit has gone, if it has kept its state.
func (d *discovery) movedSince(commit fsm.Commit, p fsm.Project, repo *config.Repo) (move fsm.Move, err error) {
	err = d.withConfigAt(commit, func(before *config.Repo) error {
		move = fsm.Move{From: p, To: repo.MovedTo(before, p)}
		return nil
	})
	if d.assigned.Err() == nil {
		err = nil // a force-push may have taken the commit away, and the project then counts as deleted
	}
	return move, err
}

// withConfigAt calls use with the projects of another commit of the repository.
func (d *discovery) withConfigAt(commit fsm.Commit, use func(*config.Repo) error) error {
	src, diff, err := d.filesAt(commit)
	if err != nil {
		return err
	}
	tree, done := d.commitTree(src, diff)
	defer done()
	return use(d.repoRules.LoadEarlier(tree))
}

func (d *discovery) filesAt(commit fsm.Commit) (src checkout.Source, diff checkout.Diff, err error) {
	src = d.src
	src.Head, src.Base, src.Merge = commit, "", fsm.Merge{}
	err = d.retry(retryLimit, func(ctx context.Context) (err error) {
		diff, err = d.runner.mirrors.Diff(ctx, src)
		return err
	})
	return src, diff, err
}
