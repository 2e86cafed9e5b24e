package bench

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
)

// perPull is how many events or locks a pull request has, at either size.
const perPull = 10

// againstATenth compares the time per item at a size with that at a tenth of
// it. measure returns a time for each of the phases.
func againstATenth(size, measured int, phases []string, measure func(size int) []time.Duration) {
	whole, tenth := make([]samples, len(phases)), make([]samples, len(phases))
	take := func(size int, into []samples) {
		for i, took := range measure(size) {
			into[i] = append(into[i], took)
		}
	}
	measure(size / 10)
	for round := range measured {
		inTurn(round, func() { take(size, whole) }, func() { take(size/10, tenth) })
	}
	for i, phase := range phases {
		note("%d %s: %v; a tenth: %v", size, phase, whole[i], tenth[i])
		compare(fmt.Sprint(size, " ", phase), perItem(size, whole[i].median()), perItem(size/10, tenth[i].median()), atMost(1.3))
	}
}

func BenchmarkGrowthProjects(b *testing.B) {
	begin(b)
	r := startRig(b, clusterSize)
	repo, opened := r.NewRepo(b, nil), 0
	againstATenth(sized(fsm.MaxProjects, 20), rounds(1), []string{"projects planned"}, func(projects int) []time.Duration {
		opened++
		pull, hook := r.open(b, repo, fmt.Sprint("change-", opened), commandProjects(projects, "true"))
		defer r.close(b, pull)
		return []time.Duration{r.plan(b, pull, hook, projects)}
	})
}

func BenchmarkGrowthEvents(b *testing.B) {
	begin(b)
	againstATenth(sized(fsm.MaxQueue, 10_000), rounds(1), []string{"events queued", "events consumed"}, func(events int) (took []time.Duration) {
		withMachine(b, func(m *machine) {
			var comment fsm.CommentID
			took = append(took, timed(func() {
				for range perPull {
					m.forPulls(events/perPull, func(_ *fsm.View, id fsm.PullID) fsm.Op {
						comment++
						return fsm.Enqueue{Events: []fsm.Event{{
							Kind: fsm.EventComment, Pull: id, Key: fmt.Sprint("comment/", comment), Comment: comment,
							User: "author", Received: time.Now(), Written: time.Now(), Request: fsm.Request{Verb: fsm.VerbHelp},
						}}}
					})
				}
			}))
			m.expect("events", events, (*fsm.View).QueueDepth)
			took = append(took, timed(func() {
				for range perPull {
					m.admit(events/perPull, true)
				}
			}))
			m.expect("events", 0, (*fsm.View).QueueDepth)
		})
		return took
	})
}

func BenchmarkGrowthLocks(b *testing.B) {
	begin(b)
	held := func(v *fsm.View) int { return len(v.Locks(fsm.Page{Limit: math.MaxInt}).Items) }
	sync := func(_ *fsm.View, id fsm.PullID) fsm.Op {
		return fsm.Enqueue{Events: []fsm.Event{{Kind: fsm.EventPullChanged, Pull: id}}}
	}
	againstATenth(sized(10_000, 1000), rounds(3), []string{"locks taken", "locks freed"}, func(locks int) (took []time.Duration) {
		withMachine(b, func(m *machine) {
			pulls := locks / perPull
			m.forPulls(pulls, sync)
			m.admit(pulls, true)
			m.startResolving(pulls)
			took = append(took, timed(func() { m.forPulls(pulls, resolved) }))
			m.expect("locks", locks, held)
			m.forPulls(pulls, sync)
			took = append(took, timed(func() { m.admit(pulls, false) }))
			m.expect("locks", 0, held)
		})
		return took
	})
}

func resolveRun(v *fsm.View, id fsm.PullID) fsm.Run {
	pull, _ := v.Pull(id)
	return v.RunsOf(pull.Job)[0]
}

func (m *machine) startResolving(pulls int) {
	const node = "node"
	m.apply(fsm.Register{Node: fsm.Node{ID: node, Name: node}})
	m.forPulls(pulls, func(v *fsm.View, id fsm.PullID) fsm.Op {
		return fsm.Assign{Placements: []fsm.Placement{{Run: resolveRun(v, id).ID, Node: node}}}
	})
	m.forPulls(pulls, func(v *fsm.View, id fsm.PullID) fsm.Op { return fsm.Start{Assignment: resolveRun(v, id).Assignment()} })
}

// resolved is the command that takes a pull request's locks, and creates its runs.
func resolved(v *fsm.View, id fsm.PullID) fsm.Op {
	outcome := fsm.Outcome{State: fsm.RunSucceeded}
	for i := range perPull {
		outcome.Targets = append(outcome.Targets, fsm.Target{Project: fsm.Project{Dir: projectDir(int(id.Number)*perPull + i), Workspace: "default"}})
	}
	return fsm.Finish{Assignment: resolveRun(v, id).Assignment(), Outcome: outcome}
}
