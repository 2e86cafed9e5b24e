package client

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/atoll/atoll/api/wire"
)

// Maintenance returns the groups and their maintenance slots.
func (c *Client) Maintenance(ctx context.Context) (wire.Maintenance, error) {
	return fetch[wire.Maintenance](ctx, c, http.MethodGet, "/v1/maintenance", nil)
}

// Slot returns a maintenance slot, open or recently ended.
func (c *Client) Slot(ctx context.Context, id uint64) (wire.Slot, error) {
	return fetch[wire.Slot](ctx, c, http.MethodGet, "/v1/maintenance/slots/"+strconv.FormatUint(id, 10), nil)
}

// BeginMaintenance requests a maintenance slot, waits up to two seconds for it, and
// returns its current state. The status is 409 while the machine has another.
func (c *Client) BeginMaintenance(ctx context.Context, req wire.BeginMaintenance) (wire.Slot, error) {
	return changeSlot(ctx, c, "begin", req)
}

// EndMaintenance says that a machine is back up. The status is 404 if it has no maintenance slot.
func (c *Client) EndMaintenance(ctx context.Context, req wire.EndMaintenance) (wire.Slot, error) {
	return changeSlot(ctx, c, "end", req)
}

// AbortMaintenance abandons a machine's maintenance slot. The status is 404 if it has none.
func (c *Client) AbortMaintenance(ctx context.Context, machine string) (wire.Slot, error) {
	return changeSlot(ctx, c, "abort", wire.AbortMaintenance{Machine: machine})
}

func changeSlot[Request any](ctx context.Context, c *Client, verb string, req Request) (wire.Slot, error) {
	body, err := json.Marshal(req)
	if err != nil {
		return wire.Slot{}, err
	}
	return fetch[wire.Slot](ctx, c, http.MethodPost, "/v1/maintenance/"+verb, body)
}
