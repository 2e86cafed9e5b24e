package api

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/atoll/atoll/fsm"
)

// collector collects the metrics that are read from this node's own state at a scrape.
type collector struct{ *server }

// Describe names nothing, which makes the collector an unchecked one.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (r collector) Collect(out chan<- prometheus.Metric) {
	var all samples
	r.forges(&all)
	err := r.node(&all)
	if r.Store.Stalled() == nil { // a read of the state can wait behind a write that hangs
		err = errors.Join(err, r.cluster(&all), r.work(&all))
	}
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
	for _, sample := range all {
		out <- sample
	}
}

type samples []prometheus.Metric

func (s *samples) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	names := slices.Sorted(maps.Keys(labels))
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = labels[name]
	}
	desc := prometheus.NewDesc(name, help, names, nil)
	sample, err := prometheus.NewConstMetric(desc, kind, value, values...)
	if err != nil {
		sample = prometheus.NewInvalidMetric(desc, err)
	}
	*s = append(*s, sample)
}

func (s *samples) gauge(name, help string, value float64) {
	s.add(prometheus.GaugeValue, name, help, value, nil)
}

func (s *samples) count(name, help string, n int) { s.gauge(name, help, float64(n)) }

func (s *samples) timestamp(name, help string, t time.Time) {
	s.gauge(name, help, float64(max(t.Unix(), 0)))
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (r collector) node(s *samples) error {
	stats, err := r.Store.Stats()
	leader := r.Store.Leader()
	s.add(prometheus.GaugeValue, "atoll_build_info", "Always 1.", 1, prometheus.Labels{"version": r.Version})
	s.count("atoll_raft_has_leader", "1 if this node knows of a leader.", oneIf(leader != ""))
	s.count("atoll_raft_is_leader", "1 if this node leads.", oneIf(leader == r.Store.ID()))
	s.gauge("atoll_raft_term", "The term, which each election raises.", float64(stats.Term))
	s.gauge("atoll_raft_commit_index", "The last log entry that this node knows to be committed.", float64(stats.Committed))
	s.gauge("atoll_raft_applied_index", "The last log entry that this node has given to its state machine.", float64(stats.Applied))
	s.count("atoll_blobs_lacking", "Blobs of which this voter should have a copy, and has failed to get one.", stats.LackingBlobs)
	s.count("atoll_format", "The cluster's format, as far as this node knows.", int(r.Store.Format()))
	s.count("atoll_max_format", "The newest format that this node offers.", int(r.Store.MaxFormat()))
	s.timestamp("atoll_state_agreed_timestamp_seconds", "When this node's state was last found to be the majority's, or 0.", stats.Agreed)
	s.timestamp("atoll_state_differed_timestamp_seconds", "When this node's state was last found to differ from other nodes', or 0.", stats.Differed)
	s.gauge("atoll_disk_stalled_seconds", "How long a write to this node's data or work directory has hung, or 0.", stats.Stalled.Seconds())
	s.count("atoll_spool_events", "Events on this node's disk that await a quorum.", r.Store.Spooled())
	return err
}

func (r collector) cluster(s *samples) error {
	cluster, _, err := r.membership()
	var voters, down, slots, running, unfit int
	for _, n := range cluster.Nodes {
		voters, down = voters+oneIf(n.Voter), down+oneIf(!n.Alive)
		if n.ID == string(r.Store.ID()) {
			slots, running, unfit = n.Slots*oneIf(!n.Cordoned && n.Unfit == ""), n.Running, oneIf(n.Unfit != "")
		}
	}
	s.count("atoll_voters", "Members that vote.", voters)
	s.count("atoll_voters_wanted", "Voters that there should be.", cluster.Voters)
	s.count("atoll_nodes_down", "Members that do not answer.", down)
	s.count("atoll_failure_tolerance", "Voters that may yet fail without costing the quorum. Negative without one.", cluster.Tolerance)
	s.count("atoll_run_slots", "Runs that this node takes at once. 0 while it is cordoned or unfit.", slots)
	s.count("atoll_run_slots_used", "Runs that this node has.", running)
	s.count("atoll_node_unfit", "1 if this node takes no runs, for example because its disk is full.", unfit)
	return err
}

func (r collector) work(s *samples) error {
	return r.Store.View(func(v *fsm.View) {
		c := v.Backlog()
		var age float64
		if !c.Unexamined.IsZero() {
			age = max(r.Store.Now().Sub(c.Unexamined), 0).Seconds()
		}
		_, locked := v.ApplyLock()
		s.count("atoll_queue_depth", "Events that wait.", v.QueueDepth())
		s.gauge("atoll_queue_age_seconds", "Age of the oldest event that the leader has yet to check with the forge.", age)
		s.count("atoll_outbox_depth", "Comments, statuses, merges and notices that wait to be sent.", v.OutboxDepth())
		s.count("atoll_set_aside", "Events, comments, statuses and notices that were given up on.", v.DeadLetterCount())
		s.count("atoll_rescued_states", "State files that await a person.", v.RescueCount())
		states, unconfirmed := v.StateCounts()
		s.count("atoll_states", "Terraform states that the cluster keeps.", states)
		s.count("atoll_states_unconfirmed", "States from before a restore or a recovery that await a person.", unconfirmed)
		s.gauge("atoll_states_backup_age_seconds", "How long the cluster has kept state without a backup. 0 if it keeps none.", v.TimeWithoutBackup(r.Store.Now()).Seconds())
		for _, state := range []fsm.ProjectState{fsm.ProjectInSync, fsm.ProjectUnapplied, fsm.ProjectUnmerged, fsm.ProjectDrifted, fsm.ProjectFailed, fsm.ProjectUnknown} {
			s.add(prometheus.GaugeValue, "atoll_projects", "Projects, by how what is deployed relates to what is merged.", float64(v.ProjectCount(state)), prometheus.Labels{"state": string(state)})
		}
		s.count("atoll_runs_ready", "Runs that await a node.", c.ReadyRuns)
		s.count("atoll_runs_in_doubt", "Interrupted applies that may still be running.", c.RunsInDoubt)
		s.count("atoll_locks", "Locks on projects.", c.Locks)
		s.count("atoll_lock_waiters", "Places in the lines for locks and leases.", c.Waiters)
		s.count("atoll_apply_locked", "1 if the global apply lock is set.", oneIf(locked))
	})
}

func (r collector) forges(s *samples) {
	for _, f := range r.Forges {
		usage := f.Usage()
		for result, n := range map[string]uint64{"answered": usage.Answered, "failed": usage.Failed, "rate_limited": usage.Limited} {
			s.add(prometheus.CounterValue, "atoll_forge_requests_total", "This node's calls to a forge's API.", float64(n), prometheus.Labels{"forge": f.Host(), "result": result})
		}
		for resource, quota := range usage.Quotas {
			labels := prometheus.Labels{"forge": f.Host(), "resource": resource}
			s.add(prometheus.GaugeValue, "atoll_forge_rate_limit", "What a forge allows in its present window.", quota.Limit, labels)
			s.add(prometheus.GaugeValue, "atoll_forge_rate_limit_remaining", "What is left of that, as this node last heard.", quota.Remaining, labels)
		}
	}
}
