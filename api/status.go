package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

// status reads only this node, since it matters most when there is no quorum.
func (s *server) status(context.Context, *none) (wire.Status, error) {
	cluster, members, err := s.membership()
	if err != nil {
		return wire.Status{}, err
	}
	status := wire.Status{Node: s.NodeName, Version: s.Version, Spooled: s.Store.Spooled(), Cluster: cluster, Warnings: []string{}}
	warn := func(format string, args ...any) {
		status.Warnings = append(status.Warnings, fmt.Sprintf(format, args...))
	}
	if obstacle := s.Store.WhyNoLeader(); obstacle != "" {
		warn("no leader: %s", obstacle)
	}
	if err := s.Store.Accepting(); err != nil {
		warn("this node cannot take webhooks: %v", err)
	}
	err = s.Store.View(func(v *fsm.View) {
		status.Index, status.QueueDepth, status.OutboxDepth = v.Position().Index, v.QueueDepth(), v.OutboxDepth()
		for _, run := range v.PlacedRuns() {
			if run.InDoubt {
				warn("apply %d of %s, project %s, may still be running on lost node %s; once it is surely dead: atoll runs resolve %[1]d", run.ID, run.Pull, run.Project, run.NodeName)
			}
		}
		if lock, set := v.ApplyLock(); set {
			warn("the global apply lock is set since %s: atoll apply-lock show", lock.Since.Format(time.DateTime+" MST"))
		}
		status.Warnings = append(status.Warnings, maintenanceWarnings(v)...)
		if n := v.RescueCount(); n > 0 {
			warn("rescued state files await a person (%d): atoll state list", n)
		}
		if n := v.DeadLetterCount(); n > 0 {
			warn("events, comments, statuses or notices were set aside (%d): atoll set-aside list", n)
		}
	})
	if err != nil {
		return wire.Status{}, err
	}
	if voters := len(slices.DeleteFunc(slices.Clone(members), func(m store.Member) bool { return !m.Voter })); voters < cluster.Voters {
		warn("only %d of %d voters are seated: start more nodes, or lower the number with atoll cluster voters", voters, cluster.Voters)
	}
	if !slices.ContainsFunc(members, func(m store.Member) bool { return m.MaxRuns > 0 && !m.Cordoned }) && cluster.Leader != "" {
		warn("no node has run slots, or all that have are cordoned, so nothing can be planned")
	}
	for i, m := range members {
		node := cluster.Nodes[i]
		if !m.Alive {
			warn("node %s is down", node.Name)
			continue
		}
		if m.Unschedulable != "" {
			warn("node %s takes no runs: %s", node.Name, m.Unschedulable)
		}
		for line := range strings.Lines(m.ForgeErrors) {
			warn("node %s: %s", node.Name, strings.TrimSpace(line))
		}
	}
	// A node that has yet to register has no digest.
	known := slices.DeleteFunc(slices.Clone(members), func(m store.Member) bool { return m.Config == "" })
	for _, m := range known {
		if first := known[0]; m.Config != first.Config {
			warn("nodes %s and %s differ in --repo-config or in flags that govern jobs, so a job's rules depend on where it starts", first.Name, m.Name)
		}
	}
	workers := slices.DeleteFunc(members, func(m store.Member) bool { return m.MaxRuns == 0 })
	for _, m := range workers {
		if first := workers[0]; m.Site != first.Site {
			warn("nodes %s (%s on %s) and %s (%s on %s) differ in --work-dir or platform, so neither can apply the other's plans",
				first.Name, first.Site.WorkDir, first.Site.Platform, m.Name, m.Site.WorkDir, m.Site.Platform)
		}
	}
	return status, nil
}
