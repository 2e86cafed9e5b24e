package fsm

import "time"

// MaxQueue is the number of waiting events beyond which new ones are refused.
const MaxQueue = 100_000

// EventKind says what an event asks for.
type EventKind string

// The kinds of event.
const (
	// EventPullChanged makes the leader read the pull request from the forge. It carries no head and
	// no state, which makes it harmless to repeat and to reorder.
	EventPullChanged EventKind = "sync"
	// EventComment is a comment addressed to Atoll.
	EventComment EventKind = "comment"
	// EventDenied comes from a repository outside the allowlist, which is told so.
	EventDenied EventKind = "denied"
	// EventLockGranted is queued by the state machine itself, when a pull request is granted a lock
	// that it waited for.
	EventLockGranted EventKind = "grant"
	// EventOperator is never queued. It marks a job that came through the admin API.
	EventOperator EventKind = "operator"
	// EventFollowUp and EventMerged are never queued either. They mark a job that follows another in the same
	// command, and the one that a merge begins. They need Format2.
	EventFollowUp EventKind = "follow_up"
	EventMerged   EventKind = "merged"
)

// Event is a webhook, reduced to what Atoll needs. It can also come from catch-up, in
// which the leader polls the forge for what missed webhooks would have said.
type Event struct {
	Kind EventKind `json:"kind"`
	Pull PullID    `json:"pull"`
	// Key, if set, identifies the event on its pull request: another with the
	// same key is dropped for EventRetention.
	Key  string `json:"key,omitempty"`
	User string `json:"user,omitempty"`
	// Received is when a node first had the event, by that node's clock.
	Received time.Time `json:"heard,omitzero"`

	Comment CommentID `json:"comment,omitempty"`
	// Written is the comment's time by the forge's clock.
	Written time.Time `json:"written,omitzero"`
	Access  Access    `json:"access,omitempty"`
	Request Request   `json:"request,omitzero"`
}

// Valid reports whether Enqueue would take an event of this form.
func (e Event) Valid() bool {
	return (e.Kind == EventPullChanged || e.Kind == EventComment || e.Kind == EventDenied) &&
		e.Pull.Number > 0 && len(e.Pull.Repo.String())+len(e.Key) < 2048
}

// Request is what a comment asks for.
type Request struct {
	Verb     Verb     `json:"verb,omitempty"`
	Selector Selector `json:"selector,omitzero"`
	// More are the selectors after the first, if the comment gives -d or -p several times.
	More []Selector `json:"more,omitempty" format:"2"`
	// Args are the words after "--", and Operands those of import and state rm.
	Args     []string `json:"args,omitempty"`
	Operands []string `json:"operands,omitempty"`
	Verbose  bool     `json:"verbose,omitempty"`
	// Destroy is set on the plan that the comment "destroy" asks for. Its Args begin with -destroy.
	Destroy bool `json:"destroy,omitempty" format:"2"`
	// NoAutomerge and MergeMethod belong to apply.
	NoAutomerge bool        `json:"no_automerge,omitempty"`
	MergeMethod MergeMethod `json:"merge_method,omitempty"`
	// PolicySet and ClearApprovals belong to approve_policies.
	PolicySet      string `json:"policy_set,omitempty"`
	ClearApprovals bool   `json:"clear_approvals,omitempty"`
	// Refusal is set once it is known that the command will be refused.
	Refusal Reason `json:"refusal,omitzero"`
}

// Selections lists all the request's selectors.
func (r Request) Selections() []Selector { return append([]Selector{r.Selector}, r.More...) }

// IsMatched reports whether it is the leader who finds the projects that the request selects: see JobOptions.Matches.
func (r Request) IsMatched() bool { return r.Selector.Pattern || len(r.More) > 0 }

// Format is the format that the cluster needs to carry out the request.
func (r Request) Format() Format {
	if r.Destroy || len(r.More) > 0 || r.Verb == VerbForceUnlock {
		return Format2
	}
	return Format1
}

// QueuedEvent is an event that has not been consumed.
type QueuedEvent struct {
	ID EventID `json:"id"`
	Event
	Enqueued time.Time `json:"enqueued"`
	// Examined is set when the leader has checked the event, and it only
	// awaits its turn.
	Examined bool `json:"examined,omitempty"`
}

var (
	// queue is keyed by pull request, then id.
	queue      = newTable[QueuedEvent]("queue")
	seenEvents = newTable[struct{}]("seen_events")
	// unexamined has, by id, when each event arrived that is not Examined.
	unexamined = newTable[time.Time]("unexamined")
)

const (
	lastEvent  counter = "event"
	queueDepth counter = "queue_depth"
)

func (e QueuedEvent) key() key { return pullKey(e.Pull).num(uint64(e.ID)) }

// QueueDepth counts the events that have not been consumed.
func (v *View) QueueDepth() int { return int(queueDepth.value(v)) }

// Queue lists the waiting events, by pull request and then in order.
func (v *View) Queue(p Page) Listing[QueuedEvent] { return queue.page(v, p.Scope.key(), p) }

// Seen reports whether Enqueue would drop e as a duplicate.
func (v *View) Seen(e Event) bool {
	_, seen := seenEvents.get(v, pullKey(e.Pull).str(e.Key))
	return seen
}

// PullsWithEvents lists the pull requests that have waiting events.
func (v *View) PullsWithEvents() []PullID {
	return distinctPulls(v, queue, func(e QueuedEvent) PullID { return e.Pull })
}

// distinctPulls lists the pull requests in a table that is keyed by them,
// reading one record of each.
func distinctPulls[V any](v *View, t table[V], pullOf func(V) PullID) (ids []PullID) {
	for r, ok := t.first(v, nil, nil); ok; r, ok = t.first(v, nil, pullKey(pullOf(r)).past()) {
		ids = append(ids, pullOf(r))
	}
	return ids
}

// Enqueue adds events to the queue, except those that it has seen before.
type Enqueue struct {
	Events []Event `json:"events"`
}

func (Enqueue) name() string { return "enqueue" }

func (op Enqueue) apply(tx *txn) (result Result) {
	room, fresh := MaxQueue-tx.QueueDepth(), make([]Event, 0, len(op.Events))
	for i, e := range op.Events {
		if !e.Valid() {
			return refused(Invalid, "an event of kind %q for %s cannot be queued", e.Kind, e.Pull)
		}
		if tx.Seen(e) {
			result.Repeats = append(result.Repeats, i)
			continue
		}
		if len(fresh) >= room {
			return refused(Full, "the queue is at its limit of %d waiting events", MaxQueue)
		}
		if e.Key != "" {
			k := pullKey(e.Pull).str(e.Key)
			seenEvents.put(tx, k, struct{}{})
			tx.expireAfter(EventRetention, seenEvents.name, k)
		}
		fresh = append(fresh, e)
	}
	if result.Queued = len(fresh); result.Queued > 0 {
		tx.enqueue(fresh...)
	}
	return result
}

func (tx *txn) enqueue(events ...Event) {
	first := lastEvent.add(tx, len(events)) - uint64(len(events)) + 1
	for i, e := range events {
		q := QueuedEvent{ID: EventID(first + uint64(i)), Event: e, Enqueued: tx.now}
		queue.put(tx, q.key(), q)
		unexamined.put(tx, idKey(q.ID), q.Enqueued)
		tx.changed(Change{Topic: TopicQueue, Pull: e.Pull})
	}
	queueDepth.add(tx, len(events))
}

func (tx *txn) consume(e QueuedEvent) {
	queue.delete(tx, e.key())
	unexamined.delete(tx, idKey(e.ID))
	queueDepth.add(tx, -1)
	tx.wakeTasks(e.Pull)
	tx.changed(Change{Topic: TopicQueue, Pull: e.Pull})
}

// GiveUpEvent turns an event that keeps failing into a dead letter, and tells its pull request.
type GiveUpEvent struct {
	leaderOnly
	Pull  PullID  `json:"pull"`
	Event EventID `json:"event"`
	Error string  `json:"error"`
	// AssumeStop does what assumeStop says.
	AssumeStop bool `json:"assume_stop,omitempty" format:"2"`
}

func (GiveUpEvent) name() string { return "set_event_aside" }

func (op GiveUpEvent) apply(tx *txn) Result {
	e, ok := queue.get(&tx.View, pullKey(op.Pull).num(uint64(op.Event)))
	if !ok {
		return refused(NotFound, "event %d is not in the queue", op.Event)
	}
	tx.consume(e)
	tx.putDeadLetter(DeadLetter{Pull: e.Pull, Error: op.Error, Event: &e})
	job := tx.newJob(e)
	job.Refusal = Reason{Cause: CauseDeadLetter, Text: op.Error}
	if e.Kind == EventLockGranted {
		tx.releaseGrants(job)
	}
	tx.finishAndComment(job)
	if op.AssumeStop {
		tx.assumeStop(e)
	}
	return Result{}
}
