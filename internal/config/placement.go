package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// Placement says where runs may go, and which limits they count against. Only
// the server's config can set it. Nil means unset.
type Placement struct {
	// ApplyLabels are needed as well by an apply, an import or a state rm.
	Labels, ApplyLabels fsm.Labels
	Limits              []string
}

func (p *Placement) fields(limits map[string]int) fields {
	limit := func(v value) string {
		name := v.nonBlank()
		if _, defined := limits[name]; !defined {
			v.failf(`the top-level "concurrency" has no limit %s; %s`, quote(name), suggest(name, slices.Sorted(maps.Keys(limits))))
		}
		return name
	}
	return fields{
		"node_selector":       to(&p.Labels, readSelector),
		"apply_node_selector": to(&p.ApplyLabels, readSelector),
		"concurrency":         to(&p.Limits, listOf(limit)),
	}
}

// The length is checked separately, because a counted repetition would take
// milliseconds to compile in every run's process.
var labelPattern = regexp.MustCompile(`^[\pL\pN][\pL\pN._/-]*$`)

func isLabelPart(s string) bool { return len(s) <= 253 && labelPattern.MatchString(s) }

const labelForm = "a key and a value of letters, digits and ._/-"

func readSelector(v value) fsm.Labels {
	labels := fsm.Labels{}
	for key, v := range v.entries {
		text := v.nonBlank()
		if !isLabelPart(key) || !isLabelPart(text) {
			v.failf("a label has %s", labelForm)
		}
		labels = labels.With(fsm.Labels{key + "=" + text})
	}
	return labels
}

// ParseLabels reads a node's labels.
func ParseLabels(pairs []string) (labels fsm.Labels, err error) {
	seen := map[string]bool{}
	for _, pair := range pairs {
		key, text, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if !isLabelPart(key) || !isLabelPart(text) {
			return nil, fmt.Errorf("%q is not like env=prod, with %s", pair, labelForm)
		} else if seen[key] {
			return nil, fmt.Errorf("the key %q is given twice", key)
		}
		seen[key], labels = true, labels.With(fsm.Labels{key + "=" + text})
	}
	return labels, nil
}

func readLimits(v value) map[string]int {
	limits := map[string]int{}
	for name, v := range v.entries {
		if limits[name] = v.integer(); limits[name] < 1 || !isLabelPart(name) {
			v.failf("a limit has a short name and a size of 1 or more, as in {datadog: 2}")
		}
	}
	return limits
}

// withDefaults fills in what p leaves unset from base.
func (p Placement) withDefaults(base Placement) Placement {
	return Placement{orList(p.Labels, base.Labels), orList(p.ApplyLabels, base.ApplyLabels), orList(p.Limits, base.Limits)}
}

// plus adds a workflow's placement, which may be nil.
func (p Placement) plus(w *Placement) Placement {
	if w == nil {
		return p
	}
	return Placement{p.Labels.With(w.Labels), p.ApplyLabels.With(w.ApplyLabels), slices.Concat(p.Limits, w.Limits)}
}

// LabelsFor returns the labels that a node needs to run a command.
func (p Placement) LabelsFor(verb fsm.Verb) fsm.Labels {
	if verb.RunKind().Mutates() {
		return p.Labels.With(p.ApplyLabels)
	}
	return p.Labels
}

// Placement returns the repository's placement. A project's workflow may add to
// it.
func (r Rules) Placement() Placement { return r.merged.Placement }

// Limits returns the sizes of the limits that p counts against.
func (s *Server) Limits(p Placement) map[string]int {
	if len(p.Limits) == 0 {
		return nil
	}
	sizes := map[string]int{}
	for _, name := range p.Limits {
		sizes[name] = s.limits[name]
	}
	return sizes
}
