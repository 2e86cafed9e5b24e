package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/maintenance"
)

const maxRestartGrace = 24 * time.Hour

func (s *server) maintenanceRoutes() {
	handleRead(s, route{"GET /v1/maintenance", "show-maintenance", "List the maintenance groups and their slots"}, s.showMaintenance)
	handleRead(s, route{"GET /v1/maintenance/slots/{id}", "show-slot", "Show a maintenance slot"}, func(v *fsm.View, in *byID) (wire.Slot, error) {
		slot, ok := v.Slot(fsm.SlotID(in.ID))
		return slotToWire(v, slot), found(ok, "maintenance slot", in.ID)
	})
	handleJSON(s, byMethod, route{"POST /v1/maintenance/begin", "begin-maintenance", "Ask for a slot; repeat it until the machine may go down"}, s.beginMaintenance)
	handleJSON(s, byMethod, route{"POST /v1/maintenance/end", "end-maintenance", "Say that a machine is back up"}, s.endMaintenance)
	handleJSON(s, byMethod, route{"POST /v1/maintenance/abort", "abort-maintenance", "Give up a slot; its after steps still run"}, s.abortMaintenance)

	s.handleRaw(open, route{"POST /fleetlock/{token}/v1/pre-reboot", "fleetlock-pre-reboot", "FleetLock: ask to reboot"}, s.fleetLock(s.preReboot))
	s.handleRaw(open, route{"POST /fleetlock/{token}/v1/steady-state", "fleetlock-steady-state", "FleetLock: say that the reboot is over"}, s.fleetLock(s.steadyState))
}

// maintenanceWarnings names the groups that have halted.
func maintenanceWarnings(v *fsm.View) (warnings []string) {
	for _, slot := range v.OpenSlots() {
		if !slot.Halted {
			continue
		}
		cause := slot.Note
		if output := []rune(slot.Output); len(output) > 0 {
			cause += fmt.Sprintf("; it printed %q", string(output[max(len(output)-300, 0):]))
		}
		warnings = append(warnings, fmt.Sprintf("maintenance group %s has halted at %s: %s; to give up the slot: atoll maintenance abort %[2]s", slot.Group, slot.Machine, cause))
	}
	return warnings
}

func slotToWire(v *fsm.View, s fsm.Slot) wire.Slot {
	return wire.Slot{
		ID: uint64(s.ID), Machine: s.Machine, Group: s.Group, Holder: s.Holder, AtollNode: s.IsNode, Restarted: v.Restarted(s),
		Phase: string(s.Phase), Since: s.Since, Halted: s.Halted, Note: s.Note, Output: s.Output, Outcome: string(s.Outcome), Remarks: s.Remarks,
	}
}

func (s *server) showMaintenance(v *fsm.View, _ *none) (wire.Maintenance, error) {
	out := wire.Maintenance{Slots: []wire.Slot{}, Ended: []wire.Slot{}}
	for _, slot := range v.OpenSlots() {
		out.Slots = append(out.Slots, slotToWire(v, slot))
	}
	for _, slot := range v.EndedSlots() {
		out.Ended = append(out.Ended, slotToWire(v, slot))
	}
	for _, g := range s.Maintenance.Groups {
		out.Groups = append(out.Groups, wire.MaintenanceGroup{
			Name: g.Name, Slots: g.Slots, SettleSeconds: g.Settle.Seconds(), Window: g.Window.String(), Open: g.Window.Open(s.Store.Now()),
			Halted: slices.ContainsFunc(out.Slots, func(slot wire.Slot) bool { return slot.Group == g.Name && slot.Halted }),
		})
	}
	return out, nil
}

func (s *server) askSlot(ctx context.Context, op fsm.AskSlot) (fsm.Slot, error) {
	if _, err := s.Maintenance.Group(op.Group); err != nil {
		return fsm.Slot{}, &fsm.Refusal{Code: fsm.Invalid, Message: err.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	return maintenance.Ask(ctx, s.Store, op)
}

// beginMaintenance is called repeatedly until the machine may go down, so only the
// request that opens a slot is audited.
func (s *server) beginMaintenance(ctx context.Context, in *body[wire.BeginMaintenance]) (out wire.Slot, err error) {
	req := in.Body
	slot, err := s.askSlot(ctx, fsm.AskSlot{
		Machine: req.Machine, Group: cmp.Or(req.Group, config.DefaultGroup), Holder: cmp.Or(req.Holder, "operator"), ID: fsm.SlotID(req.Slot),
	})
	if err == nil && req.Slot == 0 {
		err = s.perform(ctx, fsm.AuditOnly{}, auditEntryOn(ctx, fsm.PullID{}, slot.Machine))
	}
	if err == nil {
		err = s.Store.View(func(v *fsm.View) { out = slotToWire(v, slot) })
	}
	return out, err
}

func (s *server) endMaintenance(ctx context.Context, in *body[wire.EndMaintenance]) (wire.Slot, error) {
	req := in.Body
	grace := duration(req.GraceSeconds)
	if grace < 0 || grace > maxRestartGrace {
		return wire.Slot{}, problem(http.StatusBadRequest, "grace_seconds must be from 0 to %.0f", maxRestartGrace.Seconds())
	}
	return s.changeSlot(ctx, req.Machine, fsm.EndSlot{Machine: req.Machine, Holder: req.Holder, Grace: grace})
}

func (s *server) abortMaintenance(ctx context.Context, in *body[wire.AbortMaintenance]) (wire.Slot, error) {
	machine := in.Body.Machine
	op, err := s.inFormat(ctx, fsm.AbortSlot{Machine: machine, Slot: fsm.SlotID(in.Body.Slot)}, fsm.AbortSlot{Machine: machine})
	if err != nil {
		return wire.Slot{}, err
	}
	return s.changeSlot(ctx, machine, op)
}

// changeSlot proposes an op, and returns the machine's slot after it.
func (s *server) changeSlot(ctx context.Context, machine string, op fsm.Op) (out wire.Slot, err error) {
	var before fsm.Slot
	if err := s.read(ctx, func(v *fsm.View) { before, _ = v.SlotOf(machine) }); err != nil {
		return out, err
	}
	if err := s.perform(ctx, op, auditEntryOn(ctx, fsm.PullID{}, machine)); err != nil {
		return out, err
	}
	err = s.read(ctx, func(v *fsm.View) {
		slot, kept := v.Slot(before.ID)
		if !kept { // a request that is withdrawn while waiting leaves no record
			slot = before
			slot.Phase, slot.Outcome, slot.Note = fsm.SlotEnded, fsm.SlotLapsed, ""
		}
		out = slotToWire(v, slot)
	})
	return out, err
}
