package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Method is a way to merge.
type Method string

// The methods.
const (
	MergeCommit Method = "merge"
	Rebase      Method = "rebase"
	Squash      Method = "squash"
)

// ErrConflict means that a head cannot be merged into its base.
var ErrConflict = errors.New("the head conflicts with the base")

// verdict is the mergeability of one head into one base.
type verdict struct {
	head, base string
	asked      time.Time
	conflicts  bool
}

// Conflicts reports whether the head conflicts with the base, and whether that
// is known yet: see Delays.Verdict.
func (p *Pull) Conflicts() (conflicts, known bool) {
	if base := p.Repo.Branches[p.BaseBranch]; p.verdict.head != p.Head || p.verdict.base != base {
		_, err := p.Repo.mergeTree(base, p.Head)
		p.verdict = verdict{head: p.Head, base: base, asked: time.Now(), conflicts: err != nil}
	}
	return p.verdict.conflicts, time.Since(p.verdict.asked) >= p.Repo.world.Delays.Verdict
}

// Blocked reports whether the base's protection is not satisfied.
func (p *Pull) Blocked() bool {
	rule, statuses := p.Repo.Protections[p.BaseBranch], p.Repo.NewestStatuses(p.Head)
	approvals, objections := p.Standing()
	return rule.Approvals > 0 && (approvals < rule.Approvals || objections > 0) ||
		slices.ContainsFunc(rule.Contexts, func(name string) bool { return statuses[name].State != "success" })
}

// Merge merges the head into the base, whatever protects it.
func (p *Pull) Merge(by *Account, method Method) error {
	r := p.Repo
	base := r.Branches[p.BaseBranch]
	steps := []string{p.Head}
	if method == Rebase {
		listed, err := r.Git("rev-list", "--reverse", "--no-merges", base+".."+p.Head)
		if err != nil {
			return err
		}
		steps = strings.Fields(listed)
	}
	tip := base
	for _, step := range steps {
		tree, err := r.mergeTree(base, step)
		if err != nil {
			return err
		}
		args := []string{"commit-tree", tree, "-m", fmt.Sprintf("%s #%d", method, p.Number), "-p", tip}
		if method == MergeCommit {
			args = append(args, "-p", step)
		}
		if tip, err = r.Git(args...); err != nil {
			return err
		}
	}
	return p.MergeAs(by, tip)
}

// MergeAs merges the pull request by moving its base to tip.
func (p *Pull) MergeAs(by *Account, tip string) error {
	r := p.Repo
	if _, err := r.Git("update-ref", "refs/heads/"+p.BaseBranch, tip); err != nil {
		return err
	}
	p.Open, p.Merged, p.MergeCommit, p.MergedBy, p.MergedAt = false, true, tip, by, time.Now()
	err := r.moved(by, p.BaseBranch, tip)
	p.happen(Closed, by, "")
	return err
}

// mergeTree needs git 2.38.
func (r *Repo) mergeTree(base, head string) (string, error) {
	tree, err := r.Git("merge-tree", "--write-tree", base, head)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrConflict, err)
	}
	return tree, nil
}
