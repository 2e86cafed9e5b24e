package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/atoll/atoll/api/wire"
)

func leasePath(name string) string { return "/v1/leases/" + url.PathEscape(name) }

// Lease returns a lease. The status is 404 if nobody holds it.
func (c *Client) Lease(ctx context.Context, name string) (wire.Lease, error) {
	return fetch[wire.Lease](ctx, c, http.MethodGet, leasePath(name), nil)
}

// AcquireLease takes a lease. The status is 409 if another holds it.
func (c *Client) AcquireLease(ctx context.Context, name string, req wire.AcquireLease) (wire.Lease, error) {
	body, err := json.Marshal(req)
	if err != nil {
		return wire.Lease{}, err
	}
	return fetchWithin[wire.Lease](ctx, c, http.MethodPost, leasePath(name)+"/acquire", body, responseTimeout+time.Duration(req.WaitSeconds*float64(time.Second)))
}

// RenewLease restarts a lease's TTL. The status is 409 if the lease has been lost.
func (c *Client) RenewLease(ctx context.Context, name string, token uint64) (wire.Lease, error) {
	return fetch[wire.Lease](ctx, c, http.MethodPost, leasePath(name)+"/renew", tokenBody(token))
}

// ReleaseLease releases a lease. The status is 409 if it had been lost.
func (c *Client) ReleaseLease(ctx context.Context, name string, token uint64) error {
	return c.send(ctx, http.MethodPost, leasePath(name)+"/release", tokenBody(token))
}

func tokenBody(token uint64) []byte {
	body, _ := json.Marshal(wire.LeaseToken{Token: token}) // a number always encodes
	return body
}

// Leases lists the leases that are held.
func (c *Client) Leases(ctx context.Context, q wire.Page) ([]wire.Lease, error) {
	return list[wire.Lease](ctx, c, "/v1/leases", q)
}
