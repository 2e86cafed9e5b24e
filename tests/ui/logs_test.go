package ui

import (
	"fmt"
	"os"
	"testing"

	"github.com/atoll/atoll/api/wire"
)

// heldApply starts an apply that runs a script, and then ignores interrupts until release.
func (s *site) heldApply(t *testing.T, name, script string) (apply wire.Run, release func()) {
	release = s.journal.Hold(t, name+"-script")
	must(t, os.WriteFile(s.journal.Path("talk"), fmt.Appendf(nil, "trap '' INT\n%s\nwhile [ -e %s ]; do sleep 0.2; done\n", script, s.journal.Path("hold-"+name+"-script")), 0o644))
	pull := s.NewRepo(t, nil).OpenPull(t, "feature", s.journal.Project(name, "1"))
	pull.Answer(t, 1)
	pull.Comment(t, "atoll apply")
	s.journal.Await(t, "end "+name+" 1")
	return s.lastRun(t, pull, "apply", name), release
}

// A browser allows six connections to a server, for all its tabs together.
func (s *site) manyLogs(t *testing.T) {
	apply, release := s.heldApply(t, "tabs", "echo still $((6 * 7))")
	var tab browser
	for range 7 {
		tab = s.newTab(t, s.pages+"runs/"+apply.ID)
		tab.see(t, "#log", "live", "still 42")
	}
	tab.click(t, `main [aria-label^="Cancel run"]`)
	tab.click(t, "#confirm")
	tab.see(t, "h1", "stopping")
	tab.see(t, "main .notes", "It has been asked to stop.")
	tab.expect(t, `!document.querySelector('.heading button')`)
	tab.survey(t, "run-stopping")
	release()
	tab.see(t, ".log-status", "complete")
}

func (s *site) logStates(t *testing.T) {
	apply, _ := s.heldApply(t, "flood", `yes "$(printf 'a line with a long, unseen title\033]%03000d\007' 0)" | head -c 34000000`)
	node := s.Node(t, apply.Node)
	s.behind.Store(s.Others(node)[0])
	s.open(t, s.pages+"runs/"+apply.ID)
	s.see(t, ".log-status", "paused")
	s.see(t, "#log .remark", "Only the first 32 MiB are shown live.")

	node.Pause()
	s.see(t, ".log-status", "stalled")
	s.see(t, "#log .remark", "does not answer")
	node.PowerOff()
	s.act(t, "Resolve", nil)
	s.see(t, ".log-status", "incomplete")
	s.see(t, "#log .remark", "The end of this log is missing")
	s.survey(t, "run-incomplete")
}
