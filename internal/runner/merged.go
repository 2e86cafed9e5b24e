package runner

import (
	"context"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
)

// findMergedChange takes a merged pull request's changed files from its own commits, since the job's are the base branch's.
func (d *discovery) findMergedChange(ctx context.Context) error {
	own := d.src
	own.Head, own.HeadRef, own.Base, own.BaseBranch = d.merge.Head, d.forge.HeadRef(d.job.Pull.Number), d.merge.Base, d.job.State.BaseBranch
	diff, err := d.runner.mirrors.Diff(ctx, own)
	d.diff.Changed, d.diff.Fork = diff.Changed, diff.Fork
	return err
}

// before is a commit of the base branch that lacks the pull request's change.
func (d *discovery) before() fsm.Commit {
	if d.merge != nil {
		return d.diff.Fork
	}
	return d.job.State.Base
}

// reviewedHead is the commit that approvals are about.
func (d *discovery) reviewedHead() fsm.Commit {
	if d.merge != nil {
		return d.merge.Head
	}
	return d.job.State.Head
}

// isRepair reports whether the job is about a project's own branch, and finds its inputs there as they were last
// applied. Whatever review that apply needed then covers this one too, which can only undo drift.
func (d *discovery) isRepair(p config.Project) (bool, error) {
	var record fsm.ProjectRecord
	if err := d.runner.store.View(func(v *fsm.View) { record, _ = v.ProjectRecord(d.job.Pull.Repo, p.Project) }); err != nil {
		return false, err
	}
	state := d.job.State
	if record.Applied == nil || state.HeadBranch != record.Branch || len(d.job.Args)+len(d.workspaces[p.Project].Args) > 0 {
		return false, nil
	}
	applied := d.src
	applied.Head, applied.Base, applied.BaseBranch, applied.Merge = record.Applied.Commit, state.Head, state.HeadBranch, fsm.Merge{}
	if record.Applied.Pull > 0 {
		applied.HeadRef = d.forge.HeadRef(record.Applied.Pull)
	}
	// After a squash, each side has changes of its own since the merge base.
	reversed := d.src
	reversed.Base, reversed.Merge = applied.Head, fsm.Merge{}
	var differing []string
	err := d.retry(retryLimit, func(ctx context.Context) error {
		one, err := d.runner.mirrors.Diff(ctx, applied)
		if err != nil {
			return err
		}
		other, err := d.runner.mirrors.Diff(ctx, reversed)
		differing = slices.Concat(one.BaseChanged, other.BaseChanged)
		return err
	})
	if err != nil {
		return false, err
	}
	repo := d.requirements.repo
	touched, err := repo.Reaches(differing, p)
	if err != nil || touched || !slices.ContainsFunc(d.repoRules.ConfigFiles(), func(name string) bool { return slices.Contains(differing, name) }) {
		return !touched, err
	}
	err = d.withConfigAt(applied.Head, func(before *config.Repo) error {
		touched = !repo.RunsAlike(before, p)
		return nil
	})
	return !touched, err
}
