package fsm

import (
	"bytes"
	"encoding/binary"
)

// Scope narrows a list to a repository, or with a Number to one pull request.
// The zero value narrows nothing.
type Scope PullID

func (s Scope) key() key {
	switch {
	case s.Repo == Repo{}:
		return nil
	case s.Number == 0:
		return key{}.repo(s.Repo)
	}
	return pullKey(PullID(s))
}

// Page asks for part of a list.
type Page struct {
	// After is the Next of the page before, or empty for the first.
	After   []byte
	Limit   int
	Reverse bool
	Scope   Scope
}

// Listing is part of a list.
type Listing[V any] struct {
	Items []V
	// Next is empty on the last page.
	Next []byte
}

func (t table[V]) page(v *View, prefix key, p Page) (l Listing[V]) {
	c := v.tx.Bucket([]byte(t.name)).Cursor()
	from, step := prefix, c.Next
	if p.Reverse {
		from, step = prefix.past(), c.Prev
	}
	if bytes.HasPrefix(p.After, prefix) && len(p.After) > 0 {
		from = p.After
	}
	k, data := c.Seek(from)
	if p.Reverse && k == nil {
		k, data = c.Last()
	} else if p.Reverse && !bytes.Equal(k, from) {
		k, data = c.Prev()
	}
	for ; k != nil && bytes.HasPrefix(k, prefix); k, data = step() {
		if len(l.Items) == p.Limit {
			l.Next = bytes.Clone(k)
			break
		}
		l.Items = append(l.Items, t.decode(v, data))
	}
	return l
}

// numbered finds a record whose key ends in n. It reads every key, so use it only for an
// operator's request.
func (t table[V]) numbered(v *View, n uint64) (record V, ok bool) {
	suffix := binary.BigEndian.AppendUint64(nil, n)
	c := v.tx.Bucket([]byte(t.name)).Cursor()
	for k, data := c.First(); k != nil; k, data = c.Next() {
		if bytes.HasSuffix(k, suffix) {
			return t.decode(v, data), true
		}
	}
	return record, false
}

// Convert returns the same page with other items.
func Convert[From, To any](l Listing[From], to func(From) To) Listing[To] {
	out := Listing[To]{Next: l.Next}
	for _, item := range l.Items {
		out.Items = append(out.Items, to(item))
	}
	return out
}

// history orders the ids of a table's records within each repository and each pull request.
type history[N ~uint64] struct{ byRepo, byPull table[N] }

func newHistory[N ~uint64](name string) history[N] {
	return history[N]{newTable[N]("repo_" + name), newTable[N]("pull_" + name)}
}

func (h history[N]) add(tx *txn, p PullID, id N) {
	h.byRepo.put(tx, key{}.repo(p.Repo).num(uint64(id)), id)
	h.byPull.put(tx, pullKey(p).num(uint64(id)), id)
}

func (h history[N]) drop(tx *txn, p PullID, id N) {
	h.byRepo.delete(tx, key{}.repo(p.Repo).num(uint64(id)))
	h.byPull.delete(tx, pullKey(p).num(uint64(id)))
}

// pageOf lists records by id, within the page's scope.
func pageOf[N ~uint64, V any](v *View, records table[V], h history[N], p Page) Listing[V] {
	index := h.byPull
	if p.Scope == (Scope{}) {
		return records.page(v, nil, p)
	} else if p.Scope.Number == 0 {
		index = h.byRepo
	}
	return lookUp(v, records, index.page(v, p.Scope.key(), p))
}

func lookUp[N ~uint64, V any](v *View, records table[V], ids Listing[N]) Listing[V] {
	return Convert(ids, func(id N) V {
		record, _ := records.get(v, idKey(id))
		return record
	})
}

var (
	runHistory = newHistory[RunID]("runs")
	jobHistory = newHistory[JobID]("jobs")
)

// Runs lists the runs, oldest first.
func (v *View) Runs(p Page) Listing[Run] { return pageOf(v, runs, runHistory, p) }

// OpenRuns lists the runs that have not ended, by job. It ignores the scope.
func (v *View) OpenRuns(p Page) Listing[Run] { return lookUp(v, runs, openRuns.page(v, nil, p)) }

// JobRuns lists a job's runs. It ignores the scope.
func (v *View) JobRuns(job JobID, p Page) Listing[Run] {
	return lookUp(v, runs, jobRuns.page(v, idKey(job), p))
}

// Jobs lists the jobs, oldest first.
func (v *View) Jobs(p Page) Listing[Job] { return pageOf(v, jobs, jobHistory, p) }

// LastJob returns the id of a pull request's newest job, or 0 if none is on record.
func (v *View) LastJob(id PullID) JobID {
	for _, job := range jobHistory.byPull.page(v, pullKey(id), Page{Limit: 1, Reverse: true}).Items {
		return job
	}
	return 0
}

// AllPulls lists the open and recently closed pull requests, by repository and number.
func (v *View) AllPulls(p Page) Listing[Pull] { return pulls.page(v, p.Scope.key(), p) }

// Messages lists the comments in the outbox, by pull request.
func (v *View) Messages(p Page) Listing[Message] { return messages.page(v, p.Scope.key(), p) }

// AllTasks lists the outbox tasks, by pull request.
func (v *View) AllTasks(p Page) Listing[OutboxTask] { return tasks.page(v, p.Scope.key(), p) }

// AllDueStatuses lists the statuses in the outbox, by pull request.
func (v *View) AllDueStatuses(p Page) Listing[Status] { return dueStatuses.page(v, p.Scope.key(), p) }

// Event returns a waiting event.
func (v *View) Event(id EventID) (QueuedEvent, bool) { return queue.numbered(v, uint64(id)) }

// Message returns a comment in the outbox.
func (v *View) Message(id MessageID) (Message, bool) { return messages.numbered(v, uint64(id)) }

// Task returns an outbox task.
func (v *View) Task(id TaskID) (OutboxTask, bool) { return tasks.numbered(v, uint64(id)) }

// DueStatus returns the status in the outbox that has that revision.
func (v *View) DueStatus(revision uint64) (Status, bool) {
	for _, s := range dueStatuses.scan(v, nil, nil) {
		if s.Revision == revision {
			return s, true
		}
	}
	return Status{}, false
}
