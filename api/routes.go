package api

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/atoll/atoll/fsm"
)

// route describes an operation. Both the OpenAPI document and the mux are built from it
// and from the handler's types.
type route struct {
	// pattern is http.ServeMux's, such as "GET /v1/runs/{id}".
	pattern string
	// id is the operationId, and the action in the audit trail.
	id      string
	summary string
}

// access is who may call a route.
type access int

const (
	// byMethod lets any caller read, and an admin write.
	byMethod access = iota
	adminOnly
	// stateUsers are admins, and the tokens for states. They may also send their secret as a Basic password.
	stateUsers
	// open routes do their own authentication, or need none.
	open
)

func (r route) operation(a access) huma.Operation {
	method, path, _ := strings.Cut(r.pattern, " ")
	op := huma.Operation{Method: method, Path: path, OperationID: r.id, Summary: r.summary, Security: []map[string][]string{}}
	if a != open {
		op.Security = append(op.Security, map[string][]string{bearerScheme: {string(a.role(method))}})
	}
	if a != open && method != http.MethodGet {
		op.Parameters = []*huma.Param{{
			Name: idempotencyHeader, In: "header", Schema: &huma.Schema{Type: "string"},
			Description: "For an hour, a repeat with the same key changes nothing, and gets the first answer.",
		}}
	}
	return op
}

func (a access) role(method string) fsm.Role {
	if a == byMethod && method == http.MethodGet {
		return fsm.RoleReader
	} else if a == stateUsers {
		return fsm.RoleState
	}
	return fsm.RoleAdmin
}

// none is the input of a route that has none, and the output of one that answers 204.
type none struct{}

// body is an input or an output that is only a JSON body.
type body[V any] struct{ Body V }

func register[In, Out any](s *server, a access, r route, handle func(context.Context, *In) (*Out, error), inner ...func(huma.Context, func(huma.Context))) {
	op := r.operation(a)
	op.BodyReadTimeout = -1 // huma gets a body that has already arrived
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		req, w := humago.Unwrap(ctx)
		authorized, err := s.authorize(w, req, r.id, a.role(req.Method))
		if err == nil && req.ContentLength != 0 {
			var body []byte
			body, err = s.readBody(w, req, maxJSONBody)
			req.Body = io.NopCloser(bytes.NewReader(body))
		}
		if err != nil {
			s.fail(w, r.pattern, err)
			return
		}
		req.Header.Set("Content-Type", "application/json") // curl -d sends the content type of a form
		next(huma.WithContext(ctx, authorized))
	}}
	op.Middlewares = append(op.Middlewares, inner...)
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		if err != nil {
			p := s.problemOf(r.pattern, err)
			return nil, huma.ErrorWithHeaders(p, headersOf(p))
		}
		return out, nil
	})
}

// handleJSON adds a route that answers with JSON.
func handleJSON[In, V any](s *server, a access, r route, handle func(context.Context, *In) (V, error)) {
	register(s, a, r, func(ctx context.Context, in *In) (*body[V], error) {
		value, err := handle(ctx, in)
		return &body[V]{value}, err
	})
}

// handleRead adds a route that answers from one linearizable read.
func handleRead[In, V any](s *server, r route, look func(*fsm.View, *In) (V, error)) {
	handleJSON(s, byMethod, r, func(ctx context.Context, in *In) (V, error) { return find(ctx, s, in, look) })
}

// find calls look in a linearizable read, and returns its result.
func find[In, V any](ctx context.Context, s *server, in In, look func(*fsm.View, In) (V, error)) (value V, err error) {
	if failure := s.read(ctx, func(v *fsm.View) { value, err = look(v, in) }); failure != nil {
		return value, failure
	}
	return value, err
}

// handleAction adds a route that answers 204.
func handleAction[In any](s *server, r route, do func(context.Context, *In) error) {
	register(s, byMethod, r, func(ctx context.Context, in *In) (*none, error) { return nil, do(ctx, in) })
}

// handleStream adds a route with a streamed response. begin either fails, or returns
// the function that writes the body.
func handleStream[In any](s *server, a access, r route, contentType string, begin func(context.Context, *In) (func(http.ResponseWriter), error)) {
	register(s, a, r, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		write, err := begin(ctx, in)
		return &huma.StreamResponse{Body: func(huma.Context) {
			w := streamOf(ctx)
			w.Header().Set("Content-Type", contentType)
			write(w)
		}}, err
	}, func(ctx huma.Context, next func(huma.Context)) {
		_, w := humago.Unwrap(ctx)
		if err := s.streams.serve(ctx.Context(), w, func(streaming context.Context) { next(huma.WithContext(ctx, streaming)) }); err != nil {
			s.fail(w, r.pattern, err)
		}
	})
	mediaType, _, _ := strings.Cut(contentType, ";")
	s.api.OpenAPI().Paths[r.operation(a).Path].Get.Responses["200"].Content = map[string]*huma.MediaType{mediaType: {}}
}

// handler is an HTTP handler that returns its error. server.fail chooses the status.
type handler func(http.ResponseWriter, *http.Request) error

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// handleRaw adds a route that reads and writes its own bodies, usually because another
// system defines their format.
func (s *server) handleRaw(a access, r route, h handler) {
	op := r.operation(a)
	op.Path = strings.Replace(op.Path, "...}", "}", 1)
	op.Responses = map[string]*huma.Response{"default": {Description: "As its protocol says."}}
	for _, name := range pathParameter.FindAllStringSubmatch(op.Path, -1) {
		op.Parameters = append(op.Parameters, &huma.Param{Name: name[1], In: "path", Required: true, Schema: &huma.Schema{Type: "string"}})
	}
	if r.summary != "" { // OpenAPI cannot describe methods such as LOCK
		s.api.OpenAPI().AddOperation(&op)
	}
	s.mux.Handle(r.pattern, s.respond(func(w http.ResponseWriter, req *http.Request) error {
		if a == open {
			return h(w, req)
		}
		authorized, err := s.authorize(w, req, r.id, a.role(req.Method))
		if err != nil {
			return err
		}
		return h(w, req.WithContext(authorized))
	}))
}

func (s *server) respond(h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := h(w, r); err != nil {
			s.fail(w, r.Pattern, err)
		}
	})
}
