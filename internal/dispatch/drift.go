package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
)

const (
	// driftPoll is how often the schedules are looked at.
	driftPoll = time.Second
	// driftRetry is the pause after the forge could not say what to check.
	driftRetry = time.Minute
)

// checkDrift begins each repository's checks when they are due. The time that the last check was for is
// in the state, so a new leader neither repeats nor skips one. Times that were missed make one check.
func (d *dispatcher) checkDrift(ctx context.Context) {
	notBefore := map[fsm.Repo]time.Time{}
	for d.Gate.Repos.ChecksDrift() && workqueue.Sleep(ctx, driftPoll) {
		now := d.store.Now()
		for _, repo := range d.dueForCheck(now) {
			if now.Before(notBefore[repo]) {
				continue
			}
			op, err := NewCheck(ctx, d.Forges, d.Gate.Repos, repo)
			if op.Due = now; err == nil {
				_, err = d.leader.Propose(ctx, op)
			}
			if delete(notBefore, repo); err != nil && !store.Refused(err) && ctx.Err() == nil {
				d.quiet.Warn("cannot begin a check for drift yet", "repo", repo.String(), "error", err)
				notBefore[repo] = now.Add(driftRetry)
			}
		}
	}
}

// dueForCheck looks at the repositories that have sent a webhook, have been checked, or are named in repos.yaml.
func (d *dispatcher) dueForCheck(now time.Time) (due []fsm.Repo) {
	repos := map[fsm.Repo]bool{}
	for _, f := range d.Forges {
		for _, repo := range d.Gate.Repos.NamedRepos(f.Host()) {
			repos[repo] = true
		}
	}
	_ = d.store.View(func(v *fsm.View) { // a failed read also ends the leadership
		for _, known := range v.Repos() {
			repos[known.Repo] = true
		}
		for _, checked := range v.Drifts() {
			repos[checked.Repo] = true
		}
		for repo := range repos {
			last := v.Drift(repo)
			if v.Format() >= fsm.Format2 && last.Running == 0 && d.Filter.Allowlist.Allows(repo) && d.Gate.Repos.For(repo, "").Drift().IsDue(last.Due, now) {
				due = append(due, repo)
			}
		}
	})
	return due
}

// NewCheck returns the op that checks a repository for drift, at the present head of its branch.
func NewCheck(ctx context.Context, forges forge.Set, repos *config.Server, repo fsm.Repo) (op fsm.BeginCheck, _ error) {
	f, err := forges.For(repo)
	if err != nil {
		return op, err
	}
	known, err := f.Repository(ctx, repo)
	if err != nil {
		return op, err
	}
	branch := cmp.Or(repos.For(repo, "").Drift().Branch, known.DefaultBranch)
	remote, err := f.Remote(ctx, repo)
	if err != nil {
		return op, err
	}
	head, err := checkout.FindRef(ctx, remote, "refs/heads/"+branch)
	if err != nil {
		return op, fmt.Errorf("find the branch %s: %w", branch, err)
	}
	return fsm.BeginCheck{
		Repo: fsm.Repo{Host: repo.Host, Name: known.Name}, State: fsm.PullState{Head: head.Commit, HeadBranch: branch, BaseBranch: branch},
		Labels: repos.For(repo, branch).Placement().LabelsFor(fsm.VerbPlan),
	}, nil
}
