package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
)

// MaintenanceGroup is a group of machines that restart in turn.
type MaintenanceGroup struct {
	Name string
	// Slots is how many of them may be down at once.
	Slots int
	// Window is nil if they may restart at any time.
	Window *Window
	// AskTimeout is how long a machine keeps a slot that it has stopped asking for.
	AskTimeout time.Duration
	fsm.Procedure
}

// DefaultGroup is the maintenance group that always exists.
const DefaultGroup = "default"

// These limits keep a procedure small enough for one Raft command.
const (
	maxChecks    = 16
	maxCheckText = 2 << 10
)

func newMaintenanceGroup(name string) MaintenanceGroup {
	return MaintenanceGroup{
		Name: name, Slots: 1, AskTimeout: 15 * time.Minute,
		Procedure: fsm.Procedure{DrainTimeout: 2 * time.Hour, ReturnTimeout: 30 * time.Minute},
	}
}

// ParseMaintenance reads the file of --maintenance-config, and adds the default
// group if the file has none of that name. An error lists every problem with
// its line.
func ParseMaintenance(name string, data []byte) ([]MaintenanceGroup, error) {
	root, err := ReadYAML(name, data)
	if err != nil {
		return nil, err
	}
	d := &decoder{file: name}
	var groups []MaintenanceGroup
	lines := map[string]int{}
	d.top(root).object(fields{"groups": func(list value) {
		for item := range list.items {
			g := item.maintenanceGroup()
			if first, taken := lines[g.Name]; taken && g.Name != "" {
				item.failf("the group %s is already defined on line %d; rename one of the two", quote(g.Name), first)
			}
			groups, lines[g.Name] = append(groups, g), item.line
		}
	}})
	if _, defined := lines[DefaultGroup]; !defined {
		groups = slices.Insert(groups, 0, newMaintenanceGroup(DefaultGroup))
	}
	return groups, d.err()
}

func (v value) maintenanceGroup() MaintenanceGroup {
	g, stepTimeout := newMaintenanceGroup(""), 10*time.Minute
	v.object(fields{
		"name": func(v value) {
			var ok bool
			if g.Name, ok = v.scalar(); ok && !fsm.IsPlainName(g.Name) {
				v.failf("a group's name must be %s", fsm.PlainNameRule)
			}
		},
		"slots": func(v value) {
			failures := v.d.failures
			if g.Slots = v.integer(); g.Slots < 1 && v.d.failures == failures {
				v.failf("a group needs at least one slot")
			}
		},
		"settle":         to(&g.Settle, func(v value) time.Duration { return v.duration(0) }),
		"window":         toOptional(&g.Window, value.window),
		"before":         to(&g.Before, value.checks),
		"after":          to(&g.After, value.checks),
		"step_timeout":   to(&stepTimeout, value.timeLimit),
		"drain_timeout":  to(&g.DrainTimeout, value.timeLimit),
		"return_timeout": to(&g.ReturnTimeout, value.timeLimit),
		"ask_timeout":    to(&g.AskTimeout, value.timeLimit),
	}, "name")
	for _, checks := range [][]fsm.Check{g.Before, g.After} {
		for i := range checks {
			checks[i].Timeout = cmp.Or(checks[i].Timeout, stepTimeout)
		}
	}
	return g
}

func (v value) timeLimit() time.Duration { return v.duration(time.Second) }

func (v value) duration(least time.Duration) time.Duration {
	text, ok := v.scalar()
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if ok && err != nil {
		v.failf(`expected a length of time such as "90s", "5m" or "1h30m", not %s`, quote(text))
	} else if ok && d < least {
		v.failf("expected at least %s, not %s", least, quote(text))
	}
	return d
}

func (v value) checks() []fsm.Check {
	checks := listOf(value.check)(v)
	if len(checks) > maxChecks {
		v.failf("there are more steps than the limit of %d; move some into a script", maxChecks)
	}
	return checks
}

func (v value) check() (c fsm.Check) {
	failures := v.d.failures
	v.object(fields{"run": to(&c.Run, value.nonBlank), "http": to(&c.HTTP, value.checkURL), "timeout": to(&c.Timeout, value.timeLimit)})
	switch {
	case v.d.failures > failures:
	case (c.Run == "") == (c.HTTP == ""):
		v.failf(`a step takes either "run" or "http"; start each step with "- "`)
	case len(c.Run+c.HTTP) > maxCheckText:
		v.failf("the step is longer than the limit of %d bytes; move it into a script", maxCheckText)
	}
	return c
}

func (v value) checkURL() string {
	text, ok := v.scalar()
	text = strings.TrimSpace(text)
	u, err := url.Parse(strings.ReplaceAll(text, "{node}", "node"))
	if ok && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		v.failf(`expected a URL such as "https://{node}:9283/healthz", not %s`, quote(text))
	}
	return text
}
