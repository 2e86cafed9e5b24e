package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
)

// tailInterval is how often a followed log is polled. Another process writes it, and sends
// no notification.
const tailInterval = 100 * time.Millisecond

// LogRequest asks for the log of a run whose outcome has not been recorded.
type LogRequest struct {
	fsm.Assignment
	Offset int64 `json:"offset"`
	// Follow goes on until the node removes the log.
	Follow bool `json:"follow"`
}

// TailLog reads a log on the node that is writing it. One that has not begun is empty.
func (s *Store) TailLog(ctx context.Context, node fsm.NodeID, req LogRequest) (io.ReadCloser, error) {
	if node == s.ID() {
		return s.tail(ctx, req)
	}
	body, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	return s.net.Call(ctx, node, http.MethodPost, tailPath, bytes.NewReader(body))
}

func (s *Store) tail(ctx context.Context, req LogRequest) (io.ReadCloser, error) {
	f, err := os.Open(s.cfg.LogPath(req.Assignment))
	if errors.Is(err, fs.ErrNotExist) {
		return http.NoBody, nil
	} else if err != nil {
		return nil, err
	}
	if _, err := f.Seek(req.Offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &growingFile{ctx: ctx, file: f, follow: req.Follow}, nil
}

type growingFile struct {
	ctx    context.Context
	file   *os.File
	follow bool
}

func (g *growingFile) Read(p []byte) (int, error) {
	for {
		n, err := g.file.Read(p)
		if n > 0 || !errors.Is(err, io.EOF) || !g.follow {
			return n, err
		}
		if !workqueue.Sleep(g.ctx, tailInterval) {
			return 0, g.ctx.Err()
		}
		_, err = os.Stat(g.file.Name())
		g.follow = err == nil
	}
}

func (g *growingFile) Close() error { return g.file.Close() }

func (s *Store) serveTail(w http.ResponseWriter, r *http.Request) {
	var req LogRequest
	var log io.ReadCloser
	// Reading to the end lets the server notice when the caller leaves.
	body, err := io.ReadAll(io.LimitReader(r.Body, 4096))
	if err = errors.Join(err, json.Unmarshal(body, &req)); err == nil {
		log, err = s.tail(r.Context(), req)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer func() { _ = log.Close() }()
	control := http.NewResponseController(w)
	for buf := make([]byte, 32<<10); err == nil && control.Flush() == nil; {
		var n int
		n, err = log.Read(buf)
		_, _ = w.Write(buf[:n]) // Flush reports it
	}
}
