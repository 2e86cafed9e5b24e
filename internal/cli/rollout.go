package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/maintenance"
	"github.com/atoll/atoll/internal/workqueue"
)

// rolloutPrefix starts the holder of a rollout's slots. Those slots are the
// only record of a rollout, so it can be resumed from any machine.
const rolloutPrefix = "rollout-"

func rolloutCommand() *cli.Command {
	return adminCommand("rollout", "", "restart every node in turn, each in a maintenance slot, the leader last", func(c *cli.Context, api *client.Client) error {
		if strings.TrimSpace(c.String("exec")) == "" {
			return usagef("--exec is required, such as --exec 'ssh {node} systemctl restart atoll'")
		} else if grace := c.Duration("restart-grace"); grace < 0 || grace > 24*time.Hour {
			return usagef("--restart-grace must be from 0s to 24h")
		}
		r := &rollout{maintenanceWatcher: maintenanceWatcher{api: api, out: c.App.Writer}, flags: c, group: c.String("group"), done: map[string]bool{}}
		if err := r.prepare(c.Context); err != nil {
			return err
		}
		if err := r.restartAll(c.Context); err != nil {
			return errors.Join(err, errors.New("the rollout has stopped; to go on with it, repeat the command with --resume"))
		}
		return nil
	},
		&cli.StringFlag{Name: "exec", Usage: "the shell `COMMAND` that restarts {node}"}, groupFlag(),
		&cli.BoolFlag{Name: "resume", Usage: "go on with the group's last rollout, and skip the nodes that it has done", DisableDefaultText: true},
		&cli.DurationFlag{Name: "restart-grace", Value: 15 * time.Second, Usage: "how long after the command has ended a node may take to begin its restart"},
	)
}

type rollout struct {
	maintenanceWatcher
	flags         *cli.Context
	group, holder string
	done          map[string]bool
	// unfinished is the slot at which a rollout that is resumed had stopped, if any.
	unfinished wire.Slot
}

// prepare names a new rollout, or finds out how far the last one got.
func (r *rollout) prepare(ctx context.Context) error {
	m, err := callWithRetry(ctx, &r.maintenanceWatcher, r.api.Maintenance)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(m.Groups, func(g wire.MaintenanceGroup) bool { return g.Name == r.group }) {
		return fmt.Errorf("there is no group %q; `atoll maintenance status` lists them", r.group)
	}
	slots := slices.DeleteFunc(slices.Concat(m.Ended, m.Slots), func(s wire.Slot) bool {
		return s.Group != r.group || !strings.HasPrefix(s.Holder, rolloutPrefix)
	})
	for _, s := range slots {
		if r.holder = s.Holder; s.Phase != wire.PhaseEnded && s.Phase != wire.PhaseSettling && s.Outcome == "" {
			r.unfinished = s
		}
	}
	switch resume := r.flags.Bool("resume"); {
	case resume && r.holder == "":
		return fmt.Errorf("group %s has had no rollout to resume; leave out --resume", r.group)
	case !resume && r.unfinished.ID != 0:
		return fmt.Errorf("%s is at %s. If it is no longer running, go on with --resume, or give its slot up: atoll maintenance abort %[2]s. "+
			"To take back an upgrade, first restart %[2]s with the old version, since the cluster's format may rise as soon as the slot is free", r.unfinished.Holder, r.unfinished.Machine)
	case !resume:
		r.holder = rolloutPrefix + strings.ToLower(rand.Text()[:8])
	}
	r.holder = cmp.Or(r.unfinished.Holder, r.holder)
	for _, s := range slots {
		if s.Holder == r.holder && (s.Outcome == wire.OutcomeDone || s.Phase == wire.PhaseSettling) {
			r.done[s.Machine] = true
			r.say("%s: done before", s.Machine)
		}
	}
	return nil
}

func (r *rollout) restartAll(ctx context.Context) error {
	for {
		left, err := r.remaining(ctx)
		if err != nil {
			return err
		} else if len(left) == 0 {
			r.say("%s is complete: %d of %[2]d nodes", r.holder, len(r.done))
			return r.showFormat(ctx)
		}
		r.say("node %d of %d: %s", len(r.done)+1, len(r.done)+len(left), left[0])
		slot, err := r.restart(ctx, left[0])
		if err != nil {
			return err
		}
		// The next is chosen after the pause, in which the leader may change.
		until := wire.PhaseEnded
		if len(left) == 1 {
			until = wire.PhaseSettling
		}
		if slot, err = r.follow(ctx, slot, until); err != nil {
			return err
		} else if slot.Outcome == wire.OutcomeAborted {
			return errAborted(slot)
		} else if !slot.Restarted {
			r.say("%s: its server did not restart; if the command only schedules that, raise --restart-grace", slot.Machine)
		}
		r.done[left[0]] = true
	}
}

// formatWait is ample for the leader, which looks at the format every second.
const formatWait = 10 * time.Second

// showFormat says whether the rollout has completed an upgrade of the cluster's format.
func (r *rollout) showFormat(ctx context.Context) error {
	for deadline := time.Now().Add(formatWait); ; {
		status, err := callWithRetry(ctx, &r.maintenanceWatcher, r.api.Status)
		if err != nil {
			return err
		}
		offersNext := func(n wire.Node) bool { return n.MaxFormat > status.Format }
		switch {
		case !slices.ContainsFunc(status.Nodes, offersNext):
			r.say("the cluster is at format %d", max(status.Format, 1))
			return nil
		case time.Now().After(deadline):
			r.say("the cluster is still at format %d: `atoll status` names the nodes that hold it back", status.Format)
			return nil
		case !workqueue.Sleep(ctx, 200*time.Millisecond):
			return ctx.Err()
		}
	}
}

// remaining lists the nodes yet to do, in order. One that is down comes early,
// since no other voter may go while it is.
func (r *rollout) remaining(ctx context.Context) (names []string, err error) {
	status, err := callWithRetry(ctx, &r.maintenanceWatcher, func(ctx context.Context) (wire.Status, error) {
		status, err := r.api.Status(ctx)
		if err == nil && status.Leader == "" {
			err = fmt.Errorf("%s knows of no leader", status.Node)
		}
		return status, err
	})
	rank := func(n wire.Node) int {
		return slices.Index([]bool{n.Name == r.unfinished.Machine, !n.Alive, n.Name != status.Leader, true}, true)
	}
	slices.SortStableFunc(status.Nodes, func(a, b wire.Node) int { return cmp.Compare(rank(a), rank(b)) })
	for _, n := range status.Nodes {
		if !r.done[n.Name] && !slices.Contains(names, n.Name) {
			names = append(names, n.Name)
		}
	}
	return names, err
}

// restart takes a slot for the node, runs the command, and asks the leader to end the slot.
func (r *rollout) restart(ctx context.Context, node string) (slot wire.Slot, err error) {
	slot, r.unfinished = r.unfinished, wire.Slot{}
	if slot.Machine != node || slot.Phase == wire.PhaseDown && !slot.Restarted || !slices.Contains([]string{wire.PhaseDown, wire.PhaseReturning, wire.PhaseAfter}, slot.Phase) {
		if slot, err = r.begin(ctx, wire.BeginMaintenance{Machine: node, Group: r.group, Holder: r.holder}); err != nil {
			return slot, err
		}
	}
	if slot.Phase == wire.PhaseDown && !slot.Restarted {
		if err := r.execute(ctx, node); err != nil {
			return slot, fmt.Errorf("the command for %s failed: %w\n%[1]s keeps its slot; to give that up: atoll maintenance abort %[1]s", node, err)
		}
	}
	end := wire.EndMaintenance{Machine: node, Holder: r.holder, GraceSeconds: r.flags.Duration("restart-grace").Seconds()}
	return callWithRetry(ctx, &r.maintenanceWatcher, func(ctx context.Context) (wire.Slot, error) {
		now, err := r.api.EndMaintenance(ctx, end)
		if problemStatus(err) == http.StatusNotFound { // an earlier try arrived, or a person was quicker
			return r.api.Slot(ctx, slot.ID)
		}
		return now, err
	})
}

// execute runs the command. The node's name is plain, or it would have got no slot.
func (r *rollout) execute(ctx context.Context, node string) error {
	script := maintenance.Expand(r.flags.String("exec"), node)
	r.say("%s: down: running %s", node, script)
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	cmd.Env = append(os.Environ(), maintenance.Variables(node, r.group)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = r.flags.App.Reader, r.flags.App.Writer, r.flags.App.ErrWriter
	return cmd.Run()
}
