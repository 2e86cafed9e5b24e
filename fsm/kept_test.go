package fsm

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// Guarantee: Apply what was reviewed.
func TestAnyHistoryWithKeptPlans(t *testing.T) {
	applied := map[RunID]bool{}
	for seed := range uint64(4) {
		w := newWorld(t)
		g := generator{rand.New(rand.NewPCG(seed, 2)), w, false}
		for step := range 200 {
			script, n := g.next(), 1+g.IntN(3)
			if w.pull(PullID{testRepo, int64(n)}).Open && g.IntN(8) == 0 {
				script = fmt.Sprintf("config %d keep; resume admit post; comment %[1]d plan; work %[1]d; push %[1]d head=k%d; discover %[1]d", n, step) +
					pick(g, "", fmt.Sprintf("; comment %d apply; work %[1]d", n)) + "; pause admit post"
			}
			w.run(strings.ReplaceAll(script, "; ", "\n"))
			for _, r := range w.state.runList {
				if r.Kind == RunApply && r.Attempt > 0 && w.state.runs[r.Plan].Kept != nil {
					applied[r.ID] = true
				}
			}
		}
		w.windDown()
	}
	if len(applied) == 0 {
		t.Error("no history applied a kept plan")
	}
}

// Guarantee: Merged is tracked.
func TestKeptPlanIsAsOldAsTheOneThatWasMade(t *testing.T) {
	w := newWorld(t)
	w.run("config 1 keep\nopen 1 dirs=a\nwork\nwait 10m")
	madeBy := w.now.Add(-10 * time.Minute)
	w.run("push 1 head=v2\nwork\nwait 10m\npush 1 head=v3\nwork")
	ws := w.state.workspaces[0]
	if review := read(w, func(v *View) *Review { return v.reviewOf(ws) }); w.state.runs[ws.Plan.Run].Kept == nil || review.Made.After(madeBy) {
		t.Errorf("plan %d counts as made at %s, want a kept one from %s at the latest", ws.Plan.Run, review.Made, madeBy)
	}
}

// A plan that was made while an import ran may not have seen it, and so must not be kept.
func TestProjectCountsAsChangedUntilAnImportEnds(t *testing.T) {
	w := newWorld(t)
	newDeployment(w, false).edit(PullID{testRepo, 1}, "net")
	w.run("sync 1\nwork\ncomment 1 import dir=net\nstart 1 net\nwait 10m")
	running := w.now
	w.run("finish 1 net")
	records := read(w, func(v *View) []ProjectRecord { return v.ProjectRecordsOf(testRepo) })
	if len(records) != 1 || records[0].Changed.Before(running) {
		t.Errorf("the projects are %+v, want one that has changed at %s or later", records, running)
	}
}
