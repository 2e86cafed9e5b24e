package soak

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

var repo = fsm.Repo{Host: "forge.example", Name: "ops/infra"}

// standIn is a forge that remembers only the open pull requests. A real one
// would take hours over this many, and its clock cannot be shifted.
type standIn struct {
	// The methods that are left out are for failures, of which there are none.
	forge.Forge
	remote string
	now    func() time.Time

	mu       sync.Mutex
	comments fsm.CommentID
	open     map[int64]*pull
}

type pull struct {
	state fsm.PullState
	// planned and answered receive for each final plan status and each comment.
	planned, answered chan struct{}
}

func (*standIn) Host() string               { return repo.Host }
func (*standIn) Login() string              { return "atoll-bot" }
func (*standIn) Limits() forge.Limits       { return forge.Limits{Comment: 65536, StatusDescription: 140} }
func (*standIn) Sent(http.Header) bool      { return true }
func (*standIn) Ping(context.Context) error { return nil }
func (*standIn) HeadRef(int64) string       { return "refs/heads/main" }

func (*standIn) Parse(_ http.Header, body []byte) (d forge.Delivery, err error) {
	err = json.Unmarshal(body, &d)
	return d, err
}

func (*standIn) CanWrite(context.Context, fsm.Repo, string, fsm.Access) (bool, error) {
	return true, nil
}

func (f *standIn) Remote(context.Context, fsm.Repo) (forge.Remote, error) {
	return forge.Remote{URL: f.remote}, nil
}

func (f *standIn) OpenPulls(context.Context, fsm.Repo) ([]forge.Pull, time.Time, error) {
	return nil, f.now(), nil
}

func (*standIn) MergedSince(context.Context, fsm.Repo, time.Time) ([]fsm.PullID, error) {
	return nil, nil
}

func (*standIn) CommentsSince(context.Context, fsm.Repo, time.Time) ([]forge.Comment, error) {
	return nil, nil
}

func (f *standIn) set(number int64, p *pull) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open[number] = p; p == nil {
		delete(f.open, number)
	}
}

func (f *standIn) get(id fsm.PullID) *pull {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p := f.open[id.Number]; p != nil {
		return p
	}
	return &pull{planned: make(chan struct{}, 1), answered: make(chan struct{}, 1)}
}

func (f *standIn) nextComment() fsm.CommentID {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.comments++
	return f.comments
}

func (f *standIn) Pull(_ context.Context, id fsm.PullID) (forge.Pull, error) {
	return forge.Pull{ID: id, State: f.get(id).state, Now: f.now()}, nil
}

func (f *standIn) PostComment(_ context.Context, id fsm.PullID, _ string) (fsm.CommentID, error) {
	comment := f.nextComment()
	f.get(id).answered <- struct{}{}
	return comment, nil
}

func (f *standIn) SetStatus(_ context.Context, id fsm.PullID, s forge.Status) (time.Time, error) {
	if s.Context == "atlantis/plan" && s.State == forge.Success {
		f.get(id).planned <- struct{}{}
	}
	return time.Now(), nil
}
