package github

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

const (
	// secondaryPause is the pause that GitHub asks for when a response gives no
	// time.
	secondaryPause = time.Minute
	// maxErrorBody is larger than any response that holds only an error.
	maxErrorBody = 16 << 10
)

// rateLimitTransport converts each of GitHub's rate limit responses into the
// form that package forge knows: a 403 or 429 with Retry-After. GraphQL uses
// the status 200 for them.
type rateLimitTransport struct{ next http.RoundTripper }

func (l rateLimitTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	graphql := resp.StatusCode == http.StatusOK && req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/graphql")
	if !graphql && resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		return resp, nil
	}
	start, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	if err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), resp.Body), resp.Body}

	exhausted := resp.Header.Get("X-RateLimit-Remaining") == "0"
	switch {
	case graphql && isRateLimitError(start):
		resp.StatusCode = http.StatusTooManyRequests
	case graphql, resp.StatusCode == http.StatusForbidden && !exhausted && !isRateLimitError(start):
		return resp, nil
	}
	if resp.Header.Get("Retry-After") == "" {
		pause := secondaryPause
		if reset, err := strconv.ParseInt(resp.Header.Get("X-RateLimit-Reset"), 10, 64); exhausted && err == nil {
			pause = max(time.Unix(reset, 0).Sub(forge.ServerTime(resp.Header)), time.Second)
		}
		resp.Header.Set("Retry-After", strconv.Itoa(int(pause.Seconds())))
	}
	return resp, nil
}

func isRateLimitError(body []byte) bool {
	var reply struct {
		graphqlError
		Errors []graphqlError
	}
	_ = json.Unmarshal(body, &reply) // what is not JSON says nothing
	return slices.ContainsFunc(append(reply.Errors, reply.graphqlError), func(e graphqlError) bool {
		text := strings.ToLower(e.Message)
		return strings.HasPrefix(e.Type, "RATE_LIMIT") ||
			strings.Contains(text, "rate limit") || strings.Contains(text, "abuse detection") || strings.Contains(text, "submitted too quickly")
	})
}
