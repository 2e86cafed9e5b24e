package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store/blob"
)

// Blobs are the cluster's blobs, seen from one node. A blob is written locally,
// copied to a majority, and only then referred to by a command.
type Blobs struct {
	store   *Store
	local   *blob.Store
	fetches singleflight.Group
	uploads singleflight.Group
	// pulled is the seq that the latest pull has reached.
	pulled atomic.Uint64
	// backups counts those under way. Nothing is swept meanwhile.
	backups atomic.Int32
	// committing has those that CommandWithBlob is working on.
	committing pins
	// unfetched has those that pull has failed to fetch.
	unfetched blobSet
}

// Put stores what r gives, on this node.
func (b *Blobs) Put(_ context.Context, r io.Reader) (fsm.BlobID, error) { return b.local.Put(r) }

// PutFile stores a file, on this node.
func (b *Blobs) PutFile(_ context.Context, path string) (fsm.BlobID, error) {
	return b.local.PutFile(path)
}

// Open returns a blob, which it first fetches if this node lacks it. The error
// wraps blob.ErrNotFound if the blob is lost, and ErrUnavailable if nodes that
// may have it are unreachable. After blob.ErrCorrupt from the reader, open it again.
func (b *Blobs) Open(ctx context.Context, id fsm.BlobID) (io.ReadCloser, error) {
	r, err := b.local.Open(id)
	if err == nil {
		return r, nil
	}
	if fetchErr := b.fetch(ctx, id); errors.Is(err, blob.ErrUnknownKey) && fetchErr != nil {
		return nil, err
	} else if fetchErr != nil {
		return nil, fetchErr
	}
	return b.local.Open(id)
}

// OpenVerified is Open for a reader that cannot start again.
func (b *Blobs) OpenVerified(ctx context.Context, id fsm.BlobID) (io.ReadCloser, error) {
	_ = b.local.Verify(id) // removes a bad copy; Open reports the rest
	return b.Open(ctx, id)
}

func (b *Blobs) fetch(ctx context.Context, id fsm.BlobID) error {
	select {
	case result := <-b.fetches.DoChan(string(id), func() (any, error) { return nil, b.fetchFromAny(id) }):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fetchFromAny asks every member at once, so that a silent one delays nothing.
func (b *Blobs) fetchFromAny(id fsm.BlobID) error {
	s := b.store
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancelSoon(cancel)
	type answer struct {
		node    fsm.NodeID
		lacking []fsm.BlobID
		err     error
	}
	servers, voters := s.servers(), s.voters()
	answers := make(chan answer, len(servers))
	for _, m := range servers {
		go func() {
			a := answer{node: fsm.NodeID(m.ID), lacking: []fsm.BlobID{id}}
			if a.node != s.ID() {
				a.lacking, a.err = b.lacking(ctx, a.node, a.lacking)
			}
			answers <- a
		}()
	}
	var failures error
	denials := 0
	for range servers {
		a := <-answers
		if a.err == nil && len(a.lacking) == 0 {
			if a.err = b.download(ctx, a.node, id); a.err == nil {
				return nil
			}
		} else if a.err == nil && slices.Contains(voters, a.node) {
			denials++
		}
		failures = errors.Join(failures, a.err)
	}
	if failures == nil && denials > 0 {
		return fmt.Errorf("%w on any node: %s", blob.ErrNotFound, id)
	}
	err := fmt.Errorf("%w: no node that answers has blob %s: %w", ErrUnavailable, id, failures)
	if denials > len(voters)/2 {
		// It was on a majority, so copies have been lost.
		return errors.Join(blob.ErrNotFound, err)
	}
	return err
}

// lacking asks a node which of the blobs it does not have. The node marks the others as
// just used, so that its next sweep keeps them.
func (b *Blobs) lacking(ctx context.Context, node fsm.NodeID, ids []fsm.BlobID) ([]fsm.BlobID, error) {
	body, err := json.Marshal(ids)
	if err != nil {
		return nil, err
	}
	return call[[]fsm.BlobID](ctx, b.store, node, lackingPath, body)
}

func (b *Blobs) download(ctx context.Context, from fsm.NodeID, id fsm.BlobID) error {
	ctx, progress, stop := unlessStalled(ctx)
	defer stop()
	r, err := b.store.net.Call(ctx, from, http.MethodGet, blobPath+string(id), nil)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	return b.local.Import(id, io.TeeReader(r, progress))
}

// uploadOnce shares an upload of the same blob that is under way, since plans that end
// together all include the same provider. If another caller's upload fails, it tries
// again.
func (b *Blobs) uploadOnce(ctx context.Context, to fsm.NodeID, id fsm.BlobID) error {
	for {
		own := false
		_, err, _ := b.uploads.Do(string(to)+"/"+string(id), func() (any, error) {
			own = true
			return nil, b.upload(ctx, to, id)
		})
		if err == nil || own || ctx.Err() != nil {
			return err
		}
	}
}

func (b *Blobs) upload(ctx context.Context, to fsm.NodeID, id fsm.BlobID) error {
	ctx, progress, stop := unlessStalled(ctx)
	defer stop()
	packed, err := b.local.Export(id)
	if err != nil {
		return err
	}
	defer func() { _ = packed.Close() }()
	r, err := b.store.net.Call(ctx, to, http.MethodPut, blobPath+string(id), io.TeeReader(packed, progress))
	if err != nil {
		return err
	}
	return r.Close()
}

// Replicate returns once a majority of the voters hold all the blobs, which
// this node must have. The other voters pull them when they are referred to.
func (b *Blobs) Replicate(ctx context.Context, ids []fsm.BlobID) error {
	for _, id := range ids {
		if !b.local.Keep(id) {
			return fmt.Errorf("%w on this node: %s", blob.ErrNotFound, id)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancelSoon(cancel)
	voters := b.store.voters()
	results := make(chan error, len(voters))
	for _, voter := range voters {
		go func() { results <- b.copyTo(ctx, voter, ids) }()
	}
	var failures error
	for copies, answers := 0, 0; answers < len(voters); answers++ {
		if err := <-results; err != nil {
			failures = errors.Join(failures, err)
		} else if copies++; copies > len(voters)/2 {
			return nil
		}
	}
	return fmt.Errorf("%w: cannot copy blobs to a majority: %w", ErrUnavailable, failures)
}

// cancelSoon gives the calls that are no longer waited for a moment to end. One that is
// cancelled takes its connection with it, and a new one costs far more than a small blob.
func cancelSoon(cancel context.CancelFunc) { time.AfterFunc(250*time.Millisecond, cancel) }

func (b *Blobs) copyTo(ctx context.Context, node fsm.NodeID, ids []fsm.BlobID) error {
	if node == b.store.ID() {
		return nil
	}
	lacking, err := b.lacking(ctx, node, ids)
	if err != nil {
		return err
	}
	uploads, ctx := errgroup.WithContext(ctx)
	uploads.SetLimit(maxTransfers)
	for _, id := range lacking {
		uploads.Go(func() error { return b.uploadOnce(ctx, node, id) })
	}
	return uploads.Wait()
}

// maxTransfers is how many blobs one caller copies at once, so that round trips and syncs overlap.
const maxTransfers = 16

func (b *Blobs) serve() {
	serve(b.store, keysPath, func(ctx context.Context, _ []byte) ([]KeyUse, error) { return b.keyUse(ctx) })
	serve(b.store, lackingPath, func(_ context.Context, body []byte) (ids []fsm.BlobID, err error) {
		err = json.Unmarshal(body, &ids)
		return slices.DeleteFunc(ids, b.local.Keep), err
	})
	b.store.net.Handle("PUT "+blobPath+"{id}", func(w http.ResponseWriter, r *http.Request) {
		if err := b.local.Import(fsm.BlobID(r.PathValue("id")), r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	b.store.net.Handle("GET "+blobPath+"{id}", func(w http.ResponseWriter, r *http.Request) {
		packed, err := b.local.Export(fsm.BlobID(r.PathValue("id")))
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		defer func() { _ = packed.Close() }()
		_, _ = io.Copy(w, packed) // the receiver checks the content against the id
	})
}

// stallTimeout ends a transfer that has stopped moving, however large it is.
const stallTimeout = 15 * time.Second

// unlessStalled returns a context that ends when nothing has been written to
// progress for stallTimeout.
func unlessStalled(ctx context.Context) (_ context.Context, progress io.Writer, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(stallTimeout, cancel)
	return ctx, stallTimer{timer}, func() { timer.Stop(); cancel() }
}

type stallTimer struct{ *time.Timer }

func (t stallTimer) Write(p []byte) (int, error) {
	t.Reset(stallTimeout)
	return len(p), nil
}
