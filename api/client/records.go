package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/atoll/atoll/api/wire"
)

func item(table, id string) string { return "/v1/" + table + "/" + url.PathEscape(id) }

// Status returns the answering node's view. It needs no quorum.
func (c *Client) Status(ctx context.Context) (wire.Status, error) {
	return get[wire.Status](ctx, c, "/v1/status")
}

// Locks lists the locks on projects.
func (c *Client) Locks(ctx context.Context, q wire.Query) ([]wire.Lock, error) {
	return list[wire.Lock](ctx, c, "/v1/locks", q)
}

// Lock returns a lock.
func (c *Client) Lock(ctx context.Context, id string) (wire.Lock, error) {
	return get[wire.Lock](ctx, c, item("locks", id))
}

// ReleaseLock frees a lock and discards its plan.
func (c *Client) ReleaseLock(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodDelete, item("locks", id), nil)
}

// ApplyLock returns the global apply lock.
func (c *Client) ApplyLock(ctx context.Context) (wire.ApplyLock, error) {
	return get[wire.ApplyLock](ctx, c, "/v1/apply-lock")
}

// SetApplyLock stops every apply, import and state rm from starting.
func (c *Client) SetApplyLock(ctx context.Context, reason string) error {
	return submit(ctx, c, http.MethodPost, "/v1/apply-lock", wire.SetApplyLock{Reason: reason})
}

// ClearApplyLock undoes SetApplyLock.
func (c *Client) ClearApplyLock(ctx context.Context) error {
	return c.send(ctx, http.MethodDelete, "/v1/apply-lock", nil)
}

// Queue lists the waiting events.
func (c *Client) Queue(ctx context.Context, q wire.Query) ([]wire.Event, error) {
	return list[wire.Event](ctx, c, "/v1/queue", q)
}

// Event returns a waiting event.
func (c *Client) Event(ctx context.Context, id string) (wire.Event, error) {
	return get[wire.Event](ctx, c, item("queue", id))
}

// RetryEvent makes the leader try a waiting event again soon.
func (c *Client) RetryEvent(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodPost, item("queue", id)+"/retry", nil)
}

// DropEvent drops a waiting event.
func (c *Client) DropEvent(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodDelete, item("queue", id), nil)
}

// Outbox lists the comments, statuses, merges and notices that are waiting to be sent.
func (c *Client) Outbox(ctx context.Context, q wire.Query) ([]wire.Owed, error) {
	return list[wire.Owed](ctx, c, "/v1/outbox", q)
}

// Owed returns an item in the outbox.
func (c *Client) Owed(ctx context.Context, id string) (wire.Owed, error) {
	return get[wire.Owed](ctx, c, item("outbox", id))
}

// RetryOwed makes the leader try to send an outbox item again soon.
func (c *Client) RetryOwed(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodPost, item("outbox", id)+"/retry", nil)
}

// DropOwed takes an item out of the outbox without sending it.
func (c *Client) DropOwed(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodDelete, item("outbox", id), nil)
}

// SetAside lists the dead letters: the items that were set aside after they kept failing.
func (c *Client) SetAside(ctx context.Context, q wire.Query) ([]wire.Aside, error) {
	return list[wire.Aside](ctx, c, "/v1/set-aside", q)
}

// Aside returns a dead letter.
func (c *Client) Aside(ctx context.Context, id string) (wire.Aside, error) {
	return get[wire.Aside](ctx, c, item("set-aside", id))
}

// RetryAside puts a dead letter back in the queue or the outbox.
func (c *Client) RetryAside(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodPost, item("set-aside", id)+"/retry", nil)
}

// DropAside deletes a dead letter.
func (c *Client) DropAside(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodDelete, item("set-aside", id), nil)
}

// Workspaces lists the workspaces.
func (c *Client) Workspaces(ctx context.Context, q wire.Query) ([]wire.Workspace, error) {
	return list[wire.Workspace](ctx, c, "/v1/workspaces", q)
}

// Workspace returns a workspace.
func (c *Client) Workspace(ctx context.Context, id string) (wire.Workspace, error) {
	return get[wire.Workspace](ctx, c, item("workspaces", id))
}

// DownloadPlan returns the text of a workspace's plan, for the caller to close.
func (c *Client) DownloadPlan(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.do(ctx, http.MethodGet, item("workspaces", id)+"/plan", nil)
}

// DiscardPlan discards a workspace's plan and frees its lock.
func (c *Client) DiscardPlan(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodDelete, item("workspaces", id), nil)
}

// RescuedStates lists the rescued state files.
func (c *Client) RescuedStates(ctx context.Context, q wire.Query) ([]wire.RescuedState, error) {
	return list[wire.RescuedState](ctx, c, "/v1/rescued", q)
}

// RescuedState returns a rescued state file's record.
func (c *Client) RescuedState(ctx context.Context, id string) (wire.RescuedState, error) {
	return get[wire.RescuedState](ctx, c, item("rescued", id))
}

// DownloadState returns a rescued state file, for the caller to close.
func (c *Client) DownloadState(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.do(ctx, http.MethodGet, item("rescued", id)+"/content", nil)
}

// DiscardState deletes a rescued state file.
func (c *Client) DiscardState(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodDelete, item("rescued", id), nil)
}

// Jobs lists the jobs, oldest first.
func (c *Client) Jobs(ctx context.Context, q wire.Query) ([]wire.Job, error) {
	return list[wire.Job](ctx, c, "/v1/jobs", q)
}

// Job returns a job.
func (c *Client) Job(ctx context.Context, id string) (wire.Job, error) {
	return get[wire.Job](ctx, c, item("jobs", id))
}

// CancelJob stops a job and all its runs.
func (c *Client) CancelJob(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodPost, item("jobs", id)+"/cancel", nil)
}

// Runs lists the runs, oldest first.
func (c *Client) Runs(ctx context.Context, q wire.RunQuery) ([]wire.Run, error) {
	return list[wire.Run](ctx, c, "/v1/runs", q)
}

// Run returns a run.
func (c *Client) Run(ctx context.Context, id string) (wire.Run, error) {
	return get[wire.Run](ctx, c, item("runs", id))
}

// RunLog returns a run's log so far, for the caller to close.
func (c *Client) RunLog(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.do(ctx, http.MethodGet, item("runs", id)+"/log", nil)
}

// RunOutput returns the part of a finished run's log that its comment shows, for the caller to close.
func (c *Client) RunOutput(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.do(ctx, http.MethodGet, item("runs", id)+"/output", nil)
}

// CancelRun stops a run.
func (c *Client) CancelRun(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodPost, item("runs", id)+"/cancel", nil)
}

// ResolveRun confirms that an interrupted apply is no longer running.
func (c *Client) ResolveRun(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodPost, item("runs", id)+"/resolve", nil)
}

// Pulls lists the pull requests that are open, or were closed within a week.
func (c *Client) Pulls(ctx context.Context, q wire.PullQuery) ([]wire.Pull, error) {
	return list[wire.Pull](ctx, c, "/v1/pulls", q)
}

// Audit lists the audit trail, oldest first.
func (c *Client) Audit(ctx context.Context, q wire.AuditQuery) ([]wire.AuditEntry, error) {
	return list[wire.AuditEntry](ctx, c, "/v1/audit", q)
}

// Why says what a pull request is waiting for.
func (c *Client) Why(ctx context.Context, pull wire.Scope) (wire.Why, error) {
	return get[wire.Why](ctx, c, "/v1/why?"+queryOf(pull).Encode())
}

// Caller returns the name and role that this client is authenticated as.
func (c *Client) Caller(ctx context.Context) (wire.Caller, error) {
	return get[wire.Caller](ctx, c, "/v1/me")
}

// Tokens lists the named tokens.
func (c *Client) Tokens(ctx context.Context, q wire.Page) ([]wire.Token, error) {
	return list[wire.Token](ctx, c, "/v1/tokens", q)
}

// CreateToken returns a new token, with its secret.
func (c *Client) CreateToken(ctx context.Context, t wire.NewToken) (wire.Token, error) {
	body, _ := json.Marshal(t) // plain data
	return fetch[wire.Token](ctx, c, http.MethodPost, "/v1/tokens", body)
}

// ConfirmToken lets a token work again that a restore or a recovery has suspended.
func (c *Client) ConfirmToken(ctx context.Context, name string) error {
	return c.send(ctx, http.MethodPost, item("tokens", name)+"/confirm", nil)
}

// RevokeToken removes a token.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.send(ctx, http.MethodDelete, item("tokens", name), nil)
}
