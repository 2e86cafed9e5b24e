package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/atoll/atoll/api/wire"
)

// Projects lists the projects, by repository and directory.
func (c *Client) Projects(ctx context.Context, q wire.ProjectQuery) ([]wire.ProjectRecord, error) {
	return list[wire.ProjectRecord](ctx, c, "/v1/projects", q)
}

// Project returns a project, with its history.
func (c *Client) Project(ctx context.Context, id string) (wire.ProjectRecord, error) {
	return get[wire.ProjectRecord](ctx, c, item("projects", id))
}

// CheckDrift begins a check of a repository, unless one is under way. AwaitPlan follows it.
func (c *Client) CheckDrift(ctx context.Context, req wire.NewCheck) (wire.Plan, error) {
	body, _ := json.Marshal(req) // plain data
	return fetchWithin[wire.Plan](ctx, c, http.MethodPost, "/v1/drift-checks", body, time.Minute)
}
