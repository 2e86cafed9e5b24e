package forge

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// errorMemory is how long a failure counts if its call is not made again.
	errorMemory     = 15 * time.Minute
	maxLoggedErrors = 100
)

// ErrorLog remembers which calls to forges are failing, for `atoll status`. The
// zero value is ready.
type ErrorLog struct {
	mu   sync.Mutex
	open map[subject]loggedError
}

// subject is one kind of call about one place: a pull request, a repository or a forge.
type subject struct{ place, call string }

type loggedError struct {
	text        string
	first, last time.Time
}

// note records how a call went. A credential that is refused is the whole forge's trouble.
func (t *ErrorLog) note(host string, s subject, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	credential := subject{host, "credential"}
	if err == nil {
		delete(t.open, s)
		if s.call != callParse && s.call != callRemote { // these prove nothing of it
			delete(t.open, credential)
		}
		return
	}
	if HasStatus(err, http.StatusUnauthorized) {
		s = credential
	}
	now := time.Now()
	maps.DeleteFunc(t.open, func(_ subject, old loggedError) bool { return now.Sub(old.last) > errorMemory })
	old, known := t.open[s]
	if !known && len(t.open) >= maxLoggedErrors && s != credential {
		return
	}
	if t.open == nil {
		t.open = map[subject]loggedError{}
	}
	// The first text stays, so that a repeated failure is no news to replicate.
	t.open[s] = loggedError{cmp.Or(old.text, fmt.Sprintf("%s: %.400s", s.place, err)), cmp.Or(old.first, now), now}
}

// Lines describes up to limit troubles, oldest first, and counts the rest.
func (t *ErrorLog) Lines(limit int) (lines []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	open := slices.SortedFunc(maps.Values(t.open), func(a, b loggedError) int { return cmp.Or(a.first.Compare(b.first), cmp.Compare(a.text, b.text)) })
	open = slices.DeleteFunc(open, func(old loggedError) bool { return time.Since(old.last) > errorMemory })
	for _, trouble := range open[:min(len(open), limit)] {
		lines = append(lines, fmt.Sprintf("since %s, %s", trouble.first.UTC().Format(time.TimeOnly+" MST"), trouble.text))
	}
	if len(open) > limit {
		lines = append(lines, "and more, which its log has")
	}
	return lines
}
