package config

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // an image may have no zone files
)

// Window is the hours in which machines may go down, by the wall clock of a zone.
type Window struct {
	// days are those on which it opens. With none, it opens every day.
	days []time.Weekday
	// from and to count minutes from midnight. If to is smaller, it is on the
	// next day.
	from, to int
	zone     *time.Location
}

const minutesInADay = 24 * 60

// Open reports whether t is in the window. A nil window is always open.
func (w *Window) Open(t time.Time) bool {
	if w == nil {
		return true
	}
	t = t.In(w.zone)
	minute := t.Hour()*60 + t.Minute()
	opensOn := func(day time.Weekday) bool { return len(w.days) == 0 || slices.Contains(w.days, day) }
	if w.from < w.to {
		return opensOn(t.Weekday()) && w.from <= minute && minute < w.to
	}
	return opensOn(t.Weekday()) && w.from <= minute || opensOn((t.Weekday()+6)%7) && minute < w.to
}

func (w *Window) String() string {
	if w == nil {
		return "always"
	}
	days := "daily"
	if len(w.days) > 0 {
		days = strings.Join(dayNames(w.days...), ",")
	}
	return fmt.Sprintf("%s %02d:%02d-%02d:%02d %s", days, w.from/60, w.from%60, w.to/60, w.to%60, w.zone)
}

func dayNames(days ...time.Weekday) (names []string) {
	for _, day := range days {
		names = append(names, strings.ToLower(day.String()[:3]))
	}
	return names
}

func (v value) window() Window {
	w, failures := Window{to: minutesInADay, zone: time.UTC}, v.d.failures
	var required []string
	if v.has("from") || v.has("to") {
		required = []string{"from", "to"}
	}
	v.object(fields{
		"days": func(v value) {
			if w.days = listOf(value.weekday)(v); len(w.days) == 0 && v.d.failures == failures {
				v.failf(`name at least one day, or leave "days" out for every day`)
			}
		},
		"from": to(&w.from, value.timeOfDay), "to": to(&w.to, value.timeOfDay), "zone": to(&w.zone, value.zone),
	}, required...)
	if v.d.failures == failures && (w.from == w.to || w.from == minutesInADay) {
		v.failf(`"from" must be before 24:00 and differ from "to"; for whole days, leave both out`)
	}
	return w
}

func (v value) weekday() time.Weekday {
	text, ok := v.scalar()
	week := []time.Weekday{time.Monday, time.Tuesday, time.Wednesday, time.Thursday, time.Friday, time.Saturday, time.Sunday}
	for _, day := range week {
		if len(text) >= 3 && strings.HasPrefix(strings.ToLower(day.String()), strings.ToLower(text)) {
			return day
		}
	}
	if ok {
		v.failf("unknown day %s; use one of %s", quote(text), quoteAll(dayNames(week...)))
	}
	return 0
}

func (v value) timeOfDay() int {
	text, ok := v.scalar()
	if text == "24:00" {
		return minutesInADay
	}
	t, err := time.Parse("15:04", text)
	if ok && err != nil {
		v.failf(`expected a time of day such as "02:00" or "23:30", not %s`, quote(text))
	}
	return t.Hour()*60 + t.Minute()
}

func (v value) zone() *time.Location {
	text, ok := v.scalar()
	zone, err := time.LoadLocation(text)
	if ok && (err != nil || text == "" || text == "Local") { // "Local" would move with the leadership
		v.failf(`expected a time zone such as "Europe/Berlin" or "UTC", not %s`, quote(text))
	}
	return zone
}
