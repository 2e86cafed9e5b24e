package dispatch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

// readyRuns makes a job's n runs, numbered from 100 times its id. A plan makes them applies.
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

func TestBoardPlaces(t *testing.T) {
	elsewhere := fsm.Site{WorkDir: "/elsewhere"}
	byB, byGone, far := &fsm.Plan{Node: "b"}, &fsm.Plan{Node: "gone"}, &fsm.Plan{Artifact: fsm.Artifact{Site: elsewhere}}
	type jobs = [][]candidate
	for name, c := range map[string]struct {
		nodes []fsm.Node
		// busy has a node for each run that job 1 has under way.
		busy []fsm.NodeID
		jobs jobs
		want string
	}{
		"a small job is not behind a large one": {[]fsm.Node{{ID: "a", MaxRuns: 3}}, nil, jobs{readyRuns(1, 50, nil), readyRuns(2, 1, nil)}, "100a 200a 101a"},
		"runs under way count":                  {[]fsm.Node{{ID: "a", MaxRuns: 2}}, []fsm.NodeID{"a"}, jobs{readyRuns(1, 50, nil), readyRuns(2, 1, nil)}, "200a"},
		"applies go first":                      {[]fsm.Node{{ID: "a", MaxRuns: 2}}, []fsm.NodeID{"a"}, jobs{readyRuns(1, 1, byGone), readyRuns(2, 1, nil)}, "100a"},
		"the planner applies, though busier":    {[]fsm.Node{{ID: "a", MaxRuns: 2}, {ID: "b", MaxRuns: 2}}, []fsm.NodeID{"b"}, jobs{readyRuns(2, 1, byB)}, "200b"},
		"a full planner is not waited for":      {[]fsm.Node{{ID: "a", MaxRuns: 1}, {ID: "b", MaxRuns: 1}}, []fsm.NodeID{"b"}, jobs{readyRuns(2, 1, byB)}, "200a"},
		"an apply that waits holds up nothing":  {[]fsm.Node{{ID: "a", MaxRuns: 1}, {ID: "b", MaxRuns: 1, Site: elsewhere}}, []fsm.NodeID{"b"}, jobs{readyRuns(2, 1, far), readyRuns(3, 1, nil)}, "300a"},
		"a pinned run waits for its node":       {[]fsm.Node{{ID: "a", MaxRuns: 1}, {ID: "b", MaxRuns: 1}}, []fsm.NodeID{"b"}, jobs{{{run: fsm.Run{Job: 2, Pin: "b"}}}, readyRuns(3, 1, nil)}, "300a"},
		"unfit nodes get nothing":               {[]fsm.Node{{ID: "a", MaxRuns: 9, Unschedulable: "disk full"}, {ID: "b", MaxRuns: 1}, {ID: "c"}}, nil, jobs{readyRuns(1, 3, nil)}, "100b"},
		"load is by share; ties go to leader c": {[]fsm.Node{{ID: "a", MaxRuns: 4}, {ID: "c", MaxRuns: 2}}, nil, jobs{readyRuns(1, 4, nil)}, "100c 101a 102a 103c"},
	} {
		b := newScheduler()
		for _, n := range c.nodes {
			b.addNode(n, fsm.Available, true, false, n.ID == "c")
		}
		for _, node := range c.busy {
			b.addPlaced(fsm.Run{Job: 1, Node: node})
		}
		for _, ready := range c.jobs {
			b.addJob(ready)
		}
		var got []string
		for _, p := range b.place() {
			got = append(got, fmt.Sprintf("%d%s", p.Run, p.Node))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestBoardWaitsOnlyForANodeThatCouldApply(t *testing.T) {
	b := newScheduler()
	b.addNode(fsm.Node{MaxRuns: 1}, fsm.Available, false, true, false)
	b.addNode(fsm.Node{}, fsm.Available, true, false, false)
	b.addNode(fsm.Node{MaxRuns: 1, Site: fsm.Site{Platform: "other"}}, fsm.Available, true, false, false)
	if b.anyNodeCanRun(candidate{plan: &fsm.Plan{}}) {
		t.Error("it waits for a node that is lost, has no slots or is at another site")
	}
	if b.addNode(fsm.Node{MaxRuns: 1, Unschedulable: "disk full"}, fsm.Available, false, false, false); !b.anyNodeCanRun(candidate{plan: &fsm.Plan{}}) {
		t.Error("it does not wait for a node that may recover")
	}
}

func TestBoardIsSafeAndFair(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		site := func() fsm.Site { return fsm.Site{WorkDir: fmt.Sprint(rng.IntN(2))} }
		// short is told of jobs only until it is saturated, which must change nothing.
		b, short := newScheduler(), newScheduler()
		room, sites, underWay := map[fsm.NodeID]int{}, map[fsm.NodeID]fsm.Site{}, map[fsm.JobID]int{}
		for i := range 1 + rng.IntN(4) {
			n, inTouch := fsm.Node{ID: fsm.NodeID(fmt.Sprint(i)), MaxRuns: rng.IntN(6), Site: site()}, rng.IntN(5) > 0
			if rng.IntN(5) == 0 {
				n.Unschedulable = "disk full"
			} else if inTouch {
				room[n.ID], sites[n.ID] = n.MaxRuns, n.Site
			}
			b.addNode(n, fsm.Available, inTouch, false, i == 0)
			short.addNode(n, fsm.Available, inTouch, false, i == 0)
			for range rng.IntN(4) { // perhaps more than it now has slots
				run := fsm.Run{Job: fsm.JobID(rng.IntN(8)), Node: n.ID}
				b.addPlaced(run)
				short.addPlaced(run)
				room[n.ID]--
				underWay[run.Job]++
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
			if b.addJob(ready); !enough {
				short.addJob(ready)
				enough = short.saturated() && job >= applies
			}
		}
		placements := b.place()
		if got := short.place(); !slices.Equal(got, placements) {
			t.Fatalf("seed %d: a saturated board placed %v, and a whole one %v", seed, got, placements)
		}

		fits := func(c candidate, node fsm.NodeID) bool {
			return room[node] > 0 && (c.plan == nil || c.plan.Site == sites[node])
		}
		placeable := func(c candidate) bool {
			return slices.ContainsFunc(b.nodes, func(w *worker) bool { return fits(c, w.ID) })
		}
		for _, p := range placements {
			i := slices.IndexFunc(waiting, func(c candidate) bool { return c.run.ID == p.Run })
			if i < 0 || !fits(waiting[i], p.Node) {
				t.Fatalf("seed %d: %+v is placed twice, or where it does not fit", seed, p)
			}
			c := waiting[i]
			if c.plan == nil && slices.ContainsFunc(waiting, func(o candidate) bool {
				return placeable(o) && (o.plan != nil || underWay[o.run.Job] < underWay[c.run.Job])
			}) {
				t.Fatalf("seed %d: %+v overtakes an apply, or a job with less under way", seed, p)
			}
			waiting = slices.Delete(waiting, i, i+1)
			room[p.Node]--
			underWay[c.run.Job]++
		}
		if slices.ContainsFunc(waiting, placeable) {
			t.Fatalf("seed %d: a run waits beside a free slot", seed)
		}
	}
}

func TestSmallJobIsNotStuckBehindALargeOneUnderALimit(t *testing.T) {
	limited := fsm.ProjectSettings{Limits: map[string]int{"api": 1}}
	b := newScheduler()
	b.addNode(fsm.Node{ID: "a", MaxRuns: 4}, fsm.Available, true, false, false)
	b.addJob([]candidate{{run: fsm.Run{ID: 90, Job: 1, ProjectSettings: limited}, served: headStart}})
	b.addJob([]candidate{{run: fsm.Run{ID: 502, Job: 2, ProjectSettings: limited}, served: 1}})
	if placed := b.place(); len(placed) != 1 || placed[0].Run != 502 {
		t.Errorf("placed %v, want run 502 alone", placed)
	}
}

func TestNoRunWaitsForEverForACordonedNode(t *testing.T) {
	b := newScheduler()
	w := b.addNode(fsm.Node{ID: "a", MaxRuns: 4}, fsm.PinnedOnly, true, false, false)
	if !b.anyNodeCanRun(candidate{}) || b.choose(candidate{}) != nil {
		t.Error("a run should wait for a node that has just been cordoned")
	}
	if w.closedTooLong = true; b.anyNodeCanRun(candidate{}) || !b.anyNodeCanRun(candidate{run: fsm.Run{Pin: "a"}}) {
		t.Error("in the end only the runs that are pinned to it should")
	}
}
