package report

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
)

// commentLines orders the pull requests whose comments a rate limit holds back. Only the
// first in a line tries, so that hundreds do not spend their calls on each comment that is allowed.
type commentLines struct {
	mu sync.Mutex
	// byOwner has a line for each account that owns repositories, which is the least that a forge limits.
	byOwner map[fsm.Repo]*commentLine
}

type commentLine struct {
	waiting []fsm.PullID
	opens   time.Time
}

func ownerOf(id fsm.PullID) fsm.Repo {
	owner, _, _ := strings.Cut(id.Repo.Name, "/")
	return fsm.Repo{Host: id.Repo.Host, Name: owner}
}

// join puts a pull request at the end of its line, if there is one and it is not in it. It reports
// whether it must wait, and for how long if it is the first. The others wait until leave names them.
func (l *commentLines) join(id fsm.PullID) (wait time.Duration, held bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line := l.byOwner[ownerOf(id)]
	if line == nil {
		return 0, false
	}
	if !slices.Contains(line.waiting, id) {
		line.waiting = append(line.waiting, id)
	}
	if line.waiting[0] != id {
		return 0, true
	}
	wait = time.Until(line.opens)
	return wait, wait > 0
}

// hold closes a pull request's line for a time, and begins one if there is none.
func (l *commentLines) hold(id fsm.PullID, pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line := l.byOwner[ownerOf(id)]
	if line == nil {
		line = &commentLine{waiting: []fsm.PullID{id}}
		l.byOwner[ownerOf(id)] = line
	}
	line.opens = time.Now().Add(pause)
}

// leave takes a pull request out of its line, and returns the one that has become the first, if any has.
func (l *commentLines) leave(id fsm.PullID) (next fsm.PullID, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line := l.byOwner[ownerOf(id)]
	if line == nil {
		return next, false
	}
	first := line.waiting[0]
	if line.waiting = slices.DeleteFunc(line.waiting, func(other fsm.PullID) bool { return other == id }); len(line.waiting) == 0 {
		delete(l.byOwner, ownerOf(id))
		return next, false
	}
	return line.waiting[0], first == id
}
