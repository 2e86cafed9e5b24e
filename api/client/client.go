// Package client calls Atoll's admin API.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/atoll/atoll/api/wire"
)

// Client calls one cluster. A response other than 2xx is returned as a *wire.Problem. A
// list method returns up to its query's Limit of items, or all items if there is no
// Limit.
type Client struct {
	addrs  []string
	secret string
	http   *http.Client
	// first is the index in addrs of the node to ask first.
	first atomic.Int64
}

// New returns a client that tries each base URL in turn, beginning with the one
// that answered last, until one has a quorum. Each write carries an idempotency
// key, so it takes effect once however many nodes it is sent to.
func New(addrs []string, secret string) (*Client, error) {
	c := &Client{secret: secret, http: &http.Client{Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		TLSHandshakeTimeout: 5 * time.Second,
		// Behind a load balancer, a new connection may reach a better node.
		DisableKeepAlives: true,
	}}}
	// Following a redirect would turn a write into a read, which then succeeds.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for _, addr := range addrs {
		if !strings.Contains(addr, "://") {
			addr = "http://" + addr
		}
		if u, err := url.Parse(addr); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("%q is not a URL such as http://127.0.0.1:4141", addr)
		}
		c.addrs = append(c.addrs, strings.TrimRight(addr, "/"))
	}
	if len(c.addrs) == 0 {
		return nil, errors.New("no address")
	}
	return c, nil
}

func (c *Client) do(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	resp, err := c.request(ctx, method, path, body, responseTimeout)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// responseTimeout is how long to wait for a response before trying another node. It is
// a little longer than a node waits for a quorum.
const responseTimeout = 8 * time.Second

// request tries each node in turn, and returns a 2xx response that the caller must close.
func (c *Client) request(ctx context.Context, method, path string, body []byte, wait time.Duration) (*http.Response, error) {
	header := http.Header{"Authorization": {"Bearer " + c.secret}, "Content-Type": {"application/json"}}
	if method != http.MethodGet {
		header.Set("Idempotency-Key", rand.Text())
	}
	var failures error
	for i, first := 0, int(c.first.Load()); i < len(c.addrs) && (i == 0 || ctx.Err() == nil); i++ {
		at := (first + i) % len(c.addrs)
		req, err := http.NewRequestWithContext(ctx, method, c.addrs[at]+path, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header = header
		resp, err := c.exchange(req, wait, i == len(c.addrs)-1)
		if err == nil {
			if err = checkResponse(resp); resp.StatusCode < http.StatusBadGateway || len(c.addrs) == 1 {
				c.first.Store(int64(at))
				return resp, err
			}
			err = fmt.Errorf("%s: %w", req.URL.Host, err)
		}
		c.skipAddr(at)
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

// skipAddr makes the next request start with the address after the given one.
func (c *Client) skipAddr(at int) { c.first.Store(int64((at + 1) % len(c.addrs))) }

// exchange sends a request to one node. It gives up after wait, unless this is the last
// node to try.
func (c *Client) exchange(req *http.Request, wait time.Duration, last bool) (*http.Response, error) {
	if last {
		return c.http.Do(req)
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	timer := time.AfterFunc(wait, func() { cancel(fmt.Errorf("no answer in %s", wait)) })
	defer timer.Stop()
	resp, err := c.http.Do(req.WithContext(ctx))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	resp.Body = cancelOnClose{resp.Body, cancel}
	return resp, nil
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel(nil)
	return c.ReadCloser.Close()
}

// checkResponse returns nil for a 2xx response. It closes any other, and returns it as
// a *wire.Problem.
func checkResponse(resp *http.Response) error {
	if resp.StatusCode/100 == 2 {
		return nil
	}
	defer func() { _ = resp.Body.Close() }()
	problem := &wire.Problem{}
	if to, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		problem.Detail = fmt.Sprintf("%s redirects to %s; give the address that it leads to", resp.Request.URL.Host, to.Redacted())
	} else if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(problem) != nil || problem.Detail == "" {
		problem.Detail = fmt.Sprintf("%s answered %s; is it Atoll?", resp.Request.URL.Host, resp.Status)
	}
	problem.Status = resp.StatusCode
	return problem
}

func fetch[Reply any](ctx context.Context, c *Client, method, path string, body []byte) (Reply, error) {
	return fetchWithin[Reply](ctx, c, method, path, body, responseTimeout)
}

// fetchWithin is like fetch, for a request that is expected to take long.
func fetchWithin[Reply any](ctx context.Context, c *Client, method, path string, body []byte, wait time.Duration) (reply Reply, err error) {
	resp, err := c.request(ctx, method, path, body, wait)
	if err != nil {
		return reply, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusNoContent {
		return reply, nil
	}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("read the answer to %s: %w", path, err)
	}
	return reply, nil
}

func get[Reply any](ctx context.Context, c *Client, path string) (Reply, error) {
	return fetch[Reply](ctx, c, http.MethodGet, path, nil)
}

func (c *Client) send(ctx context.Context, method, path string, body []byte) error {
	r, err := c.do(ctx, method, path, body)
	if err != nil {
		return err
	}
	return r.Close()
}

// queryOf encodes the fields of a wire query that are set.
func queryOf[Query any](q Query) url.Values {
	values, v := url.Values{}, reflect.ValueOf(q)
	for _, field := range reflect.VisibleFields(v.Type()) {
		if name, value := field.Tag.Get("query"), v.FieldByIndex(field.Index); name != "" && !value.IsZero() {
			values.Set(name, fmt.Sprint(value))
		}
	}
	return values
}

// list fetches pages until it has the query's Limit of items, or all items if there is no Limit.
func list[Item, Query any](ctx context.Context, c *Client, path string, q Query) ([]Item, error) {
	const maxPage = 1000
	items, values := []Item{}, queryOf(q)
	wanted, _ := strconv.Atoi(values.Get("limit"))
	for wanted = cmp.Or(wanted, math.MaxInt); ; {
		values.Set("limit", strconv.Itoa(min(wanted-len(items), maxPage)))
		page, err := get[wire.List[Item]](ctx, c, path+"?"+values.Encode())
		if items = append(items, page.Items...); err != nil || page.Next == "" || len(items) >= wanted {
			return items, err
		}
		values.Set("cursor", page.Next)
	}
}
