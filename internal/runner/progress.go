package runner

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/internal/workqueue"
)

// checkpointInterval is the least time between copies of an apply's log. It
// grows with the apply's age, so that a long one leaves few blobs behind.
const checkpointInterval = 2 * time.Second

// LogPath is where the node of that data directory writes an attempt's log.
func LogPath(dataDir string, a fsm.Assignment) string { return dirOf(dataDir, a).Log() }

// checkpointLog keeps a copy of an apply's log on a majority, until ctx ends. If
// the node is lost, that is all there is to say how far the apply got.
func (a *attempt) checkpointLog(ctx context.Context) {
	for copied := int64(0); workqueue.Sleep(ctx, max(checkpointInterval, time.Since(a.Began)/20)); {
		info, err := os.Stat(a.dir.Log())
		if err != nil || info.Size() == copied || a.r.whyUnschedulable() != "" {
			continue
		}
		if err := a.copyLog(ctx, info.Size()); err == nil {
			copied = info.Size()
		} else if ctx.Err() == nil {
			a.log.Debug("cannot copy the log so far", "error", err)
		}
	}
}

func (a *attempt) copyLog(ctx context.Context, size int64) error {
	file, err := os.Open(a.dir.Log())
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	blobs := a.r.store.Blobs()
	id, err := blobs.Put(ctx, workflow.Clip(io.NewSectionReader(file, 0, size)))
	if err == nil {
		err = blobs.Replicate(ctx, []fsm.BlobID{id})
	}
	if err == nil {
		_, err = a.r.store.Propose(ctx, fsm.KeepLog{Assignment: a.Assignment, Log: id})
	}
	return err
}
