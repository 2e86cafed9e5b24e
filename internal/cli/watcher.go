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

// maintenanceWatcher follows a machine's maintenance slot, and prints its progress.
type maintenanceWatcher struct {
	api *client.Client
	out io.Writer
	// connected is set once the cluster has answered. After that, connection errors are
	// retried, because the node being asked may be the one that is restarting.
	connected bool
	lastLine  string
}

// say prints a line, unless it repeats the last.
func (w *maintenanceWatcher) say(format string, args ...any) {
	if line := printable(fmt.Sprintf(format, args...)); line != w.lastLine {
		w.lastLine = line
		_, _ = fmt.Fprintln(w.out, time.Now().Format(time.TimeOnly), line)
	}
}

// printable quotes text that contains control characters.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

func (w *maintenanceWatcher) show(s wire.Slot) {
	if note := noteOf(s); note != "" {
		w.say("%s: %s: %s", s.Machine, phaseOf(s), note)
	} else {
		w.say("%s: %s", s.Machine, phaseOf(s))
	}
}

// callWithRetry repeats a call, which must be idempotent, until the cluster answers it.
func callWithRetry[V any](ctx context.Context, w *maintenanceWatcher, call func(context.Context) (V, error)) (V, error) {
	for failures := 0; ; failures++ {
		attempt, cancel := context.WithTimeout(ctx, 30*time.Second)
		value, err := call(attempt)
		cancel()
		status := problemStatus(err)
		if err == nil || status > 0 && status < http.StatusInternalServerError {
			w.connected = true
			return value, err
		}
		if !w.connected && status != http.StatusServiceUnavailable {
			return value, err
		}
		w.say("waiting for the cluster: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
		if !workqueue.Sleep(ctx, workqueue.Backoff(min(failures, 3))) {
			return value, err
		}
	}
}

// begin returns once the machine may go down.
func (w *maintenanceWatcher) begin(ctx context.Context, req wire.BeginMaintenance) (wire.Slot, error) {
	for {
		slot, err := callWithRetry(ctx, w, func(ctx context.Context) (wire.Slot, error) { return w.api.BeginMaintenance(ctx, req) })
		switch status := problemStatus(err); {
		case status == http.StatusConflict, status == http.StatusNotFound && req.Slot != 0:
			w.say("%s: waiting: %v", req.Machine, err)
		case err != nil:
			return slot, err
		case slot.Halted:
			return slot, errHalted(slot)
		case slot.Outcome == wire.OutcomeAborted:
			return slot, errAborted(slot)
		case slot.Outcome == wire.OutcomeLapsed:
			w.show(slot)
		case slot.Phase == wire.PhaseDown:
			return slot, nil
		case slot.Phase == wire.PhaseWaiting, slot.Phase == wire.PhaseDraining, slot.Phase == wire.PhaseBefore, slot.Phase == wire.PhaseReady:
			w.show(slot)
			req.Slot = slot.ID
			continue // no pause, because the server already waited before answering
		default:
			return slot, fmt.Errorf("someone else has ended the maintenance of %s", slot.Machine)
		}
		if req.Slot = 0; !workqueue.Sleep(ctx, time.Second) {
			return slot, ctx.Err()
		}
	}
}

// follow returns once a slot has reached a phase, or ended.
func (w *maintenanceWatcher) follow(ctx context.Context, slot wire.Slot, phase string) (wire.Slot, error) {
	for id, pause := slot.ID, 50*time.Millisecond; !slot.Halted; pause = min(pause*5/4, 2*time.Second) {
		if w.show(slot); slot.Phase == phase || slot.Phase == wire.PhaseEnded {
			return slot, nil
		}
		workqueue.Sleep(ctx, pause)
		var err error
		if slot, err = callWithRetry(ctx, w, func(ctx context.Context) (wire.Slot, error) { return w.api.Slot(ctx, id) }); err != nil {
			return slot, err
		}
	}
	return slot, errHalted(slot)
}

func errHalted(s wire.Slot) error {
	lines := append([]string{fmt.Sprintf("group %s has halted at %s: %s", s.Group, s.Machine, printable(s.Note))}, outputLines(s)...)
	return errors.New(strings.Join(append(lines, "to give up the slot: atoll maintenance abort "+s.Machine), "\n"))
}

func errAborted(s wire.Slot) error { return fmt.Errorf("the slot of %s was aborted", s.Machine) }
