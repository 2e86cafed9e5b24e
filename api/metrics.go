package api

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/logs"
)

// Metrics holds the counters and histograms that a node updates as things happen. All
// other metrics are read from the state at each scrape. Every label's values are fixed
// by the build or by the node's flags.
type Metrics struct {
	acks, runTimes, runWaits *prometheus.HistogramVec
	runs                     *prometheus.CounterVec
	lockWaits                prometheus.Histogram
}

// refusedWebhook is the result of a webhook that got an error in place of a receipt.
const refusedWebhook = "refused"

// NewMetrics initializes every series to zero, so that rate() also sees the first event
// of each kind.
func NewMetrics() *Metrics {
	histograms := func(name, help, label string, buckets ...float64) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{label})
	}
	m := &Metrics{
		acks: histograms("atoll_webhook_ack_seconds", "Time from a webhook's headers to its answer.", "result",
			.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10),
		runTimes: histograms("atoll_run_duration_seconds", "Time from the start to the end of the runs that this node executed.", "kind",
			1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600),
		runWaits: histograms("atoll_run_wait_seconds", "Time from the creation to the start of the runs that this node executed.", "kind",
			.1, .5, 1, 5, 15, 60, 300, 900, 3600),
		runs: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "atoll_runs_total", Help: "Runs whose outcome this node committed."}, []string{"kind", "outcome"}),
		lockWaits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "atoll_lock_wait_seconds", Help: "Time that a pull request waited for a lock, counted by the node that then found its projects.",
			Buckets: []float64{10, 60, 300, 900, 3600, 4 * 3600, 24 * 3600, 7 * 24 * 3600},
		}),
	}
	for _, result := range []string{"queued", "duplicate", "spooled", "ignored", refusedWebhook} {
		m.acks.WithLabelValues(result)
	}
	for _, kind := range []fsm.RunKind{fsm.RunDiscover, fsm.RunPlan, fsm.RunApply, fsm.RunImport, fsm.RunStateRm, fsm.RunForceUnlock, fsm.RunVersion, fsm.RunPostHooks} {
		m.runTimes.WithLabelValues(string(kind))
		m.runWaits.WithLabelValues(string(kind))
		for _, state := range []fsm.RunState{fsm.RunSucceeded, fsm.RunFailed, fsm.RunCancelled, fsm.RunInterrupted} {
			m.runs.WithLabelValues(string(kind), string(state))
		}
	}
	return m
}

// ObserveOutcome counts a run whose outcome this node has committed.
func (m *Metrics) ObserveOutcome(v *fsm.View, run fsm.Run) {
	kind := string(run.Kind)
	m.runs.WithLabelValues(kind, string(run.State)).Inc()
	if !run.Started.IsZero() { // two leaders' clocks may differ
		m.runWaits.WithLabelValues(kind).Observe(max(run.Started.Sub(run.Created), 0).Seconds())
		m.runTimes.WithLabelValues(kind).Observe(max(run.Finished.Sub(run.Started), 0).Seconds())
	}
	if job, _ := v.Job(run.Job); run.Kind == fsm.RunDiscover && job.Restarts == 0 {
		for _, wait := range v.LockWaits(job) {
			m.lockWaits.Observe(max(wait, 0).Seconds())
		}
	}
}

func (m *Metrics) observeWebhook(result string, since time.Time) {
	m.acks.WithLabelValues(result).Observe(time.Since(since).Seconds())
}

func (s *server) metricRoutes() {
	if s.Metrics == nil {
		s.Metrics = NewMetrics()
	}
	m, registry := s.Metrics, prometheus.NewRegistry()
	registry.MustRegister(m.acks, m.runs, m.runTimes, m.runWaits, m.lockWaits, collector{s},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scrape := promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: logs.Std(s.quiet), MaxRequestsInFlight: 4})
	s.handleRaw(open, route{"GET /metrics", "metrics", "Prometheus metrics, also without a quorum"}, func(w http.ResponseWriter, r *http.Request) error {
		scrape.ServeHTTP(w, r)
		return nil
	})
}
