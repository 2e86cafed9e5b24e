package forge

import (
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// defaultPause is the pause after a 429 that has no Retry-After.
const defaultPause = 5 * time.Second

// HonorRetryAfter wraps the transport of one credential. After the forge has
// asked for a pause, the transport answers every call with 429 itself until the
// pause is over.
func HonorRetryAfter(next http.RoundTripper) http.RoundTripper {
	return &retryAfterTransport{next: next}
}

type retryAfterTransport struct {
	next http.RoundTripper

	mu    sync.Mutex
	until time.Time
}

func (p *retryAfterTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if left := p.pause(0); left > 0 {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return &http.Response{
			StatusCode: http.StatusTooManyRequests, Status: "429 Too Many Requests", Request: req,
			Header: http.Header{"Retry-After": {strconv.Itoa(int(math.Ceil(left.Seconds())))}},
			Body:   io.NopCloser(strings.NewReader(`{"message": "the forge has asked for a pause"}`)),
		}, nil
	}
	resp, err := p.next.RoundTrip(req)
	if err == nil && resp.StatusCode >= http.StatusBadRequest {
		if wait := retryAfter(resp.Header); wait > 0 {
			p.pause(wait)
		} else if resp.StatusCode == http.StatusTooManyRequests {
			p.pause(defaultPause)
		}
	}
	return resp, err
}

// pause makes the pause last at least d from now, and returns what is left of it.
func (p *retryAfterTransport) pause(d time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); d > 0 && until.After(p.until) {
		p.until = until
	}
	return time.Until(p.until)
}
