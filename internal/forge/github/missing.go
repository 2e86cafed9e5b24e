package github

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

// missingRetention is how long an entry of missingPulls is kept. It is longer
// than the usual pause between catch-ups.
const missingRetention = 6 * time.Hour

// missingPulls records since when each pull request has been missing. For some
// seconds after a pull request is opened, GitHub answers exactly as if it did
// not exist, so only time can tell the two cases apart.
type missingPulls struct {
	mu    sync.Mutex
	since map[pullKey]time.Time
}

type pullKey struct {
	repo   repoPath
	number int64
}

// missing is the error for a pull request that a visible repository does not have.
func (c *call) missing(number int64) *forge.Error {
	a, key, now := &c.forge.missingPulls, pullKey{c.repoPath, number}, time.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, known := a.since[key]; !known {
		if a.since == nil {
			a.since = map[pullKey]time.Time{}
		}
		maps.DeleteFunc(a.since, func(_ pullKey, since time.Time) bool { return now.Sub(since) > missingRetention })
		a.since[key] = now
	}
	failure := &forge.Error{Op: c.op, Fault: forge.Gone, Status: http.StatusNotFound, Err: fmt.Errorf("%s has no pull request %d", c.fullName(), number)}
	if now.Sub(a.since[key]) < c.forge.config.MissingFor {
		failure.Fault, failure.Err = forge.Unavailable, fmt.Errorf("GitHub does not show pull request %d of %s yet", number, c.fullName())
	}
	return failure
}

func (c *call) found(number int64) {
	a := &c.forge.missingPulls
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.since, pullKey{c.repoPath, number})
}
