package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
)

// followPause is the time between tries to read a log that has not started yet, or
// whose node is unreachable.
const followPause = 250 * time.Millisecond

// tailTimeout is how long a run's node has to begin its answer. One that hangs would
// otherwise hold the caller's connection.
const tailTimeout = 3 * time.Second

type logQuery struct {
	ID     uint64 `path:"id"`
	Offset int64  `query:"offset" minimum:"0" doc:"The number of bytes that the caller has already."`
	Follow bool   `query:"follow" doc:"Go on until this attempt at the run ends. Then ask again, until the header Atoll-Log-Complete is true."`
}

// runLog serves a run's log. It needs no quorum if this node knows the run, so a log
// keeps streaming during an election.
func (s *server) runLog(ctx context.Context, q *logQuery) (func(http.ResponseWriter), error) {
	run, known := s.localRun(fsm.RunID(q.ID))
	if !known {
		var err error
		if run, err = find(ctx, s, q.ID, findRun); err != nil {
			return nil, err
		}
	}
	complete := run.State.Ended() && !run.InDoubt
	var content io.ReadCloser
	var state string
	if complete || !q.Follow {
		var err error
		if content, state, err = s.openLog(ctx, run, q.Offset, false); err != nil {
			return nil, err
		}
	}
	return func(w http.ResponseWriter) {
		w.Header().Set(wire.HeaderAttempt, attemptOf(run))
		w.Header().Set(wire.HeaderComplete, strconv.FormatBool(complete))
		if content != nil {
			w.Header().Set(wire.HeaderLogState, state)
			send(w, content)
			return
		}
		_, _ = w.Write(nil) // sends the header
		s.follow(ctx, w, run, q.Offset)
	}, nil
}

// attemptOf identifies a run's current log by its fencing token. Run.Attempt would not
// do, because a start that is not counted as an attempt also begins a new log.
func attemptOf(run fsm.Run) string { return strconv.FormatUint(uint64(run.Token), 10) }

func (s *server) localRun(id fsm.RunID) (run fsm.Run, ok bool) {
	_ = s.Store.View(func(v *fsm.View) { run, ok = v.Run(id) }) // a failed read also stops the node
	return run, ok
}

// openLog reads from the run's node while it has the log, and otherwise from what is stored.
func (s *server) openLog(ctx context.Context, run fsm.Run, offset int64, follow bool) (_ io.ReadCloser, state string, _ error) {
	switch {
	case run.State == fsm.RunRunning || run.InDoubt:
		live, err := s.tailLog(ctx, run, offset, follow)
		switch {
		case err == nil && offset >= proc.MaxLog/2:
			return live, wire.LogPaused, nil
		case err == nil:
			return live, wire.LogLive, nil
		case run.PartialLog == "":
			return nil, "", problem(http.StatusServiceUnavailable, "the log so far is on node %s, which does not answer", run.NodeName)
		}
		state = wire.LogStalled
	case !run.State.Ended():
		state = wire.LogWaiting
	case run.Output.Log == "" && !run.Started.IsZero() && (run.Kind != fsm.RunDiscover || run.State == fsm.RunCancelled): // a discovery has a log only if it has hooks
		state = wire.LogIncomplete
	default:
		state = wire.LogComplete
	}
	stored, err := s.storedLog(ctx, run, offset)
	return stored, state, err
}

func (s *server) tailLog(ctx context.Context, run fsm.Run, offset int64, follow bool) (io.ReadCloser, error) {
	if !follow {
		var cancel func()
		ctx, cancel = context.WithCancel(ctx)
		defer time.AfterFunc(tailTimeout, cancel).Stop()
	}
	live, err := s.Store.TailLog(ctx, run.Node, store.LogRequest{Assignment: run.Assignment(), Offset: offset, Follow: follow})
	if err != nil {
		return nil, err
	}
	return limitToStablePart(live, offset), nil
}

func (s *server) storedLog(ctx context.Context, run fsm.Run, offset int64) (io.ReadCloser, error) {
	stored := cmp.Or(run.Output.Log, run.PartialLog)
	if stored == "" || run.Output.Log == "" && offset >= proc.MaxLog/2 {
		return http.NoBody, nil
	}
	content, err := s.openBlob(ctx, stored)
	if err != nil {
		return nil, err
	}
	if run.Output.Log == "" {
		content = limitToStablePart(content, 0)
	}
	if _, err := io.CopyN(io.Discard, content, offset); err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(err, content.Close())
	}
	return content, nil
}

// limitToStablePart limits an unfinished log, read from offset, to its first part,
// which is stored however long the log gets. That way an offset always refers to the
// same byte.
func limitToStablePart(log io.ReadCloser, offset int64) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(log, proc.MaxLog/2-offset), log}
}

// follow writes one attempt's log to its end.
func (s *server) follow(ctx context.Context, w io.Writer, run fsm.Run, offset int64) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.Closing, cancel)()
	for token := run.Token; run.Token == token && run.ID != 0; run, _ = s.localRun(run.ID) {
		s.whileUnchanged(ctx, run, func(ctx context.Context) {
			if content, _, err := s.openLog(ctx, run, offset, true); err == nil {
				n, _ := io.Copy(w, content) // the next round carries on from the offset
				offset += n
				_ = content.Close()
			}
		})
		if run.State.Ended() && !run.InDoubt || !workqueue.Sleep(ctx, followPause) {
			return
		}
	}
}

// whileUnchanged calls work with a context that ends when the run's state or assignment
// changes. A stream from a lost node would otherwise hang.
func (s *server) whileUnchanged(ctx context.Context, run fsm.Run, work func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		for workqueue.Sleep(ctx, followPause) {
			if now, _ := s.localRun(run.ID); now.Token != run.Token || now.State != run.State || now.InDoubt != run.InDoubt {
				cancel()
			}
		}
	})
	work(ctx)
}
