package api

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
)

const (
	// maxStreams limits the logs, files and backups that a node sends at once.
	maxStreams = 500
	// maxOpenBlobs limits how many of them read a blob, whose decompression takes 3 MiB.
	maxOpenBlobs = 16
	// stallTimeout ends a stream whose client has stopped reading.
	stallTimeout = 2 * time.Minute
	// crowdedStallTimeout replaces it for a stream with an open blob, while others wait to open one.
	crowdedStallTimeout = time.Second
)

// streams bounds what the clients of streamed responses can hold on to.
type streams struct {
	// blobSlots is a semaphore for open blobs.
	blobSlots chan struct{}

	// mu also guards the fields of each stream.
	mu   sync.Mutex
	open map[*stream]struct{}
}

func newStreams() *streams {
	return &streams{blobSlots: make(chan struct{}, maxOpenBlobs), open: map[*stream]struct{}{}}
}

// stream is a response that is flushed after each write, and fails if its client stops reading.
type stream struct {
	http.ResponseWriter
	all     *streams
	hasBlob bool
	// writingSince is zero between writes.
	writingSince time.Time
}

type streamKey struct{}

// serve calls handle with a context that carries a new stream.
func (all *streams) serve(ctx context.Context, w http.ResponseWriter, handle func(context.Context)) error {
	st := &stream{ResponseWriter: w, all: all}
	all.mu.Lock()
	if len(all.open) == maxStreams {
		all.mu.Unlock()
		return problem(http.StatusServiceUnavailable, "this node is already sending %d logs and files, which is the limit", maxStreams)
	}
	all.open[st] = struct{}{}
	all.mu.Unlock()
	defer func() {
		st.releaseBlobSlot()
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.open, st)
	}()
	handle(context.WithValue(ctx, streamKey{}, st))
	return nil
}

func streamOf(ctx context.Context) *stream { return ctx.Value(streamKey{}).(*stream) }

func (st *stream) Write(p []byte) (int, error) {
	st.setWriting(time.Now(), time.Now().Add(stallTimeout))
	defer st.setWriting(time.Time{}, time.Time{})
	n, err := st.ResponseWriter.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(st.ResponseWriter).Flush()
}

func (st *stream) setWriting(since, deadline time.Time) {
	st.all.mu.Lock()
	defer st.all.mu.Unlock()
	st.writingSince = since
	_ = http.NewResponseController(st.ResponseWriter).SetWriteDeadline(deadline)
}

// takeBlobSlot waits for a slot, and meanwhile drops the holders whose clients do not read.
func (st *stream) takeBlobSlot(ctx context.Context) error {
	for {
		select {
		case st.all.blobSlots <- struct{}{}:
			st.all.mu.Lock()
			st.hasBlob = true
			st.all.mu.Unlock()
			return nil
		case <-time.After(crowdedStallTimeout / 4):
			st.all.dropStalled()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (st *stream) releaseBlobSlot() {
	st.all.mu.Lock()
	defer st.all.mu.Unlock()
	if st.hasBlob {
		st.hasBlob = false
		<-st.all.blobSlots
	}
}

func (all *streams) dropStalled() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for st := range all.open {
		if st.hasBlob && !st.writingSince.IsZero() && time.Since(st.writingSince) >= crowdedStallTimeout {
			_ = http.NewResponseController(st.ResponseWriter).SetWriteDeadline(time.Now())
		}
	}
}

// openBlob opens a blob for the stream in ctx, which may have one open at a time.
func (s *server) openBlob(ctx context.Context, id fsm.BlobID) (io.ReadCloser, error) {
	st := streamOf(ctx)
	if err := st.takeBlobSlot(ctx); err != nil {
		return nil, err
	}
	content, err := s.Store.Blobs().OpenVerified(ctx, id)
	if err != nil {
		st.releaseBlobSlot()
		return nil, err
	}
	return streamedBlob{content, st}, nil
}

type streamedBlob struct {
	io.ReadCloser
	stream *stream
}

func (b streamedBlob) Close() error {
	defer b.stream.releaseBlobSlot()
	return b.ReadCloser.Close()
}
