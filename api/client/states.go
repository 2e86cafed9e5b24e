package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/atoll/atoll/api/wire"
)

// ErrNoState means that a state has no content.
var ErrNoState = errors.New("there is no such state")

// stateTimeout is how long to wait for a node that is reading or copying a large state.
const stateTimeout = 5 * time.Minute

func statePath(name string) string { return "/v1/states/" + url.PathEscape(name) }

// States lists the Terraform states, by name.
func (c *Client) States(ctx context.Context, q wire.StateQuery) ([]wire.State, error) {
	return list[wire.State](ctx, c, "/v1/states", q)
}

// StateVersions lists a state's versions, oldest first.
func (c *Client) StateVersions(ctx context.Context, q wire.StateVersionQuery) ([]wire.StateVersion, error) {
	return list[wire.StateVersion](ctx, c, "/v1/state-versions", q)
}

// DiffState lists the resources that differ between two versions of a state.
func (c *Client) DiffState(ctx context.Context, q wire.StateDiffQuery) (wire.StateDiff, error) {
	return fetchWithin[wire.StateDiff](ctx, c, http.MethodGet, "/v1/state-diff?"+queryOf(q).Encode(), nil, stateTimeout)
}

// ReadState returns a version of a state, or with 0 the latest, for the caller to close.
func (c *Client) ReadState(ctx context.Context, name string, version uint64) (io.ReadCloser, error) {
	path := statePath(name)
	if version > 0 {
		path += "?version=" + strconv.FormatUint(version, 10)
	}
	resp, err := c.request(ctx, http.MethodGet, path, nil, responseTimeout)
	if err != nil {
		return nil, err
	} else if resp.StatusCode == http.StatusNoContent {
		return nil, errors.Join(ErrNoState, resp.Body.Close())
	}
	return resp.Body, nil
}

// WriteState stores a new version of a state that is not locked. With force it may have any serial and lineage.
func (c *Client) WriteState(ctx context.Context, name string, content []byte, force bool) error {
	resp, err := c.request(ctx, http.MethodPost, statePath(name)+"?force="+strconv.FormatBool(force), content, responseTimeout+time.Duration(len(content)>>20)*time.Second)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// DeleteState deletes a state. Its versions stay for 90 days.
func (c *Client) DeleteState(ctx context.Context, name string) error {
	return c.send(ctx, http.MethodDelete, statePath(name), nil)
}

// MoveState gives a state another name.
func (c *Client) MoveState(ctx context.Context, req wire.MoveState) error {
	return actOnState(ctx, c, "move", req)
}

// RollBackState makes an earlier version's content the latest.
func (c *Client) RollBackState(ctx context.Context, req wire.RollBackState) error {
	return actOnState(ctx, c, "roll-back", req)
}

// ConfirmState lets a state be written again after a restore or a recovery.
func (c *Client) ConfirmState(ctx context.Context, name string) error {
	return actOnState(ctx, c, "confirm", wire.ConfirmState{State: name})
}

// UnlockState releases the lock that someone's own Terraform holds.
func (c *Client) UnlockState(ctx context.Context, req wire.UnlockState) error {
	return actOnState(ctx, c, "unlock", req)
}

func actOnState[Request any](ctx context.Context, c *Client, action string, req Request) error {
	body, _ := json.Marshal(req) // plain data
	return c.send(ctx, http.MethodPost, "/v1/state-actions/"+action, body)
}

// AdoptState makes a rescued file the latest version of a state, and returns that state.
func (c *Client) AdoptState(ctx context.Context, id string, req wire.AdoptState) (wire.State, error) {
	body, _ := json.Marshal(req) // plain data
	return fetchWithin[wire.State](ctx, c, http.MethodPost, item("rescued", id)+"/adopt", body, stateTimeout)
}
