package store

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store/blob"
)

// pullForever has a voter fetch each blob as it gains its first reference.
func (b *Blobs) pullForever() {
	s := b.store
	w := s.Watch(fsm.TopicBlobs)
	defer w.Close()
	var done uint64
	for failures := 0; ; {
		if failures == 0 {
			select {
			case <-w.Ready():
			case <-s.ctx.Done():
				return
			}
		} else if !workqueue.Sleep(s.ctx, workqueue.Backoff(failures)) {
			return
		}
		if !slices.Contains(s.voters(), s.ID()) {
			failures = 0
			continue
		}
		var err error
		if done, _, err = b.pull(s.ctx, done); err == nil {
			failures = 0
		} else if failures++; failures > 3 && s.ctx.Err() == nil {
			s.quiet.Warn("cannot fetch a blob", "error", err)
		}
	}
}

// pull fetches the blobs referred to after seq that this node lacks, and returns the seq
// up to which it has them all. It skips lost ones, and counts how many of those an
// unreachable node may still have.
func (b *Blobs) pull(ctx context.Context, seq uint64) (_ uint64, unreachable int, _ error) {
	defer func() { b.pulled.Store(seq) }()
	for ctx.Err() == nil {
		var refs []fsm.BlobRef
		if err := b.store.View(func(v *fsm.View) { refs = v.BlobsAfter(seq, 256) }); err != nil || len(refs) == 0 {
			return seq, unreachable, err
		}
		failures := make([]error, len(refs))
		var fetches errgroup.Group
		var failed atomic.Bool
		fetches.SetLimit(maxTransfers)
		for i, ref := range refs {
			if failed.Load() {
				refs = refs[:i]
				break
			}
			fetches.Go(func() error {
				if !b.local.Has(ref.ID) {
					failures[i] = b.fetchIfReferredTo(ctx, ref.ID)
					b.unfetched.set(ref.ID, failures[i] != nil)
					failed.CompareAndSwap(false, failures[i] != nil && !errors.Is(failures[i], blob.ErrNotFound))
				}
				return nil
			})
		}
		_ = fetches.Wait() // each has its place in failures
		for i, ref := range refs {
			if err := failures[i]; errors.Is(err, blob.ErrNotFound) {
				b.store.quiet.Warn("a blob is lost", "error", err)
				unreachable += rank(errors.Is(err, ErrUnavailable))
			} else if err != nil {
				return seq, unreachable, err
			}
			seq = ref.Seq
		}
	}
	return seq, unreachable, ctx.Err()
}

// fetchIfReferredTo does not take a blob for lost on the word of this node's state alone. After
// a crash that state is an old one, and may refer to blobs that were rightly deleted since.
func (b *Blobs) fetchIfReferredTo(ctx context.Context, id fsm.BlobID) error {
	err := b.fetch(ctx, id)
	if !errors.Is(err, blob.ErrNotFound) {
		return err
	}
	referred := false
	if readErr := b.store.Read(ctx, func(v *fsm.View) { referred = v.RefersTo(id) }); readErr != nil || !referred {
		return readErr
	}
	return err
}

// ReplicaGrace is how long the copies that Replicate has made are sure to stay without a
// reference. Whoever takes longer to commit one must replicate again.
const ReplicaGrace = 10 * time.Minute

// Sweep removes this node's copies of the blobs that nothing refers to. On a voter, it
// also fetches the blobs that are missing. It keeps any blob that was written or reused
// later than margin before keepSince, since this node may be about to refer to it. For the
// same reason it keeps those since the start of the oldest unfinished run, for up to ReplicaGrace.
func (b *Blobs) Sweep(ctx context.Context, keepSince time.Time, margin time.Duration) (removed int, err error) {
	s := b.store
	began := time.Now()
	ids, err := b.local.List()
	if err != nil {
		return 0, err
	}
	var age time.Duration
	err = s.Read(ctx, func(v *fsm.View) {
		ids = slices.DeleteFunc(ids, v.RefersTo)
		for _, run := range v.PlacedRuns() {
			if !run.Started.IsZero() && !run.InDoubt {
				age = max(age, min(s.Now().Sub(run.Started), ReplicaGrace))
			}
		}
	})
	if err != nil {
		return 0, err
	}
	if oldest := began.Add(-age); oldest.Before(keepSince) {
		keepSince = oldest
	}
	for _, id := range ids {
		if b.backups.Load() == 0 && !b.committing.has(id) && b.local.Remove(id, keepSince.Add(-margin)) {
			removed++
		}
	}
	if slices.Contains(s.voters(), s.ID()) {
		_, _, err = b.pull(ctx, 0)
	}
	return removed, err
}

// Scrub reads every local blob, and removes those that are corrupt. The next
// Sweep or Open fetches them again. It also re-encrypts blobs under the first key: once
// every node has scrubbed, the other keys can be dropped.
func (b *Blobs) Scrub(ctx context.Context) error {
	ids, err := b.local.List()
	for _, id := range ids {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := b.local.Renew(id); err != nil && !errors.Is(err, blob.ErrNotFound) {
			b.store.quiet.Warn("a blob cannot be read", "error", err)
		}
	}
	if len(ids) > 0 {
		b.store.log.Info("blobs scrubbed", "blobs", len(ids), "key", b.store.cfg.Transport.Keys[0].String())
	}
	return err
}
