package cli

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
)

func statusCommand() *cli.Command {
	return showCommand("status", "show the nodes, the leader, and anything that needs attention", (*client.Client).Status, func(t *table, s wire.Status) {
		t.row("Seen from:", s.Node)
		t.row("Leader:", cmp.Or(s.Leader, "none"))
		t.row("Format:", strconv.Itoa(max(s.Format, 1))) // a server that knows only format 1 does not send it
		t.row("May fail:", fmt.Sprintf("%d more of %d voters", max(s.Tolerance, 0), s.Voters))
		t.row("Waiting:", fmt.Sprintf("%d in the queue, %d in the outbox, %d in this node's spool", s.QueueDepth, s.OutboxDepth, s.Spooled))
		t.row()
		showNodes(t, s.Cluster)
		for i, warning := range s.Warnings {
			if i == 0 {
				t.row()
			}
			t.row("Warning: " + warning)
		}
	})
}

func whyCommand() *cli.Command {
	return withExamples(adminCommand("why", "PULL", "say what a pull request is waiting for", func(c *cli.Context, api *client.Client) error {
		pull, err := findPull(c.Context, api, c.Args().First())
		if err != nil {
			return err
		}
		why, err := api.Why(c.Context, pull)
		return present(c, why, err, func(t *table, why wire.Why) {
			for _, reason := range why.Reasons {
				t.row(reason)
			}
		})
	}, jsonFlag()), "atoll why ops/infra#12\natoll why infra#12\natoll why https://github.com/ops/infra/pull/12")
}

func applyLockCommand() *cli.Command {
	return &cli.Command{Name: "apply-lock", Usage: "stop every apply, import and state rm in the cluster from starting", Subcommands: []*cli.Command{
		showCommand("show", "say whether the lock is set", (*client.Client).ApplyLock, func(t *table, l wire.ApplyLock) {
			if l.Locked {
				t.row("Locked since "+when(l.Since), l.Reason)
			} else {
				t.row("Not locked.")
			}
		}),
		adminCommand("set", "", "set the lock; running applies continue", func(c *cli.Context, api *client.Client) error {
			return api.SetApplyLock(c.Context, c.String("reason"))
		}, &cli.StringFlag{Name: "reason", Usage: "the `TEXT` that refused commands are answered with"}),
		adminCommand("clear", "", "let applies start again", func(c *cli.Context, api *client.Client) error { return api.ClearApplyLock(c.Context) }),
	}}
}
