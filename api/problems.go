package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/store/blob"
)

// huma creates its own errors, such as validation errors, through huma.NewError.
// Replacing it gives them the same form as all other errors.
func init() {
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		if status == http.StatusUnprocessableEntity {
			status = http.StatusBadRequest
		}
		var details []string
		for _, cause := range causes {
			if d, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
				details = append(details, d.Location+": "+d.Message) // not the value, which may be a secret
			} else if cause != nil {
				details = append(details, cause.Error())
			}
		}
		if len(details) > 0 {
			message = strings.Join(details, "; ")
		}
		return &wire.Problem{Title: http.StatusText(status), Status: status, Detail: message}
	}
}

func problem(status int, format string, args ...any) error {
	return &wire.Problem{Status: status, Detail: fmt.Sprintf(format, args...)}
}

// found returns a 404 problem if a lookup failed, and otherwise nil.
func found(ok bool, what string, id any) error {
	if ok {
		return nil
	}
	return problem(http.StatusNotFound, "there is no %s %.200s", what, fmt.Sprint(id))
}

var refusalStatus = map[fsm.RefusalCode]int{
	fsm.Invalid: http.StatusBadRequest, fsm.NotFound: http.StatusNotFound,
	fsm.Fenced: http.StatusConflict, fsm.Conflict: http.StatusConflict, fsm.Full: http.StatusServiceUnavailable,
}

// problemOf chooses the status for an error. An unexpected error is logged, and its
// text is not shown to the caller.
func (s *server) problemOf(pattern string, err error) *wire.Problem {
	p := &wire.Problem{Detail: err.Error()}
	switch refusal, refused := errors.AsType[*fsm.Refusal](err); {
	case refused:
		p.Status = refusalStatus[refusal.Code]
	case errors.Is(err, store.ErrUnavailable) || errors.Is(err, context.Canceled):
		p.Status = http.StatusServiceUnavailable
	case errors.Is(err, blob.ErrNotFound):
		p.Status = http.StatusGone
	case !errors.As(err, &p):
		s.quiet.Error("request failed", "route", pattern, "error", err)
		p.Status, p.Detail = http.StatusInternalServerError, "internal error; the node's log has the cause"
	}
	p.Title = http.StatusText(p.Status)
	return p
}

func headersOf(p *wire.Problem) http.Header {
	if p.Status == http.StatusServiceUnavailable {
		return http.Header{"Retry-After": {"1"}}
	}
	return http.Header{}
}

func (s *server) fail(w http.ResponseWriter, pattern string, err error) {
	p := s.problemOf(pattern, err)
	maps.Copy(w.Header(), headersOf(p))
	w.Header().Set("Content-Type", p.ContentType(""))
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p)
}

// noRoute answers 404 or 405 as a JSON problem, in place of the mux's plain text.
func (s *server) noRoute(w http.ResponseWriter, r *http.Request) error {
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL, Host: r.Host}); pattern != "/" {
			w.Header().Add("Allow", method)
		}
	}
	if allowed := w.Header().Values("Allow"); len(allowed) > 0 {
		return problem(http.StatusMethodNotAllowed, "%s takes %s", r.URL.Path, strings.Join(allowed, " or "))
	}
	// Terraform would take a 404 for an empty state.
	if _, _, isBasic := r.BasicAuth(); isBasic || strings.Contains(r.URL.Path, "/state") {
		return problem(http.StatusBadRequest, "there is no route %.200q; Terraform's states are at /v1/states/NAME", r.URL.Path)
	}
	return problem(http.StatusNotFound, "there is no route %.200q; webhooks go to /events", r.URL.Path)
}
