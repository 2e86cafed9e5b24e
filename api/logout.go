package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/atoll/atoll/fsm"
)

// logouts records the sessions that have ended before their cookies expire.
type logouts interface {
	add(ctx context.Context, id string) error
	has(r *http.Request, id string) (bool, error)
}

// replicatedLogouts keeps them in the cluster's state. Format 1 has no place for them.
type replicatedLogouts struct{ *server }

func (l replicatedLogouts) add(ctx context.Context, id string) error {
	if l.Store.Format() < fsm.Format2 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	_, err := l.Store.Propose(ctx, fsm.EndSession{ID: id})
	return err
}

func (l replicatedLogouts) has(r *http.Request, id string) (bool, error) {
	var ended bool
	if err := l.Store.View(func(v *fsm.View) { ended = v.SessionEnded(id) }); err != nil || ended || l.Store.Format() < fsm.Format2 {
		return ended, err
	}
	valid, err := l.checkCredential(r, func(v *fsm.View) bool { return !v.SessionEnded(id) })
	return !valid, err
}

// id names the session in logouts. The cookies of earlier releases have no ID, so those of one user end together.
func (sess session) id() string { return cmp.Or(sess.ID, hash(sess.Name)) }

func (s *server) logout(w http.ResponseWriter, r *http.Request) error {
	if err := s.sameOrigin(r); err != nil {
		return err
	}
	s.setCookie(w, r, sessionCookie, "", -time.Second)
	if sess, ok := s.readSession(r); ok {
		// A cookie that was logged out must not be able to fill the log.
		ended, err := s.logouts.has(r, sess.id())
		if err == nil && !ended {
			err = s.logouts.add(r.Context(), sess.id())
		}
		if err != nil {
			return problem(http.StatusServiceUnavailable, "this browser is logged out, but the cluster could not record that, so a copy of its cookie stays valid")
		}
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
