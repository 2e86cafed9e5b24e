package fsm

import "time"

// Message is a comment in the outbox, waiting to be posted on a pull request.
type Message struct {
	ID   MessageID `json:"id"`
	Pull PullID    `json:"pull"`
	Job  JobID     `json:"job"`
	// Run is set if the message is one run's late outcome, not the job's answer.
	Run RunID `json:"run,omitempty"`
	// Answers is the comment that it answers, if any.
	Answers CommentID `json:"answers,omitempty"`
	Created time.Time `json:"created"`
	// Claims counts the attempts that leaders have begun to post it. If it is above zero, the
	// comment may be on the forge already.
	Claims int `json:"claims,omitempty"`
}

// MessageRef names a message.
type MessageRef struct {
	Pull PullID    `json:"pull"`
	ID   MessageID `json:"id"`
}

// Ref names the message.
func (m Message) Ref() MessageRef { return MessageRef{m.Pull, m.ID} }

func (r MessageRef) key() key { return pullKey(r.Pull).num(uint64(r.ID)) }

var messages = newTable[Message]("messages")

const (
	lastMessage counter = "message"
	outboxDepth counter = "outbox_depth"
)

// NextMessage returns a pull request's oldest message in the outbox.
func (v *View) NextMessage(id PullID) (Message, bool) { return messages.first(v, pullKey(id), nil) }

// OutboxDepth counts the comments, statuses and tasks in the outbox.
func (v *View) OutboxDepth() int { return int(outboxDepth.value(v)) }

// PullsInOutbox lists the pull requests with a comment or a status in the outbox. One may appear twice.
func (v *View) PullsInOutbox() []PullID {
	return append(
		distinctPulls(v, messages, func(m Message) PullID { return m.Pull }),
		distinctPulls(v, dueStatuses, func(s Status) PullID { return s.Pull })...)
}

func (tx *txn) enqueueComment(job Job, run RunID) {
	if !job.Rules().OnForge {
		return
	}
	m := Message{ID: MessageID(lastMessage.next(tx)), Pull: job.Pull, Job: job.ID, Run: run, Created: tx.now}
	if run == 0 && job.Trigger != EventFollowUp {
		m.Answers = job.Comment
	}
	tx.putMessage(m)
}

func (tx *txn) putMessage(m Message) {
	messages.put(tx, m.Ref().key(), m)
	outboxDepth.add(tx, 1)
	tx.changed(Change{Topic: TopicOutbox, Pull: m.Pull})
}

func (r MessageRef) get(tx *txn) (Message, *Refusal) {
	m, ok := messages.get(&tx.View, r.key())
	if !ok {
		return m, refuse(NotFound, "message %d is not in the outbox", r.ID)
	}
	return m, nil
}

func (tx *txn) dropMessage(m Message) {
	messages.delete(tx, m.Ref().key())
	outboxDepth.add(tx, -1)
	tx.changed(Change{Topic: TopicQueue, Pull: m.Pull})
	tx.wakeTasks(m.Pull)
}

// ClaimMessage is committed before each attempt to post. It proves that the poster is
// still the leader, and tells later leaders to look for the comment on the forge before
// they post it.
type ClaimMessage struct {
	leaderOnly
	MessageRef
}

func (ClaimMessage) name() string { return "claim_message" }

func (op ClaimMessage) apply(tx *txn) Result {
	m, refusal := op.get(tx)
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	m.Claims++
	messages.put(tx, op.key(), m)
	return Result{}
}

// MessagePosted records the comment that a message became. The plans in it
// count as shown from that comment on.
type MessagePosted struct {
	MessageRef
	Comment CommentID `json:"comment"`
}

func (MessagePosted) name() string { return "message_posted" }

func (op MessagePosted) apply(tx *txn) Result {
	m, refusal := op.get(tx)
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	tx.dropMessage(m)
	for _, run := range tx.RunsOf(m.Job) {
		if ws, _ := tx.Workspace(run.Pull, run.Project); ws.Plan != nil && ws.Plan.Run == run.ID && !run.Hidden() && (!ws.Plan.Same || ws.Plan.Shown == 0) {
			ws.Plan.Shown = op.Comment
			tx.putWorkspace(ws)
		}
		if run.InDoubt {
			run.InterruptionComment = op.Comment
			tx.putRun(run)
		}
	}
	return Result{}
}

// MessageRefused turns a message that the forge will never accept into a dead letter. Its
// plans do not count as shown, and so cannot be applied.
type MessageRefused struct {
	leaderOnly
	MessageRef
	Error string `json:"error"`
}

func (MessageRefused) name() string { return "message_refused" }

func (op MessageRefused) apply(tx *txn) Result {
	m, refusal := op.get(tx)
	if refusal != nil {
		return Result{Refusal: refusal}
	}
	tx.dropMessage(m)
	tx.putDeadLetter(DeadLetter{Pull: m.Pull, Error: op.Error, Message: &m})
	return Result{}
}
