package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/atoll/atoll/api/wire"
)

const (
	// reconnectFor is how long FollowLog tries while no node answers.
	reconnectFor = time.Minute
	// renewStream is how often FollowLog reopens its stream, in case the node has died
	// without closing it.
	renewStream = 30 * time.Second
)

// FollowLog copies a run's log to w until the run has ended, and carries on
// where it was when a connection or a node is lost. If a plan starts again on
// another node, it says so in a line, and copies the new log from its start.
func (c *Client) FollowLog(ctx context.Context, id string, w io.Writer) error {
	f := &follower{to: w}
	for answered := time.Now(); ; {
		complete, err := f.round(ctx, c, id)
		p, refused := errors.AsType[*wire.Problem](err)
		switch {
		case complete || f.writeErr != nil:
			return f.writeErr
		case err == nil:
			answered = time.Now()
		case refused && p.Status < http.StatusInternalServerError, time.Since(answered) > reconnectFor:
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

type follower struct {
	to      io.Writer
	attempt string
	offset  int64
	// writeErr is the error from writing to the destination.
	writeErr error
}

// round makes one request. A stream that ends early is not an error.
func (f *follower) round(ctx context.Context, c *Client, id string) (complete bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	resp, err := c.request(ctx, http.MethodGet, fmt.Sprintf("%s/log?follow=true&offset=%d", item("runs", id), f.offset), nil, responseTimeout)
	if err != nil {
		return false, err
	}
	defer func() { _ = resp.Body.Close() }()
	attempt := resp.Header.Get(wire.HeaderAttempt)
	if f.offset > 0 && attempt != f.attempt {
		_, f.writeErr = io.WriteString(f.to, "\n--- the run has left its node, and its log starts again ---\n")
		f.offset = 0
		return false, nil
	}
	if f.attempt, complete = attempt, resp.Header.Get(wire.HeaderComplete) == "true"; !complete {
		defer time.AfterFunc(renewStream, cancel).Stop()
	}
	n, err := io.Copy(f, resp.Body)
	if n == 0 && !complete { // the node may be cut off from the one that has the log
		c.skipAddr(int(c.first.Load()))
	}
	return complete && err == nil, nil
}

func (f *follower) Write(p []byte) (n int, err error) {
	n, f.writeErr = f.to.Write(p)
	f.offset += int64(n)
	return n, f.writeErr
}
