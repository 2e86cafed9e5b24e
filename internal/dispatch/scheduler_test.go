package dispatch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

// readyRuns makes n runs for a job, numbered from 100 times its id. They are applies if
// plan is set.
func readyRuns(job fsm.JobID, n int, plan *fsm.Plan) (ready []candidate) {
	for i := range n {
		c := candidate{run: fsm.Run{ID: fsm.RunID(100*int(job) + i), Job: job, Kind: fsm.RunPlan}, plan: plan}
		if plan != nil {
			c.run.Kind, c.run.Urgent = fsm.RunApply, true
		}
		ready = append(ready, c)
	}
	return ready
}

func TestSchedulerAssigns(t *testing.T) {
	elsewhere := fsm.Site{WorkDir: "/elsewhere"}
	byB, byGone, far := &fsm.Plan{Node: "b"}, &fsm.Plan{Node: "gone"}, &fsm.Plan{Artifact: fsm.Artifact{Site: elsewhere}}
	type jobs = [][]candidate
	for name, c := range map[string]struct {
		nodes []fsm.Node
		// busy has the node of each active run of job 1.
		busy []fsm.NodeID
		jobs jobs
		want string
	}{
		"a small job is not behind a large one": {[]fsm.Node{{ID: "a", MaxRuns: 3}}, nil, jobs{readyRuns(1, 50, nil), readyRuns(2, 1, nil)}, "100a 200a 101a"},
		"active runs count":                     {[]fsm.Node{{ID: "a", MaxRuns: 2}}, []fsm.NodeID{"a"}, jobs{readyRuns(1, 50, nil), readyRuns(2, 1, nil)}, "200a"},
		"applies go first":                      {[]fsm.Node{{ID: "a", MaxRuns: 2}}, []fsm.NodeID{"a"}, jobs{readyRuns(1, 1, byGone), readyRuns(2, 1, nil)}, "100a"},
		"an apply prefers its plan's node":      {[]fsm.Node{{ID: "a", MaxRuns: 2}, {ID: "b", MaxRuns: 2}}, []fsm.NodeID{"b"}, jobs{readyRuns(2, 1, byB)}, "200b"},
		"an apply does not wait for that node":  {[]fsm.Node{{ID: "a", MaxRuns: 1}, {ID: "b", MaxRuns: 1}}, []fsm.NodeID{"b"}, jobs{readyRuns(2, 1, byB)}, "200a"},
		"an apply that waits holds up nothing":  {[]fsm.Node{{ID: "a", MaxRuns: 1}, {ID: "b", MaxRuns: 1, Site: elsewhere}}, []fsm.NodeID{"b"}, jobs{readyRuns(2, 1, far), readyRuns(3, 1, nil)}, "300a"},
		"a pinned run waits for its node":       {[]fsm.Node{{ID: "a", MaxRuns: 1}, {ID: "b", MaxRuns: 1}}, []fsm.NodeID{"b"}, jobs{{{run: fsm.Run{Job: 2, Pin: "b"}}}, readyRuns(3, 1, nil)}, "300a"},
		"unschedulable nodes get nothing":       {[]fsm.Node{{ID: "a", MaxRuns: 9, Unschedulable: "disk full"}, {ID: "b", MaxRuns: 1}, {ID: "c"}}, nil, jobs{readyRuns(1, 3, nil)}, "100b"},
		"load is relative; leader c wins ties":  {[]fsm.Node{{ID: "a", MaxRuns: 4}, {ID: "c", MaxRuns: 2}}, nil, jobs{readyRuns(1, 4, nil)}, "100c 101a 102a 103c"},
	} {
		s := newScheduler()
		for _, n := range c.nodes {
			s.addNode(n, fsm.Available, true, false, n.ID == "c")
		}
		for _, node := range c.busy {
			s.addAssigned(fsm.Run{Job: 1, Node: node})
		}
		for _, ready := range c.jobs {
			s.addJob(ready)
		}
		var got []string
		for _, p := range s.assign() {
			got = append(got, fmt.Sprintf("%d%s", p.Run, p.Node))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestChecksForDriftYield(t *testing.T) {
	checks := readyRuns(1, 50, nil)
	for i := range checks {
		checks[i].run.Background = true
	}
	for _, c := range []struct {
		others []candidate
		waited bool
		// running counts the check's runs that have started.
		running int
		want    string
	}{
		{nil, false, 0, "100"},
		{nil, false, 3, "100"},
		{nil, false, 4, ""},
		{readyRuns(2, 1, nil), false, 0, "200"},
		{readyRuns(2, 1, nil), true, 0, "200 100"},
		{readyRuns(2, 1, nil), true, 1, "200"},
		{readyRuns(2, 1, &fsm.Plan{}), false, 0, "200 100"},
		{readyRuns(2, 9, nil), true, 0, "200 201 202 203 204 205 206 207"},
	} {
		s := newScheduler()
		s.checksWaited = c.waited
		s.addNode(fsm.Node{ID: "a", MaxRuns: 8}, fsm.Available, true, false, true)
		for range c.running {
			s.addAssigned(fsm.Run{Job: 1, Node: "a", State: fsm.RunRunning, Background: true})
		}
		s.addJob(slices.Clone(checks))
		s.addJob(c.others)
		var got []string
		for _, p := range s.assign() {
			got = append(got, fmt.Sprint(p.Run))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("got %v, want %s", got, c.want)
		}
	}
}

func TestSchedulerWaitsOnlyForANodeThatCouldApply(t *testing.T) {
	s := newScheduler()
	s.addNode(fsm.Node{MaxRuns: 1}, fsm.Available, false, true, false)
	s.addNode(fsm.Node{}, fsm.Available, true, false, false)
	s.addNode(fsm.Node{MaxRuns: 1, Site: fsm.Site{Platform: "other"}}, fsm.Available, true, false, false)
	if s.anyNodeCanRun(candidate{plan: &fsm.Plan{}}) {
		t.Error("it waits for a node that is lost, takes no runs or is at another site")
	}
	if s.addNode(fsm.Node{MaxRuns: 1, Unschedulable: "disk full"}, fsm.Available, false, false, false); !s.anyNodeCanRun(candidate{plan: &fsm.Plan{}}) {
		t.Error("it does not wait for a node that may recover")
	}
}

func TestSchedulerIsSafeAndFair(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		site := func() fsm.Site { return fsm.Site{WorkDir: fmt.Sprint(rng.IntN(2))} }
		// partial is given jobs only until it is saturated. It must make the same assignments as s.
		s, partial := newScheduler(), newScheduler()
		room, sites, active := map[fsm.NodeID]int{}, map[fsm.NodeID]fsm.Site{}, map[fsm.JobID]int{}
		for i := range 1 + rng.IntN(4) {
			n, reachable := fsm.Node{ID: fsm.NodeID(fmt.Sprint(i)), MaxRuns: rng.IntN(6), Site: site()}, rng.IntN(5) > 0
			if rng.IntN(5) == 0 {
				n.Unschedulable = "disk full"
			} else if reachable {
				room[n.ID], sites[n.ID] = n.MaxRuns, n.Site
			}
			s.addNode(n, fsm.Available, reachable, false, i == 0)
			partial.addNode(n, fsm.Available, reachable, false, i == 0)
			for range rng.IntN(4) { // possibly more than its MaxRuns
				run := fsm.Run{Job: fsm.JobID(rng.IntN(8)), Node: n.ID}
				s.addAssigned(run)
				partial.addAssigned(run)
				room[n.ID]--
				active[run.Job]++
			}
		}
		var waiting []candidate
		applies, enough := rng.IntN(3), false
		for job := range 8 {
			ready := readyRuns(fsm.JobID(job), rng.IntN(5), nil)
			if job < applies {
				ready = readyRuns(fsm.JobID(job), 1, &fsm.Plan{Artifact: fsm.Artifact{Site: site()}})
			}
			waiting = append(waiting, ready...)
			if s.addJob(ready); !enough {
				partial.addJob(ready)
				enough = partial.saturated() && job >= applies
			}
		}
		placements := s.assign()
		if got := partial.assign(); !slices.Equal(got, placements) {
			t.Fatalf("seed %d: stopping at saturation assigned %v, but adding every job assigned %v", seed, got, placements)
		}

		fits := func(c candidate, node fsm.NodeID) bool {
			return room[node] > 0 && (c.plan == nil || c.plan.Site == sites[node])
		}
		placeable := func(c candidate) bool {
			return slices.ContainsFunc(s.nodes, func(w *worker) bool { return fits(c, w.ID) })
		}
		for _, p := range placements {
			i := slices.IndexFunc(waiting, func(c candidate) bool { return c.run.ID == p.Run })
			if i < 0 || !fits(waiting[i], p.Node) {
				t.Fatalf("seed %d: %+v is placed twice, or where it does not fit", seed, p)
			}
			c := waiting[i]
			if c.plan == nil && slices.ContainsFunc(waiting, func(o candidate) bool {
				return placeable(o) && (o.plan != nil || active[o.run.Job] < active[c.run.Job])
			}) {
				t.Fatalf("seed %d: %+v overtakes an apply, or a job with fewer active runs", seed, p)
			}
			waiting = slices.Delete(waiting, i, i+1)
			room[p.Node]--
			active[c.run.Job]++
		}
		if slices.ContainsFunc(waiting, placeable) {
			t.Fatalf("seed %d: a run waits although a node could take it", seed)
		}
	}
}

func TestSmallJobIsNotStuckBehindALargeOneUnderALimit(t *testing.T) {
	limited := fsm.ProjectSettings{Limits: map[string]int{"api": 1}}
	s := newScheduler()
	s.addNode(fsm.Node{ID: "a", MaxRuns: 4}, fsm.Available, true, false, false)
	s.addJob([]candidate{{run: fsm.Run{ID: 90, Job: 1, ProjectSettings: limited}, earlierRuns: maxEarlierRuns}})
	s.addJob([]candidate{{run: fsm.Run{ID: 502, Job: 2, ProjectSettings: limited}, earlierRuns: 1}})
	if placed := s.assign(); len(placed) != 1 || placed[0].Run != 502 {
		t.Errorf("placed %v, want run 502 alone", placed)
	}
}

func TestNoRunWaitsForEverForACordonedNode(t *testing.T) {
	s := newScheduler()
	w := s.addNode(fsm.Node{ID: "a", MaxRuns: 4}, fsm.PinnedOnly, true, false, false)
	if chosen, _ := s.choose(candidate{}); !s.anyNodeCanRun(candidate{}) || chosen != nil {
		t.Error("a run should wait for a node that has just been cordoned")
	}
	if w.unavailableTooLong = true; s.anyNodeCanRun(candidate{}) || !s.anyNodeCanRun(candidate{run: fsm.Run{Pin: "a"}}) {
		t.Error("after a long cordon, only runs that are pinned to the node should wait for it")
	}
}

func TestChooseSaysWhyARunWaits(t *testing.T) {
	prod := fsm.Labels{"env=prod"}
	needsProd := candidate{run: fsm.Run{ProjectSettings: fsm.ProjectSettings{Labels: prod}}}
	limited := fsm.Run{ProjectSettings: fsm.ProjectSettings{Limits: map[string]int{"api": 1}}}
	plain, labelled := fsm.Node{ID: "a", MaxRuns: 1}, fsm.Node{ID: "b", MaxRuns: 1, Labels: prod}
	reserved := fsm.Node{ID: "c", MaxRuns: 1, Labels: prod, Reserved: true}
	for name, c := range map[string]struct {
		up, down []fsm.Node
		assigned []fsm.Run
		candidate
		want waitReason
	}{
		"a node is free":            {up: []fsm.Node{plain}, want: notWaiting},
		"there are no nodes":        {want: waitAvailableNode},
		"the limit is reached":      {up: []fsm.Node{plain}, assigned: []fsm.Run{limited}, candidate: candidate{run: limited}, want: waitLimit},
		"no node has the labels":    {up: []fsm.Node{plain}, candidate: needsProd, want: waitLabels},
		"the labelled node is down": {up: []fsm.Node{plain}, down: []fsm.Node{labelled}, candidate: needsProd, want: waitAvailableNode},
		"the labelled node is busy": {up: []fsm.Node{plain, labelled}, assigned: []fsm.Run{{Node: "b"}}, candidate: needsProd, want: waitCapacity},
		"the free node is reserved": {up: []fsm.Node{plain, reserved}, assigned: []fsm.Run{{Node: "a"}}, want: waitCapacity},
		"it names a reserved node":  {up: []fsm.Node{reserved}, candidate: needsProd, want: notWaiting},
		"the pinned node has left":  {up: []fsm.Node{plain}, candidate: candidate{run: fsm.Run{Pin: "gone"}}, want: waitAvailableNode},
		"no node has the plan's work directory": {
			up: []fsm.Node{plain}, candidate: candidate{plan: &fsm.Plan{Artifact: fsm.Artifact{Site: fsm.Site{WorkDir: "/elsewhere"}}}}, want: waitSite,
		},
	} {
		s := newScheduler()
		for i, n := range slices.Concat(c.up, c.down) {
			s.addNode(n, fsm.Available, i < len(c.up), false, false)
		}
		for _, run := range c.assigned {
			s.addAssigned(run)
		}
		if w, got := s.choose(c.candidate); got != c.want || (w != nil) != (got == notWaiting) {
			t.Errorf("%s: got node %v and reason %d, want reason %d", name, w, got, c.want)
		}
	}
}

func TestJobPinnedToAReservedNodeIsNotRestarted(t *testing.T) {
	s := newScheduler()
	s.addNode(fsm.Node{ID: "a", MaxRuns: 1}, fsm.Available, true, false, false)
	s.addNode(fsm.Node{ID: "b", MaxRuns: 1, Labels: fsm.Labels{"env=prod"}, Reserved: true}, fsm.Available, true, false, false)
	if run := (fsm.Run{Pin: "b"}); s.pinnedNodeLost(run) || !s.onlyReservedNodesFit(run) || s.onlyReservedNodesFit(fsm.Run{}) {
		t.Error("a run without labels should be declined there, and only there")
	}
}
