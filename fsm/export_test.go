package fsm

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// History lets tests outside the package look at the states of a random history.
type History struct{ w *world }

// AnyHistory calls visit after each step of one.
func AnyHistory(t *testing.T, seed uint64, steps int, layered bool, visit func(History)) {
	w := newWorld(t)
	w.unchecked = true
	g := generator{rand.New(rand.NewPCG(seed, 0)), w, seed%2 == 1}
	if layered {
		for d := newDeployment(w, false); steps > 0; steps-- {
			d.run(d.next(g, &strings.Builder{}))
			visit(History{w})
		}
		return
	}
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
	if d := h.w.deployment; d != nil && pull.State.Base == d.main {
		pull.State.Base = ""
	}
	return pull.Job == 0 && len(messages) <= 1 && pull.State == h.w.pull(id).PullState &&
		!slices.ContainsFunc(h.w.state.queue, func(e QueuedEvent) bool { return e.Pull == id })
}

// Try gives a command to a copy of the cluster, whose outbox has been sent, and returns what has become of it.
func (h History) Try(id PullID, r Request) (Job, []Run) {
	w := *h.w
	w.machine, w.log, w.given = newMachine(w.t), slices.Clip(w.log), map[Placement]Assignment{}
	w.out.Reset()
	if w.deployment != nil {
		d := *w.deployment
		d.world, d.deployed, d.planned, d.shown, d.branches = &w, maps.Clone(d.deployed), maps.Clone(d.planned), maps.Clone(d.shown), maps.Clone(d.branches)
		for id, b := range d.branches {
			d.branches[id] = new(*b)
			d.branches[id].applies = maps.Clone(b.applies)
		}
		w.deployment = &d
	}
	check(w.t, w.machine.Restore(bytes.NewReader(snapshotOf(w.t, h.w.machine))))
	w.machine.db.NoSync = true
	w.post(id)
	w.send(id, "")
	w.lastComment++
	comment := w.lastComment
	w.deliver(Event{Kind: EventComment, Pull: id, User: "sam", Comment: comment, Written: w.now.Add(2e9), Request: r})
	w.admit(id, Reason{})
	w.run(fmt.Sprint("work ", id.Number))
	var job Job
	var runs []Run
	check(w.t, w.machine.Read(func(v *View) {
		for _, other := range v.Jobs(Page{Scope: Scope(id), Limit: 10, Reverse: true}).Items {
			if other.Comment == comment && other.Trigger == EventComment {
				job, runs = other, v.RunsOf(other.ID)
			}
		}
	}))
	check(w.t, w.machine.Close())
	return job, runs
}
