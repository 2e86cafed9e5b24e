package report

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// table returns a table with a row for each project that there is room for, and rows
// that sum up the rest.
func (a answer) table(results []result) string {
	if len(results) == 0 || a.job.Verb != fsm.VerbPlan && a.job.Verb != fsm.VerbApply {
		return ""
	}
	lines := []string{"| Project | Add | Change | Destroy | Result |", "|---|--:|--:|--:|---|"}
	if a.job.Verb == fsm.VerbApply {
		lines[0] = "| Project | Added | Changed | Destroyed | Result |"
	}
	row := func(name string, s *fsm.Summary, outcome string) {
		cells := []string{cell(name), "", "", "", outcome}
		if s != nil && s.Unknown {
			cells[1], cells[2], cells[3] = "?", "?", "?"
		} else if s != nil && (s.Add+s.Change+s.Destroy > 0 || otherChanges(*s) == "" && s.Import == 0) {
			cells[1], cells[2], cells[3] = strconv.Itoa(s.Add), strconv.Itoa(s.Change), strconv.Itoa(s.Destroy)
			if s.Destroy > 0 {
				cells[3] = "⚠️ **" + cells[3] + "**"
			}
		}
		lines = append(lines, "| "+strings.Join(cells, " | ")+" |")
	}
	var rest fsm.Summary
	more, notDone := 0, 0
	for i, r := range results {
		switch s := r.Output.Summary; {
		case i < a.maxRows && r.State == fsm.RunSucceeded:
			row(label(r.Project, code), &s, r.outcome())
		case i < a.maxRows:
			row(label(r.Project, code), nil, "**"+r.outcome()+"**")
		case r.State == fsm.RunSucceeded:
			more, rest.Add, rest.Change, rest.Destroy = more+1, rest.Add+s.Add, rest.Change+s.Change, rest.Destroy+s.Destroy
			rest.Unknown = rest.Unknown || s.Unknown
		default:
			notDone++
		}
	}
	for i, s := range a.job.Skipped {
		if i < a.maxRows {
			row(label(s.Project, code), nil, brief(s.Reason))
		} else {
			notDone++
		}
	}
	done := verbWords[a.job.Verb].done
	if notDone > 0 {
		row(plural(notDone, "more project"), nil, "**not "+done+"**")
	}
	if more > 0 {
		row(plural(more, "more project"), &rest, done)
	}
	return strings.Join(lines, "\n")
}

func (r result) outcome() string {
	s := r.Output.Summary
	switch {
	case r.State == fsm.RunInterrupted:
		return "interrupted"
	case r.State != fsm.RunSucceeded:
		return brief(r.Reason)
	case r.Kind == fsm.RunApply && s.Unknown:
		return "applied, changes unknown"
	case r.Kind == fsm.RunApply:
		return "applied" + otherResults(s)
	case r.Kind != fsm.RunPlan:
		return "done"
	case len(r.violated()) > 0:
		return "planned, against policy"
	case s.NoChanges:
		return "no changes"
	case s.Unknown:
		return "planned, changes unknown"
	}
	text := "planned"
	if s.Import > 0 {
		text += fmt.Sprintf(", %d to import", s.Import)
	}
	return text + otherChanges(s)
}

// otherChanges lists what a plan does besides importing, adding, changing and
// destroying resources. Each item starts with a comma.
func otherChanges(s fsm.Summary) (text string) {
	if s.Forget > 0 {
		text += fmt.Sprintf(", %d to forget", s.Forget)
	}
	if s.Move > 0 {
		text += fmt.Sprintf(", %d to move", s.Move)
	}
	if s.Invoke > 0 {
		text += ", " + plural(s.Invoke, "action") + " to invoke"
	}
	// Outputs change along with most resources, so they are mentioned only on their own.
	if s.Outputs > 0 && s.Add+s.Change+s.Destroy == 0 {
		text += ", " + plural(s.Outputs, "output") + " to change"
	}
	return text
}

// otherResults is like otherChanges, for an apply.
func otherResults(s fsm.Summary) (text string) {
	for _, other := range []struct {
		n    int
		done string
	}{{s.Import, "imported"}, {s.Forget, "forgotten"}, {s.Move, "moved"}, {s.Invoke, "invoked"}} {
		if other.n > 0 {
			text += fmt.Sprintf(", %d %s", other.n, other.done)
		}
	}
	if s.Outputs > 0 && s.Add+s.Change+s.Destroy == 0 {
		text += ", " + plural(s.Outputs, "output") + " changed"
	}
	return text
}
