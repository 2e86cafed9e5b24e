package fsm

import (
	"maps"
	"slices"
	"strings"
)

// Labels have the form key=value, and are sorted.
type Labels []string

// Has reports whether l includes all of wanted.
func (l Labels) Has(wanted Labels) bool {
	return !slices.ContainsFunc(wanted, func(label string) bool { return !slices.Contains(l, label) })
}

// With returns the labels of both.
func (l Labels) With(more Labels) Labels {
	if l.Has(more) {
		return l
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(l, more))))
}

func (l Labels) String() string { return strings.Join(l, ", ") }

// Accepts reports whether the run may be given to a node.
func (r Run) Accepts(n Node) bool {
	return (r.Pin == "" || r.Pin == n.ID) && n.Labels.Has(r.Labels) && (!n.Reserved || len(r.Labels) > 0)
}

// fullLimit names a concurrency limit that starting this run would exceed, if there is
// one. An apply in doubt counts against its limits, since it may be running.
func (v *View) fullLimit(run Run) string {
	for _, limit := range slices.Sorted(maps.Keys(run.Limits)) {
		room := run.Limits[limit]
		for range limitRuns.scan(v, strKey(limit), nil) {
			if room--; room == 0 {
				return limit
			}
		}
	}
	return ""
}
