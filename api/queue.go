package api

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

func (s *server) queueRoutes() {
	event := func(v *fsm.View, in *byID) (fsm.QueuedEvent, error) {
		e, ok := v.Event(fsm.EventID(in.ID))
		return e, found(ok, "waiting event", in.ID)
	}
	handleRead(s, route{"GET /v1/queue", "list-queue", "List the events that are waiting"}, func(v *fsm.View, q *wire.Query) (wire.List[wire.Event], error) {
		return listOf(s, v, *q, v.Queue, nil, func(e fsm.QueuedEvent) wire.Event { return eventToWire(v, e) })
	})
	handleRead(s, route{"GET /v1/queue/{id}", "show-event", "Show a waiting event"}, func(v *fsm.View, in *byID) (wire.Event, error) {
		e, err := event(v, in)
		return eventToWire(v, e), err
	})
	handleAction(s, route{"POST /v1/queue/{id}/retry", "retry-event", "Try a waiting event again soon"}, func(ctx context.Context, in *byID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			e, err := event(v, in)
			return fsm.RetryNow{Pull: e.Pull}, auditEntryOn(ctx, e.Pull, id(e.ID)), err
		})
	})
	handleAction(s, route{"DELETE /v1/queue/{id}", "drop-event", "Drop a waiting event; a command is answered as cancelled"}, func(ctx context.Context, in *byID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			e, err := event(v, in)
			op := fsm.DropEvent{Pull: e.Pull, Event: e.ID, User: callOf(ctx).name, AssumeStop: v.Format() >= fsm.Format2}
			if e.Kind == fsm.EventLockGranted && v.Format() >= fsm.Format2 {
				op.Notice = op.User + " has dropped the plan that was waiting for a lock.\nThis pull request has lost that lock and its place in line.\nPlan again to ask for it anew."
			}
			return op, auditEntryOn(ctx, e.Pull, id(e.ID)), err
		})
	})

	handleList(s, route{"GET /v1/outbox", "list-outbox", "List the comments, statuses, merges and notices that are waiting to be sent"},
		outbox, func(item outboxItem) fsm.PullID { return item.drop.Pull }, func(item outboxItem) wire.Owed { return item.Owed })
	handleRead(s, route{"GET /v1/outbox/{id}", "show-owed", "Show an item in the outbox"}, func(v *fsm.View, in *byOpaqueID) (wire.Owed, error) {
		item, err := findOutboxItem(v, in.ID)
		return item.Owed, err
	})
	handleAction(s, route{"POST /v1/outbox/{id}/retry", "retry-owed", "Try to send an outbox item again soon"}, func(ctx context.Context, in *byOpaqueID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			item, err := findOutboxItem(v, in.ID)
			return fsm.RetryNow{Pull: item.drop.Pull}, auditEntryOn(ctx, item.drop.Pull, item.ID), err
		})
	})
	handleAction(s, route{"DELETE /v1/outbox/{id}", "drop-owed", "Set an outbox item aside without sending it"}, func(ctx context.Context, in *byOpaqueID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			item, err := findOutboxItem(v, in.ID)
			item.drop.User = callOf(ctx).name
			return item.drop, auditEntryOn(ctx, item.drop.Pull, item.ID), err
		})
	})

	handleList(s, route{"GET /v1/set-aside", "list-set-aside", "List the items that were set aside after they kept failing"},
		(*fsm.View).DeadLetters, func(letter fsm.DeadLetter) fsm.PullID { return letter.Pull }, deadLetterToWire)
	handleRead(s, route{"GET /v1/set-aside/{id}", "show-set-aside", "Show an item that was set aside"}, func(v *fsm.View, in *byID) (wire.Aside, error) {
		letter, ok := v.DeadLetter(in.ID)
		return deadLetterToWire(letter), found(ok, "set-aside item", in.ID)
	})
	handleAction(s, route{"POST /v1/set-aside/{id}/retry", "retry-set-aside", "Put an item back in the queue or the outbox"}, func(ctx context.Context, in *byID) error {
		return s.performOnDeadLetter(ctx, in.ID, fsm.RetryDeadLetter{ID: in.ID})
	})
	handleAction(s, route{"DELETE /v1/set-aside/{id}", "drop-set-aside", "Delete an item that was set aside"}, func(ctx context.Context, in *byID) error {
		return s.performOnDeadLetter(ctx, in.ID, fsm.DropDeadLetter{ID: in.ID})
	})
}

// performOnDeadLetter proposes an op, with an audit entry that says what the dead letter was.
func (s *server) performOnDeadLetter(ctx context.Context, id uint64, op fsm.Op) error {
	return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
		letter, _ := v.DeadLetter(id) // the op refuses one that is missing
		what := "event"
		switch {
		case letter.Message != nil:
			what = messageItem(*letter.Message).About
		case letter.Status != nil:
			what = "the status " + statusItem(*letter.Status).About
		case letter.Task != nil:
			what = taskItem(*letter.Task).About
		case letter.Event != nil && letter.Event.Request.Verb != "":
			what = fmt.Sprintf("the %s of %s", letter.Event.Request.Verb, letter.Event.User)
		case letter.Event != nil:
			what = fmt.Sprintf("a %s event", letter.Event.Kind)
		}
		return op, auditEntryOn(ctx, letter.Pull, fmt.Sprintf("set-aside item %d, %s", id, what)), nil
	})
}

func eventToWire(v *fsm.View, e fsm.QueuedEvent) wire.Event {
	out := wire.Event{ID: id(e.ID), Kind: string(e.Kind), Subject: subject(e.Pull), User: e.User, Command: string(e.Request.Verb), Enqueued: e.Enqueued}
	pull, _ := v.Pull(e.Pull)
	switch message, unsent := v.NextMessage(e.Pull); {
	case e.Examined && pull.Job != 0:
		out.WaitsFor = fmt.Sprintf("job %d to end", pull.Job)
	case e.Examined && unsent:
		out.WaitsFor = fmt.Sprintf("%s to accept the answer to job %d", e.Pull.Repo.Host, message.Job)
	default:
		out.WaitsFor = e.Pull.Repo.Host + " to return the pull request's current state"
	}
	return out
}

func deadLetterToWire(letter fsm.DeadLetter) wire.Aside {
	out := wire.Aside{ID: id(letter.ID), Kind: "event", Subject: subject(letter.Pull), Error: letter.Error, Time: letter.Time}
	switch {
	case letter.Message != nil:
		out.Kind = "comment"
	case letter.Status != nil:
		out.Kind = "status"
	case letter.Task != nil:
		out.Kind = "notice"
	}
	return out
}

// outboxItem is a comment, a status or a task in the outbox.
type outboxItem struct {
	wire.Owed
	drop fsm.DropFromOutbox
}

func acceptance(pull fsm.PullID) string { return pull.Repo.Host + " to accept it" }

func messageItem(m fsm.Message) outboxItem {
	return outboxItem{
		wire.Owed{ID: "comment-" + id(m.ID), Kind: "comment", Subject: subject(m.Pull), About: "the answer to job " + id(m.Job), Created: m.Created, WaitsFor: acceptance(m.Pull)},
		fsm.DropFromOutbox{Pull: m.Pull, Message: m.ID},
	}
}

func taskItem(task fsm.OutboxTask) outboxItem {
	out := wire.Owed{ID: "errand-" + id(task.ID), Kind: "merge", Subject: subject(task.Pull), About: "the automerge of " + task.State.Head.Short(), Created: task.Created}
	out.WaitsFor = task.Pull.Repo.Host + " to accept the comments and statuses, and then the merge"
	if task.Notice != nil {
		out.Kind, out.About, out.WaitsFor = "notice", "the apply of "+task.Notice.Project.String(), "its receivers to accept it"
	}
	return outboxItem{out, fsm.DropFromOutbox{Pull: task.Pull, Task: task.ID}}
}

func statusItem(s fsm.Status) outboxItem {
	about := fmt.Sprintf("%s %s", s.Stage, s.State)
	if s.Project != (fsm.Project{}) {
		about += " for " + s.Project.String()
	}
	return outboxItem{wire.Owed{ID: "status-" + id(s.Revision), Kind: "status", Subject: subject(s.Pull), About: about, WaitsFor: acceptance(s.Pull)}, fsm.DropFromOutbox{Pull: s.Pull, Status: &s.StatusRef}}
}

func findOutboxItem(v *fsm.View, id string) (outboxItem, error) {
	table, number, _ := strings.Cut(id, "-")
	n, _ := strconv.ParseUint(number, 10, 64)
	switch table {
	case "comment":
		m, ok := v.Message(fsm.MessageID(n))
		return messageItem(m), found(ok, "outbox item", id)
	case "errand":
		task, ok := v.Task(fsm.TaskID(n))
		return taskItem(task), found(ok, "outbox item", id)
	}
	s, ok := v.DueStatus(n)
	return statusItem(s), found(ok && table == "status", "outbox item", id)
}

// outbox lists the comments, tasks and statuses as one list. A cursor's first byte says
// which of the three it is in.
func outbox(v *fsm.View, p fsm.Page) fsm.Listing[outboxItem] {
	tables := []func(fsm.Page) fsm.Listing[outboxItem]{
		func(p fsm.Page) fsm.Listing[outboxItem] { return fsm.Convert(v.Messages(p), messageItem) },
		func(p fsm.Page) fsm.Listing[outboxItem] { return fsm.Convert(v.AllTasks(p), taskItem) },
		func(p fsm.Page) fsm.Listing[outboxItem] { return fsm.Convert(v.AllDueStatuses(p), statusItem) },
	}
	if p.Reverse {
		slices.Reverse(tables)
	}
	var at byte
	if len(p.After) > 0 {
		at, p.After = p.After[0], p.After[1:]
	}
	var out fsm.Listing[outboxItem]
	for ; int(at) < len(tables) && out.Next == nil; at++ {
		part := tables[at](p)
		out.Items, p.After, p.Limit = append(out.Items, part.Items...), nil, p.Limit-len(part.Items)
		if part.Next != nil {
			out.Next = append([]byte{at}, part.Next...)
		}
	}
	return out
}
