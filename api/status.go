package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

// warnings say what needs a person's attention.
type warnings []string

func (w *warnings) add(format string, args ...any) { *w = append(*w, fmt.Sprintf(format, args...)) }

// status reads only this node, since it matters most when there is no quorum.
func (s *server) status(context.Context, *none) (wire.Status, error) {
	cluster, members, err := s.membership()
	if err != nil {
		return wire.Status{}, err
	}
	status := wire.Status{Node: s.NodeName, Version: s.Version, Spooled: s.Store.Spooled(), Cluster: cluster}
	w := warnings{}
	if why := s.Store.WhyNoLeader(); why != "" {
		w.add("no leader: %s", why)
	}
	if err := s.Store.Accepting(); err != nil {
		w.add("this node cannot take webhooks: %v", err)
	}
	err = errors.Join(s.warnOfDifferences(&w, cluster), s.Store.View(func(v *fsm.View) {
		status.Index, status.QueueDepth, status.OutboxDepth = v.Position().Index, v.QueueDepth(), v.OutboxDepth()
		w.ofWork(v)
		w.ofProjects(v)
		w.ofStates(v, s.Store.Now())
	}))
	w.ofMembers(cluster, members)
	w.ofMismatches(members)
	err = errors.Join(err, s.warnOfFormat(&w, cluster))
	status.Warnings = w
	for _, m := range members {
		if m.Alive {
			status.ForgeErrors = append(status.ForgeErrors, forgeErrorsOf(m)...)
		}
	}
	return status, err
}

func (w *warnings) ofWork(v *fsm.View) {
	for _, run := range v.PlacedRuns() {
		if run.InDoubt {
			w.add("apply %d of %s, project %s, may still be running on lost node %s; once it is surely dead: atoll runs resolve %[1]d", run.ID, run.Pull, run.Project, run.NodeName)
		}
	}
	if lock, set := v.ApplyLock(); set {
		w.add("the global apply lock is set since %s: atoll apply-lock show", lock.Since.Format(time.DateTime+" MST"))
	}
	*w = append(*w, maintenanceWarnings(v)...)
	if n := v.RescueCount(); n > 0 {
		w.add("rescued state files await a person (%d): atoll state list", n)
	}
	if n := v.DeadLetterCount(); n > 0 {
		w.add("Atoll has given up on events, comments, statuses or notices (%d): atoll set-aside list", n)
	}
}

func (w *warnings) ofProjects(v *fsm.View) {
	warn := func(state fsm.ProjectState, text string) {
		if n := v.ProjectCount(state); n > 0 {
			w.add("%s (%d): atoll projects --state %s", text, n, state)
		}
	}
	warn(fsm.ProjectUnapplied, "projects have changes that are merged and not applied")
	warn(fsm.ProjectDrifted, "projects have drifted")
	warn(fsm.ProjectFailed, "projects have failed their last apply or check")
}

func (w *warnings) ofMembers(cluster wire.Cluster, members []store.Member) {
	if voters := len(slices.DeleteFunc(slices.Clone(members), func(m store.Member) bool { return !m.Voter })); voters < cluster.Voters {
		w.add("the cluster has only %d of %d voters: start more nodes, or lower the number with atoll cluster voters", voters, cluster.Voters)
	}
	if !slices.ContainsFunc(members, func(m store.Member) bool { return m.MaxRuns > 0 && !m.Cordoned }) && cluster.Leader != "" {
		w.add("every node is cordoned or has --run-slots 0, so nothing can be planned")
	}
	for i, m := range members {
		name := cluster.Nodes[i].Name
		if m.Stalled {
			w.add("node %s is out of service, because its disk hangs", name)
			continue
		} else if !m.Alive {
			w.add("node %s is down", name)
			continue
		}
		if m.Unschedulable != "" {
			w.add("node %s takes no runs: %s", name, m.Unschedulable)
		}
		*w = append(*w, forgeErrorsOf(m)...)
	}
}

func forgeErrorsOf(m store.Member) (lines []string) {
	for line := range strings.Lines(m.ForgeErrors) {
		lines = append(lines, fmt.Sprintf("node %s: %s", m.Name, strings.TrimSpace(line)))
	}
	return lines
}

// ofMismatches warns of settings that should be the same on all nodes.
func (w *warnings) ofMismatches(members []store.Member) {
	// Only nodes of one build compute the digest of their settings in the same way.
	firstOfBuild := map[string]store.Member{}
	for _, m := range members {
		if m.Config == "" { // it has yet to register
			continue
		}
		build := fmt.Sprint(m.Version, " ", m.MaxFormat)
		if first, seen := firstOfBuild[build]; !seen {
			firstOfBuild[build] = m
		} else if m.Config != first.Config {
			w.add("nodes %s and %s differ in --repo-config or in flags that govern jobs, so a job's rules depend on where it starts", first.Name, m.Name)
		}
	}
	workers := slices.DeleteFunc(slices.Clone(members), func(m store.Member) bool { return m.MaxRuns == 0 })
	for _, m := range workers {
		if first := workers[0]; m.Site != first.Site {
			w.add("nodes %s (%s on %s) and %s (%s on %s) differ in --work-dir or platform, so neither can apply the other's plans",
				first.Name, first.Site.WorkDir, first.Site.Platform, m.Name, m.Site.WorkDir, m.Site.Platform)
		}
	}
}

// warnOfFormat names who holds an upgrade back, once some member offers the next format.
func (s *server) warnOfFormat(w *warnings, cluster wire.Cluster) error {
	for _, peer := range s.Store.TooOld() {
		w.add("the node at %s is kept out, because it offers only format %d and the cluster has format %d: upgrade it", peer.Addr, peer.MaxFormat, cluster.Format)
	}
	if !slices.ContainsFunc(cluster.Nodes, func(n wire.Node) bool { return n.MaxFormat > cluster.Format }) {
		return nil
	}
	blockers, err := s.Store.FormatBlockers()
	var reasons []string
	for _, b := range blockers {
		reasons = append(reasons, memberToWire(b.Member).Name+" "+b.Why)
	}
	if len(reasons) > 0 {
		w.add("the upgrade to format %d is held back: %s", cluster.Format+1, strings.Join(reasons, ", "))
	}
	return err
}

// warnOfDifferences names the nodes whose state has differed from the others'.
func (s *server) warnOfDifferences(w *warnings, cluster wire.Cluster) error {
	stats, err := s.Store.Stats()
	for _, d := range stats.Differences {
		i := slices.IndexFunc(cluster.Nodes, func(n wire.Node) bool { return n.ID == string(d.Node) })
		if i < 0 { // it has been removed
			continue
		}
		switch name, when := cluster.Nodes[i].Name, d.Seen.UTC().Format(time.DateTime+" MST"); {
		case d.Mended:
			w.add("the state of node %s differed from the majority's at index %d (%s), and has been rebuilt: check that node's disk and memory", name, d.Index, when)
		case d.Outvoted:
			w.add("the state of node %s differed from the majority's at index %d (%s): it serves nothing until it has rebuilt its state", name, d.Index, when)
		default:
			w.add("the states of nodes %s and %s differed at index %d (%s), and no majority says which is right: bring the other voters back, or empty the data directory of the node that is wrong", s.NodeName, name, d.Index, when)
		}
	}
	return err
}
