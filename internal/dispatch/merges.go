package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// errEarlierMerge means that a merge has to wait, because merges take their locks in the order in which they were made.
var errEarlierMerge = errors.New("an earlier merge has yet to take its locks")

func missedMerge(id fsm.PullID) fsm.Event {
	return fsm.Event{Kind: fsm.EventPullChanged, Pull: id, Key: "merged"}
}

// decideMerge records in op that the pull request is merged, if that is news, and whether the merge applies it.
// The caller holds a.merging until it has proposed op.
func (a *admitter) decideMerge(ctx context.Context, op *fsm.Admit, e pullEvent) error {
	state, merge := e.pull.State, e.pull.Merge
	rules := a.Gate.Repos.For(e.Pull.Repo, state.BaseBranch)
	if !rules.Served || !a.Filter.Allowlist.Allows(e.Pull.Repo) || state.Base == "" {
		return nil
	}
	f, err := a.Forges.For(e.Pull.Repo)
	if err != nil {
		return err
	}
	if deployed, err := a.isIntoDeployedBranch(ctx, f, e); !deployed {
		return err
	}
	op.Merge = &fsm.MergeFacts{
		Commit: cmp.Or(merge.Commit, state.Base), Head: state.Head, Base: cmp.Or(merge.Base, e.stored.State.Base, state.Base), User: merge.By, At: cmp.Or(merge.At, e.pull.Now),
		New: !e.stored.State.Merged && (e.stored.State.Open || e.pull.Now.Sub(merge.At) < catchUpLookback),
	}
	e.QueuedEvent = fsm.QueuedEvent{ID: e.ID, Event: fsm.Event{Kind: fsm.EventMerged, Pull: e.Pull, User: merge.By, Request: fsm.Request{Verb: fsm.VerbPlan}}}
	op.MergeOptions = a.Gate.jobOptions(e, fsm.Format2)
	op.MergeOptions.QuietIfEmpty = true
	if !op.Merge.New || !rules.AppliesOnMerge() || !a.Filter.Grammar.Allows(fsm.VerbApply) {
		return nil
	}
	refusal, err := a.authorize(ctx, f, e, fsm.VerbApply)
	if op.Merge.Apply = !refusal.IsSet(); err != nil || !op.Merge.Apply {
		return err
	}
	return a.awaitEarlierMerges(ctx, f, e)
}

// isIntoDeployedBranch tells a merge that counts from one into a feature branch, as in a stack of pull requests.
func (a *admitter) isIntoDeployedBranch(ctx context.Context, f forge.Forge, e pullEvent) (named bool, err error) {
	branch := e.pull.State.BaseBranch
	err = a.store.View(func(v *fsm.View) {
		named = slices.ContainsFunc(v.AffectedBy(e.Pull), func(p fsm.Affected) bool { return p.NamesBranch })
	})
	if rules := a.Gate.Repos.For(e.Pull.Repo, branch); err != nil || named || rules.NamesBranch || rules.Drift().Branch == branch {
		return err == nil, err
	}
	repo, err := f.Repository(ctx, e.Pull.Repo)
	return repo.DefaultBranch == branch, err
}

// awaitEarlierMerges returns errEarlierMerge if another pull request that affects one of the same projects was
// merged first, and is not yet in line for its locks. Its webhook may be late or lost, so the forge is asked.
func (a *admitter) awaitEarlierMerges(ctx context.Context, f forge.Forge, e pullEvent) error {
	type rival struct {
		event fsm.Event
		// queued is its first event in the queue, and givenUp is set if the one that was queued here has been set aside.
		queued  fsm.EventID
		givenUp bool
	}
	var rivals []rival
	wait := false
	err := a.store.View(func(v *fsm.View) {
		own := map[fsm.Project]bool{}
		for _, affected := range v.AffectedBy(e.Pull) {
			own[affected.Project] = true
		}
		mayBeOwn := func(a fsm.Affected) bool { return own[a.Project] || e.stored.Discovered != e.pull.State.Head }
		for _, p := range v.Pulls(e.Pull.Repo) {
			if p.ID == e.Pull || !p.ID.OnForge() || !p.State.Open && p.Job == 0 || !slices.ContainsFunc(v.AffectedBy(p.ID), mayBeOwn) {
				continue
			}
			if job, _ := v.Job(p.Job); p.State.Open {
				r := rival{event: missedMerge(p.ID)}
				if queued := v.Queue(fsm.Page{Scope: fsm.Scope(p.ID), Limit: 1}).Items; len(queued) > 0 {
					r.queued = queued[0].ID
				}
				r.givenUp = r.queued == 0 && v.Seen(r.event)
				rivals = append(rivals, r)
			} else if p.Merge != nil && p.Merge.Apply {
				wait = wait || p.Subject() != fsm.SubjectMerged || job.Trigger == fsm.EventMerged && !v.RunsOf(job.ID)[0].State.Ended()
			}
		}
	})
	for _, r := range rivals {
		if err != nil || wait || r.givenUp {
			continue
		}
		other, fetchErr := f.Pull(ctx, r.event.Pull)
		if fetchErr != nil && forge.ConfirmFault(ctx, f, fetchErr) == forge.Unavailable {
			return fetchErr
		}
		// Forges count whole seconds. Within one, the order of the webhooks decides.
		order := other.Merge.At.Compare(e.pull.Merge.At)
		if wait = other.State.Merged && (order < 0 || order == 0 && r.queued != 0 && r.queued < e.ID); wait {
			err = a.enqueueMissed(ctx, e.Pull.Repo, []fsm.Event{r.event})
		}
	}
	if err == nil && wait {
		return errEarlierMerge
	}
	return err
}
