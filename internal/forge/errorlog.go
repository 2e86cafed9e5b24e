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
	// errorRetention is how long a failure is remembered if its call is not
	// made again.
	errorRetention  = 15 * time.Minute
	maxLoggedErrors = 100
)

// ErrorLog remembers which calls to forges are failing, for `atoll status`. The
// zero value is ready.
type ErrorLog struct {
	mu      sync.Mutex
	failing map[errorKey]loggedError
}

// errorKey identifies one kind of call about one target: a pull request, a
// repository or a forge.
type errorKey struct{ target, call string }

type loggedError struct {
	text        string
	first, last time.Time
}

// record stores the outcome of a call. A refused credential is recorded for the
// whole forge.
func (t *ErrorLog) record(host string, s errorKey, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	credential := errorKey{host, "credential"}
	if err == nil {
		delete(t.failing, s)
		if s.call != callParse && s.call != callRemote { // these calls do not test the credential
			delete(t.failing, credential)
		}
		return
	}
	if hasStatus(err, http.StatusUnauthorized) {
		s = credential
	}
	now := time.Now()
	maps.DeleteFunc(t.failing, func(_ errorKey, old loggedError) bool { return now.Sub(old.last) > errorRetention })
	old, known := t.failing[s]
	if !known && len(t.failing) >= maxLoggedErrors && s != credential {
		return
	}
	if t.failing == nil {
		t.failing = map[errorKey]loggedError{}
	}
	// The first error's text is kept, so that a repeated failure changes
	// nothing that has to be replicated.
	t.failing[s] = loggedError{cmp.Or(old.text, fmt.Sprintf("%s: %.400s", s.target, err)), cmp.Or(old.first, now), now}
}

// Lines describes up to limit failures, oldest first, and adds a line if there
// are more.
func (t *ErrorLog) Lines(limit int) (lines []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	failing := slices.SortedFunc(maps.Values(t.failing), func(a, b loggedError) int { return cmp.Or(a.first.Compare(b.first), cmp.Compare(a.text, b.text)) })
	failing = slices.DeleteFunc(failing, func(old loggedError) bool { return time.Since(old.last) > errorRetention })
	for _, failure := range failing[:min(len(failing), limit)] {
		lines = append(lines, fmt.Sprintf("since %s, %s", failure.first.UTC().Format(time.TimeOnly+" MST"), failure.text))
	}
	if len(failing) > limit {
		lines = append(lines, "and more: see the node's log")
	}
	return lines
}
