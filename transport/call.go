package transport

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/logs"
)

// Peer calls are HTTP over the call channel, with a node id for the host.
func (t *Transport) setUpCalls() {
	t.server = &http.Server{Handler: t.mux, ReadHeaderTimeout: time.Minute, IdleTimeout: 5 * time.Minute, ErrorLog: logs.Std(t.cfg.Log)}
	t.client = &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, hostPort string) (net.Conn, error) {
			id, _, _ := strings.Cut(hostPort, ":")
			return t.dialNode(ctx, fsm.NodeID(id), callChannel)
		},
		MaxIdleConnsPerHost: 128,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
	}}
}

// Handle serves a peer call. The pattern is http.ServeMux's.
func (t *Transport) Handle(pattern string, handler http.HandlerFunc) { t.mux.Handle(pattern, handler) }

// callError is a peer's answer other than 200.
type callError struct {
	Status  int
	Message string
}

func (e *callError) Error() string { return fmt.Sprintf("%s (%d)", e.Message, e.Status) }

// Call makes a peer call, and returns the body of a 200 for the caller to close.
func (t *Transport) Call(ctx context.Context, to fsm.NodeID, method, path string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+string(to)+path, body)
	if err != nil {
		return nil, err
	}
	resp, err := t.client.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(io.LimitReader(resp.Body, 4096))
		_ = resp.Body.Close()
		return nil, fmt.Errorf("node %s: %w", to, &callError{resp.StatusCode, strings.TrimSpace(string(message))})
	}
	return resp.Body, nil
}
