package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/atoll/atoll/api/wire"
)

// CreatePlan begins a plan of a ref that has no pull request.
func (c *Client) CreatePlan(ctx context.Context, req wire.NewPlan) (wire.Plan, error) {
	data, err := json.Marshal(req)
	if err != nil {
		return wire.Plan{}, err
	}
	return fetch[wire.Plan](ctx, c, http.MethodPost, "/v1/plans", data)
}

// Plan returns a ref's plan.
func (c *Client) Plan(ctx context.Context, id string) (wire.Plan, error) {
	return c.AwaitPlan(ctx, id, 0)
}

// AwaitPlan returns a ref's plan when it is no longer busy, or after wait, which is at most a minute.
func (c *Client) AwaitPlan(ctx context.Context, id string, wait time.Duration) (wire.Plan, error) {
	return fetchWithin[wire.Plan](ctx, c, http.MethodGet, fmt.Sprintf("%s?wait_seconds=%.3f", item("plans", id), wait.Seconds()), nil, wait+responseTimeout)
}

// ApplyPlan begins the apply of a ref's plan that was kept.
func (c *Client) ApplyPlan(ctx context.Context, id string) (wire.Plan, error) {
	return fetch[wire.Plan](ctx, c, http.MethodPost, item("plans", id)+"/apply", nil)
}

// DeletePlan discards a ref's plan, and frees its locks.
func (c *Client) DeletePlan(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodDelete, item("plans", id), nil)
}
