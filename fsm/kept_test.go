package fsm

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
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
