package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/workqueue"
)

// maintenanceWatcher sees a machine through its maintenance slot, and prints its progress.
type maintenanceWatcher struct {
	api *client.Client
	out io.Writer
	// connected is set once the cluster has answered. From then on a failure to
	// reach it is waited out, since the node that is asked may be the one that restarts.
	connected bool
	said      string
}

// say prints a line, unless it repeats the last.
func (e *maintenanceWatcher) say(format string, args ...any) {
	if line := printable(fmt.Sprintf(format, args...)); line != e.said {
		e.said = line
		_, _ = fmt.Fprintln(e.out, time.Now().Format(time.TimeOnly), line)
	}
}

// printable quotes text that could steer the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

func (e *maintenanceWatcher) show(s wire.Slot) {
	if note := noteOf(s); note != "" {
		e.say("%s: %s: %s", s.Machine, phaseOf(s), note)
	} else {
		e.say("%s: %s", s.Machine, phaseOf(s))
	}
}

// persist repeats a call, which must be idempotent, until the cluster answers it.
func persist[V any](ctx context.Context, e *maintenanceWatcher, call func(context.Context) (V, error)) (V, error) {
	for failures := 0; ; failures++ {
		attempt, cancel := context.WithTimeout(ctx, 30*time.Second)
		value, err := call(attempt)
		cancel()
		status := problemStatus(err)
		if err == nil || status > 0 && status < http.StatusInternalServerError {
			e.connected = true
			return value, err
		}
		if !e.connected && status != http.StatusServiceUnavailable {
			return value, err
		}
		e.say("waiting for the cluster: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
		if !workqueue.Sleep(ctx, workqueue.Backoff(min(failures, 3))) {
			return value, err
		}
	}
}

// begin returns once the machine may go down.
func (e *maintenanceWatcher) begin(ctx context.Context, req wire.BeginMaintenance) (wire.Slot, error) {
	for {
		slot, err := persist(ctx, e, func(ctx context.Context) (wire.Slot, error) { return e.api.BeginMaintenance(ctx, req) })
		switch status := problemStatus(err); {
		case status == http.StatusConflict, status == http.StatusNotFound && req.Slot != 0:
			e.say("%s: waiting: %v", req.Machine, err)
		case err != nil:
			return slot, err
		case slot.Halted:
			return slot, errHalted(slot)
		case slot.Outcome == wire.OutcomeAborted:
			return slot, errAborted(slot)
		case slot.Outcome == wire.OutcomeLapsed:
			e.show(slot)
		case slot.Phase == wire.PhaseDown:
			return slot, nil
		case slot.Phase == wire.PhaseWaiting, slot.Phase == wire.PhaseDraining, slot.Phase == wire.PhaseBefore, slot.Phase == wire.PhaseReady:
			e.show(slot)
			req.Slot = slot.ID
			continue // the node has waited
		default:
			return slot, fmt.Errorf("someone else has reported %s back", slot.Machine)
		}
		if req.Slot = 0; !workqueue.Sleep(ctx, time.Second) {
			return slot, ctx.Err()
		}
	}
}

// follow returns once a slot has reached a phase, or ended.
func (e *maintenanceWatcher) follow(ctx context.Context, slot wire.Slot, phase string) (wire.Slot, error) {
	for id, pause := slot.ID, 50*time.Millisecond; !slot.Halted; pause = min(pause*5/4, 2*time.Second) {
		if e.show(slot); slot.Phase == phase || slot.Phase == wire.PhaseEnded {
			return slot, nil
		}
		workqueue.Sleep(ctx, pause)
		var err error
		if slot, err = persist(ctx, e, func(ctx context.Context) (wire.Slot, error) { return e.api.Slot(ctx, id) }); err != nil {
			return slot, err
		}
	}
	return slot, errHalted(slot)
}

func errHalted(s wire.Slot) error {
	lines := append([]string{fmt.Sprintf("group %s has halted at %s: %s", s.Group, s.Machine, printable(s.Note))}, outputLines(s)...)
	return errors.New(strings.Join(append(lines, "to give the slot up: atoll maintenance abort "+s.Machine), "\n"))
}

func errAborted(s wire.Slot) error { return fmt.Errorf("the slot of %s was aborted", s.Machine) }
