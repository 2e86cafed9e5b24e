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
	// catchUpLookback is how far back catch-up looks. It is a day less than the time
	// for which processed events are remembered, so that none is processed twice.
	catchUpLookback = fsm.EventRetention - 24*time.Hour
	// catchUpOverlap makes each round overlap the previous one, because an item can
	// appear in a forge's listings some time after its timestamp.
	catchUpOverlap = 2 * time.Minute
	// catchUpWorkers is small, to leave most of a forge's rate limit for answering commands.
	catchUpWorkers = 2
	// A repository with no events for dormantAfter is polled only once every
	// dormantRounds rounds. Otherwise a few hundred of them would use up the rate
	// limit.
	dormantAfter, dormantRounds = 7 * 24 * time.Hour, 12
	// After maxCatchUpFailures failures in a row, a repository is skipped until the next round.
	maxCatchUpFailures = 8
)

// catchUp polls the forges for events whose webhooks were missed. The first round
// starts at once, because an election often follows an outage.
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
		_ = d.store.View(func(v *fsm.View) { repos = v.Repos() }) // a failed read also ends the leadership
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

// catchUpOn polls one repository. That usually takes three calls: for the open pull
// requests, and for the merges and the comments since the last round. All the times that it
// compares come from the forge's clock.
func (d *dispatcher) catchUpOn(ctx context.Context, repo fsm.Repo) error {
	f, err := d.Forges.For(repo)
	if err != nil {
		return err
	}
	var known fsm.KnownRepo
	records, queued := map[fsm.PullID]fsm.Pull{}, map[fsm.PullID]fsm.QueuedPull{}
	err = d.store.View(func(v *fsm.View) {
		known, _ = v.Repo(repo)
		for _, p := range v.Pulls(repo) {
			if p.ID.OnForge() {
				records[p.ID] = p
			}
			if q, ok := v.QueuedPull(p.ID); ok {
				queued[p.ID] = q
			}
		}
	})
	if err != nil {
		return err
	}
	open, now, err := f.OpenPulls(ctx, repo)
	if forge.Is(err, forge.Gone) {
		return d.enqueueMissed(ctx, repo, missedCloses(records, d.store.Now()))
	} else if err != nil {
		return err
	}
	earliest := later(known.FirstSeen, now.Add(-catchUpLookback))
	since := later(earliest, known.CaughtUp.Add(-catchUpOverlap))

	// Each event gets a deduplication key, so that later rounds do not queue it again,
	// even if it has become a dead letter.
	var events []fsm.Event
	for _, p := range open {
		missed, err := missedHead(ctx, f, p, records[p.ID], earliest, since)
		if err != nil {
			return err
		}
		if missed {
			key := fmt.Sprintf("head/%s/%d/%d/%.200s", p.State.Head, p.Updated.Unix(), records[p.ID].Closed.UnixNano(), p.State.BaseBranch)
			events = append(events, fsm.Event{Kind: fsm.EventPullChanged, Pull: p.ID, Key: key, User: p.State.Author})
		}
		old, wasQueued := queued[p.ID]
		if place := d.Gate.queuePlace(p, wasQueued); d.store.Format() >= fsm.Format2 && (place == nil && wasQueued || place != nil && place.Group != old.Group) {
			key := fmt.Sprintf("queue/%d", now.Unix())
			events = append(events, fsm.Event{Kind: fsm.EventPullChanged, Pull: p.ID, Key: key, User: p.State.Author})
		}
		delete(records, p.ID)
	}
	events = append(events, missedCloses(records, now)...)
	merged, err := f.MergedSince(ctx, repo, since)
	if err != nil {
		return err
	}
	for _, id := range merged { // it may have been opened, or reopened, without a webhook too
		if record := records[id]; !record.State.Open && !record.State.Merged && d.store.Format() >= fsm.Format2 {
			events = append(events, missedMerge(id))
		}
	}
	comments, err := f.CommentsSince(ctx, repo, since)
	if err != nil {
		return err
	}
	for _, c := range comments {
		if v := d.Filter.Decide(f, forge.Delivery{Kind: forge.Commented, Pull: c.Pull, Comment: c}, d.store.Now(), d.store.Format()); v.Event.Kind != "" {
			events = append(events, v.Event)
		}
	}
	if err := d.enqueueMissed(ctx, repo, events); err != nil {
		return err
	}
	_, err = d.leader.Propose(ctx, fsm.CaughtUp{Repo: repo, At: now})
	return err
}

// missedCloses returns a sync event for each open pull request in records. The caller
// passes the ones that the forge no longer lists as open.
func missedCloses(records map[fsm.PullID]fsm.Pull, now time.Time) (events []fsm.Event) {
	for _, record := range records {
		if record.State.Open {
			key := fmt.Sprintf("closed/%s/%d/%d", record.State.Head, record.Closed.UnixNano(), now.Truncate(24*time.Hour).Unix())
			events = append(events, fsm.Event{Kind: fsm.EventPullChanged, Pull: record.ID, Key: key})
		}
	}
	return events
}

// missedHead reports whether an open pull request has had a change that a
// webhook should have brought.
func missedHead(ctx context.Context, f forge.Forge, p forge.Pull, record fsm.Pull, earliest, since time.Time) (bool, error) {
	switch known := record.ID == p.ID; {
	case known && (!record.State.Open || !record.State.SameChange(p.State)):
		return true, nil
	case record.Autoplanned || p.Updated.Before(since):
		return false, nil
	case !p.Created.Before(earliest):
		return true, nil
	}
	// The pull request was opened before the period that catch-up covers. Its update
	// may have been only a comment, so ask whether its head changed.
	changed, err := f.ChangedSince(ctx, p.ID, earliest)
	if err != nil && forge.ConfirmFault(ctx, f, err) != forge.Unavailable {
		// An unnecessary plan does less harm than failing the rest of the round.
		return true, nil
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
