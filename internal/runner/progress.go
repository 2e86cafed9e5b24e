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

// LogPath returns the path of an attempt's log under a node's data directory.
func LogPath(dataDir string, a fsm.Assignment) string { return dirOf(dataDir, a).Log() }

// copyLogRegularly copies an apply's log to a majority of the voters at intervals, until
// ctx ends. If the node is lost, that copy is the only record of how far the apply got.
func (a *attempt) copyLogRegularly(ctx context.Context) {
	for copied := int64(0); workqueue.Sleep(ctx, max(checkpointInterval, time.Since(a.Began)/20)); {
		info, err := os.Stat(a.dir.Log())
		if err != nil || info.Size() == copied || a.runner.whyUnschedulable() != "" {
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
	blobs := a.runner.store.Blobs()
	id, err := blobs.Put(ctx, workflow.Clip(io.NewSectionReader(file, 0, size)))
	if err == nil {
		err = blobs.Replicate(ctx, []fsm.BlobID{id})
	}
	if err == nil {
		_, err = a.runner.store.Propose(ctx, fsm.KeepLog{Assignment: a.Assignment, Log: id})
	}
	return err
}
