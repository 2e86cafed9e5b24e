package api

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

// membershipTimeout is long enough for the other voters to fetch the blobs of a node
// that is being removed.
const membershipTimeout = 2 * time.Minute

// membership returns this node's view of the members. It needs no quorum.
func (s *server) membership() (wire.Cluster, []store.Member, error) {
	members, err := s.Store.Members()
	if err != nil {
		return wire.Cluster{}, nil, err
	}
	c, leader := wire.Cluster{Format: int(s.Store.Format()), Nodes: []wire.Node{}}, s.Store.Leader()
	var voters, alive int
	err = s.Store.View(func(v *fsm.View) {
		c.Voters = v.Voters()
		for _, m := range members {
			node := memberToWire(m)
			node.Running = len(slices.DeleteFunc(v.RunsOn(m.ID), func(r fsm.Run) bool { return r.InDoubt }))
			node.Applying, node.Draining = v.Busy(m.ID), v.Availability(m.Node) == fsm.Draining
			if cordon, set := v.Cordon(m.Name); set {
				node.CordonReason, node.CordonSince = cordon.Reason, cordon.Since
			} else if m.Cordoned {
				node.CordonReason = "maintenance"
			}
			if c.Nodes = append(c.Nodes, node); m.ID == leader {
				c.Leader = node.Name
			}
			if m.Voter {
				voters++
			}
			if m.Voter && m.Alive {
				alive++
			}
		}
	})
	c.Tolerance = alive - voters/2 - 1
	return c, members, err
}

func memberToWire(m store.Member) wire.Node {
	node := wire.Node{
		Name: cmp.Or(m.Name, string(m.ID)), ID: string(m.ID), Version: m.Version, Zone: m.Zone, Voter: m.Voter, Alive: m.Alive, Cordoned: m.Cordoned,
		Slots: m.MaxRuns, Labels: append([]string{}, m.Labels...), Reserved: m.Reserved, Config: m.Config, Unfit: m.Unschedulable, MaxFormat: int(m.MaxFormat),
	}
	if m.Addr.IsValid() {
		node.Addr = m.Addr.String()
	}
	return node
}

func (s *server) clusterRoutes() {
	type uncordon struct {
		Name  string    `path:"name"`
		Since time.Time `query:"since" doc:"The node's cordon_since. If it is given, any other cordon is left as it is."`
	}
	type cordon struct {
		Name string `path:"name"`
		Body *wire.Cordon
	}
	type removal struct {
		Name  string `path:"name"`
		Force bool   `query:"force" doc:"Give up the plans and logs of which it has the last copy."`
	}
	handleJSON(s, byMethod, route{"GET /v1/status", "show-status", "Show this node's view, also without a quorum"}, s.status)
	handleJSON(s, byMethod, route{"GET /v1/cluster", "show-cluster", "List the members"}, func(ctx context.Context, _ *none) (c wire.Cluster, err error) {
		if err = s.read(ctx, func(*fsm.View) {}); err == nil {
			c, _, err = s.membership()
		}
		return c, err
	})
	handleAction(s, route{"POST /v1/nodes/{name}/cordon", "cordon-node", "Keep new runs off a node, or drain it"}, func(ctx context.Context, in *cordon) error {
		req := cmp.Or(in.Body, &wire.Cordon{})
		cordon := fsm.Cordon{Name: in.Name, Drain: req.Drain, User: callOf(ctx).name, Reason: req.Reason}
		return s.performIf(ctx, fsm.SetCordon{Cordon: cordon, IfUnset: req.IfUnset}, fsm.SetCordon{Cordon: cordon}, auditEntry(ctx))
	})
	handleAction(s, route{"DELETE /v1/nodes/{name}/cordon", "uncordon-node", "Give a node runs again"}, func(ctx context.Context, in *uncordon) error {
		return s.performIf(ctx, fsm.ClearCordon{Name: in.Name, IfSince: in.Since.UTC()}, fsm.ClearCordon{Name: in.Name}, auditEntry(ctx))
	})
	handleAction(s, route{"DELETE /v1/nodes/{name}", "remove-node", "Remove a member permanently"}, func(ctx context.Context, in *removal) error {
		return s.changeMembership(ctx, in.Name, func(ctx context.Context) error { return s.Store.RemoveNode(ctx, in.Name, in.Force) })
	})
	handleAction(s, route{"POST /v1/cluster/voters", "set-voters", "Grow or shrink the number of voters"}, func(ctx context.Context, in *body[wire.Voters]) error {
		return s.changeMembership(ctx, strconv.Itoa(in.Body.Voters), func(ctx context.Context) error { return s.Store.SetVoters(ctx, in.Body.Voters) })
	})
	handleAction(s, route{"POST /v1/cluster/leader", "transfer-leader", "Move the leadership"}, func(ctx context.Context, in *body[*wire.TransferLeader]) error {
		to := cmp.Or(in.Body, &wire.TransferLeader{}).To
		return s.changeMembership(ctx, to, func(ctx context.Context) error { return s.Store.TransferLeader(ctx, to) })
	})
}

// changeMembership calls change, which asks the leader to change the members or the
// leadership, and audits it. It first checks that there is a leader, and that the
// request is not a repeat of one that succeeded.
func (s *server) changeMembership(ctx context.Context, target string, change func(context.Context) error) error {
	var repeat bool
	if err := s.read(ctx, func(v *fsm.View) { repeat = v.Succeeded(commandKey(ctx, fsm.AuditOnly{})) }); err != nil || repeat {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, membershipTimeout)
	defer cancel()
	if err := change(ctx); err != nil {
		return err
	}
	return s.perform(context.WithoutCancel(ctx), fsm.AuditOnly{}, auditEntryOn(ctx, fsm.PullID{}, target))
}
