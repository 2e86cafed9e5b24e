package store

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/atoll/atoll/fsm"
)

// The peer calls. Nodes of different versions make them, so they only ever gain fields.
const (
	proposePath     = "/propose"
	barrierPath     = "/barrier"
	foundersPath    = "/founders"
	catchUpPath     = "/catch-up"
	keepalivePath   = "/hold"
	voterStatusPath = "/testify"
	adminPath       = "/govern"
	removedPath     = "/dismiss"
	tailPath        = "/tail"
	lackingPath     = "/lacking"
	blobPath        = "/blobs/"
	checkpointPath  = "/checkpoint"
	digestPath      = "/digest"
	statePath       = "/state"
)

// callTimeout ends a forwarded call whose connection has silently died.
const callTimeout = 10 * time.Second

func (s *Store) serveCalls() {
	serve(s, proposePath, func(ctx context.Context, body []byte) (fsm.Result, error) {
		c, err := fsm.DecodeCommand(body)
		if err != nil {
			return fsm.Result{}, err
		}
		return s.append(ctx, c)
	})
	serve(s, barrierPath, func(ctx context.Context, _ []byte) (uint64, error) { return s.barrier(ctx) })
	serve(s, foundersPath, func(context.Context, []byte) (bootstrapView, error) { return s.bootstrapView(), nil })
	serve(s, catchUpPath, func(ctx context.Context, thorough []byte) (caughtUp, error) {
		return s.catchUp(ctx, string(thorough) == "true")
	})
	serve(s, adminPath, s.serveAdminRequest)
	serve(s, removedPath, func(context.Context, []byte) (struct{}, error) {
		s.markRemoved()
		return struct{}{}, nil
	})
	serve(s, keepalivePath, func(ctx context.Context, caller []byte) (struct{}, error) {
		s.serveKeepalive(ctx, fsm.NodeID(caller))
		return struct{}{}, nil
	})
	serve(s, voterStatusPath, func(context.Context, []byte) (voterStatus, error) { return s.voterStatus(), nil })
	serve(s, checkpointPath, func(ctx context.Context, _ []byte) (struct{}, error) { return struct{}{}, s.appendCheckpoint(ctx) })
	serve(s, digestPath, s.serveDigest)
	s.net.Handle("GET "+statePath, s.serveState)
	s.net.Handle("POST "+tailPath, s.serveTail)
	s.blobs.serve()
}

func serve[Reply any](s *Store, path string, fn func(ctx context.Context, body []byte) (Reply, error)) {
	s.net.Handle("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		var reply Reply
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 64*maxEntry))
		if err == nil {
			reply, err = fn(r.Context(), body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(reply)
	})
}

func call[Reply any](ctx context.Context, s *Store, to fsm.NodeID, path string, body []byte) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return longCall[Reply](ctx, s, to, path, body)
}

func longCall[Reply any](ctx context.Context, s *Store, to fsm.NodeID, path string, body []byte) (reply Reply, err error) {
	r, err := s.net.Call(ctx, to, http.MethodPost, path, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	defer func() { _ = r.Close() }()
	data, err := io.ReadAll(r)
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	return reply, err
}

func (s *Store) forward(ctx context.Context, leader fsm.NodeID, c fsm.Command) (fsm.Result, error) {
	data, refusal := s.encode(c)
	if refusal != nil {
		return fsm.Result{Refusal: refusal}, nil
	}
	return call[fsm.Result](ctx, s, leader, proposePath, data)
}
