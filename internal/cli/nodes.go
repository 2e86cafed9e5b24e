package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/workqueue"
)

func nodesCommand() *cli.Command {
	reason := func() cli.Flag {
		return &cli.StringFlag{Name: "reason", Usage: "a `TEXT` that tells other operators why"}
	}
	return group("nodes", "list the members, and take them out of service", "atoll nodes drain --reason 'new disk' atoll-2\natoll nodes uncordon atoll-2",
		showCommand("list", "list the members", (*client.Client).Cluster, showNodes),
		adminCommand("cordon", "NAME", "give a node no new runs", func(c *cli.Context, api *client.Client) error {
			return api.Cordon(c.Context, c.Args().First(), wire.Cordon{Reason: c.String("reason")})
		}, reason()),
		adminCommand("uncordon", "NAME", "undo cordon or drain", func(c *cli.Context, api *client.Client) error {
			return api.Uncordon(c.Context, c.Args().First())
		}),
		adminCommand("drain", "NAME", "cordon a node, move its plans and its leadership, and wait for its applies", drainNode, reason(), waitFlag(2*time.Hour)),
		adminCommand("remove", "NAME", "remove a member permanently; if it is running, it stops", removeNode, yesFlag(), waitFlag(5*time.Minute),
			&cli.BoolFlag{Name: "force", Usage: "give up plans and logs of which it has the last copy", DisableDefaultText: true}))
}

func clusterCommand() *cli.Command {
	return group("cluster", "change the number of voters, or the leader", "atoll cluster voters 5\natoll cluster transfer-leader --to atoll-1",
		adminCommand("voters", "NUMBER", "grow or shrink to 1, 3, 5 or 7 voters; the other members are non-voters", setVoters, waitFlag(30*time.Minute)),
		adminCommand("transfer-leader", "", "move the leadership to another voter", transferLeader, waitFlag(time.Minute),
			&cli.StringFlag{Name: "to", Usage: "that voter's `NAME` (default: a healthy one)"}))
}

func waitFlag(limit time.Duration) cli.Flag {
	return &cli.DurationFlag{Name: "timeout", Value: limit, Usage: "the `DURATION` after which to stop waiting; the cluster carries on"}
}

func showNodes(t *table, c wire.Cluster) {
	t.row("NODE", "ROLE", "STATE", "RUNS", "ADDRESS", "ZONE", "VERSION", "LABELS")
	for _, n := range c.Nodes {
		role, state := "non-voter", "down"
		if n.Voter && n.Name == c.Leader {
			role = "leader"
		} else if n.Voter {
			role = "voter"
		}
		if n.Alive {
			state = "up"
		}
		if n.Draining && (n.Alive || n.Cordoned) {
			state += ",draining"
		} else if n.Cordoned {
			state += ",cordoned"
		}
		if n.Reserved {
			state += ",reserved"
		}
		t.row(n.Name, role, state, fmt.Sprintf("%d/%d", n.Running, n.Slots), cmp.Or(n.Addr, "-"), cmp.Or(n.Zone, "-"), n.Version, cmp.Or(strings.Join(n.Labels, ","), "-"))
	}
}

// awaitCluster polls the cluster until pending returns "". It prints pending's result
// whenever that changes.
func awaitCluster(c *cli.Context, api *client.Client, pending func(wire.Cluster) string) (wire.Cluster, error) {
	ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
	defer cancel()
	for lastPrinted := ""; ; {
		cluster, err := api.Cluster(ctx)
		if p, ok := errors.AsType[*wire.Problem](err); ok && p.Status < http.StatusInternalServerError {
			return cluster, err
		}
		what := "the cluster to answer"
		if err == nil {
			what = pending(cluster)
		}
		if what == "" {
			return cluster, nil
		} else if what != lastPrinted && ctx.Err() == nil {
			lastPrinted = what
			_, _ = fmt.Fprintln(c.App.ErrWriter, "waiting for", what)
		}
		if !workqueue.Sleep(ctx, 250*time.Millisecond) {
			return cluster, fmt.Errorf("stopped waiting for %s; the cluster carries on", lastPrinted)
		}
	}
}

func nodeIn(c wire.Cluster, name string) (wire.Node, bool) {
	i := slices.IndexFunc(c.Nodes, func(n wire.Node) bool { return n.Name == name || n.ID == name })
	if i < 0 {
		return wire.Node{}, false
	}
	return c.Nodes[i], true
}

func printLine(c *cli.Context, format string, args ...any) error {
	_, err := fmt.Fprintf(c.App.Writer, format+"\n", args...)
	return err
}

func drainNode(c *cli.Context, api *client.Client) error {
	name := c.Args().First()
	if err := api.Cordon(c.Context, name, wire.Cordon{Drain: true, Reason: c.String("reason")}); err != nil {
		return err
	}
	cluster, err := awaitCluster(c, api, func(cluster wire.Cluster) string {
		canLead := func(n wire.Node) bool { return n.Voter && n.Alive && !n.Cordoned && !n.Draining }
		switch n, _ := nodeIn(cluster, name); {
		case n.Applying:
			return "the applies on " + name
		case n.Running > 0:
			return "the plans to leave " + name
		case cluster.Leader == name && slices.ContainsFunc(cluster.Nodes, canLead):
			return "another leader"
		}
		return ""
	})
	if err != nil {
		return err
	}
	if n, _ := nodeIn(cluster, name); n.Voter && n.Alive && cluster.Tolerance < 1 {
		return printLine(c, "%s is drained, but stopping it now would cost the quorum.", name)
	}
	return printLine(c, "%s is drained. It stays so until `atoll nodes uncordon %[1]s`.", name)
}

func removeNode(c *cli.Context, api *client.Client) error {
	name := c.Args().First()
	if err := confirm(c, "Remove %s? It can then join again only with an empty data directory.", name); err != nil {
		return err
	}
	if err := api.RemoveNode(c.Context, name, c.Bool("force")); err != nil {
		return err
	}
	_, err := awaitCluster(c, api, func(cluster wire.Cluster) string {
		if _, listed := nodeIn(cluster, name); listed {
			return name + " to leave"
		}
		return ""
	})
	if err != nil {
		return err
	}
	return printLine(c, "%s is removed.", name)
}

func setVoters(c *cli.Context, api *client.Client) error {
	wanted, err := strconv.Atoi(c.Args().First())
	if err != nil {
		return usagef("%q is not a number of voters", c.Args().First())
	}
	if err := api.SetVoters(c.Context, wanted); err != nil {
		return err
	}
	var voters []string
	_, err = awaitCluster(c, api, func(cluster wire.Cluster) string {
		voters = nil
		for _, n := range cluster.Nodes {
			if n.Voter {
				voters = append(voters, n.Name)
			}
		}
		if len(voters) != wanted {
			return fmt.Sprintf("%d voters; there are %d", wanted, len(voters))
		}
		return ""
	})
	if err != nil {
		return err
	}
	return printLine(c, "The voters are %s.", strings.Join(voters, ", "))
}

func transferLeader(c *cli.Context, api *client.Client) error {
	if err := api.TransferLeader(c.Context, c.String("to")); err != nil {
		return err
	}
	cluster, err := awaitCluster(c, api, func(cluster wire.Cluster) string {
		if cluster.Leader == "" {
			return "the election"
		}
		return ""
	})
	if err != nil {
		return err
	}
	if to, named := nodeIn(cluster, c.String("to")); named && to.Name != cluster.Leader {
		return fmt.Errorf("%s won the election, not %s", cluster.Leader, to.Name)
	}
	return printLine(c, "%s leads.", cluster.Leader)
}
