package contract

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin/model"
)

// inbox collects webhooks.
type inbox struct {
	url string

	mu      sync.Mutex
	waiting []harness.Webhook
}

func newInbox(t *testing.T) *inbox {
	in := &inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			in.mu.Lock()
			defer in.mu.Unlock()
			in.waiting = append(in.waiting, harness.Webhook{Header: r.Header, Body: body})
		}
	}))
	t.Cleanup(server.Close)
	in.url = server.URL
	return in
}

func (in *inbox) pop() (hook harness.Webhook, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if ok = len(in.waiting) > 0; ok {
		hook, in.waiting = in.waiting[0], in.waiting[1:]
	}
	return hook, ok
}

// next waits for a webhook that is not irrelevant.
func (in *inbox) next(t *testing.T, f forge.Forge) (delivery forge.Delivery) {
	t.Helper()
	harness.Eventually(t, "a webhook", func() bool {
		for delivery.Kind == forge.Irrelevant {
			hook, ok := in.pop()
			if !ok {
				return false
			}
			equal(t, "sent by this kind of forge", f.Sent(hook.Header), true)
			var err error
			delivery, err = f.Parse(hook.Header, hook.Body)
			must(t, err)
			equal(t, "has a reason", delivery.Reason != "", delivery.Kind == forge.Irrelevant)
		}
		return true
	})
	return delivery
}

func checkWebhooks(t *testing.T, d driver) {
	r, in, forged := d.NewRepo(t), newInbox(t), newInbox(t)
	f, reader := d.Connect(t, atollsOwn), newMember(t, d, r, "reader", model.Read)
	r.AddHook(t, in.url, secret)
	p := r.OpenPull(t, "topic", change)
	expect := func(after string, want forge.Delivery) forge.Delivery {
		t.Helper()
		got := in.next(t, f)
		equal(t, "after "+after, got, want, anyTime, cmpopts.IgnoreFields(want, "Access"))
		return got
	}
	changed := forge.Delivery{Kind: forge.Changed, Pull: p.ID(), Sender: d.Author().Name}

	expect("opening", forge.Delivery{Kind: forge.Opened, Pull: p.ID(), Sender: d.Author().Name})
	p.Push(t, again)
	expect("a push", changed)

	const text = "atoll plan -- a+b & 100%"
	id := p.CommentAs(t, reader, text)
	got := expect("a comment", forge.Delivery{
		Kind: forge.Commented, Pull: p.ID(), Sender: reader.Name,
		Comment: forge.Comment{ID: fsm.CommentID(id), Pull: p.ID(), Author: reader.Name, Body: text},
	})
	wantRecent(t, "the comment's time", got.Comment.Written)
	equal(t, "a reader passes for a writer", got.Access == fsm.AccessWrite, false)

	// Any of these that counted would come up in place of a later one.
	p.EditComment(t, id, "atoll apply")
	p.DeleteComment(t, id)
	r.CommentOnIssue(t, "atoll apply")
	p.Review(t, reader, model.Approve)
	p.Label(t, "urgent")
	p.Retitle(t, "a better title")
	r.Push(t, "release", again)

	p.Retarget(t, "release")
	expect("a new base", changed)
	p.SetDraft(t, true)
	p.SetDraft(t, false)
	expect("leaving draft", changed)
	p.Close(t)
	expect("closing", changed)
	p.Reopen(t)
	expect("reopening", changed)
	p.Merge(t)
	expect("merging", changed)

	r.AddHook(t, forged.url, "another secret")
	p.Comment(t, "last")
	equal(t, "the last comment", in.next(t, f).Comment.Body, "last")
	var hook harness.Webhook
	harness.Eventually(t, "the other webhook", func() (ok bool) { hook, ok = forged.pop(); return ok })
	if _, err := f.Parse(hook.Header, hook.Body); !errors.Is(err, forge.ErrSignature) {
		t.Errorf("signed with another secret: got %v, want ErrSignature", err)
	}
	equal(t, "a request without headers passes for a webhook", f.Sent(http.Header{}), false)
}
