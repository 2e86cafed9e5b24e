package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/config"
)

// endedShown is how many ended slots the status table lists.
const endedShown = 10

func maintenanceCommands() []*cli.Command {
	return []*cli.Command{rolloutCommand(), {Name: "maintenance", Usage: "take machines down in turn, with checks before and after", Subcommands: []*cli.Command{
		adminCommand("begin", "MACHINE", "ask for a slot, and return once the machine may go down", beginMaintenance, groupFlag()),
		adminCommand("end", "MACHINE", "say that the machine is back up, and return once its checks have passed", endMaintenance),
		adminCommand("abort", "MACHINE", "give up the machine's slot; the steps of `after` still run", abortMaintenance),
		showCommand("status", "show the groups, their slots, and what each waits for", (*client.Client).Maintenance, showMaintenance),
	}}}
}

func groupFlag() cli.Flag {
	return &cli.StringFlag{Name: "group", Value: config.DefaultGroup, Usage: "the `NAME` of a group in --maintenance-config"}
}

func beginMaintenance(c *cli.Context, api *client.Client) error {
	w := &maintenanceWatcher{api: api, out: c.App.Writer}
	slot, err := w.begin(c.Context, wire.BeginMaintenance{Machine: c.Args().First(), Group: c.String("group")})
	if err != nil {
		return err
	}
	if !slot.AtollNode {
		w.say("%s is not a node of this cluster, so nothing was drained", slot.Machine)
	}
	w.say("%s may go down. When it is back: atoll maintenance end %[1]s", slot.Machine)
	return nil
}

func endMaintenance(c *cli.Context, api *client.Client) error {
	slot, err := api.EndMaintenance(c.Context, wire.EndMaintenance{Machine: c.Args().First()})
	if err != nil {
		return err
	}
	w := &maintenanceWatcher{api: api, out: c.App.Writer, connected: true}
	if slot, err = w.follow(c.Context, slot, wire.PhaseSettling); err == nil && slot.Outcome == wire.OutcomeAborted {
		return errAborted(slot)
	}
	return err
}

func abortMaintenance(c *cli.Context, api *client.Client) error {
	slot, err := api.AbortMaintenance(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	_, err = (&maintenanceWatcher{api: api, out: c.App.Writer, connected: true}).follow(c.Context, slot, wire.PhaseEnded)
	return err
}

func showMaintenance(t *table, m wire.Maintenance) {
	t.row("GROUP", "SLOTS", "SETTLE", "WINDOW", "STATE")
	for _, g := range m.Groups {
		held := slices.DeleteFunc(slices.Clone(m.Slots), func(s wire.Slot) bool { return s.Group != g.Name || s.Phase == wire.PhaseWaiting })
		state := "open"
		if g.Halted {
			state = "halted"
		} else if !g.Open {
			state = "closed"
		}
		t.row(g.Name, fmt.Sprintf("%d/%d", len(held), g.Slots), time.Duration(g.SettleSeconds*float64(time.Second)).String(), g.Window, state)
	}
	for i, s := range slices.Concat(m.Ended[max(len(m.Ended)-endedShown, 0):], m.Slots) {
		if i == 0 {
			t.row()
			t.row("SLOT", "MACHINE", "GROUP", "HOLDER", "PHASE", "SINCE", "NOTE")
		}
		t.row(strconv.FormatUint(s.ID, 10), s.Machine, s.Group, s.Holder, phaseOf(s), when(s.Since), cmp.Or(noteOf(s), "-"))
	}
	for _, s := range m.Slots {
		if s.Output != "" {
			t.row()
			t.row("Output of the step for " + s.Machine + ":")
			for _, line := range outputLines(s) {
				t.row(line)
			}
		}
	}
}

func phaseOf(s wire.Slot) string {
	switch {
	case s.Halted:
		return "halted"
	case s.Phase == wire.PhaseEnded:
		return s.Outcome
	}
	return s.Phase
}

func noteOf(s wire.Slot) string { return cmp.Or(s.Note, strings.Join(s.Remarks, "; ")) }

func outputLines(s wire.Slot) (lines []string) {
	for line := range strings.Lines(s.Output) {
		lines = append(lines, "  "+printable(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  ")))
	}
	return lines
}
