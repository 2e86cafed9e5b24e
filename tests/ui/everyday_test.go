package ui

import (
	"os"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

// The steps share a cluster, and each can run alone. The last one kills a node.
func TestEverydayUse(t *testing.T) {
	s := startSite(t, "--node-timeout", "12s")
	must(t, os.WriteFile(s.journal.Path("talk"), nil, 0o644))
	s.open(t, s.pages)
	s.fill(t, "[name=token]", s.APISecret+" "+kb.Enter) // as it may be pasted
	s.see(t, "main", "Failure tolerance")
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a plan is reviewed", s.reviewPlan},
		{"a large plan is drawn in parts", s.largePlan},
		{"a project that awaits a dependency has not failed", s.awaitedDependency},
		{"a refused apply gives its reason", s.refusedApply},
		{"the apply lock takes a reason and spares a newer lock", s.applyLock},
		{"an abort spares a newer slot", s.abortSlot},
		{"back closes a dialog", s.backClosesDialog},
		{"a session says that it has ended", s.sessionEnds},
		{"the queue says why it waits and what a drop does", s.hangingForge},
		{"rescued state says whose it is", s.rescuedState},
		{"filters take what people type", s.filters},
		{"the overview counts truly", s.busyOverview},
		{"many live logs leave room for a cancel", s.manyLogs},
		{"a log says when it is not live", s.logStates},
	} {
		t.Run(step.name, step.run)
	}
}
