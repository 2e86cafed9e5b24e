package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

const (
	maxFleetLockBody = 16 << 10
	// rebootGrace is how long an Atoll node keeps its slot if it reports a steady state
	// before its reboot has begun.
	rebootGrace = 15 * time.Second
)

// denial is a FleetLock response other than 200. Clients count these by kind, so the
// set of kinds is small and fixed.
type denial struct {
	status int
	wire.FleetLockError
}

func deny(status int, kind, format string, args ...any) *denial {
	return &denial{status, wire.FleetLockError{Kind: kind, Value: fmt.Sprintf(format, args...)}}
}

type fleetLockCall func(ctx context.Context, id, group string) *denial

// fleetLock adapts a call to the FleetLock protocol. The handler never returns an
// error, so that the path, which contains the token, is never logged.
func (s *server) fleetLock(call fleetLockCall) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if d := s.serveFleetLock(w, r, call); d != nil {
			return reply(w, d.status, d.FleetLockError)
		}
		w.WriteHeader(http.StatusOK)
		return nil
	}
}

func (s *server) serveFleetLock(w http.ResponseWriter, r *http.Request, call fleetLockCall) *denial {
	if !sameSecret(r.PathValue("token"), s.FleetLockToken) {
		return deny(http.StatusUnauthorized, "unauthorized", "the token in the URL is not this node's --fleetlock-token, or the node has none")
	}
	if !strings.EqualFold(r.Header.Get("fleet-lock-protocol"), "true") {
		return deny(http.StatusBadRequest, "bad_request", "the header `fleet-lock-protocol: true` is missing")
	}
	var req wire.FleetLockRequest
	body, err := s.readBody(w, r, maxFleetLockBody)
	if err != nil || json.Unmarshal(body, &req) != nil || req.ClientParams.ID == "" || req.ClientParams.Group == "" {
		return deny(http.StatusBadRequest, "bad_request", `the body must be like {"client_params": {"id": "…", "group": "default"}}`)
	}
	return call(r.Context(), req.ClientParams.ID, req.ClientParams.Group)
}

func (s *server) preReboot(ctx context.Context, id, group string) *denial {
	slot, err := s.askSlot(ctx, fsm.AskSlot{Machine: id, Group: group, Holder: fsm.FleetLockHolder})
	switch {
	case err != nil:
		return s.denialFor(err)
	case slot.Halted:
		return deny(http.StatusConflict, "halted", "group %s has halted at this machine; `atoll maintenance status` says why", group)
	case slot.Phase == fsm.SlotDown:
		return nil
	case slot.Phase == fsm.SlotWaiting && slot.Note != "": // notes of later phases may quote the operator's commands
		return deny(http.StatusConflict, "wait", "%s", slot.Note)
	}
	return deny(http.StatusConflict, "wait", "the slot of %s is in the phase %q; ask again", slot.Machine, slot.Phase)
}

// steadyState ends the machine's slot only if FleetLock acquired it. A machine calls
// this at every boot, which must not end a slot that a person or a rollout holds.
func (s *server) steadyState(ctx context.Context, id, group string) *denial {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	_, err := s.Store.Propose(ctx, fsm.EndSlot{Machine: id, Group: group, Holder: fsm.FleetLockHolder, Grace: rebootGrace})
	if err == nil || store.RefusedAs(err, fsm.NotFound) {
		return nil
	}
	return s.denialFor(err)
}

func (s *server) denialFor(err error) *denial {
	switch {
	case store.RefusedAs(err, fsm.Invalid):
		return deny(http.StatusBadRequest, "bad_request", "%v", err)
	case store.RefusedAs(err, fsm.Full), errors.Is(err, store.ErrUnavailable), errors.Is(err, context.Canceled):
		return deny(http.StatusServiceUnavailable, "unavailable", "%v", err)
	case store.Refused(err):
		return deny(http.StatusConflict, "wait", "%v", err)
	}
	s.quiet.Error("FleetLock request failed", "error", err)
	return deny(http.StatusInternalServerError, "internal", "internal error; the node's log has the cause")
}
