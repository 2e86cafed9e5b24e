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
	list(s, route{"GET /v1/queue", "list-queue", "List the events that are waiting"},
		(*fsm.View).Queue, func(e fsm.QueuedEvent) fsm.PullID { return e.Pull }, eventToWire)
	show(s, route{"GET /v1/queue/{id}", "show-event", "Show a waiting event"}, func(v *fsm.View, in *byID) (wire.Event, error) {
		e, err := event(v, in)
		return eventToWire(e), err
	})
	act(s, route{"POST /v1/queue/{id}/retry", "retry-event", "Try a waiting event again soon"}, func(ctx context.Context, in *byID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			e, err := event(v, in)
			return fsm.RetryNow{Pull: e.Pull}, auditEntryOn(ctx, e.Pull, id(e.ID)), err
		})
	})
	act(s, route{"DELETE /v1/queue/{id}", "drop-event", "Drop a waiting event; a command is answered as cancelled"}, func(ctx context.Context, in *byID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			e, err := event(v, in)
			return fsm.DropEvent{Pull: e.Pull, Event: e.ID, User: callOf(ctx).name}, auditEntryOn(ctx, e.Pull, id(e.ID)), err
		})
	})

	list(s, route{"GET /v1/outbox", "list-outbox", "List the comments, statuses, merges and notices that are owed"},
		outbox, func(o owed) fsm.PullID { return o.drop.Pull }, func(o owed) wire.Owed { return o.Owed })
	show(s, route{"GET /v1/outbox/{id}", "show-owed", "Show something that is owed"}, func(v *fsm.View, in *byOpaqueID) (wire.Owed, error) {
		o, err := findOwed(v, in.ID)
		return o.Owed, err
	})
	act(s, route{"POST /v1/outbox/{id}/retry", "retry-owed", "Try to send it again soon"}, func(ctx context.Context, in *byOpaqueID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			o, err := findOwed(v, in.ID)
			return fsm.RetryNow{Pull: o.drop.Pull}, auditEntryOn(ctx, o.drop.Pull, o.ID), err
		})
	})
	act(s, route{"DELETE /v1/outbox/{id}", "drop-owed", "Set it aside, so that it blocks nothing"}, func(ctx context.Context, in *byOpaqueID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			o, err := findOwed(v, in.ID)
			o.drop.User = callOf(ctx).name
			return o.drop, auditEntryOn(ctx, o.drop.Pull, o.ID), err
		})
	})

	list(s, route{"GET /v1/set-aside", "list-set-aside", "List what was given up on"},
		(*fsm.View).DeadLetters, func(a fsm.DeadLetter) fsm.PullID { return a.Pull }, deadLetterToWire)
	show(s, route{"GET /v1/set-aside/{id}", "show-set-aside", "Show something that was given up on"}, func(v *fsm.View, in *byID) (wire.Aside, error) {
		a, ok := v.DeadLetter(in.ID)
		return deadLetterToWire(a), found(ok, "item set aside as", in.ID)
	})
	act(s, route{"POST /v1/set-aside/{id}/retry", "retry-set-aside", "Put it back in the queue or the outbox"}, func(ctx context.Context, in *byID) error {
		return s.perform(ctx, fsm.RetryDeadLetter{ID: in.ID}, auditEntry(ctx))
	})
	act(s, route{"DELETE /v1/set-aside/{id}", "drop-set-aside", "Forget it"}, func(ctx context.Context, in *byID) error {
		return s.perform(ctx, fsm.DropDeadLetter{ID: in.ID}, auditEntry(ctx))
	})
}

func eventToWire(e fsm.QueuedEvent) wire.Event {
	return wire.Event{ID: id(e.ID), Kind: string(e.Kind), Subject: subject(e.Pull), User: e.User, Command: string(e.Request.Verb), Enqueued: e.Enqueued}
}

func deadLetterToWire(a fsm.DeadLetter) wire.Aside {
	out := wire.Aside{ID: id(a.ID), Kind: "event", Subject: subject(a.Pull), Error: a.Error, Time: a.Time}
	switch {
	case a.Message != nil:
		out.Kind = "comment"
	case a.Status != nil:
		out.Kind = "status"
	case a.Task != nil:
		out.Kind = "notice"
	}
	return out
}

// owed is a record of any of the outbox's three tables.
type owed struct {
	wire.Owed
	drop fsm.DropFromOutbox
}

func owedMessage(m fsm.Message) owed {
	return owed{
		wire.Owed{ID: "comment-" + id(m.ID), Kind: "comment", Subject: subject(m.Pull), About: "the answer to job " + id(m.Job), Created: m.Created},
		fsm.DropFromOutbox{Pull: m.Pull, Message: m.ID},
	}
}

func owedTask(e fsm.OutboxTask) owed {
	out := wire.Owed{ID: "errand-" + id(e.ID), Kind: "merge", Subject: subject(e.Pull), About: "the automerge of " + e.State.Head.Short(), Created: e.Created}
	if e.Notice != nil {
		out.Kind, out.About = "notice", "the apply of "+e.Notice.Project.String()
	}
	return owed{out, fsm.DropFromOutbox{Pull: e.Pull, Task: e.ID}}
}

func owedStatus(s fsm.Status) owed {
	about := fmt.Sprintf("%s %s", s.Stage, s.State)
	if s.Project != (fsm.Project{}) {
		about += " for " + s.Project.String()
	}
	return owed{wire.Owed{ID: "status-" + id(s.Revision), Kind: "status", Subject: subject(s.Pull), About: about}, fsm.DropFromOutbox{Pull: s.Pull, Status: &s.StatusRef}}
}

func findOwed(v *fsm.View, id string) (owed, error) {
	table, number, _ := strings.Cut(id, "-")
	n, _ := strconv.ParseUint(number, 10, 64)
	switch table {
	case "comment":
		m, ok := v.Message(fsm.MessageID(n))
		return owedMessage(m), found(ok, "owed", id)
	case "errand":
		e, ok := v.Task(fsm.TaskID(n))
		return owedTask(e), found(ok, "owed", id)
	}
	s, ok := v.DueStatus(n)
	return owedStatus(s), found(ok && table == "status", "owed", id)
}

// outbox lists the three tables one after another. A cursor's first byte says which it is in.
func outbox(v *fsm.View, p fsm.Page) fsm.Listing[owed] {
	tables := []func(fsm.Page) fsm.Listing[owed]{
		func(p fsm.Page) fsm.Listing[owed] { return fsm.Convert(v.Messages(p), owedMessage) },
		func(p fsm.Page) fsm.Listing[owed] { return fsm.Convert(v.AllTasks(p), owedTask) },
		func(p fsm.Page) fsm.Listing[owed] { return fsm.Convert(v.AllDueStatuses(p), owedStatus) },
	}
	if p.Reverse {
		slices.Reverse(tables)
	}
	var at byte
	if len(p.After) > 0 {
		at, p.After = p.After[0], p.After[1:]
	}
	var out fsm.Listing[owed]
	for ; int(at) < len(tables) && out.Next == nil; at++ {
		part := tables[at](p)
		out.Items, p.After, p.Limit = append(out.Items, part.Items...), nil, p.Limit-len(part.Items)
		if part.Next != nil {
			out.Next = append([]byte{at}, part.Next...)
		}
	}
	return out
}
