package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/atoll/atoll/api/wire"
)

func nodePath(name string) string { return "/v1/nodes/" + url.PathEscape(name) }

func submit[Body any](ctx context.Context, c *Client, method, path string, body Body) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return c.send(ctx, method, path, data)
}

// Cluster returns the members.
func (c *Client) Cluster(ctx context.Context) (wire.Cluster, error) {
	return fetch[wire.Cluster](ctx, c, http.MethodGet, "/v1/cluster", nil)
}

// Cordon keeps new runs off a node.
func (c *Client) Cordon(ctx context.Context, name string, cordon wire.Cordon) error {
	return submit(ctx, c, http.MethodPost, nodePath(name)+"/cordon", cordon)
}

// Uncordon undoes Cordon.
func (c *Client) Uncordon(ctx context.Context, name string) error {
	return c.send(ctx, http.MethodDelete, nodePath(name)+"/cordon", nil)
}

// RemoveNode removes a member. With force it does so even if the member has the last
// copy of a plan.
func (c *Client) RemoveNode(ctx context.Context, name string, force bool) error {
	_, err := fetchWithin[struct{}](ctx, c, http.MethodDelete, nodePath(name)+"?force="+strconv.FormatBool(force), nil, 3*time.Minute)
	return err
}

// SetVoters sets how many nodes should vote. The cluster then gets there by itself.
func (c *Client) SetVoters(ctx context.Context, n int) error {
	return submit(ctx, c, http.MethodPost, "/v1/cluster/voters", wire.Voters{Voters: n})
}

// TransferLeader moves the leadership to a voter, or with "" to any healthy one.
func (c *Client) TransferLeader(ctx context.Context, to string) error {
	return submit(ctx, c, http.MethodPost, "/v1/cluster/leader", wire.TransferLeader{To: to})
}
