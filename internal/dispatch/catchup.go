package dispatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/workqueue"
)

const (
	// catchUpReach is a day short of how long consumed events are recognised.
	catchUpReach = fsm.EventRetention - 24*time.Hour
	// catchUpOverlap covers what a forge stamps before its listings show it.
	catchUpOverlap = 2 * time.Minute
	// catchUpWorkers leaves most of a forge's rate limit to answers.
	catchUpWorkers = 2
	// A repository that has been silent for dormantAfter is asked about only once
	// in dormantRounds, or some hundreds would use up a rate limit.
	dormantAfter, dormantRounds = 7 * 24 * time.Hour, 12
	// maxCatchUpFailures in a row leave a repository until the next round.
	maxCatchUpFailures = 8
)

// catchUp asks forges for what webhooks did not bring: now, since an election
// often follows an outage, and then at intervals.
func (d *dispatcher) catchUp(ctx context.Context) {
	q := workqueue.New(ctx, catchUpWorkers, func(ctx context.Context, repo fsm.Repo, failures int) workqueue.Again {
		err := d.catchUpOn(ctx, repo)
		if err == nil || ctx.Err() != nil {
			return workqueue.Again{}
		}
		d.quiet.Warn("cannot catch up", "repo", repo.String(), "error", err)
		if forge.Is(err, forge.Refused) || failures >= maxCatchUpFailures {
			return workqueue.Again{}
		}
		return workqueue.Retry(failures, forge.RetryAfter(err))
	})
	defer q.Wait()
	for round := 0; ; round++ {
		var repos []fsm.KnownRepo
		_ = d.store.View(func(v *fsm.View) { repos = v.Repos() }) // an error ends the term
		for _, r := range repos {
			dormant := d.store.Now().Sub(r.LastSeen) > dormantAfter
			if d.Filter.Allowlist.Allows(r.Repo) && (!dormant || round%dormantRounds == 0) {
				q.Add(r.Repo)
			}
		}
		if !workqueue.Sleep(ctx, d.CatchUpInterval) {
			return
		}
	}
}

// catchUpOn usually costs two calls: the open pull requests, and the comments
// since the last round. Every time in it is by the forge's clock.
func (d *dispatcher) catchUpOn(ctx context.Context, repo fsm.Repo) error {
	f, err := d.Forges.For(repo)
	if err != nil {
		return err
	}
	var known fsm.KnownRepo
	records := map[fsm.PullID]fsm.Pull{}
	err = d.store.View(func(v *fsm.View) {
		known, _ = v.Repo(repo)
		for _, p := range v.Pulls(repo) {
			if !p.ID.IsRef() {
				records[p.ID] = p
			}
		}
	})
	if err != nil {
		return err
	}
	open, now, err := f.OpenPulls(ctx, repo)
	if forge.Is(err, forge.Gone) {
		return d.enqueueMissed(ctx, repo, unlisted(records, d.store.Now()))
	} else if err != nil {
		return err
	}
	floor := later(known.FirstSeen, now.Add(-catchUpReach))
	since := later(floor, known.CaughtUp.Add(-catchUpOverlap))

	// The keys make a finding count once, even if its event is set aside.
	var events []fsm.Event
	for _, p := range open {
		missed, err := missedHead(ctx, f, p, records[p.ID], floor, since)
		if err != nil {
			return err
		}
		if missed {
			key := fmt.Sprintf("head/%s/%d/%d/%.200s", p.State.Head, p.Updated.Unix(), records[p.ID].Closed.UnixNano(), p.State.BaseBranch)
			events = append(events, fsm.Event{Kind: fsm.EventSync, Pull: p.ID, Key: key, User: p.State.Author})
		}
		delete(records, p.ID)
	}
	events = append(events, unlisted(records, now)...)
	comments, err := f.CommentsSince(ctx, repo, since)
	if err != nil {
		return err
	}
	for _, c := range comments {
		if v := d.Filter.Decide(f, forge.Delivery{Kind: forge.Commented, Pull: c.Pull, Comment: c}, d.store.Now()); v.Event.Kind != "" {
			events = append(events, v.Event)
		}
	}
	if err := d.enqueueMissed(ctx, repo, events); err != nil {
		return err
	}
	_, err = d.leader.Propose(ctx, fsm.CaughtUp{Repo: repo, At: now})
	return err
}

// unlisted asks for a look at the pull requests that are open by the records,
// and not by the forge's list.
func unlisted(records map[fsm.PullID]fsm.Pull, now time.Time) (events []fsm.Event) {
	for _, record := range records {
		if record.State.Open {
			key := fmt.Sprintf("closed/%s/%d/%d", record.State.Head, record.Closed.UnixNano(), now.Truncate(24*time.Hour).Unix())
			events = append(events, fsm.Event{Kind: fsm.EventSync, Pull: record.ID, Key: key})
		}
	}
	return events
}

// missedHead reports whether an open pull request has had a change that a
// webhook should have brought.
func missedHead(ctx context.Context, f forge.Forge, p forge.Pull, record fsm.Pull, floor, since time.Time) (bool, error) {
	switch known := record.ID == p.ID; {
	case known && (!record.State.Open || !record.State.SameChange(p.State)):
		return true, nil
	case record.Autoplanned || p.Updated.Before(since):
		return false, nil
	case !p.Created.Before(floor):
		return true, nil
	}
	// It is older than the cluster's acquaintance, and may only have been discussed.
	changed, err := f.ChangedSince(ctx, p.ID, floor)
	if err != nil && forge.Blame(ctx, f, err) != forge.Unavailable {
		return true, nil // a needless plan costs less than the rest of the round
	}
	return changed, err
}

func (d *dispatcher) enqueueMissed(ctx context.Context, repo fsm.Repo, events []fsm.Event) error {
	if err := d.store.View(func(v *fsm.View) { events = slices.DeleteFunc(events, v.Seen) }); err != nil {
		return err
	}
	for batch := range slices.Chunk(events, 10) {
		if _, err := d.leader.Propose(ctx, fsm.Enqueue{Events: batch}); err != nil {
			return err
		}
	}
	if len(events) > 0 {
		d.Log.Info("caught up on missed events", "repo", repo.String(), "events", len(events))
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
