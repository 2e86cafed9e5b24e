package tfstate

import (
	"cmp"
	"context"
	"io"
	"sync"

	"github.com/atoll/atoll/fsm"
)

// Blobs stores content on this node.
type Blobs interface {
	Put(context.Context, io.Reader) (fsm.BlobID, error)
}

// Store reads a state into a blob. It stores nothing unless the whole of it is a state.
func Store(ctx context.Context, blobs Blobs, from io.Reader) (fsm.StateContent, error) {
	checked, w := io.Pipe()
	var content fsm.StateContent
	var readErr error
	var reading sync.WaitGroup
	reading.Go(func() {
		content, readErr = Read(io.TeeReader(from, w), nil)
		w.CloseWithError(readErr)
	})
	id, err := blobs.Put(ctx, checked)
	checked.CloseWithError(err)
	reading.Wait()
	content.Blob = id
	return content, cmp.Or(readErr, err)
}
