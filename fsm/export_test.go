package fsm

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// History lets tests outside the package look at the states of a random history.
type History struct{ w *world }

// AnyHistory calls visit after each step of one.
func AnyHistory(t *testing.T, seed uint64, steps int, visit func(History)) {
	w := newWorld(t)
	w.unchecked = true
	g := generator{rand.New(rand.NewPCG(seed, 0)), w, seed%2 == 1}
	w.run("pause admit post send tasks")
	for range steps {
		w.run(g.next())
		visit(History{w})
	}
}

func (h History) Read(fn func(*View)) { check(h.w.t, h.w.machine.Read(fn)) }

// IsAtRest reports whether nothing but one comment has yet to happen to a pull request, so that a new command would meet this very state.
func (h History) IsAtRest(id PullID) bool {
	pull := read(h.w, func(v *View) Pull { pull, _ := v.Pull(id); return pull })
	messages := slices.DeleteFunc(slices.Clone(h.w.state.messages), func(m Message) bool { return m.Pull != id })
	return pull.Job == 0 && len(messages) <= 1 && pull.State == h.w.pull(id).PullState &&
		!slices.ContainsFunc(h.w.state.queue, func(e QueuedEvent) bool { return e.Pull == id })
}

// Try gives a command to a copy of the cluster, whose outbox has been sent, and returns what has become of it.
func (h History) Try(id PullID, r Request) (Job, []Run) {
	w := *h.w
	w.machine, w.log, w.given = newMachine(w.t), slices.Clip(w.log), map[Placement]Assignment{}
	w.out.Reset()
	check(w.t, w.machine.Restore(bytes.NewReader(snapshotOf(w.t, h.w.machine))))
	w.machine.db.NoSync = true
	w.post(id)
	w.send(id, "")
	w.lastComment++
	w.deliver(Event{Kind: EventComment, Pull: id, User: "sam", Comment: w.lastComment, Written: w.now.Add(2e9), Request: r})
	w.admit(id, Reason{})
	if r.Verb == VerbApply {
		w.run(fmt.Sprint("work ", id.Number))
	}
	var job Job
	var runs []Run
	check(w.t, w.machine.Read(func(v *View) {
		for _, other := range v.Jobs(Page{Scope: Scope(id), Limit: 10, Reverse: true}).Items {
			if other.Comment == w.lastComment {
				job, runs = other, v.RunsOf(other.ID)
			}
		}
	}))
	check(w.t, w.machine.Close())
	return job, runs
}
