// Package api serves a node's HTTP routes: webhooks, health checks, the admin API and
// the web UI. Any node answers any route. Its Go interface is only for the atoll
// command; other programs should use the client and wire packages.
package api

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/dispatch"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/logs"
	"github.com/atoll/atoll/internal/maintenance"
	"github.com/atoll/atoll/store"
)

// Config configures the routes.
type Config struct {
	Store   *store.Store
	Forges  forge.Set
	Filter  dispatch.Filter
	Repos   *config.Server
	Metrics *Metrics
	// Secret is an admin's bearer token. It must not be empty.
	Secret string
	Login  Login
	Issuer Issuer
	// SessionKeys are the same on all nodes. The first signs cookies, and all are accepted.
	SessionKeys [][]byte
	// NoApplyLock refuses to set the global apply lock.
	NoApplyLock bool
	NodeName    string
	Version     string
	// BaseURL is where people reach the cluster, or empty. It may have a path.
	BaseURL     string
	Maintenance maintenance.Config
	// FleetLockToken is the secret in the FleetLock URL. Without one there is no FleetLock.
	FleetLockToken string
	// Healthy and Ready return nil if the node is healthy or ready, and otherwise the
	// reason why not.
	Healthy, Ready func() error
	// Stopping ends when the node begins to shut down.
	Stopping context.Context
	// Closing ends when open streams should be closed, so that their clients reconnect
	// to another node.
	Closing context.Context
	Log     *slog.Logger
}

type server struct {
	Config
	quiet *slog.Logger
	mux   *http.ServeMux
	api   huma.API
	// prefix is BaseURL's path.
	prefix string
	// syncs is a semaphore that limits how many Syncs unauthenticated callers can cause at once.
	syncs chan struct{}
	// planReads is a semaphore for the requests that decode plans.
	planReads    chan struct{}
	bodies       *bodyBudget
	streams      *streams
	origins      http.CrossOriginProtection
	loginLimiter loginLimiter
	logouts      logouts
}

// NewHandler returns the handler for all routes.
func NewHandler(cfg Config) http.Handler { return newServer(cfg) }

// Document returns the OpenAPI document that every node serves.
func Document(version string) ([]byte, error) {
	return json.MarshalIndent(newServer(Config{Version: version, Log: slog.New(slog.DiscardHandler)}).api.OpenAPI(), "", "  ")
}

func newServer(cfg Config) *server {
	s := &server{
		Config: cfg, quiet: logs.Quiet(cfg.Log), mux: http.NewServeMux(),
		syncs: make(chan struct{}, 4), planReads: make(chan struct{}, maxPlanReads), bodies: newBodyBudget(), streams: newStreams(),
	}
	s.logouts = replicatedLogouts{s}
	if base, err := url.Parse(cfg.BaseURL); err == nil {
		s.prefix = strings.TrimRight(base.Path, "/")
	}
	spec := huma.DefaultConfig("Atoll", cfg.Version)
	spec.OpenAPIPath, spec.DocsPath, spec.SchemasPath, spec.CreateHooks = "", "", "", nil
	spec.RejectUnknownQueryParameters = true // a misspelt filter must not list everything
	spec.Components.SecuritySchemes = map[string]*huma.SecurityScheme{bearerScheme: {Type: "http", Scheme: "bearer"}}
	s.api = humago.New(s.mux, spec)

	s.handleRaw(open, route{"POST /events", "webhook", "Take a forge's signed webhook"}, s.webhook)
	s.handleRaw(open, route{"GET /healthz", "health", "200 while the node can take webhooks, with or without a quorum"}, health(cfg.Healthy))
	s.handleRaw(open, route{"GET /readyz", "readiness", "200 from when the node has caught up until it shuts down"}, health(cfg.Ready))
	s.handleRaw(byMethod, route{"GET /v1/openapi.json", "show-openapi", "This document"}, func(w http.ResponseWriter, _ *http.Request) error {
		return reply(w, http.StatusOK, s.api.OpenAPI())
	})
	for _, add := range []func(){
		s.clusterRoutes, s.lockRoutes, s.leaseRoutes, s.queueRoutes, s.workspaceRoutes, s.runRoutes, s.pullRoutes, s.refRoutes,
		s.maintenanceRoutes, s.backupRoutes, s.stateRoutes, s.projectRoutes, s.tokenRoutes, s.identityRoutes, s.metricRoutes, s.webRoutes,
	} {
		add()
	}
	s.mux.Handle("/", s.respond(s.noRoute))
	return s
}

// ServeHTTP accepts paths with or without the prefix, because some proxies strip it.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if r.ContentLength != 0 { // net/http clears the deadline at the end of the body
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	}
	switch {
	case s.prefix != "" && r.URL.Path == s.prefix:
		http.Redirect(w, r, s.prefix+"/", http.StatusFound)
	case s.prefix != "" && strings.HasPrefix(r.URL.Path, s.prefix+"/"):
		http.StripPrefix(s.prefix, s.mux).ServeHTTP(w, r)
	default:
		s.mux.ServeHTTP(w, r)
	}
}

func health(check func() error) handler {
	return func(w http.ResponseWriter, _ *http.Request) error {
		if err := check(); err != nil {
			return problem(http.StatusServiceUnavailable, "%v", err)
		}
		return reply(w, http.StatusOK, wire.Health{Status: "ok"})
	}
}

func reply[Body any](w http.ResponseWriter, status int, body Body) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has disconnected
	return nil
}
