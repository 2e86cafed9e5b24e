package forge_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

func response(status int, retryAfter string) *http.Response {
	return &http.Response{StatusCode: status, Body: http.NoBody, Header: http.Header{
		"Retry-After": {retryAfter}, "Date": {"Mon, 02 Jan 2006 15:04:05 GMT"},
	}}
}

// pinged is a forge of which only Ping is used.
type pinged struct {
	forge.Forge
	err error
}

func (p pinged) Ping(context.Context) error { return p.err }

func TestErrorsSayWhatToDoNext(t *testing.T) {
	for _, c := range []struct {
		status     int
		retryAfter string
		fault      forge.Fault
		pause      time.Duration
		inDoubt    bool
	}{
		{200, "", forge.Broken, 0, false},
		{401, "", forge.Unavailable, 0, false},
		{403, "", forge.Refused, 0, false},
		{403, "7", forge.RateLimited, 7 * time.Second, false},
		{404, "", forge.Refused, 0, false},
		{408, "", forge.Unavailable, 0, false},
		{429, "Mon, 02 Jan 2006 15:05:05 GMT", forge.RateLimited, time.Minute, false},
		{429, "Mon, 02 Jan 2006 15:00:00 GMT", forge.RateLimited, 0, false},
		{429, "-1", forge.RateLimited, 0, false},
		{429, "soon", forge.RateLimited, 0, false},
		{429, "2000000000", forge.RateLimited, time.Hour, false},
		{429, "Fri, 01 Jan 2100 00:00:00 GMT", forge.RateLimited, time.Hour, false},
		{500, "", forge.Broken, 0, false},
		{502, "", forge.Unavailable, 0, true},
		{503, "3", forge.Unavailable, 3 * time.Second, false},
		{504, "", forge.Unavailable, 0, true},
	} {
		e := forge.NewError("post", response(c.status, c.retryAfter), io.EOF) //nolint:bodyclose // it has none
		err := fmt.Errorf("deliver: %w", e)
		if e.Fault != c.fault || forge.RetryAfter(err) != c.pause || e.InDoubt() != c.inDoubt || !errors.Is(err, io.EOF) {
			t.Errorf("%+v: got %#v", c, e)
		}
		blame := c.fault
		if blame == forge.RateLimited {
			blame = forge.Unavailable
		} else if c.inDoubt {
			blame = forge.Broken
		}
		if up, down := forge.ConfirmFault(t.Context(), pinged{}, err), forge.ConfirmFault(t.Context(), pinged{err: io.EOF}, err); up != blame || down != forge.Unavailable {
			t.Errorf("%+v: the blame is %d while the forge is up, and %d while it is down", c, up, down)
		}
	}
	if forge.NewError("post", nil, &net.OpError{Op: "dial"}).InDoubt() || !forge.NewError("post", nil, &net.OpError{Op: "read"}).InDoubt() {
		t.Error("a call without an answer is in doubt exactly if it may have been sent")
	}
}

type answering struct {
	status     int
	retryAfter string
	calls      int
}

func (a *answering) RoundTrip(*http.Request) (*http.Response, error) {
	a.calls++
	return response(a.status, a.retryAfter), nil
}

func TestHonorRetryAfter(t *testing.T) {
	for first, pause := range map[answering]time.Duration{
		{status: 429, retryAfter: "30"}: 30 * time.Second,
		{status: 503, retryAfter: "2"}:  2 * time.Second,
		{status: 429}:                   5 * time.Second,
		{status: 500}:                   0,
		{status: 200, retryAfter: "30"}: 0,
	} {
		synctest.Test(t, func(t *testing.T) {
			transport := forge.HonorRetryAfter(&first)
			call := func() *forge.Error {
				resp, _ := transport.RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
				defer resp.Body.Close()
				return forge.NewError("get", resp, nil)
			}
			_ = call()
			if pause > 0 {
				time.Sleep(pause - time.Millisecond)
				if e := call(); e.Fault != forge.RateLimited || e.RetryAfter != time.Second || first.calls != 1 {
					t.Errorf("%+v: just before the pause ends, got %#v", first, e)
				}
				time.Sleep(time.Millisecond)
			}
			if _ = call(); first.calls != 2 {
				t.Errorf("%+v: the forge is not called after the pause", first)
			}
		})
	}
}
